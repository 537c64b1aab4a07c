"""The cells of several CSV files as one table of text, with the columns matched by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from nbgate.tables.csv.file import CsvFile
from nbgate.tables.errors import Unreadable
from nbgate.tables.quoting import by_file, literal
from nbgate.tables.table import sql_names


@dataclass(frozen=True)
class CsvPart:
    """One of the files that make a table."""

    file: CsvFile
    name: str = ""
    constants: Mapping[str, str | None] = field(default_factory=dict)
    """Values for all its rows, in columns that the file does not have."""

    @property
    def columns(self) -> dict[str, str]:
        """SQL for each of the file's own columns, by its name in lower case."""
        return {name.lower(): f"c{n}" for n, name in enumerate(sql_names(self.file.names))}


def column_names(parts: Sequence[CsvPart]) -> list[str]:
    """Every column that any part has. Raises `Unreadable` if the parts are not of one table."""
    first, names = parts[0], dict[str, str]()
    for part in parts:
        if part.file.layout.has_header != first.file.layout.has_header:
            raise Unreadable(f"only one of {first.name} and {part.name} seems to have a header")
        if not part.columns.keys() & first.columns.keys():
            raise Unreadable(f"{first.name} and {part.name} have no column name in common")
        for name in sql_names(part.file.names):
            names.setdefault(name.lower(), name)
    return [*names.values(), *(name for name in first.constants if name.lower() not in names)]


def text_query(
    parts: Sequence[CsvPart], names: Sequence[str], nulls: Sequence[str] | None = None
) -> str:
    """SQL for all their rows, in the columns c0, c1 and so on.

    A last column, `is_empty`, tells whether a row has no value of its own. `nulls` are the texts
    that stand for NULL, if not the empty one.
    """
    alike = groupby(parts, lambda part: (part.columns, part.file.options))
    return _union([_one_scan(list(group), names, nulls) for _, group in alike])


def _one_scan(parts: Sequence[CsvPart], names: Sequence[str], nulls: Sequence[str] | None) -> str:
    """For files that are saved alike. DuckDB is slow to plan a scan for each of many."""
    first, *others = parts
    own, cells = first.columns, {}
    for name in first.constants:
        cells[name.lower()] = by_file([part.constants[name] for part in parts])
    for name, column in own.items():
        cells[name] = column if nulls is None else f"coalesce({column}, '')"
        if nulls:
            # Not IN, of which DuckDB can make a join that loses the order of the rows.
            is_null = f"list_contains([{', '.join(map(literal, nulls))}], {cells[name]})"
            cells[name] = f"if({is_null}, NULL, {cells[name]})"
    columns = (
        f"{cells.get(name.lower(), 'NULL')}::VARCHAR AS c{n}" for n, name in enumerate(names)
    )
    is_empty = f"coalesce({', '.join(own.values())}) IS NULL" if len(own) > 1 else "false"
    scan = first.file.scan([part.file for part in others])
    return f"SELECT {', '.join(columns)}, {is_empty} AS is_empty FROM {scan}"


def _union(queries: Sequence[str]) -> str:
    """A balanced tree of UNION ALL, since DuckDB limits the depth of a query."""
    if len(queries) == 1:
        return queries[0]
    half = len(queries) // 2
    return f"({_union(queries[:half])}) UNION ALL ({_union(queries[half:])})"
