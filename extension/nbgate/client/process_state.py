"""The state that a child gate copies from this process: environment, cwd, umask and `sys.path`."""

import os
import sys
from contextlib import suppress
from functools import lru_cache

from nbgate import _origin
from nbgate.core.process import ProcessState

_NBGATE_IS_IN = os.path.realpath(os.path.dirname(os.path.dirname(_origin.__file__)))


def current_state() -> ProcessState:
    cwd = None
    with suppress(OSError):
        cwd = os.getcwd()
    paths, folders = _split_path(tuple(p for p in sys.path if isinstance(p, str)), cwd)
    return ProcessState(dict(os.environ), cwd, _umask(), paths, folders)


@lru_cache(maxsize=1)
def _split_path(entries: tuple[str, ...], cwd: str | None) -> tuple[list[str], list[str]]:
    """Split `sys.path` into library folders and the user's working folders."""
    working = {cwd, _origin.folder}
    if script := getattr(sys.modules.get("__main__"), "__file__", None):
        with suppress(OSError):
            working.add(os.path.dirname(os.path.realpath(script)))
    working.discard(_NBGATE_IS_IN)
    paths: list[str] = []
    folders: list[str] = []
    for entry in entries:
        if os.path.isabs(entry) or cwd is not None:
            path = os.path.abspath(entry)
            (folders if os.path.realpath(path) in working else paths).append(path)
    return paths, folders


def _umask() -> int | None:
    """Read the umask from /proc. `os.umask` must set it to read it, which races with threads."""
    with suppress(OSError, IndexError), open("/proc/self/status", "rb", buffering=0) as status:
        return int(status.read(256).partition(b"\nUmask:")[2].split()[0], 8)
    return None
