"""The gate's handle on a running program and all that it started."""

import contextlib
import json
import os
import select
import signal
import socket
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from nbgate.core.errors import ErrorCode, GateError
from nbgate.sandbox.launcher import wire
from nbgate.sandbox.launcher.scratch import Scratch
from nbgate.sandbox.reads import ReadTrace


class Process:
    """A running program and its descendants. Leaving the `with` block kills them all."""

    def __init__(
        self,
        keeper: socket.socket,
        control: socket.socket,
        stdout: int,
        stderr: int,
        scratch: Scratch,
        stands_by: bool,
        reads: ReadTrace | None,
    ) -> None:
        self.reads = reads
        """None if nothing is traced, or if this backend cannot trace."""
        self.stdout = stdout
        self.stderr = stderr
        self._keeper = keeper
        self._control = control
        self._suspend_lock = threading.RLock()
        self._report: str | list[str] | None = []
        """The last `suspend`'s reply: an error, or the files still writable. None until read."""
        self.scratch = scratch
        self._exit: wire.Exit | None = None
        """The keeper's latest `Exit` message. None until it is read."""
        self._waiting = threading.Lock()
        self._closing = threading.Lock()
        self._closed = False
        self._killed = False
        self._stands_by = stands_by

    def fileno(self) -> int:
        """Readable once the program has ended and the rest of its tree has been killed.

        With `waits_for_leftovers` it can be readable once before that. See `has_leftovers`.
        """
        return self._keeper.fileno()

    @property
    def has_ended(self) -> bool:
        """Whether `fileno` is readable, or closed. This does not block."""
        if self._closed:
            return True
        poll = select.poll()
        poll.register(self._keeper, select.POLLIN)
        return bool(poll.poll(0))

    def wait(self) -> int:
        """The exit code, or 128 + N if signal N ended the program."""
        return self._final_exit().code

    def has_leftovers(self) -> bool:
        """Whether the program has ended ahead of processes that it started, which still run.

        Ask each time that `fileno` is readable. Until then, this blocks.
        """
        with self._waiting:
            if self._exit is None or self._exit.has_leftovers:
                self._exit = self._receive_exit()
            return self._exit.has_leftovers

    def killed_leftovers(self) -> tuple[wire.Leftover, ...]:
        """Wait as `wait` does. Returns the processes that outlived the program and were killed."""
        return tuple(self._final_exit().killed)

    @property
    def stands_by(self) -> bool:
        """Whether it is a standby sandbox that can `run` a program: unused, or left clean."""
        if self._killed or not (self._stands_by and os.path.isdir(self.scratch.tmp)):
            return False
        return not self.has_ended

    def run(self, argv: Sequence[str]) -> None:
        """Start a program in a standby sandbox. Its output pipes stay open after it ends."""
        with self._suspend_lock:
            self.settled()
            self._exit, self._stands_by = None, False
            self._send_command(json.dumps(list(argv)))

    def interrupt(self) -> None:
        """Send SIGINT to the program and its process group, as Ctrl-C would."""
        with self._closing, contextlib.suppress(OSError):
            self._keeper.send(wire.INTERRUPT, socket.MSG_DONTWAIT | wire.NO_SIGPIPE)

    def suspend(self, staged: Mapping[Path, Path]) -> None:
        """Ask to suspend the processes and give these staged folders new layers. Does not wait."""
        with self._suspend_lock:
            self._receive_report()
            self._report = None
            self._send_command(
                json.dumps({str(folder): str(layer) for folder, layer in staged.items()})
            )

    def settled(self) -> tuple[str, ...]:
        """Wait for the last `suspend`.

        Returns the paused files that are still writable without asking.
        """
        with self._suspend_lock:
            report = self._receive_report()
        if isinstance(report, str):
            message = f"The sandbox could not give its program a fresh view of the files: {report}."
            raise GateError(ErrorCode.SANDBOX_UNAVAILABLE, message)
        return tuple(report)

    def wake(self) -> None:
        """Wait for the last `suspend`, and then resume the processes."""
        with self._suspend_lock:
            self.settled()
            self._send_command(wire.WAKE)

    def kill(self) -> None:
        """Kill the whole tree, without waiting for it to go."""
        with self._closing, contextlib.suppress(OSError):
            self._killed = True
            self._keeper.shutdown(socket.SHUT_WR)
            self._control.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.kill()
        self.wait()
        with self._waiting:
            if self._stands_by:
                self._receive_exit()
        with self._suspend_lock, self._closing:
            if not self._closed:
                self._closed = True
                self._keeper.close()
                self._control.close()
                os.close(self.stdout)
                os.close(self.stderr)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send_command(self, text: str) -> None:
        with contextlib.suppress(OSError):  # The program has ended, which `wait` reports.
            wire.send(self._control, text)

    def _receive_report(self) -> str | list[str]:
        report = self._report
        if report is None:
            try:
                report = json.loads(wire.receive(self._control))
            except (EOFError, OSError):
                report = "it has ended"
            self._report = report
        return report

    def _final_exit(self) -> wire.Exit:
        with self._waiting:
            while self._exit is None or self._exit.has_leftovers:
                self._exit = self._receive_exit()
            return self._exit

    def _receive_exit(self) -> wire.Exit:
        self._stands_by = False
        try:
            ended = wire.Exit.decode(wire.receive(self._keeper))
        except (EOFError, ConnectionError):
            # The keeper was killed, and the tree with it, before it could tidy up.
            self.scratch.remove()
            return wire.Exit(128 + signal.SIGKILL)
        self._stands_by = ended.stands_by
        return ended
