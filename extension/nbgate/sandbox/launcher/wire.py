"""What the gate, the launcher and a keeper say to each other.

The gate sends a keeper one `Request`. The keeper answers with why it failed, or with an empty text
once the program runs, and later with an `Exit`. The gate may send `INTERRUPT` at any time, and
asks for a kill by closing its side, which its own death does too.

With `waits_for_leftovers`, processes that outlive the program run on. The keeper then sends one
`Exit` at once, and a second when the last of them has ended or the gate has had them killed.

On a second socket the gate sends `WAKE`, or the new layers for a suspend, which the keeper answers
with why it failed or with the files that stay writable. On a third, the keeper asks about writes.

A request with no `argv` is for a sandbox that stands by. An `argv` on the second socket then starts
a program. Its `Exit` says whether the sandbox can take another.
"""

import json
import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

INTERRUPT = b"i"
WAKE = "wake"
REFUSED = "The sandbox refused to write"
"""Starts the stderr line that reports a forbidden path, in JSON, and the reason."""
INCOMPLETE_LOG_MODE = 0
"""The permission bits of the log of reads, once a read may be missing from it."""
NO_SIGPIPE: int = getattr(socket, "MSG_NOSIGNAL", 0)

_HEADER = 4
_MAX_FDS = 253


class ForbiddenPattern(NamedTuple):
    """Paths that a program may not make, by any means, in a folder that is otherwise writable."""

    folder: str
    pattern: str
    """A regular expression for the path below `folder`. A match forbids its contents too."""
    why: str
    lead: str = ""
    """Prefixed to the relative path before matching, when `folder` is a symlink's target."""
    spared: tuple[str, ...] = ()
    """Exceptions that may be created anyway, with their contents and their parent folders."""
    spares_folders: bool = False
    """Whether a folder may have the name, and hold anything."""
    spares_new_repositories: bool = False
    """Whether it is lifted in a git folder, or a whole clone, that the program itself made."""


@dataclass(frozen=True)
class Request:
    """What the gate asks a keeper to run, and under which confinement.

    These descriptors are sent with it: stdout, stderr, those to pass on, the control socket, the
    socket for write requests if anything is paused, the relay socket if it is proxied, and the log
    of reads if anything is traced.
    """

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
    barred: list[ForbiddenPattern]
    staged: dict[str, str]
    paused: list[str]
    cache: str | None
    links: dict[str, str]
    gpu: bool
    devices: list[str]
    proxied: bool
    memory_mb: int | None
    max_processes: int
    max_file_mb: int
    traced: list[str]
    untraced: list[str]
    waits_for_leftovers: bool = False
    defers_copies: bool = False
    helper: str = ""
    max_abi: int | None = None

    @property
    def has_stand_ins(self) -> bool:
        """Whether its program may get descriptors of `pause.reserved_fds`."""
        return bool(self.paused) or self.defers_copies

    def encode(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def decode(cls, text: str) -> Self:
        fields = json.loads(text)
        return cls(
            **fields | {"barred": [ForbiddenPattern(*pattern) for pattern in fields["barred"]]}
        )


class Leftover(NamedTuple):
    """A process that was still running after the program had ended, and was killed."""

    name: str
    """As the kernel has it: the start of its executable's or script's file name."""
    argv: list[str]
    """Its first arguments, each of them whole."""
    is_cut: bool
    """Whether it has more arguments than those."""


class Exit(NamedTuple):
    """How a program ended."""

    code: int
    stands_by: bool = False
    """Whether the sandbox can take another program."""
    has_leftovers: bool = False
    """Whether processes that it started still run. If so, another `Exit` follows."""
    killed: Sequence[Leftover] = ()

    def encode(self) -> str:
        return json.dumps(self._asdict())

    @classmethod
    def decode(cls, text: str) -> Self:
        fields = json.loads(text)
        return cls(**fields | {"killed": [Leftover(*each) for each in fields["killed"]]})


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
