"""One program, from the keeper's side: what every backend needs in order to start it."""

import contextlib
import fcntl
import os
import signal
import socket
import warnings  # noqa: F401  (`execvpe` imports it, by when the library may be out of reach)
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

from . import linux, wire
from .layer import LayerHandles
from .read_log import ReadLog
from .scratch import Scratch
from .write_requests import WriteRequests

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")

Confine = Callable[[], Sequence[int]]
"""Runs in the child just before `exec`, and returns descriptors to hand back to the keeper."""


class StartFailed(Exception):
    """The program did not start. The message is the cause."""


class SandboxJob:
    """The keeper's state for one program. The backend fills in its callbacks as it starts."""

    def __init__(self, request: wire.Request, fds: list[int]) -> None:
        self.request = request
        self.scratch = Scratch(request.scratch)
        self.env = dict(request.env)
        self.reads = ReadLog(fds.pop(), request.traced) if request.traced else None
        self._relay = socket.socket(fileno=fds.pop()) if request.proxied else None
        writes = socket.socket(fileno=fds.pop()) if request.paused else None
        self.questions = WriteRequests(writes)
        self.control = socket.socket(fileno=fds.pop())
        self.control.setblocking(True)
        self.fds = fds
        """The program's descriptors from 1 on."""
        self.child = 0
        """The process whose exit code is reported."""
        self.program = 0
        """The process that is interrupted. It differs where a backend's helper comes between."""
        self.helpers: set[int] = set()
        """The backend's own processes, which are not suspended between calls."""
        self.swap: Callable[[Mapping[str, str]], None] = _swap_nothing
        """Gives staged folders new layers."""
        self.refresh: Callable[[], None] = lambda: None
        """Brings new views up to date, just before they are used."""
        self.views: dict[str, int] = {}
        """The mount id of each staged folder's overlay."""
        self.layers: dict[str, LayerHandles] = {}
        """The handles on the folders beneath each overlay."""
        self.is_called_off: Callable[[], bool] = lambda: False
        """Whether the gate has asked for an interrupt or a kill. Long operations poll this."""
        self.still_writable: Callable[[Sequence[int]], list[str]] = lambda _: []
        """Lists the paused files that these processes can still write without asking."""
        self.after_stop: Callable[[], None] = lambda: None
        """Called once the program has been suspended between calls."""
        self.is_idle = False
        """Whether it is a standby sandbox with no program running."""
        self.is_marked = False
        """Whether a program may have left a trace, so that the sandbox cannot be reused."""
        self.run: Callable[[list[str]], None] = lambda _: None
        """Starts a program in a standby sandbox."""
        self.has_run: Callable[[int, bool], None] = lambda *_: None
        """Called with that program's exit code, and whether other processes remain."""
        self.readers: dict[int, Callable[[], None]] = {}
        """What to do when a descriptor becomes readable."""
        self.chores: list[Callable[[], None]] = []
        """Callbacks to run several times a second."""
        self.rare_chores: list[Callable[[], None]] = []
        """Like `chores`, but seldom with work to do. What that takes does not delay the next."""
        self.cleanup = contextlib.ExitStack()
        """Unwound once every process in the tree is dead."""
        self.cleanup.callback(self.scratch.remove)
        if writes is not None:
            writes.setblocking(True)
            self.readers[writes.fileno()] = lambda: self._on_readable(writes)

    def _on_readable(self, writes: socket.socket) -> None:
        if not self.questions.read_reply():
            del self.readers[writes.fileno()]

    def spawn(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: str,
        confine: Confine,
        stdin: int = 0,
    ) -> list[int]:
        """Fork and exec the child in a new session. Returns the descriptors that `confine` gave."""
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                if (pid := os.fork()) == 0:
                    _become(argv, env, cwd, [stdin, *self.fds], confine, theirs)
            self.child = self.program = pid
            failure, fds = wire.receive_with_fds(ours)
        if failure:
            raise StartFailed(failure)
        return fds

    def announce_proxy(self, port: int) -> None:
        for name in _PROXY_VARIABLES:
            self.env[name] = self.env[name.upper()] = f"http://127.0.0.1:{port}"

    def listen_for_proxy(self) -> int:
        """Listen on loopback in this process's network, and relay whatever connects."""
        listener = self.cleanup.enter_context(socket.create_server(("127.0.0.1", 0), backlog=512))
        listener.setblocking(False)

        def accept() -> None:
            with contextlib.suppress(OSError), listener.accept()[0] as connection:
                self.relay(connection)

        port: int = listener.getsockname()[1]
        self.readers[listener.fileno()] = accept
        self.announce_proxy(port)
        return port

    def relay(self, connection: socket.socket) -> None:
        """Hand a connection to the gate. If the gate has fallen far behind, raise `OSError`."""
        self.is_marked = True
        if self._relay is not None:
            self._relay.setblocking(False)
            wire.send(self._relay, "", [connection.fileno()])


def _swap_nothing(layers: Mapping[str, str]) -> None:
    if layers:
        raise StartFailed("it was started with no staged folder")


def _become(
    argv: Sequence[str],
    env: Mapping[str, str],
    cwd: str,
    fds: list[int],
    confine: Confine,
    keeper: socket.socket,
) -> NoReturn:
    try:
        try:
            os.setsid()
            linux.signal_when_parent_dies(signal.SIGKILL)
            _reset_signals()
            os.chdir(cwd)
            handed_back = confine()
        except Exception as error:
            wire.send(keeper, str(error) or repr(error))
        else:
            wire.send(keeper, "", handed_back)
            _renumber(fds)
            _execute(argv, env)
    finally:
        os._exit(126)


def _reset_signals() -> None:
    """Restore default handlers, since a signal that Python or `nohup` ignored survives `exec`."""
    signal.set_wakeup_fd(-1)
    for number in range(1, 32):
        if signal.getsignal(number) not in (signal.SIG_DFL, None):
            signal.signal(number, signal.SIG_DFL)


def _renumber(fds: list[int]) -> None:
    """Make `fds` the descriptors 0, 1, 2 and so on. All others close on `exec`."""
    clear = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, len(fds)) for fd in fds]
    for number, fd in enumerate(clear):
        os.dup2(fd, number)


def _execute(argv: Sequence[str], env: Mapping[str, str]) -> None:
    try:
        os.execvpe(argv[0], list(argv), env)
    except OSError as error:
        os.write(2, os.fsencode(f"{argv[0]}: {error.strerror}\n"))
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)
