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
from .scratch import Scratch
from .write_requests import WriteRequests

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")

Confine = Callable[[], Sequence[int]]
"""Runs in the child just before `exec`, and returns descriptors to hand back to the keeper."""


class StartFailed(Exception):
    """The program did not start. The message is the cause."""


class SandboxJob:
    def __init__(self, request: wire.Request, fds: list[int]) -> None:
        self.request = request
        self.scratch = Scratch(request.scratch)
        self.env = dict(request.env)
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
        """The backend's own processes, which need not rest."""
        self.swap: Callable[[Mapping[str, str]], None] = _swap_nothing
        """Gives staged folders new layers."""
        self.refresh: Callable[[], None] = lambda: None
        """Brings new views up to date, just before they are used."""
        self.views: dict[str, int] = {}
        """The mount that shows each staged folder."""
        self.layers: dict[str, LayerHandles] = {}
        """What lies beneath each of those views."""
        self.is_called_off: Callable[[], bool] = lambda: False
        """Whether the gate wants an interrupt or a kill. For work that keeps the keeper busy."""
        self.still_writable: Callable[[Sequence[int]], list[str]] = lambda _: []
        """What these processes can write in paused places without asking."""
        self.is_idle = False
        """Whether it is a sandbox that stands by, with no program in it."""
        self.is_marked = False
        """Whether a program may have left something that another would find."""
        self.run: Callable[[list[str]], None] = lambda _: None
        """Starts a program in a sandbox that stands by."""
        self.has_run: Callable[[int, bool], None] = lambda *_: None
        """Takes that program's exit code, and whether the sandbox has any other process."""
        self.readers: dict[int, Callable[[], None]] = {}
        """What to do when a descriptor becomes readable."""
        self.chores: list[Callable[[], None]] = []
        """What to do several times a second."""
        self.cleanup = contextlib.ExitStack()
        """What to do once the tree is dead."""
        self.cleanup.callback(self.scratch.remove)
        if writes is not None:
            writes.setblocking(True)
            self.readers[writes.fileno()] = lambda: self._hear(writes)

    def _hear(self, writes: socket.socket) -> None:
        if not self.questions.hear():
            del self.readers[writes.fileno()]

    def spawn(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: str,
        confine: Confine,
        stdin: int = 0,
    ) -> list[int]:
        """Start the child in a session of its own, and return what `confine` handed back."""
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
    """An ignored signal stays ignored across `exec`, whether Python or `nohup` ignored it."""
    signal.set_wakeup_fd(-1)
    for number in range(1, 32):
        if signal.getsignal(number) not in (signal.SIG_DFL, None):
            signal.signal(number, signal.SIG_DFL)


def _renumber(fds: list[int]) -> None:
    """Every other descriptor closes on `exec`."""
    clear = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, len(fds)) for fd in fds]
    for number, fd in enumerate(clear):
        os.dup2(fd, number)


def _execute(argv: Sequence[str], env: Mapping[str, str]) -> None:
    try:
        os.execvpe(argv[0], list(argv), env)
    except OSError as error:
        os.write(2, os.fsencode(f"{argv[0]}: {error.strerror}\n"))
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)
