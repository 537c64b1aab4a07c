"""What a caller asks of a sandbox, whichever backend provides it."""

import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from nbgate.sandbox.launcher.wire import ForbiddenPattern
from nbgate.sandbox.process import Process
from nbgate.sandbox.writes import OnWrite

OnConnection = Callable[[socket.socket], None]


@dataclass(frozen=True)
class Confinement:
    """The files, environment and limits that a sandboxed program gets.

    Paths are absolute and resolved. One that does not exist, or has become a symlink, is skipped.
    Where paths nest, the most specific one decides.
    """

    cwd: Path
    env: Mapping[str, str]
    """The whole environment, except `TMPDIR` and the cache and proxy variables.

    If `HOME` is not among the paths below, the program gets an empty home of its own.
    """
    readable: tuple[Path, ...] = ()
    """In addition to the system folders. A path inside a writable folder stays writable."""
    writable: tuple[Path, ...] = ()
    read_only: tuple[Path, ...] = ()
    """Files or folders inside writable ones."""
    hidden: tuple[Path, ...] = ()
    """Files or folders inside any of the above. Opening one fails with `EACCES`."""
    pinned: tuple[Path, ...] = ()
    """Folders that cannot be renamed or removed. The parents of a read-only or hidden path are
    pinned without being listed."""
    barred: tuple[ForbiddenPattern, ...] = ()
    """Names that cannot be created. Trying fails with `EACCES`, and is reported on stderr."""
    staged: Mapping[Path, Path] = field(default_factory=dict)
    """Writable folders that are mounted as overlays, each mapped to its layer.

    A layer is an empty private folder, whose `upper` subfolder receives the changes. The caller
    removes it afterwards. Staged folders do not nest.
    """
    paused: tuple[Path, ...] = ()
    """Writable paths with no overlay, where each write waits for `on_write`.

    The cache and the temporary folders are never staged or paused, wherever they are.
    """
    traced: tuple[Path, ...] = ()
    """The paths in which its reads are logged, for `Process.reads`."""
    untraced: tuple[Path, ...] = ()
    """Folders that are left out of those, beside the system's, the cache and `TMPDIR`."""
    links: Mapping[Path, Path] = field(default_factory=dict)
    """Links outside all of the above that must exist inside, each with its target."""
    cache: Path | None = None
    """A writable folder that lasts between calls. It is made if it is absent."""
    gpu: bool = False
    memory_mb: int | None = None
    """The limit on memory in use by all its processes. Reserved address space does not count."""
    max_processes: int = 8192
    """Processes and threads alive at one time."""
    max_file_mb: int = 1024 * 1024
    """The size of any one file that it writes."""
    waits_for_leftovers: bool = False
    """Whether processes that outlive the program run on until they end or the caller kills them.
    Otherwise they are killed with it."""
    defers_copies: bool = False
    """Whether a large database in a view is copied at its first write, and not when it is opened.
    Only for a program that keeps the same views until it ends."""


class Sandbox(Protocol):
    """A backend that starts programs under a `Confinement`."""

    name: str
    confined: bool
    """False only for the backend `none`."""
    lacks: tuple[str, ...]
    """The guarantees that this backend does not give here, as sentences for the card."""
    pauses: bool
    """Whether it supports `Confinement.paused`."""

    def can_stage(self, folder: Path, layers: Path) -> bool:
        """Whether a folder can be staged with layers that are made under `layers`."""

    @property
    def can_stand_by(self) -> bool:
        """Whether a sandbox can be set up in advance, before its program is known."""

    def stand_by(
        self, confinement: Confinement, on_connection: OnConnection, on_write: OnWrite
    ) -> Process:
        """Set up a sandbox with no program yet. `Process.run` starts one in it later.

        The caller must check first that `request.mount_identities` has not changed.
        """

    def start(
        self,
        argv: Sequence[str],
        confinement: Confinement,
        *,
        pass_fds: Sequence[int] = (),
        on_connection: OnConnection | None = None,
        on_write: OnWrite | None = None,
    ) -> Process:
        """Start a program, or raise a `GateError`. One that cannot be found exits with 127.

        `pass_fds` become its descriptors 3, 4 and so on; the caller keeps and closes its own.
        With `on_connection`, the proxy variables are set, and each connection to that address is
        handed to the callback, which owns it and must not block. Without, there is no network.
        Without `on_write`, every write in a paused place is refused.
        """
