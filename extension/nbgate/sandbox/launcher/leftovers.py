"""Finds and names the processes that outlive a program, such as background jobs and daemons."""

import os
from collections.abc import Collection, Iterable

from . import process_tree
from .wire import Leftover

_STATE, _THREADS = 0, 17
_DEAD = (b"Z", b"X")
_MAX_ARGV_BYTES = 100


def running(helpers: Collection[int]) -> list[int]:
    """The keeper's live descendants, but for the backend's own processes."""
    # A daemon that forks and exits moves in the tree, and one walk can miss it. Its parent then
    # stays as a zombie, so none is running once two walks find the same dead processes.
    earlier = None
    while True:
        found = [pid for pid in process_tree.descendants() if pid not in helpers]
        if (alive := list(filter(_is_alive, found))) or found == earlier:
            return alive
        earlier = found


def describe(pids: Iterable[int]) -> list[Leftover]:
    """Any that has ended meanwhile is left out."""
    names = ((pid, process_tree.read(f"/proc/{pid}/comm").strip()) for pid in pids)
    return [_leftover(pid, name) for pid, name in names if _is_alive(pid)]


def _is_alive(pid: int) -> bool:
    """A process whose main thread has exited shows as a zombie while its other threads run."""
    fields = process_tree.status(pid)
    return bool(fields) and (fields[_STATE] not in _DEAD or int(fields[_THREADS]) > 1)


def _leftover(pid: int, name: bytes) -> Leftover:
    """Describe a process. Arguments are kept whole, since half a secret would not be redacted."""
    arguments = process_tree.read(f"/proc/{pid}/cmdline").rstrip(b"\0").split(b"\0")
    if arguments[0].startswith(b"/"):
        arguments[0] = os.path.basename(arguments[0])
    kept, room = [], _MAX_ARGV_BYTES
    for argument in arguments:
        if (room := room - len(argument) - 1) < 0:
            break
        kept.append(argument.decode(errors="replace"))
    return Leftover(name.decode(errors="replace"), kept, len(kept) < len(arguments))
