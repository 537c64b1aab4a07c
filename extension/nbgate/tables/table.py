"""What every reader gives: a table's column names, and its rows as Arrow batches."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

BATCH_ROWS = 65_536


@dataclass
class Table:
    """One table of a file, with its values exactly as the file has them."""

    names: list[str]
    """As the file has them, so they can be empty or repeated."""
    batches: Callable[[], Iterable[pa.RecordBatch]]
    """Reads the rows. Every batch has the same types."""
    types: list[str] = field(default_factory=list)
    """The types that the file declares, if it does."""
    schema: pa.Schema | None = None
    """The schema of its batches, if it is known before they are read."""
    delimiter: str | None = None
    """Set if every value is text that may spell a number. It hints at the decimal mark."""
    key: list[str] = field(default_factory=list)
    """The columns that the file declares to identify a row."""
    mixed: set[int] = field(default_factory=set)
    """The places of the columns that `mixed_column` made. Known once `batches` has been read."""
    coded: set[int] = field(default_factory=set)
    """The places of the text columns that `batches` gives as dictionaries, only to save work."""
    has_header: bool = True
    title: list[str] = field(default_factory=list)
    """The lines above the header."""
    encoding: str = ""
    has_default_index: bool = False
    """Whether pandas would number its rows from 0, though it stores no such column."""
    empty_rows: int = 0
    """How many rows with no value at all were left out. Known once `batches` has been read."""
    notes: list[str] = field(default_factory=list)
    """What a reader of the file should know about how it was read."""

    @classmethod
    def of(cls, table: pa.Table) -> "Table":
        return cls(table.column_names, lambda: table.to_batches(BATCH_ROWS))


def distinct_names(
    names: Sequence[str], unnamed: str, repeated: str, fold: Callable[[str], str] = str
) -> list[str]:
    """Name the empty and repeated ones by the given templates. `fold` says which are the same."""
    reserved = set(map(fold, names))
    taken: set[str] = set()
    result = []
    for place, name in enumerate(names):
        base = chosen = name or unnamed.format(place)
        number = 0
        while fold(chosen) in taken or (chosen != name and fold(chosen) in reserved):
            number += 1
            chosen = repeated.format(base, number)
        taken.add(fold(chosen))
        result.append(chosen)
    return result


def sql_names(names: Sequence[str]) -> list[str]:
    """The names that DuckDB would give these columns."""
    unnamed = f"column{{:0{len(str(max(len(names) - 1, 0)))}}}"
    return distinct_names([name.strip() for name in names], unnamed, "{}_{}", str.lower)
