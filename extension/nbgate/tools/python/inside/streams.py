"""What the worker writes to: stdout and stderr, which reach the gate in the order in which they
were written, and the files that code leaves open."""

import contextlib
import fcntl
import gc
import io
import json
import os
import stat
import sys
import termios
import time
from typing import Any

_PATIENCE_SECONDS = 0.25
_EMPTY = bytes(4)


class _Ordered(io.FileIO):
    """Each is a pipe of its own, so a write waits until the gate has emptied the other.

    Compiled code and other programs do not wait. For them it is enough that the gate reads stdout
    first, and that nothing of ours is left in stderr.
    """

    patient = False
    """Between calls nobody reads."""

    def __init__(self, descriptor: int, other: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._other = other

    def write(self, data: Any) -> int:
        self._wait_for(self._other)
        view = memoryview(data).cast("B")
        done = 0
        while done < len(view):
            done += super().write(view[done:]) or 0
        if self.fileno() == 2:
            self._wait_for(2)
        return done

    def _wait_for(self, descriptor: int) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.patient and _is_unread(descriptor) and time.monotonic() < deadline:
            time.sleep(0.00005)

    def close(self) -> None:
        """Code that wraps `sys.stdout.buffer` anew would have it closed by the collector."""


def _is_unread(descriptor: int) -> bool:
    try:
        return fcntl.ioctl(descriptor, termios.FIONREAD, _EMPTY) != _EMPTY
    except OSError:
        return False


def _text(descriptor: int, other: int) -> io.TextIOWrapper:
    raw = _Ordered(descriptor, other)
    return io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)


class Streams:
    """Each call starts with the real streams, whatever the last one made of them."""

    def __init__(self) -> None:
        self._out, self._err = _text(1, 2), _text(2, 1)

    def open(self) -> None:
        _Ordered.patient = True
        self.restore()

    def restore(self) -> None:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        # A stream that was detached has no buffer.
        if not (self._out.buffer and self._err.buffer):
            self._out, self._err = _text(1, 2), _text(2, 1)
        sys.stdout, sys.stderr = self._out, self._err

    def close(self) -> None:
        self.restore()
        _Ordered.patient = False


class KeptFiles:
    """Leave to write a file in a paused place ends with the call that got it."""

    def __init__(self) -> None:
        paused = json.loads(os.environ.get("NBGATE_PAUSED", "[]"))
        others = json.loads(os.environ.get("NBGATE_STAGED", "[]"))
        others += filter(None, map(os.environ.get, ("TMPDIR", "XDG_CACHE_HOME")))
        places = dict.fromkeys(paused, True) | dict.fromkeys(others, False)
        self._places = [(f"{path}/", places[path]) for path in sorted(places, reverse=True)]
        self._table = os.open("/proc/self/fd", os.O_RDONLY) if paused else None

    def disarm(self) -> None:
        """Each still reads. A later write asks again where the sandbox can see it, or fails."""
        with contextlib.suppress(OSError):
            if numbers := self._table and list(filter(self._is_armed, os.listdir(self._table))):
                _flush({int(number) for number in numbers})
                for number in numbers:
                    with contextlib.suppress(OSError):  # The sandbox will report it.
                        _reopen_to_read(int(number))

    def _is_armed(self, number: str) -> bool:
        try:
            if not os.lstat(number, dir_fd=self._table).st_mode & stat.S_IWUSR:
                return False
            path, status = os.readlink(number, dir_fd=self._table) + "/", os.fstat(int(number))
        except OSError:
            return False
        is_paused = next((paused for top, paused in self._places if path.startswith(top)), False)
        return is_paused and stat.S_ISREG(status.st_mode) and status.st_nlink > 0


def _flush(numbers: set[int]) -> None:
    """What this call wrote must not wait in a buffer for a descriptor that can take it no more."""
    for each in gc.get_objects():
        if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(Exception):
                if each.fileno() in numbers:
                    each.flush()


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
