"""A server's process: its lines of JSON, its other output, and its end."""

import fcntl
import os
import re
import select
import struct
import termios
import threading
from collections.abc import Callable
from contextlib import suppress

from nbgate.core.text import plain
from nbgate.sandbox import Confinement, Sandbox
from nbgate.sandbox.base import OnConnection

MAX_MESSAGE_BYTES = 64 * 2**20

_LOG_BYTES = 4_000
_GRACE_SECONDS = 1
# A sandbox gives its program no input, so that comes as descriptor 3.
_WITH_INPUT = ("/bin/sh", "-c", 'exec "$@" <&3 3<&-', "sh")
_MESSAGE = re.compile(rb"\s*(?:\xef\xbb\xbf)?\{")


class Program:
    """A server's process. Its whole tree dies with the gate, whether sandboxed or not."""

    def __init__(
        self,
        sandbox: Sandbox,
        argv: tuple[str, ...],
        confinement: Confinement,
        on_connection: OnConnection | None,
        on_end: Callable[[str], None],
    ) -> None:
        theirs, self.input = os.pipe()
        try:
            self._process = sandbox.start(
                (*_WITH_INPUT, *argv), confinement, pass_fds=[theirs], on_connection=on_connection
            )
        except BaseException:
            os.close(self.input)
            raise
        finally:
            os.close(theirs)
        os.set_blocking(self.input, False)
        self.on_message: Callable[[bytes], None] = self.note
        self.on_exit: Callable[[], None] = lambda: None
        self._on_end = on_end
        self._line = bytearray()
        self._log = b""
        self._pump = threading.Thread(target=self._read, name="nbgate-mcp-output", daemon=True)
        self._pump.start()

    def note(self, data: bytes) -> None:
        """Keep the last of what is not a message, to explain a failure."""
        log = self._log + data
        if len(log) > _LOG_BYTES:
            # Never from the middle of a word, which could be a secret that is then not scrubbed.
            log = b"".join(re.split(rb"\s", log[-_LOG_BYTES:], maxsplit=1)[1:])
        self._log = log

    def log_summary(self) -> str:
        """Its output, to end an error message. The last line leads, as it names the cause."""
        text = plain(self._log.decode(errors="replace")).strip()
        if "\n" not in text:
            return f". It said: {text}" if text else "."
        return f". Its last line was: {text.splitlines()[-1].strip()}\nIts output was:\n{text}"

    def unread(self) -> int:
        """How many bytes of its input it is known not to have read."""
        with suppress(OSError):
            return int(struct.unpack("i", fcntl.ioctl(self.input, termios.FIONREAD, bytes(4)))[0])
        return 0

    def close(self) -> None:
        """The end of its input tells a server to stop. One that does not is killed."""
        os.close(self.input)
        self._pump.join(_GRACE_SECONDS)
        self._process.kill()
        self._pump.join()
        self._process.close()

    def _read(self) -> None:
        process = self._process
        handlers = {process.stdout: self._take, process.stderr: self.note}
        poll = select.poll()
        for descriptor in (*handlers, process.fileno()):
            poll.register(descriptor, select.POLLIN)
        # Whatever it wrote before it ended is read first.
        while ready := [descriptor for descriptor, _ in poll.poll() if descriptor in handlers]:
            for descriptor in ready:
                if data := os.read(descriptor, 2**16):
                    handlers[descriptor](data)
                else:
                    poll.unregister(descriptor)
        self._take(b"\n")
        code = process.wait()
        self.on_exit()
        self._on_end(f"exited with code {code}{self.log_summary()}")

    def _take(self, data: bytes) -> None:
        self._line += data
        if b"\n" in data:
            *lines, self._line = self._line.split(b"\n")
            for line in lines:
                (self.on_message if _MESSAGE.match(line) else self.note)(bytes(line) + b"\n")
        if len(self._line) > MAX_MESSAGE_BYTES:
            self._line.clear()
            self._on_end(
                f"sent a message of over {MAX_MESSAGE_BYTES // 2**20} MiB, and was stopped."
            )
