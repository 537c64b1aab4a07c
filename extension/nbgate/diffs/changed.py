"""One entry of a change set, with its contents."""

from dataclasses import dataclass
from pathlib import Path

from nbgate.changes.entries import Entry, Form, Node
from nbgate.core.text import reveal
from nbgate.tools.formatting import short

_TABLES = (".csv", ".tsv", ".tab", ".psv")
_READERS = {
    "delimited": (*_TABLES, *(f"{suffix}.gz" for suffix in _TABLES)),
    "parquet": (".parquet", ".pq", ".parq"),
    "notebook": (".ipynb",),
    "image": (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff"),
    "database": (".db", ".sqlite", ".sqlite3", ".db3", ".duckdb", ".ddb"),
}
_TABULAR = (*_READERS["delimited"], *_READERS["parquet"], *_READERS["database"])
_RECORDS = (".jsonl", ".ndjson", ".dat", ".data")


@dataclass(frozen=True)
class Changed:
    """One changed path, with the copies of its contents that a diff compares."""

    name: str
    """The path from the workspace's root, or absolute if it is outside."""
    entry: Entry
    before: Path | None = None
    after: Path | None = None
    """Private copies that never change. None if that side is no file, or is not at hand."""
    withheld: str = ""
    """Why the earlier content is not at hand, as in `it is too large to keep`."""
    origin: str = ""
    """The name of the file that is renamed to this, or that this is a hard link to."""
    renamed: Node | None = None
    """For a rename, that file as it was."""

    @property
    def nodes(self) -> list[Node]:
        return [node for node in (self.entry.before, self.entry.after) if node]

    @property
    def size(self) -> int:
        return sum(node.size for node in self.nodes if node.form is Form.FILE)

    @property
    def growth(self) -> float:
        before, after = self.entry.before, self.entry.after
        return (after.size + 1) / (before.size + 1) if before and after else 1

    @property
    def is_table(self) -> bool:
        return self.name.lower().endswith(_TABULAR)

    @property
    def reader(self) -> str:
        """The format that its suffix implies, which selects the worker's comparer."""
        name = self.name.lower()
        return next((kind for kind, ends in _READERS.items() if name.endswith(ends)), "text")

    @property
    def holds_rows(self) -> bool:
        return self.reader != "text" or self.name.lower().endswith(_RECORDS)


def shown(name: str) -> str:
    # Escaping hidden characters makes the name longer, so it is shortened again.
    return short(reveal(short(name)))
