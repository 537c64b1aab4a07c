"""What the gate, the launcher and a keeper say to each other.

The gate sends a keeper one `Request`. The keeper answers with why it failed, or with an empty text
once the program runs, and later with the exit code. The gate may send `INTERRUPT` at any time, and
asks for a kill by closing its side, which its own death does too.
"""

import json
import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

INTERRUPT = b"i"
NO_SIGPIPE: int = getattr(socket, "MSG_NOSIGNAL", 0)

_HEADER = 4
_MAX_FDS = 253


@dataclass(frozen=True)
class Request:
    """Sent with stdout, stderr, the descriptors to pass on and, if proxied, the relay."""

    backend: str
    argv: list[str]
    cwd: str
    env: dict[str, str]
    scratch: str
    readable: list[str]
    writable: list[str]
    read_only: list[str]
    hidden: list[str]
    pinned: list[str]
    links: dict[str, str]
    gpu: bool
    devices: list[str]
    proxied: bool
    memory_mb: int | None
    max_processes: int
    max_file_mb: int
    helper: str = ""
    max_abi: int | None = None

    def encode(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def decode(cls, text: str) -> Self:
        return cls(**json.loads(text))


def send(channel: socket.socket, text: str, fds: Sequence[int] = ()) -> None:
    body = text.encode(errors="replace")
    message = len(body).to_bytes(_HEADER) + body
    sent = socket.send_fds(channel, [message], fds) if fds else 0
    if sent < len(message):
        channel.sendall(message[sent:], NO_SIGPIPE)


def receive(channel: socket.socket) -> str:
    return receive_with_fds(channel)[0]


def receive_with_fds(channel: socket.socket) -> tuple[str, list[int]]:
    start, fds, _, _ = socket.recv_fds(channel, _HEADER, _MAX_FDS)
    for fd in fds:
        os.set_inheritable(fd, False)
    size = int.from_bytes(start + _exactly(channel, _HEADER - len(start)))
    return _exactly(channel, size).decode(), fds


def _exactly(channel: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := channel.recv(size - len(data))):
            raise EOFError("the launcher went away")
        data += more
    return data
