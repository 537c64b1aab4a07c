"""This process's link to its gate: the Jupyter server's if there is one, or else a subprocess."""

import os
import socket
import threading
from contextlib import closing, suppress
from typing import TypeVar

from pydantic import TypeAdapter

from nbgate import _exit
from nbgate.client import connection as connections
from nbgate.client.child import ChildGate
from nbgate.client.connection import Connection
from nbgate.client.functions import Function
from nbgate.core import protocol
from nbgate.core.call import Caller, new_id
from nbgate.core.errors import ErrorCode, GateError, GateUnreachable
from nbgate.core.model import Frozen
from nbgate.gate.caller_python import this_interpreter

T = TypeVar("T")

_ATTACH_SECONDS = 30
_QUERY_SECONDS = 300
_CLOSE_SECONDS = 1


class Link:
    """Opens connections to the gate, and keeps this process's function tools registered there."""

    def __init__(self, functions: dict[str, Function]) -> None:
        self.id = new_id()
        self.functions = functions
        self.agent_tools: set[str] = set()
        self.server = os.environ.get(protocol.SOCKET_VARIABLE) or None
        self._token = os.environ.get(protocol.TOKEN_VARIABLE, "")
        self._lock = threading.RLock()
        self.child: ChildGate | None = None
        self._attachment: Connection | None = None
        self._spare: Connection | None = None

    def caller(
        self,
        start: str | None,
        notebook: str | None,
        *,
        script: str | None = None,
        cell: str | None = None,
    ) -> Caller:
        try:
            cwd = os.getcwd()
            "".join((cwd, start or "", notebook or "")).encode()
        except FileNotFoundError:
            raise _bad_folder("no longer exists. Change to another") from None
        except UnicodeEncodeError:
            raise _bad_folder(f"({cwd!a}) has a name that is not UTF-8. Rename it") from None
        return Caller(
            id=self.id,
            start=start or cwd,
            cwd=cwd,
            interpreter=this_interpreter(),
            notebook=notebook,
            script=script,
            cell=cell,
        )

    def register(self, function: Function) -> None:
        with self._lock:
            self.functions[function.spec.name] = function
            # If the gate is unreachable, the next call reports it.
            with suppress(GateUnreachable):
                if self._attachment is not None:
                    self._send_and_wait(self._attachment, protocol.Register(spec=function.spec))
                elif self.server:
                    self._attach()

    def is_agent_tool(self, name: str) -> bool:
        """Whether a guarded agent has called a tool of its own by this name."""
        return name in self.agent_tools and name not in self.functions

    def open(self, request: Frozen) -> Connection:
        with self._lock:
            if self.child is not None:
                self._catch_up(self.child)
            if self._attachment is None:
                self._attach()
            connection, self._spare = self._spare, None
        connection = connection or self._connect()
        connection.send(request)
        return connection

    def release(self, connection: Connection) -> None:
        """Keep a finished connection for reuse, to save the next request a handshake."""
        surplus: Connection | None = connection
        with self._lock:
            if self.server or (self.child is not None and self.child.is_up_to_date(connection)):
                surplus, self._spare = self._spare, connection
        if surplus is not None:
            surplus.close()

    def query(self, query: protocol.Query, kind: type[T]) -> T:
        with closing(self.open(query)) as connection:
            return TypeAdapter(kind).validate_python(connection.reply(_QUERY_SECONDS))

    def close(self) -> None:
        """Stop the child gate, if there is one. A later call starts another."""
        # A daemon thread may hold the lock at exit, while it waits for the gate to start.
        if not self._lock.acquire(timeout=_CLOSE_SECONDS):
            return
        try:
            if self.child is None:
                return
            child, held = self.child, (self._attachment, self._spare)
            self.child = self._attachment = self._spare = None
            for connection in filter(None, held):
                connection.close()
            child.close()
        finally:
            self._lock.release()

    def _catch_up(self, child: ChildGate) -> None:
        """Drop a gate that has died, and a spare connection that predates a change of state."""
        if not child.is_alive():
            self.close()
            return
        child.refresh()
        if self._spare is not None and not child.is_up_to_date(self._spare):
            stale, self._spare = self._spare, None
            stale.close()

    def _attach(self) -> None:
        attachment = self._connect()
        self._send_and_wait(attachment, protocol.Attach(caller_id=self.id))
        for function in self.functions.values():
            self._send_and_wait(attachment, protocol.Register(spec=function.spec))
        self._attachment = attachment

    def _send_and_wait(self, attachment: Connection, message: Frozen) -> None:
        try:
            attachment.send(message)
            attachment.reply(_ATTACH_SECONDS)
        except BaseException as error:
            attachment.close()
            self._attachment = None
            if isinstance(error, GateError):
                raise GateUnreachable(error.message) from None
            raise

    def _connect(self) -> Connection:
        if self.server is None:
            with self._lock:
                self.child = self.child or ChildGate(self.id)
                return self.child.connect()
        connection = Connection(_dial(self.server))
        connection.send(protocol.Hello(protocol=protocol.VERSION, token=self._token))
        return connection


def _bad_folder(why: str) -> GateError:
    return GateError(ErrorCode.INVALID_ARGUMENTS, f"Nothing ran. The current folder {why}.")


def _dial(path: str) -> socket.socket:
    sock = socket.socket(socket.AF_UNIX)
    try:
        sock.connect(path)
    except OSError as error:
        sock.close()
        raise GateUnreachable(
            f"The Jupyter server announced a gate at {path}, but it does not answer ({error}). "
            "Nothing ran. Restart the kernel, or see the server's log."
        ) from None
    return sock


_link = Link({})


def link() -> Link:
    return _link


def _after_fork() -> None:
    """A forked child is a new caller. It keeps its parent's functions, but not its child gate."""
    global _link
    for sock in list(connections.open_sockets):
        sock.close()
    if _link.child is not None:
        _link.child.disown()
    _link = Link(dict(_link.functions))


os.register_at_fork(after_in_child=_after_fork)
_exit.callbacks.append(lambda: link().close())
