"""Have DuckDB read a CSV file correctly, however it was saved, and say how that was.

A temporary view that is named like a file comes before the file. So the statement runs as it was
judged, and a file that DuckDB reads well by itself is left to it.
"""

import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass

import duckdb

from nbgate.texts.binary import Binary
from nbgate.tools.sql.engines.csv.column_probe import GAPS, Mend, literal, quoted
from nbgate.tools.sql.engines.csv.layout import CsvLayout, ends_in_total, has_quotes, layout_of
from nbgate.tools.sql.engines.csv.numbers import mends, strays
from nbgate.tools.sql.engines.csv.text_columns import (
    behind_gaps,
    kept_gaps,
    misfits,
    oddities,
    trimmed,
)
from nbgate.tools.sql.job import Csv

_CHECKED_BYTES = 512 * 2**20
_CHECKED_ROWS = 1_000_000
_MAX_NAMES = 8
# Given none or an empty one, DuckDB may pick #. A row `#2,x` then vanishes, and `flat #4` is cut.
_NO_COMMENT = "\x01"


@dataclass(frozen=True)
class _Reading:
    query: str | None
    """None if DuckDB's own reading is right."""
    remarks: list[str]


def shadow(connection: duckdb.DuckDBPyConnection, files: Sequence[Csv]) -> tuple[list[str], bool]:
    """Make the views. Returns a note on each unusual file, and whether any reading is adapted."""
    files = [_example(file) for file in files]
    readings = {name: _reading(connection, name) for name in {file.name: 0 for file in files}}
    # A macro cannot pass options on, so it stands in only for a function that is never given any.
    optioned = {file.reader for file in files if file.options}
    viewed = {name: found.query for name, found in readings.items() if found.query}
    for name, query in viewed.items():
        connection.execute(f"CREATE TEMP VIEW {quoted(name)} AS {query}")
    for reader in {file.reader for file in files if file.name in viewed} - optioned - {None}:
        _stand_in(connection, str(reader), list(viewed))
    notes, adapted = [], False
    for file in files:
        said = "; ".join(readings[file.name].remarks)
        if file.reader in optioned and file.name in viewed:
            notes.append(
                f"{file.name} was read by DuckDB alone, which may be wrong. "
                f"FROM {literal(file.name)} would read it so: {said}."
            )
        elif said and file.reader not in optioned:
            adapted = True
            notes.append(
                f"{file.name} was read so: {said}. To change that, give options to read_csv, "
                "such as all_varchar = true."
            )
    return list(dict.fromkeys(notes)), adapted


def _example(file: Csv) -> Csv:
    """No view stands in for a glob, but its first file shows what may go wrong."""
    if glob.has_magic(file.name) and (first := next(glob.iglob(file.name, recursive=True), None)):
        return Csv(name=first, reader="glob", options=True)
    return file


def _stand_in(connection: duckdb.DuckDBPyConnection, reader: str, viewed: list[str]) -> None:
    cases = " ".join(f"WHEN {literal(name)} THEN {literal(quoted(name))}" for name in viewed)
    other = f"'system.main.{reader}(''' || replace(path, '''', '''''') || ''')'"
    body = f"query('FROM ' || CASE path {cases} ELSE {other} END)"
    connection.execute(f"CREATE TEMP MACRO {reader}(path) AS TABLE FROM {body}")


def _reading(connection: duckdb.DuckDBPyConnection, name: str) -> _Reading:
    """What fails here is left to the statement itself, whose error is the one that helps."""
    try:
        path = os.path.expanduser(name)
        if os.path.isfile(path) and os.path.getsize(path):
            return _examine(connection, layout_of(path), path)
    except Binary as kind:
        return _Reading(None, [f"as CSV, though it is {kind}"])
    except (OSError, EOFError, duckdb.Error):
        return _Reading(None, ["by DuckDB's guess alone"] if os.access(path, os.R_OK) else [])
    return _Reading(None, [])


def _examine(connection: duckdb.DuckDBPyConnection, layout: CsvLayout, path: str) -> _Reading:
    given, found = _arguments(connection, layout, path)
    if found is None:
        return _unexamined(layout)
    texts = f"FROM system.main.read_csv({given}, all_varchar = true, header = {found.header})"
    large = os.path.getsize(layout.path) > _CHECKED_BYTES
    sample = f"{texts} LIMIT {_CHECKED_ROWS}" if large else texts
    mended = mends(connection, sample, found.types, layout.delimiter == ";")
    mended |= misfits(connection, sample, found.types)
    words = [name for name, kind in found.types.items() if kind == "VARCHAR"]
    mended |= behind_gaps(connection, sample, [name for name in words if name not in mended])
    others = [name for name in words if name not in mended]
    mended |= trimmed(others) if layout.spaced else {}
    remarks = [*_about_layout(layout), *_about_guess(found), *_about_columns(mended)]
    odd = [] if layout.spaced else oddities(connection, texts, others)
    if any(GAPS in mend.remark for mend in mended.values()):
        odd += kept_gaps(connection, sample, others)
    remarks += [*strays(connection, texts, others), *odd][:_MAX_NAMES]
    remarks += [f"types from its first {_CHECKED_ROWS:,} rows (`types`)"] if large else []
    if given == literal(path) and not (mended or layout.gaps):
        return _Reading(None, remarks)
    return _Reading(_view(given, mended, layout.gaps), remarks)


