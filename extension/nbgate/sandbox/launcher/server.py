"""The launcher's loop: fork a keeper for each request, and exit when the gate does."""

import contextlib
import os
import select
import signal
import socket
import sys
from collections.abc import Callable

from . import keeper, linux, process_tree, wire


def serve() -> None:
    gate = socket.socket(fileno=os.dup(0))
    gate.setblocking(True)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    linux.adopt_orphans()
    server = _Server(gate)
    with contextlib.suppress(EOFError, ConnectionError):
        server.run()
    server.stop()


class _Server:
    def __init__(self, gate: socket.socket) -> None:
        self._gate = gate
        self._gate_pid = os.getppid()
        self._keepers: set[int] = set()
        self._signals = keeper.watch_signals(signal.SIGCHLD, signal.SIGTERM)

    def run(self) -> None:
        # A fork of the gate may hold its socket open, so also check that the gate is still alive.
        while os.getppid() == self._gate_pid:
            ready = select.select([self._gate.fileno(), self._signals], [], [], 0.5)[0]
            if self._signals in ready:
                if signal.SIGTERM in os.read(self._signals, 4096):
                    return
                self._reap()
            if self._gate.fileno() in ready:
                wire.receive(self._gate)
                self._fork()

    def stop(self) -> None:
        for pid in self._keepers:
            os.kill(pid, signal.SIGTERM)
        for pid in self._keepers:
            os.waitpid(pid, 0)
        process_tree.kill_all()

    def _fork(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            # Block SIGTERM until the keeper has a wake-up pipe of its own.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
            if (pid := os.fork()) == 0:
                self._gate.close()
                theirs.close()
                _exit_after(lambda: keeper.Keeper(ours).run())
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
            self._keepers.add(pid)
            wire.send(self._gate, "", [theirs.fileno()])

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                self._keepers.discard(ended[0])
                if ended[1]:
                    # A keeper that was killed has left its tree to this process.
                    process_tree.kill(process_tree.descendants(spared=self._keepers))


def _exit_after(work: Callable[[], None]) -> None:
    code = 1
    try:
        work()
        code = 0
    except (EOFError, ConnectionError):
        pass  # The gate has disconnected.
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(code)
