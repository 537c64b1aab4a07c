"""The interface for comparing two tables, and its plain Python implementation."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from nbgate.diffs.inside.cells import MISSING, common_kind, kind_of, value_of

Rows = Any
"""Row numbers, in a list or an array."""


class Sheet(NamedTuple):
    """One version of a table."""

    names: list[str]
    length: int
    columns: Sequence[Any]
    cell: Callable[[int, int], str]
    """The text at a row and a column."""


class Values(NamedTuple):
    """One version of a column."""

    codes: Any
    """One for each row. They are equal, in both versions, where the values are."""
    kind: str
    missing: int
    spelt: int = 0
    """How many of the missing values are written as a word, such as NA."""


class Column(NamedTuple):
    """The old and the new version of one column."""

    old: Values
    new: Values


class DiffEngine(Protocol):
    """The operations on columns that comparing two tables needs."""

    def code(self, pairs: list[tuple[Any, Any]]) -> list[Column]:
        """Each pair is two versions of one of a sheet's `columns`."""

    def unmatched(self, columns: list[Column]) -> tuple[Rows, Rows]:
        """The rows that only the old has, and only the new. Of equal rows, the last are left."""

    def is_unique(self, values: Values) -> bool: ...

    def join(self, key: Column, removed: Rows, added: Rows) -> tuple[Rows, Rows, Rows, Rows]:
        """The old and new rows that share a key, in step; then the rest of each."""

    def differences(self, column: Column, olds: Rows, news: Rows) -> int: ...


class PlainEngine:
    """For small files, which are done before pyarrow would have loaded, and for ragged ones."""

    def __init__(self, comma: bool) -> None:
        self._comma = comma

    def code(self, pairs: list[tuple[Any, Any]]) -> list[Column]:
        return [Column(self._values(old), self._values(new)) for old, new in pairs]

    def _values(self, cells: Sequence[str]) -> Values:
        counts = Counter(cells)
        values = {cell: value_of(cell, self._comma) for cell in counts}
        missing = sum(counts[word] for word in MISSING)
        kind = common_kind(set(map(kind_of, values.values())))
        return Values(list(map(values.__getitem__, cells)), kind, missing, missing - counts[""])

    def unmatched(self, columns: list[Column]) -> tuple[Rows, Rows]:
        old = list(zip(*(column.old.codes for column in columns), strict=True))
        new = list(zip(*(column.new.codes for column in columns), strict=True))
        return _surplus(old, new), _surplus(new, old)

    def is_unique(self, values: Values) -> bool:
        return len(set(values.codes)) == len(values.codes)

    def join(self, key: Column, removed: Rows, added: Rows) -> tuple[Rows, Rows, Rows, Rows]:
        by_key = {key.new.codes[row]: row for row in added}
        olds = [row for row in removed if key.old.codes[row] in by_key]
        rest = [row for row in removed if key.old.codes[row] not in by_key]
        news = [by_key.pop(key.old.codes[row]) for row in olds]
        return olds, news, rest, list(by_key.values())

    def differences(self, column: Column, olds: Rows, news: Rows) -> int:
        old, new = column.old.codes, column.new.codes
        return sum(old[i] != new[j] for i, j in zip(olds, news, strict=True))


def _surplus(rows: list[Any], others: list[Any]) -> list[int]:
    left, found = Counter(others), []
    for number, row in enumerate(rows):
        if count := left.get(row):
            left[row] = count - 1
        else:
            found.append(number)
    return found
