"""The network of a program under Landlock: its own unix sockets, and the proxy if it has one.

Landlock's rules name ports, not hosts, and leave UDP out. So the program never holds a network
socket that is free to connect or listen. For `socket`, the keeper gives it a connection whose peer
has closed, and swaps in a live one to the gate when it connects to the proxy's address.
"""

import errno
import socket
import struct

from ..job import SandboxJob
from ..seccomp.baseline import NO_SUCH_FAMILY, SOCKET_TYPE, UNIX_STREAMS
from ..seccomp.bpf import ALLOW, REFUSE, TRAP, Rule, fail, if_any_bit, switch
from ..seccomp.traps import Handler, Trap, error
from . import unix_sockets

_PROXY_PORT = 3128
_PROXY = struct.pack("H", socket.AF_INET) + _PROXY_PORT.to_bytes(2) + bytes([127, 0, 0, 1])
_UNREACHABLE = fail(errno.ENETUNREACH)
_FAST_OPEN = 0x20000000


def rules(proxied: bool) -> dict[str, Rule]:
    tcp = switch(1, {socket.SOCK_STREAM: TRAP}, _UNREACHABLE, SOCKET_TYPE)
    families: dict[int, Rule] = {
        socket.AF_UNIX: UNIX_STREAMS,
        socket.AF_INET: tcp if proxied else _UNREACHABLE,
    }
    return {
        "socket": switch(0, families, NO_SUCH_FAMILY),
        "connect": TRAP,
        # TCP Fast Open connects as it sends.
        "sendto": if_any_bit(3, _FAST_OPEN, REFUSE, ALLOW),
        "sendmsg": if_any_bit(2, _FAST_OPEN, REFUSE, ALLOW),
        "sendmmsg": if_any_bit(3, _FAST_OPEN, REFUSE, ALLOW),
    }


class Network:
    """The handlers for `socket` and `connect` under Landlock."""

    def __init__(self, job: SandboxJob) -> None:
        self._job = job
        if job.request.proxied:
            job.announce_proxy(_PROXY_PORT)

    def handlers(self) -> dict[str, Handler]:
        return {"socket": self._socket, "connect": self._connect}

    def _socket(self, trap: Trap) -> None:
        near, far = _loopback_pair()
        with near, far:
            near.setblocking(not trap.integer(1) & socket.SOCK_NONBLOCK)
            trap.give(near.fileno(), trap.integer(1))

    def _connect(self, trap: Trap) -> None:
        address = unix_sockets.address_of(trap)
        if path := unix_sockets.path_in(address):
            own = [self._job.scratch.path]
            trap.handle_aside(lambda _: unix_sockets.connect_to_own(trap, path, "/", own))
        elif self._job.request.proxied and address.startswith(_PROXY):
            near, far = _loopback_pair()
            with near, far:
                trap.replace(trap.integer(0), near.fileno())
                self._job.relay(far)
            trap.succeed()
        else:
            raise error(errno.ENETUNREACH)


def _loopback_pair() -> tuple[socket.socket, socket.socket]:
    """A connected pair of real TCP sockets, since clients set TCP options and read addresses."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        near = socket.socket()
        near.settimeout(1)
        near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        near.connect(listener.getsockname())
        while True:
            far, peer = listener.accept()
            if peer == near.getsockname():
                return near, far
            far.close()  # Another user of the machine got in first.
