"""Receive and answer the syscalls that seccomp has trapped.

The program's other threads can change its memory at any time. So a handler reads an argument once
and performs the syscall itself. It lets a syscall proceed only if the kernel will check it anyway,
or if the decision rests on registers alone.
"""

import contextlib
import errno
import fcntl
import os
import struct
import threading
from collections.abc import Callable, Mapping

from .. import linux

_RECEIVE, _SEND, _IS_VALID = 0xC0502100, 0xC0182101, 0x80082102
_ADD_FD, _SET_FLAGS = 0x40182103, 0x40082104
_CONTINUE = _SAME_CPU = _AT_NUMBER = 1
_AND_ANSWER = 2
_NOTICE = struct.Struct("QIIiIQ6Q")
_PATH_MAX = 4096
_MAX_STATUS = 2**16
_NAMES = {number: name for name, number in linux.NUMBERS.items()}


def error(code: int) -> OSError:
    return OSError(code, os.strerror(code))


class Deferred(Exception):
    """Raised to leave a handler whose syscall is answered already, or will be later."""


class Trap:
    """One trapped syscall: its arguments, and the ways to answer it. The thread waits meanwhile."""

    def __init__(self, listener: int, notice: bytearray, handlers: Mapping[str, "Handler"]) -> None:
        self._listener = listener
        self._id, thread, _, number, _, _, *arguments = _NOTICE.unpack(notice)
        self.thread: int = thread
        self.name = _NAMES[number]
        self.arguments: list[int] = arguments
        self.replies: dict[str, str] = {}
        """The gate's replies to the write requests made for this syscall."""
        self.is_traceless = False
        """Set by a handler that knows that nothing of the call can outlast the program."""
        self._handler = handlers[self.name]

    def run(self) -> None:
        self.handle(self._handler)

    def require_alive(self) -> None:
        """Raise if the thread has died, since its id may have been reused."""
        fcntl.ioctl(self._listener, _IS_VALID, struct.pack("Q", self._id))

    def integer(self, index: int) -> int:
        """An argument that is a C `int`."""
        return ((self.arguments[index] & 0xFFFFFFFF) ^ 0x80000000) - 0x80000000

    def read(self, index: int, size: int) -> bytes:
        """The memory that an argument points to, as far as it is mapped."""
        memory = os.open(f"{self.thread}/mem", os.O_RDONLY, dir_fd=linux.proc())
        try:
            data = os.pread(memory, size, self.arguments[index])
        except (OSError, OverflowError):
            raise error(errno.EFAULT) from None
        finally:
            os.close(memory)
        self.require_alive()
        return data

    def write(self, index: int, data: bytes) -> None:
        memory = os.open(f"{self.thread}/mem", os.O_WRONLY, dir_fd=linux.proc())
        try:
            self.require_alive()
            os.pwrite(memory, data, self.arguments[index])
        finally:
            os.close(memory)

    def text(self, index: int) -> str:
        text, end, _ = self.read(index, _PATH_MAX).partition(b"\0")
        if not end:
            raise error(errno.ENAMETOOLONG)
        return os.fsdecode(text)

    def file(self, name: str) -> str:
        """Read one of the thread's files under /proc."""
        fd = os.open(f"{self.thread}/{name}", os.O_RDONLY, dir_fd=linux.proc())
        try:
            return os.read(fd, _MAX_STATUS).decode("latin-1")
        finally:
            os.close(fd)

    def field(self, file: str, name: str) -> str:
        """The last value on the line `name:` of one of the thread's files under /proc."""
        return self.file(file).split(f"\n{name}:")[1].partition("\n")[0].split()[-1]

    def adopt_umask(self) -> None:
        os.umask(int(self.field("status", "Umask"), 8))

    def succeed(self, value: int = 0) -> None:
        self._answer(value, 0, 0)

    def fail(self, code: int) -> None:
        self._answer(0, -code, 0)

    def proceed(self) -> None:
        self._answer(0, 0, _CONTINUE)

    def give(self, fd: int, flags: int) -> None:
        """Answer with a copy of a descriptor, closed on `exec` if the flags say so."""
        try:
            self._add(fd, _AND_ANSWER, 0, flags)
        except OSError as failure:
            if failure.errno != errno.EINVAL:
                raise
            self.succeed(self._add(fd, 0, 0, flags))  # Before Linux 5.14.

    def hand_over(self, fd: int, flags: int) -> None:
        """Like `give`, but close the keeper's copy, since a file open for writing cannot be run."""
        try:
            if not flags & (os.O_WRONLY | os.O_RDWR):
                return self.give(fd, flags)
            number = self._add(fd, 0, 0, flags)
        finally:
            os.close(fd)
        return self.succeed(number)

    def call_on_socket(self, name: str, address: bytes) -> None:
        """Carry out `bind` or `connect` on the program's own socket."""
        # Conda builds Python without `os.pidfd_open`.
        process = linux.call("pidfd_open", int(self.field("status", "Tgid")), 0)
        try:
            theirs = linux.call("pidfd_getfd", process, self.integer(0), 0)
        finally:
            os.close(process)
        try:
            linux.call(name, theirs, address, len(address))
        finally:
            os.close(theirs)
        self.succeed()

    def replace(self, number: int, fd: int) -> None:
        """Put a descriptor in the place of one of the program's, keeping that one's flags."""
        flags = int(self.field(f"fdinfo/{number}", "flags"), 8)
        os.set_blocking(fd, not flags & os.O_NONBLOCK)
        self.put(number, fd, flags)

    def put(self, number: int, fd: int, flags: int) -> int:
        return self._add(fd, _AT_NUMBER, number, flags)

    def handle(self, handler: Callable[["Trap"], None]) -> None:
        try:
            handler(self)
        except Deferred:
            pass
        except OSError as failure:
            self.fail(failure.errno or errno.EACCES)
        except (ValueError, OverflowError, IndexError, struct.error):
            self.fail(errno.EINVAL)

    def handle_aside(self, handler: Callable[["Trap"], None]) -> None:
        """Handle it on a new thread, since it may block until another of the program's syscalls."""
        try:
            threading.Thread(target=self.handle, args=(handler,), daemon=True).start()
        except RuntimeError:
            self.fail(errno.EAGAIN)

    def _add(self, fd: int, how: int, number: int, flags: int) -> int:
        order = struct.pack("QIIII", self._id, how, fd, number, flags & os.O_CLOEXEC)
        return int(fcntl.ioctl(self._listener, _ADD_FD, bytearray(order)))

    def _answer(self, value: int, code: int, flags: int) -> None:
        try:  # noqa: SIM105  (`suppress` would add a tenth to each traced syscall)
            fcntl.ioctl(self._listener, _SEND, struct.pack("QqiI", self._id, value, code, flags))
        except FileNotFoundError:
            pass  # The thread has died meanwhile.


Handler = Callable[[Trap], None]


class Listener:
    """Reads trapped syscalls from a seccomp notification descriptor, and dispatches them."""

    def __init__(self, fd: int, handlers: Mapping[str, Handler], admit: Handler = Trap.run) -> None:
        self._admit = admit
        self.fd = fd
        self._handlers = handlers
        linux.proc()
        with contextlib.suppress(OSError):  # Synchronous wake-ups, from Linux 6.6.
            fcntl.ioctl(fd, _SET_FLAGS, _SAME_CPU)

    def answer_next(self) -> None:
        notice = bytearray(_NOTICE.size)
        try:
            fcntl.ioctl(self.fd, _RECEIVE, notice)
        except (FileNotFoundError, InterruptedError):
            return
        self._admit(Trap(self.fd, notice, self._handlers))
