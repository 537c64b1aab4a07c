"""Limits on memory, processes and file size.

The kernel's own limits fit badly. The one on memory counts address space, of which allocators and
GPU drivers reserve terabytes, and the one on processes counts all of a user's and exempts root. So
the keeper measures the tree several times a second.
"""

import contextlib
import os
import resource

from . import process_tree
from .wire import Request

_MB = 1024 * 1024
_THREADS, _RESIDENT_PAGES = 17, 21


def impose(request: Request) -> None:
    """Set the resource limits on this process, which its children inherit."""
    _lower(resource.RLIMIT_CORE, 0)
    _lower(resource.RLIMIT_FSIZE, request.max_file_mb * _MB)
    # This slows a fork bomb enough for the next measurement to catch it.
    if load := process_tree.read("/proc/loadavg").split():
        running = int(load[3].partition(b"/")[2])
        _lower(resource.RLIMIT_NPROC, running + request.max_processes + 4096)


def exceeded(request: Request) -> str | None:
    """Which limit the tree is over, as a sentence for its output."""
    found = {
        pid: fields for pid in process_tree.descendants() if (fields := process_tree.status(pid))
    }
    if sum(int(fields[_THREADS]) for fields in found.values()) > request.max_processes:
        return f"it ran more than {request.max_processes} processes and threads at once."
    if request.memory_mb is None:
        return None
    allowed = request.memory_mb * _MB
    pages = sum(int(fields[_RESIDENT_PAGES]) for fields in found.values())
    if pages * os.sysconf("SC_PAGE_SIZE") > allowed and sum(map(_memory, found)) > allowed:
        return (
            f"it used more than {request.memory_mb} MB of memory. "
            "To allow more, raise `memory_mb` under `[sandbox]` in nbgate.toml."
        )
    return None


def _memory(pid: int) -> int:
    """A process's memory in bytes: shared pages count once, and mapped files do not count."""
    for file, names in (
        ("smaps_rollup", (b"Pss_Anon:", b"Pss_Shmem:")),
        ("status", (b"RssAnon:", b"RssShmem:")),
    ):
        lines = process_tree.read(f"/proc/{pid}/{file}").splitlines()
        if sizes := [int(line.split()[1]) for line in lines if line.startswith(names)]:
            return sum(sizes) * 1024
    return 0


def _lower(kind: int, limit: int) -> None:
    now = resource.getrlimit(kind)
    soft, hard = (limit if each == resource.RLIM_INFINITY else min(each, limit) for each in now)
    with contextlib.suppress(OverflowError):  # Too large to be any limit.
        resource.setrlimit(kind, (soft, hard))