def _unexamined(layout: CsvLayout) -> _Reading:
    """Its rows differ in width. Left to itself, DuckDB would skip some or see a single column."""
    why = (
        f"Its rows do not all have the same number of cells when split at {layout.delimiter!r}. "
        "Say how to read it, with read_csv and `delim`, `skip`, `comment`, `null_padding` or "
        "`ignore_errors`."
    )
    return _Reading(f"SELECT error({literal(why)})", ["not at all, as its rows differ in width"])


@dataclass(frozen=True)
class _Guess:
    delimiter: str
    skip: int
    header: bool
    types: dict[str, str]
    dates: str
    quote: str
    comment: str


def _arguments(
    connection: duckdb.DuckDBPyConnection, layout: CsvLayout, path: str
) -> tuple[str, _Guess | None]:
    """Those of `read_csv`, which are the path alone if DuckDB finds the layout by itself."""
    given = literal(path)
    found = _sniff(connection, given) if layout.path == path and not layout.ragged else None
    agrees = found and (found.delimiter, found.skip) == (layout.delimiter, layout.skip)
    if not agrees or (found and found.comment == "#"):
        given = f"{literal(layout.path)}, delim = {literal(layout.delimiter)}, skip = {layout.skip}"
        given += f", comment = {literal(_NO_COMMENT)}"
        given += ", null_padding = true, parallel = false" if layout.ragged else ""
        found = _sniff(connection, given)
    # A quote that first comes after DuckDB's sample would be taken for part of the value.
    if found and found.quote not in ('"', "'") and has_quotes(layout):
        with_quotes = f"""{given}, quote = '"', escape = '"'"""
        again = _sniff(connection, with_quotes)
        if again and again.types.keys() == found.types.keys():
            return with_quotes, again
    return given, found


def _sniff(connection: duckdb.DuckDBPyConnection, given: str) -> _Guess | None:
    fields = "Delimiter, SkipRows, HasHeader, Columns, coalesce(DateFormat, TimestampFormat, '')"
    try:
        found = connection.execute(
            f"SELECT {fields}, Quote, Comment FROM sniff_csv({given})"
        ).fetchall()
    except duckdb.Error:
        return None
    delimiter, skip, header, columns, dates, *signs = found[0]
    return _Guess(delimiter, skip, header, {c["name"]: c["type"] for c in columns}, dates, *signs)


def _view(given: str, mended: dict[str, Mend], gaps: bool) -> str:
    replaced = ", ".join(f"{mend.expression} AS {quoted(name)}" for name, mend in mended.items())
    as_text = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in mended)
    query = (
        f"SELECT * REPLACE ({replaced}) FROM system.main.read_csv({given}, types = {{{as_text}}})"
        if mended
        else f"FROM system.main.read_csv({given})"
    )
    return f"FROM ({query}) WHERE concat(*COLUMNS(*)) <> ''" if gaps else query


def _about_layout(layout: CsvLayout) -> list[str]:
    guessed = ", by a guess" if layout.encoding.guessed else ""
    remarks = {
        f"as {layout.encoding.name}{guessed} (`encoding`)": layout.encoding.codec != "utf-8",
        f"split at {layout.delimiter!r} (`delim`)": layout.delimiter not in ",\t",
        f"from line {layout.skip + 1} on (`skip`)": layout.skip,
        "short rows filled with NULL (`null_padding`)": layout.ragged,
        "empty rows left out": layout.gaps,
        "its last row kept, though it looks like a total": ends_in_total(layout),
    }
    return [remark for remark, holds in remarks.items() if holds]


def _about_guess(found: _Guess) -> list[str]:
    remarks = [] if found.header else ["with no header (`header`)"]
    if found.quote == "'":
        remarks.append("with ' as the quote (`quote`)")
    if found.dates.startswith(("%d", "%m", "%y")):
        remarks.append(f"dates as {found.dates} (`dateformat`)")
    return remarks


def _about_columns(mended: dict[str, Mend]) -> list[str]:
    groups: dict[str, list[str]] = {}
    for name, mend in mended.items():
        groups.setdefault(mend.remark, []).append(name)
    return [
        f"{', '.join(names[:_MAX_NAMES])}{' and more' if names[_MAX_NAMES:] else ''} {remark}"
        for remark, names in groups.items()
    ]
