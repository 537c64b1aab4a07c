"""Which comparer a changed file gets. Both the gate and the sandboxed worker read this."""

from collections.abc import Sequence
from dataclasses import dataclass

from nbgate.tables import formats
from nbgate.tables.formats import Format


@dataclass(frozen=True)
class Comparer:
    """A way to compare two versions of a file, or of a unit of several files."""

    name: str
    function: str = ""
    """As `module.function` in `diffs/inside/comparers`.

    It takes a `Task` and a `DiffFinding`, and returns the `TablePair`s to compare, if any.
    """
    formats: tuple[Format, ...] = ()
    has_text: bool = False
    """Whether a diff of its text is worth showing too."""
    holds_tables: bool = True


TEXT = Comparer("text", has_text=True, holds_tables=False)
NOTEBOOK = Comparer("notebook", "notebooks.compare", (formats.NOTEBOOK,), True, holds_tables=False)
IMAGE = Comparer("image", "images.compare", (formats.IMAGE,), holds_tables=False)
DATABASE = Comparer("database", "databases.compare", (formats.SQLITE, formats.DUCKDB))
DATASET = Comparer("dataset", "datasets.compare_parts")
DELTA = Comparer("delta", "datasets.compare_delta")
SERVER_TABLE = Comparer("server table", "server_tables.compare")
GIT = Comparer("git", "git.compare", holds_tables=False)

COMPARERS = {
    comparer.name: comparer
    for comparer in (
        *(TEXT, NOTEBOOK, IMAGE, DATABASE, DATASET, DELTA, SERVER_TABLE, GIT),
        Comparer("text table", "single_tables.compare", (formats.CSV, formats.RECORDS), True),
        Comparer("binary table", "single_tables.compare", (formats.PARQUET, formats.ARROW)),
        Comparer("workbook", "workbooks.compare", (formats.WORKBOOK,)),
        Comparer("arrays", "arrays.compare", (formats.ARRAYS,)),
    )
}


def comparer_for(name: str, heads: Sequence[bytes]) -> Comparer:
    """By the first bytes of each version that is at hand, or else by the file's name."""
    kinds = [formats.format_of(name, head) for head in heads or [b""]]
    kinds += [kind for kind in (formats.NOTEBOOK, formats.IMAGE) if kind.is_suffix_of(name)]
    kind = next(filter(None, kinds), None)
    return next((each for each in COMPARERS.values() if kind in each.formats), TEXT)
