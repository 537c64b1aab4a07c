"""The files that code leaves open from one call to the next."""

import contextlib
import fcntl
import gc
import io
import json
import os
import stat
import weakref
from typing import Any

from .connections import Connections, can_write

_PAUSED, _STAGED = "NBGATE_PAUSED", "NBGATE_STAGED"
_LOW_DESCRIPTORS = 32
_BUFFERED = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


class OpenFiles:
    """Flushes open files as a call ends, and revokes their write access to real files."""

    def __init__(self) -> None:
        places: dict[str, str | None] = {
            path: tracking
            for tracking in (_PAUSED, _STAGED)
            for path in json.loads(os.getenv(tracking, "[]"))
        }
        self._table = os.open("/proc/self/fd", os.O_RDONLY) if places else None
        places |= dict.fromkeys(filter(None, map(os.environ.get, ("TMPDIR", "XDG_CACHE_HOME"))))
        self._places = [(f"{path}/", places[path]) for path in sorted(places, reverse=True)]
        self._numbers: set[int] = set()
        self._files: list[weakref.ref[Any]] = []
        self.connections = Connections()

    def begin(self, outdated: list[str]) -> None:
        """Close the connections to these databases."""
        self.connections.begin(outdated, self._open)

    def databases(self) -> set[str]:
        """Those in staged folders that are open."""
        staged = [number for number, tracking in self._open().items() if tracking == _STAGED]
        return set(self.connections.open_among(staged).values())

    def end_call(self) -> str | None:
        """End the call: close written databases, flush, and reopen real files read-only.

        Returns a message if something could not be saved.
        """
        trackings = self._open()
        staged, paused = (
            [n for n in trackings if trackings[n] == tracking] for tracking in (_STAGED, _PAUSED)
        )
        with contextlib.suppress(OSError):
            self.connections.close_written(staged, paused)
        if trackings:
            trackings = {
                number: tracking
                for number, tracking in self._open().items()
                if _is_for_writing(number)
            }
        failure = self._flush(set(trackings))
        for number in (number for number, tracking in trackings.items() if tracking == _PAUSED):
            with contextlib.suppress(OSError):  # The sandbox will report it.
                if can_write(number):
                    _reopen_to_read(number)
        return failure

    def _open(self) -> dict[int, str]:
        with contextlib.suppress(OSError):
            numbers = _descriptors(self._table) if self._table else ()
            return {
                number: tracking for number in numbers if (tracking := self._tracking_of(number))
            }
        return {}

    def _tracking_of(self, number: int) -> str | None:
        """Whether a descriptor's writes are staged or paused. None if it is no user's file."""
        try:
            status = os.fstat(number)
            if not (stat.S_ISREG(status.st_mode) and status.st_nlink):
                # The gate removes a private copy once that is outdated.
                return _STAGED if self.connections.knows(number, status) else None
            path = os.readlink(str(number), dir_fd=self._table) + "/"
        except OSError:
            return None
        # A file of an earlier view has lost the start of its path.
        return next((tracking for top, tracking in self._places if path.startswith(top)), _STAGED)

    def _flush(self, numbers: set[int]) -> str | None:
        """What waits in a buffer would end with the worker. Finding the buffers is slow."""
        files = [known() for known in self._files]
        if numbers != self._numbers or not all(_number_of(file) in numbers for file in files):
            buffered = (o for o in (gc.get_objects() if numbers else ()) if type(o) in _BUFFERED)
            files = [each for each in buffered if _number_of(each) in numbers]
            self._numbers, self._files = numbers, list(map(weakref.ref, files))
        failures = list(map(_flushed, files))
        return next(filter(None, failures), None)


def _descriptors(table: int) -> list[int]:
    """The open descriptors. Listing /proc/self/fd costs two traced syscalls.

    From Linux 6.2 that folder's size is their count, which shows whether the low ones are all.
    """
    count, found = os.fstat(table).st_size, []
    for number in range(_LOW_DESCRIPTORS if count <= _LOW_DESCRIPTORS else 0):
        try:
            os.get_inheritable(number)
        except OSError:
            continue
        found.append(number)
    if found and len(found) == count == os.fstat(table).st_size:
        return found
    return list(map(int, os.listdir(table)))


def _is_for_writing(number: int) -> bool:
    with contextlib.suppress(OSError):
        return bool(fcntl.fcntl(number, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_DSYNC))
    return False


def _number_of(file: Any) -> int | None:
    with contextlib.suppress(Exception):
        return int(file.fileno())
    return None


def _flushed(file: Any) -> str | None:
    try:
        if not file.closed:
            file.flush()
    except OSError as error:
        with contextlib.suppress(OSError):
            file.close()
        return (
            f"What it wrote to {file.name}, which was left open, could not be saved "
            f"({error.strerror}). That file is closed now. Open it in the call that writes it."
        )
    return None


def _reopen_to_read(number: int) -> None:
    """`O_DSYNC` tells the sandbox that the descriptor stands in for one that can write."""
    flags = fcntl.fcntl(number, fcntl.F_GETFL) & (os.O_APPEND | os.O_NONBLOCK)
    with open(f"/proc/self/fdinfo/{number}") as facts:
        locks = [line for line in facts if " FLOCK " in line]
    reader = os.open(f"/proc/self/fd/{number}", flags | os.O_DSYNC)
    try:
        os.lseek(reader, os.lseek(number, 0, os.SEEK_CUR), os.SEEK_SET)
        os.dup2(reader, number, os.get_inheritable(number))
        for line in locks:
            kind = fcntl.LOCK_EX if " WRITE " in line else fcntl.LOCK_SH
            fcntl.flock(reader, kind | fcntl.LOCK_NB)
    finally:
        os.close(reader)
