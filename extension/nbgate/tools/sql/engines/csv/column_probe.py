"""Ask DuckDB about a file's columns, and say how one is to be read."""

from dataclasses import dataclass

import duckdb

MISSING = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N")
GAPS = "with NA and the like as NULL"
SAMPLE_ROWS = 2_000


@dataclass(frozen=True)
class Mend:
    """How one column is read, from its text."""

    expression: str
    remark: str
    """What follows the names of such columns in a note."""


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def value_of(name: str) -> str:
    text = f"replace(trim({quoted(name)}), '\u2212', '-')"
    return f"CASE WHEN {text} NOT IN ({', '.join(map(literal, ('', *MISSING)))}) THEN {text} END"


def one_row(
    connection: duckdb.DuckDBPyConnection, tests: list[str], rows: str
) -> tuple[object, ...]:
    if not tests:
        return ()
    return connection.execute(f"SELECT {', '.join(tests)} FROM ({rows})").fetchall()[0]
