"""One entry of a change set, with its contents."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nbgate.changes.entries import Entry, Form, Node
from nbgate.core.text import reveal
from nbgate.diffs.registry import TEXT, Comparer, comparer_for
from nbgate.tables.formats import HEAD_BYTES, format_by_name
from nbgate.tools.formatting import short

_RECORDS = (".dat", ".data")


@dataclass(frozen=True)
class Changed:
    """One changed path, or one unit of several, with the copies of its contents."""

    name: str
    """The path from the workspace's root, or absolute if it is outside."""
    entry: Entry
    before: Path | None = None
    after: Path | None = None
    """Private copies, but for those in `real`. None if that side is no file, or is not at hand."""
    withheld: str = ""
    """Why the earlier content is not at hand, as in `it is too large to keep`."""
    origin: str = ""
    """The name of the file that is renamed to this, or that this is a hard link to."""
    renamed: Node | None = None
    """For a rename, that file as it was."""
    beside: tuple[tuple[str, Node], ...] = ()
    """For a file of a database, each other one that does not change, by its path."""
    real: tuple[tuple[str, Node], ...] = ()
    """The side of a large change that is read from the user's own file, since it has no copy."""
    same: tuple[tuple[int, int], ...] = ()
    """The ranges of bytes that the two sides of a large file are known to share."""
    unit: Comparer | None = None
    parts: tuple["Changed", ...] = ()
    """For a unit, its comparer and its changed paths."""

    @property
    def nodes(self) -> list[Node]:
        return [node for node in (self.entry.before, self.entry.after) if node]

    @property
    def size(self) -> int:
        return sum(node.size for node in self.nodes if node.form is Form.FILE)

    @property
    def shrinkage(self) -> int:
        """By how many bytes it gets smaller, if it does."""
        before, after = (
            n.size if n and n.form is Form.FILE else 0
            for n in (self.entry.before, self.entry.after)
        )
        return max(before - after, 0)

    @property
    def growth(self) -> float:
        before, after = self.entry.before, self.entry.after
        return (after.size + 1) / (before.size + 1) if before and after else 1

    @property
    def is_table(self) -> bool:
        """By its name alone, since this is asked of every file of a large change set."""
        return bool(self.unit or format_by_name(self.name))

    @cached_property
    def comparer(self) -> Comparer:
        if self.unit:
            return self.unit
        heads = []
        for path in filter(None, (self.before, self.after)):
            with suppress(OSError), path.open("rb") as file:
                heads.append(file.read(HEAD_BYTES))
        return comparer_for(self.name, heads)

    @property
    def holds_rows(self) -> bool:
        return self.comparer is not TEXT or self.name.lower().endswith(_RECORDS)

    @property
    def source(self) -> str:
        """The id by which a card asks for more rows, since the name that it shows may be cut."""
        return hashlib.sha256(self.name.encode(errors="surrogateescape")).hexdigest()[:16]

    def real_files(self) -> dict[str, Node]:
        """The user's own files that a comparison reads, each as it must be."""
        return {p: node for each in (self, *self.parts) for p, node in (*each.beside, *each.real)}

    def lacks(self) -> str:
        """Which of its contents is not at hand, and why. Empty if both are."""
        if self.parts:
            parts = (part for part in self.parts if not part.entry.in_place)
            return next(filter(None, (part.lacks() for part in parts)), "")
        sides = {"earlier": (self.entry.before, self.before), "new": (self.entry.after, self.after)}
        why = f": {self.withheld}" if self.withheld else ""
        for side, (node, path) in sides.items():
            if node and node.form is Form.FILE and path is None:
                return f"its {side} content is not at hand{why}"
        return ""


def shown(name: str) -> str:
    # Escaping hidden characters makes the name longer, so it is shortened again.
    return short(reveal(short(name)))
