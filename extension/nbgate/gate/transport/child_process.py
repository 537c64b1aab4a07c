"""The process of a gate that serves one kernel or script, its parent. See `client/child.py`.

Its stdin is a control socket. The parent sends its `ProcessState`, and gets back a token
or a refusal. Each byte after that carries the descriptor of a new connection, which opens with the
latest state, or with an empty frame if that is unchanged. When the socket closes, the gate exits.
"""

import gc
import os
import signal
import socket
import threading
import time
from contextlib import suppress

from nbgate.core import protocol
from nbgate.core.errors import GateError
from nbgate.core.process import ProcessState
from nbgate.gate.gate import Gate
from nbgate.gate.standalone import child_gate
from nbgate.gate.transport.parent_state import ParentStateMirror
from nbgate.gate.transport.socket_server import SocketServer

_CALLS_SECONDS = 5
_EXIT_SECONDS = 15
_WATCH_SECONDS = 0.5


def serve(caller_id: str, own_path: list[str]) -> None:
    """`own_path` is `sys.path` as Python made it, before the parent's entries were put in front."""
    control = _take_stdin()
    _handle_signals(control)
    threading.Thread(target=_watch_parent, args=(control, os.getppid()), daemon=True).start()
    mirror = ParentStateMirror(own_path)
    try:
        mirror.adopt(ProcessState.decode(_read_frame(control)))
        gate = child_gate(mirror.read_settings())
    except GateError as error:
        control.sendall(protocol.frame(protocol.Refusal(code=error.code, message=error.message)))
        return
    server = SocketServer(gate, detaches=False)
    try:
        with suppress(GateError):  # Each call will say what is wrong with the store.
            gate.recover()
        protocol.from_client()
        gc.freeze()
        gc.enable()
        with suppress(ConnectionError):
            control.sendall(protocol.frame(protocol.Reply(value=server.token(caller_id))))
            _accept(control, server, mirror)
    finally:
        signal.alarm(_EXIT_SECONDS)
        server.close()
        _close(gate, caller_id)
        gc.freeze()  # Python's last collection is slow, and the parent waits.


def _take_stdin() -> socket.socket:
    """Move the socket to a descriptor that no program inherits."""
    control = socket.socket(fileno=os.dup(0))
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return control


def _handle_signals(control: socket.socket) -> None:
    # Ignored and blocked signals are inherited from the parent.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in (signal.SIGCHLD, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    # Not SIG_IGN, which programs would inherit in turn.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: _stop(control))


def _watch_parent(control: socket.socket, parent: int) -> None:
    """Notice the parent's death, which the socket misses at startup or after a fork from C."""
    while os.getppid() == parent:
        time.sleep(_WATCH_SECONDS)
    _stop(control)


def _stop(control: socket.socket) -> None:
    signal.alarm(_EXIT_SECONDS)  # Its default action ends a process that a plugin holds up.
    with suppress(OSError):
        control.shutdown(socket.SHUT_RDWR)


def _accept(control: socket.socket, server: SocketServer, mirror: ParentStateMirror) -> None:
    while True:
        byte, descriptors, _, _ = socket.recv_fds(control, 1, 1)
        if not byte:
            return
        for descriptor in descriptors:
            connection = socket.socket(fileno=descriptor)
            connection.set_inheritable(False)
            try:
                state = _read_frame(connection)
            except ConnectionError:  # The parent was interrupted as it connected.
                connection.close()
                continue
            if state:
                mirror.adopt(ProcessState.decode(state))
            server.serve(connection)


def _read_frame(connection: socket.socket) -> bytes:
    (size,) = protocol.HEADER.unpack(_read(connection, protocol.HEADER.size))
    return _read(connection, size)


def _read(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := connection.recv(size - len(data))):
            raise ConnectionResetError
        data += more
    return data


def _close(gate: Gate, caller_id: str) -> None:
    """Calls end before their runs are released, or another gate could enter a run under them."""
    jobs = gate.services.jobs.where(lambda job: job.request.caller.id == caller_id)
    gate.services.caller_resources.release(caller_id)
    deadline = time.monotonic() + _CALLS_SECONDS
    for job in jobs:
        job.done.wait(max(0, deadline - time.monotonic()))
    gate.detach(caller_id)
    gate.close()
