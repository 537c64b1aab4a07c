"""What a worker must do to its variables before it next runs code.

A replayed call starts no worker. What it left waits here for the next call that really runs.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

from nbgate.core.model import JsonObject

_CHUNK = 8 * 2**20

Spans = Callable[[Iterable[Path]], list[tuple[int, int]]]


class GroupToLoad(NamedTuple):
    """A pickle of several variables, and those of them that are to be set."""

    names: tuple[str, ...]
    wanted: frozenset[str]
    files: tuple[Path, ...]
    has_class: bool


@dataclass
class Restore:
    """Set and remove variables, as a replayed call did."""

    groups: list[GroupToLoad]
    remove: dict[str, str]
    """With the reason for each that the call did not delete itself."""
    setup: tuple[Path, ...]
    mutated: tuple[str, ...]
    known: tuple[str, ...]
    """A variable that is now an alias of one in `mutated` is removed, unless it is among these."""

    @property
    def names(self) -> set[str]:
        return set(self.remove).union(*(group.wanted for group in self.groups))

    def skip_replaced_by(self, later: "Restore") -> None:
        """Do not load what a later call replaces anyway."""
        names = later.names
        needed = [group for group in self.groups if group.has_class or not group.wanted <= names]
        if len(needed) < len(self.groups):
            # The aliases that this call ended will still be there.
            self.groups, later.known = needed, tuple({*later.known, *self.known})

    def encode(self, spans: Spans) -> JsonObject:
        groups = [
            {"names": group.names, "wanted": sorted(group.wanted), "spans": spans(group.files)}
            for group in self.groups
        ]
        return {"do": "restore", **vars(self), "groups": groups, "setup": spans(self.setup)}


@dataclass
class Forget:
    """Remove all that some code could have changed, since it was replayed with no snapshot."""

    code: str
    inputs: tuple[str, ...]
    values: tuple[Path, ...]

    def encode(self, spans: Spans) -> JsonObject:
        return {"do": "forget", **vars(self), "values": spans(self.values)}


@dataclass
class CellChange:
    """Save the variables as a cell begins (`mark`), go back there (`rewind`), or `clear` them."""

    do: str
    cell: str = ""
    keep: list[str] = field(default_factory=list)
    """The earlier cells whose checkpoints are still needed."""

    def encode(self, spans: Spans) -> JsonObject:
        return vars(self)


Instruction = Restore | Forget | CellChange


def packed(
    instructions: Sequence[Instruction], new_file: Callable[[Path], IO[bytes]]
) -> tuple[list[JsonObject], IO[bytes] | None]:
    """The instructions for the worker, and a copy of their blobs, so that it never has the store.

    `new_file` makes a file in a folder. Raises `OSError` if that cannot be written.
    """
    target: IO[bytes] | None = None
    copied: dict[Path, tuple[int, int]] = {}

    def spans(paths: Iterable[Path]) -> list[tuple[int, int]]:
        nonlocal target
        for path in paths:
            if path not in copied:
                target = target or new_file(path.parent)
                copied[path] = copy_blob(path, target)
        return [copied[path] for path in paths]

    encoded = [instruction.encode(spans) for instruction in instructions]
    if target:
        target.flush()
    return encoded, target


def copy_blob(path: Path, target: IO[bytes]) -> tuple[int, int]:
    """The start and size of the copy. The size is -1 if the blob is gone or damaged."""
    start, digest = target.tell(), hashlib.sha256()
    with suppress(FileNotFoundError), path.open("rb") as source:
        while chunk := source.read(_CHUNK):
            digest.update(chunk)
            target.write(chunk)
    if path.name.endswith(digest.hexdigest()):
        return start, target.tell() - start
    path.unlink(missing_ok=True)  # Or the next call that has the same data would rely on it.
    return start, -1
