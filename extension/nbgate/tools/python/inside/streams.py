"""The worker's stdout and stderr, which reach the gate in the order in which they were written."""

import contextlib
import fcntl
import io
import os
import sys
import termios
import time
from typing import Any

from .print_log import PrintLog

_BUSY_SECONDS, _STALLED_SECONDS = 0.25, 10
"""How long to wait for a pipe that another writer keeps filling, and for a gate that is held up."""
_EMPTY = bytes(4)


class _OrderedStream(io.FileIO):
    """Each is a pipe of its own, so a write waits until the gate has emptied the other.

    Compiled code and other programs do not wait. For them it is enough that the gate reads stdout
    first, and that nothing of ours is left in stderr.
    """

    waits_for_reader = False
    """False between calls, when the gate does not read."""
    gates_pipes: tuple[int, ...] = ()
    """Their inodes. Code may put a pipe of its own in their place, which it reads only later."""

    def __init__(self, descriptor: int, other: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._other = other

    def write(self, data: Any) -> int:
        self._wait_for(self._other)
        view = memoryview(data).cast("B")
        if (log := PrintLog.current) and self.fileno() == 1:
            log.add(view)
        done = 0
        while done < len(view):
            done += super().write(view[done:]) or 0
        if self.fileno() == 2:
            self._wait_for(2)
        return done

    def _wait_for(self, descriptor: int) -> None:
        if not (self.waits_for_reader and (first := _unread(descriptor))):
            return
        start, is_gates = time.monotonic(), _inode(descriptor) in self.gates_pipes
        seconds = _STALLED_SECONDS if is_gates else _BUSY_SECONDS
        while self.waits_for_reader and (unread := _unread(descriptor)):
            seconds = seconds if unread == first else _BUSY_SECONDS
            if time.monotonic() - start > seconds:
                return
            time.sleep(0.00005)

    def close(self) -> None:
        """Code that wraps `sys.stdout.buffer` anew would have it closed by the collector."""


def _unread(descriptor: int) -> int:
    """The number of bytes in a pipe."""
    try:
        return int.from_bytes(fcntl.ioctl(descriptor, termios.FIONREAD, _EMPTY), sys.byteorder)
    except OSError:
        return 0


def _inode(descriptor: int) -> int:
    try:
        return os.fstat(descriptor).st_ino
    except OSError:
        return -1


def _text(descriptor: int, other: int) -> io.TextIOWrapper:
    raw = _OrderedStream(descriptor, other)
    return io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)


class Streams:
    """Each call starts with the real streams, whatever the last one made of them."""

    def __init__(self) -> None:
        _OrderedStream.gates_pipes = _inode(1), _inode(2)
        self._out, self._err = _text(1, 2), _text(2, 1)

    def open(self) -> None:
        _OrderedStream.waits_for_reader = True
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
        _OrderedStream.waits_for_reader = False
