"""The gate's handle on a running program and all that it started."""

import contextlib
import os
import signal
import socket
import threading
from typing import Self

from nbgate.sandbox.launcher import wire
from nbgate.sandbox.launcher.scratch import Scratch


class Process:
    """Leaving the `with` block kills the whole tree and closes the descriptors."""

    def __init__(self, keeper: socket.socket, stdout: int, stderr: int, scratch: Scratch) -> None:
        self.stdout = stdout
        self.stderr = stderr
        self._keeper = keeper
        self._scratch = scratch
        self._exit_code: int | None = None
        self._waiting = threading.Lock()
        self._closing = threading.Lock()
        self._closed = False

    def fileno(self) -> int:
        """Readable once the program has ended and the rest of its tree has been killed."""
        return self._keeper.fileno()

    def wait(self) -> int:
        """The exit code, or 128 + N if signal N ended the program."""
        with self._waiting:
            if self._exit_code is None:
                self._exit_code = self._receive_exit_code()
            return self._exit_code

    def interrupt(self) -> None:
        """Send SIGINT to the program and its process group, as Ctrl-C would."""
        with self._closing, contextlib.suppress(OSError):
            self._keeper.send(wire.INTERRUPT, socket.MSG_DONTWAIT | wire.NO_SIGPIPE)

    def kill(self) -> None:
        """Kill the whole tree, without waiting for it to go."""
        with self._closing, contextlib.suppress(OSError):
            self._keeper.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self.kill()
        self.wait()
        with self._closing:
            if not self._closed:
                self._closed = True
                self._keeper.close()
                os.close(self.stdout)
                os.close(self.stderr)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _receive_exit_code(self) -> int:
        try:
            return int(wire.receive(self._keeper))
        except (EOFError, ConnectionError):
            # The keeper was killed, and the tree with it, before it could tidy up.
            self._scratch.remove()
            return 128 + signal.SIGKILL
