"""With no server, start a gate in a child process (`gate/transport/child_process.py`).

It cannot be a thread: closing any descriptor of a file drops all of a process's POSIX locks on it,
so a gate that read the user's open database would leave that database unlocked.
"""

import os
import signal
import socket
import struct
import subprocess
import sys
import threading
from contextlib import closing, suppress
from weakref import WeakSet

from nbgate.client.connection import NO_SIGPIPE, Connection, open_sockets
from nbgate.client.process_state import current_state
from nbgate.core import protocol
from nbgate.core.errors import GateError, GateUnreachable
from nbgate.core.process import ProcessState
from nbgate.core.text import one_line
from nbgate.values.files import nameless

# The garbage collector is disabled, since it would take a third of the import time.
_BOOT = (
    "import gc, sys; gc.disable(); own = sys.path[:]; sys.path[:0] = sys.argv[2:]; "
    "from nbgate.gate.transport.child_process import serve; serve(sys.argv[1], own)"
)
# PYTHONPATH may name the current folder. Its other entries are in `sys.path` already.
_NOT_AT_START = ("PYTHONPATH", "PYTHONINSPECT")
_EXIT_SECONDS = 20
_STATUS_SECONDS = 2
_STDERR_TAIL_BYTES = 4_096


class ChildGate:
    """A handle on one gate subprocess. It is not thread-safe: `Link` holds a lock around it."""

    def __init__(self, caller_id: str) -> None:
        self._state = current_state()
        self._is_state_sent = True
        self._up_to_date: WeakSet[Connection] = WeakSet()
        self._token: str | None = None
        self._is_closed = False
        try:
            self._socket, theirs = _socket_pair()
            with theirs:
                self._stderr = os.fdopen(nameless(), "rb", buffering=0)
                self._process = _spawn(caller_id, self._state, theirs, self._stderr.fileno())
        except OSError as error:
            raise _not_started(str(error)) from None
        self._control = Connection(self._socket, self._why_lost)
        # It reaps a gate that dies between calls. Python 3.12 starts no thread during exit.
        self._reaper = threading.Thread(target=self._process.wait, name="nbgate", daemon=True)
        with suppress(RuntimeError):
            self._reaper.start()
        with suppress(OSError):  # The first connection says why the gate is gone.
            self._socket.sendall(_framed(self._state.encode()), NO_SIGPIPE)

    @property
    def pid(self) -> int:
        return self._process.pid

    def is_alive(self) -> bool:
        return not self._is_closed and self._process.poll() is None

    def connect(self) -> Connection:
        """Open a connection, first passing the gate any change in this process's state."""
        if self._token is None:
            self._token = self._await_start()
        state = b"" if self._is_state_sent else self._state.encode()
        ours, theirs = _socket_pair()
        connection = Connection(ours, self._why_lost)
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", theirs.fileno()))
        try:
            with theirs:
                self._socket.sendmsg([b"c"], [rights], NO_SIGPIPE)
            ours.sendall(_framed(state), NO_SIGPIPE)
        except BaseException as error:
            connection.close()
            if isinstance(error, ConnectionError):
                raise GateUnreachable(self._why_lost()) from None
            raise
        self._is_state_sent = True
        self._up_to_date.add(connection)
        connection.send(protocol.Hello(protocol=protocol.VERSION, token=self._token))
        return connection

    def refresh(self) -> None:
        """Check for a change in this process's state, which the next connection passes on."""
        if (state := current_state()) != self._state:
            self._up_to_date.clear()
            self._is_state_sent = False
            self._state = state

    def is_up_to_date(self, connection: Connection) -> bool:
        return connection in self._up_to_date

    def close(self) -> None:
        """Ask the gate to close its calls and exit, and wait for it."""
        self._is_closed = True
        self._stderr.close()
        with closing(self._control), suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._await_exit(_EXIT_SECONDS)

    def disown(self) -> None:
        """Forget the subprocess in a forked copy of this process, which is not its parent."""
        self._stderr.close()
        self._process.returncode = 0

    def _await_start(self) -> str:
        protocol.from_gate()  # Build the message validator while the gate starts, as it is slow.
        try:
            return str(self._control.reply(None))
        except GateError as error:
            self.close()
            raise GateUnreachable(error.message) from None
        except GateUnreachable:
            why = self._last_stderr_line() or f"Its process {self._how_it_ended()}"
            self.close()
            raise _not_started(why) from None

    def _last_stderr_line(self) -> str:
        descriptor = self._stderr.fileno()
        start = max(0, os.fstat(descriptor).st_size - _STDERR_TAIL_BYTES)
        text = os.pread(descriptor, _STDERR_TAIL_BYTES, start).decode(errors="replace")
        return one_line(text.strip().rpartition("\n")[2], 400)

    def _why_lost(self) -> str:
        if not self._await_exit(_STATUS_SECONDS):
            return "The gate closed the connection. The cause is in `gate.log`, in the store."
        return (
            f"The gate's process {self._how_it_ended()}. The next call starts a new one, without "
            "the `python` tool's variables or any open run. `%tool log` or `jupyter nbgate log` "
            "shows what became of any call that was under way."
        )

    def _await_exit(self, seconds: float) -> bool:
        if self._reaper.is_alive():
            self._reaper.join(seconds)
        else:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(seconds)
        return self._process.returncode is not None

    def _how_it_ended(self) -> str:
        code = self._process.returncode
        if not code:
            return "has ended"
        if -code in set(signal.Signals):
            return f"was killed by {signal.Signals(-code).name}"
        return f"exited with status {code}"


def _spawn(
    caller_id: str, state: ProcessState, control: socket.socket, stderr: int
) -> subprocess.Popen[bytes]:
    flags = {
        "-E": sys.flags.ignore_environment,
        "-s": sys.flags.no_user_site,
        "-B": sys.dont_write_bytecode,
    }
    options = ["-P", "-X", f"utf8={sys.flags.utf8_mode}", *(f for f, on in flags.items() if on)]
    return subprocess.Popen(
        [sys.executable or "", *options, "-c", _BOOT, caller_id, *state.import_paths],
        stdin=control.fileno(),
        stdout=subprocess.DEVNULL,
        stderr=stderr,
        env={name: value for name, value in state.environ.items() if name not in _NOT_AT_START},
        # Leave the process group, which gets Ctrl-C and a kernel's interrupt.
        start_new_session=True,
    )


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair()
    for end in pair:
        open_sockets.add(end)
        end.settimeout(None)  # Override any `socket.setdefaulttimeout`.
    return pair


def _framed(body: bytes) -> bytes:
    return protocol.HEADER.pack(len(body)) + body


def _not_started(why: str) -> GateUnreachable:
    return GateUnreachable(f"The gate's process did not start, so nothing ran. {why.rstrip('.')}.")
