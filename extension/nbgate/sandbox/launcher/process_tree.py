"""Finds, measures and kills the descendants of this process."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable, Collection

_LINUX = sys.platform == "linux"
_LISTS_CHILDREN = os.path.exists(f"/proc/self/task/{os.getpid()}/children")


def descendants(spared: Collection[int] = ()) -> list[int]:
    """Every process below this one, but for the spared ones and those below them."""
    if not _LINUX:
        return []
    children_of = _children if _LISTS_CHILDREN else _scan()
    found = [pid for pid in children_of(os.getpid()) if pid not in spared]
    for pid in found:
        found.extend(children_of(pid))
    return found


def is_descendant(pid: int) -> bool:
    """Whether a process or thread lies below this process."""
    while pid > 1:
        fields = status(pid)
        pid = int(fields[1]) if fields else 0
        if pid == os.getpid():
            return True
    return False


def status(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat from the state on, or none if the process has gone."""
    return read(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def kill(pids: Collection[int]) -> None:
    """Kill whole process groups where possible, since forking cannot outrun a group kill."""
    for pid in pids:
        with contextlib.suppress(OSError):
            if (group := os.getpgid(pid)) != os.getpgrp():
                os.killpg(group, signal.SIGKILL)
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def kill_all() -> None:
    """Return once no descendant is left. Orphans come to this process, so none is missed."""
    pause = 0.0001
    while True:
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        kill(descendants())
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)


def _children(pid: int) -> list[int]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    lists = (read(f"/proc/{pid}/task/{thread}/children") for thread in threads)
    return [int(child) for listed in lists for child in listed.split()]


def _scan() -> Callable[[int], list[int]]:
    children: dict[int, list[int]] = {}
    for name in os.listdir("/proc"):
        if name.isdigit() and (fields := status(int(name))):
            children.setdefault(int(fields[1]), []).append(int(name))
    return lambda pid: children.pop(pid, [])
