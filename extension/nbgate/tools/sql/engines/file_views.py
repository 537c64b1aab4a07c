"""Have a query read the files that it names with nbgate's readers, and say how that was.

A temporary view that is named like a file comes before the file, and a temporary macro before
DuckDB's function of that name. So the statement runs as it was judged.
"""

import glob
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import duckdb
import pyarrow as pa

from nbgate.tables import formats
from nbgate.tables.errors import Unreadable
from nbgate.tables.paths import as_stored, difference, look_alike
from nbgate.tables.quoting import literal, quoted
from nbgate.tables.remarks import about_columns, about_last_row, skipped
from nbgate.tables.table import Table, sql_names
from nbgate.texts.binary import Binary
from nbgate.tools.sql.job import SHEET_READER, DataFile

_MAX_NAMES = 30
_READ_AS = {
    **dict.fromkeys(("read_csv", "read_csv_auto"), formats.CSV),
    **dict.fromkeys(("read_json", "read_json_auto", "read_ndjson"), formats.RECORDS),
    "read_parquet": formats.PARQUET,
    SHEET_READER: formats.WORKBOOK,
}
_CSV_ADVICE = " To change that, give options to read_csv, such as all_varchar = true."


@dataclass(frozen=True)
class _Reading:
    query: str | None = None
    """None if it is left to DuckDB."""
    remarks: list[str] = field(default_factory=list)
    advice: str = ""
    is_advisory: bool = False
    """Whether the remarks tell how nbgate would have read what is left to DuckDB."""


def shadow(
    connection: duckdb.DuckDBPyConnection, files: Sequence[DataFile]
) -> tuple[list[str], bool]:
    """Make the views. Returns a note on each unusual file, and whether any reading is adapted."""
    files = [file for file in files if file.reader is None or file.reader in _READ_AS]
    # A macro cannot pass options on, so it stands in only for a function that is never given any.
    optioned = {file.reader for file in files if file.options and file.reader}
    named = {file.name for file in files if file.with_filename}
    own = {file.name for file in files if file.options and not file.reader and _is_glob(file)}
    files = [
        replace(f, options=f.reader in optioned or f.name in own, with_filename=f.name in named)
        for f in files
    ]
    distinct = {_view(file): file for file in sorted(files, key=lambda file: not file.options)}
    readings = {name: _reading(connection, file) for name, file in distinct.items()}
    viewed = {name: found.query for name, found in readings.items() if found.query}
    viewed = {name: query for name, query in viewed.items() if name not in own}
    if len({name.lower() for name in viewed}) < len(viewed):
        raise ValueError("Two files' names differ only by case. Write one of them as './name'.")
    for name, query in viewed.items():
        connection.execute(f"CREATE TEMP VIEW {quoted(name)} AS {query}")
    for reader in {file.reader for file in files if _view(file) in viewed} - optioned - {None}:
        _stand_in(connection, str(reader), list(viewed))
    notes, adapted = [], False
    for file in files:
        reading = readings[_view(file)]
        if not (said := "; ".join(reading.remarks)):
            continue
        if file.options or reading.is_advisory:
            notes.append(
                f"{file.name} was read by DuckDB alone, which may be wrong. "
                f"nbgate's own reader would read it so: {said}."
            )
        else:
            adapted = True
            notes.append(f"{file.name} was read so: {said}.{reading.advice}")
    return list(dict.fromkeys(notes)), adapted


def _view(file: DataFile) -> str:
    return f"{file.name}!{file.sheet}" if file.sheet else file.name


def _path(name: str) -> str:
    return os.path.expanduser(as_stored(name))


def _is_glob(file: DataFile) -> bool:
    return glob.has_magic(file.name) and not os.path.lexists(_path(file.name))


def _stand_in(connection: duckdb.DuckDBPyConnection, reader: str, viewed: list[str]) -> None:
    parameters, name = "path", "path"
    other = f"'system.main.{reader}(''' || replace(path, '''', '''''') || ''')'"
    if reader == SHEET_READER:
        parameters, name = "path, sheet := ''", "path || if(sheet = '', '', '!' || sheet)"
        other = "error('There is no workbook ' || path)"
    cases = " ".join(f"WHEN {literal(view)} THEN {literal(quoted(view))}" for view in viewed)
    body = f"query('FROM ' || CASE {name} {cases} ELSE {other} END)"
    connection.execute(f"CREATE TEMP MACRO {reader}({parameters}) AS TABLE FROM {body}")


def _reading(connection: duckdb.DuckDBPyConnection, file: DataFile) -> _Reading:
    path = _path(file.name)
    if _is_glob(file):
        return _glob(connection, path, file)
    if not os.path.lexists(path) and (other := look_alike(path)):
        sign = difference(os.path.basename(path), other)
        raise ValueError(f"{file.name} does not exist, but {other} does.{sign}")
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        if formats.format_by_name(path) is formats.WORKBOOK or file.reader == SHEET_READER:
            return _refusal(file, "it does not exist, or policy hides it")
        return _Reading()  # DuckDB's own error is the one that helps.
    kind = formats.format_of_file(path, path) or formats.format_by_name(path)
    kind = _READ_AS.get(file.reader or "", kind) if kind is None or kind.is_text else kind
    if file.options and kind not in (formats.CSV, formats.RECORDS):
        return _Reading()
    return _attempt(file, kind, lambda: _read(connection, kind, path, file))


def _glob(connection: duckdb.DuckDBPyConnection, pattern: str, file: DataFile) -> _Reading:
    kind = _READ_AS.get(file.reader or "") or formats.format_by_name(pattern)
    if kind not in (formats.CSV, formats.RECORDS):
        return _Reading()

    def read() -> _Reading:
        found = connection.execute("FROM system.main.glob(?) ORDER BY 1", [pattern]).fetchall()
        if not (paths := [path for (path,) in found]):
            return _Reading()
        # DuckDB will read them, and the first is enough to show what may go wrong.
        paths = paths[:1] if file.options else paths
        if kind is formats.CSV:
            from nbgate.tools.sql.engines.globs import csv_query

            query, said = csv_query(connection, paths, with_filename=file.with_filename)
            return _Reading(None if file.options else query, said, _CSV_ADVICE)
        reading = _records(connection, paths)
        if file.options or file.with_filename or any("=" in os.path.dirname(p) for p in paths):
            return replace(reading, query=None, is_advisory=True)
        return reading

    return _attempt(file, kind, read)


def _attempt(file: DataFile, kind: formats.Format | None, read: Callable[[], _Reading]) -> _Reading:
    try:
        return read()
    except Binary as what:
        return _refusal(file, f"it is {what}, not text")
    except Unreadable as why:
        return _refusal(file, str(why), is_csv=kind is formats.CSV)
    except (OSError, pa.ArrowException, duckdb.Error) as error:
        return _refusal(file, str(error).partition("\n")[0])


def _read(
    connection: duckdb.DuckDBPyConnection, kind: formats.Format | None, path: str, file: DataFile
) -> _Reading:
    if kind is formats.CSV:
        from nbgate.tables.csv.file import CsvFile
        from nbgate.tables.csv.parts import CsvPart
        from nbgate.tables.csv.typed import typed_query

        if not (text := CsvFile(path)).names:
            return _Reading(None, ["as no rows, since it is empty"])
        return _Reading(*typed_query(connection, [CsvPart(text)]), _CSV_ADVICE)
    if kind is formats.RECORDS:
        return _records(connection, [path])
    if kind is formats.PARQUET:
        from nbgate.tables.columnar import parquet_query

        return _Reading(parquet_query(path))
    if kind is formats.ARROW:
        from nbgate.tables.columnar import read_arrow

        return _Reading(_registered(connection, file, read_arrow(path)))
    return _sheet(connection, path, file) if kind is formats.WORKBOOK else _Reading()


def _records(connection: duckdb.DuckDBPyConnection, paths: Sequence[str]) -> _Reading:
    from nbgate.tables.records import RecordsFile
    from nbgate.tables.typed_records import typed_query

    return _Reading(*typed_query(connection, list(map(RecordsFile, paths))))


def _sheet(connection: duckdb.DuckDBPyConnection, path: str, file: DataFile) -> _Reading:
    from nbgate.tables.csv.text_columns import about_strings
    from nbgate.tables.workbook import Workbook, about_formulas, sheet_table
    from nbgate.tables.workbook_parts import uncalculated_formulas

    book = Workbook(path)
    listed = ", ".join(map(literal, book.sheets[:_MAX_NAMES]))
    wanted = [name for name in book.sheets if name.casefold() == file.sheet.casefold()]
    if not (sheets := wanted if file.sheet else book.sheets):
        raise Unreadable(f"it has no sheet {literal(file.sheet)}. Its sheets are {listed}")
    formulas = uncalculated_formulas(path).get(sheets[0], {})
    grid = book.grid(sheets[0], formulas)
    table = sheet_table(grid, exact=False)
    if not table.names:
        raise Unreadable(f"the sheet {literal(sheets[0])} is empty. Its sheets are {listed}")
    has_others = len(sheets) > 1
    remarks = {
        f"its first sheet, of {listed}": has_others,
        f"from row {len(table.title) + 1} on{skipped(table.title)}": table.title,
        f"row {len(table.title) + 1} as the header, though it leaves columns unnamed": (
            "" in table.names[1:]
        ),
        about_formulas(list(formulas)): formulas,
        "with no header, since its first row holds values": not table.has_header,
    }
    said = [remark for remark, holds in remarks.items() if holds]
    last = next(row for row in reversed(grid) if row.count(None) < len(row))
    said += about_last_row("".join(f"{cell}," for cell in last if cell is not None))
    query, names = _registered(connection, file, table), sql_names(table.names)
    kinds = enumerate(map(str, connection.sql(query).types))
    words = [
        names[place] for place, kind in kinds if kind == "VARCHAR" and place not in table.mixed
    ]
    several = "as text, since its cells are of several kinds"
    mixed = [(names[place], several) for place in sorted(table.mixed)]
    said += about_columns([*mixed, *about_strings(connection, query, words)])
    advice = f" For another, use {SHEET_READER}({literal(file.name)}, sheet = 'name')."
    return _Reading(query, said, advice if has_others else "")


def _registered(connection: duckdb.DuckDBPyConnection, file: DataFile, table: Table) -> str:
    names, name = sql_names(table.names), f"rows of {_view(file)}"
    batches = [batch.rename_columns(names) for batch in table.batches()]
    empty = pa.table({name: pa.nulls(0) for name in names})
    connection.register(name, pa.Table.from_batches(batches) if batches else empty)
    return f"FROM {quoted(name)}"


def _refusal(file: DataFile, why: str, *, is_csv: bool = False) -> _Reading:
    """Fail the query, unless it says itself how to read the file."""
    if file.options:
        return _Reading(None, [f"not at all, since {why}"])
    advice = (
        " Mend the file, or say how to read it, with read_csv and `delim`, `quote`, `skip`, "
        "`null_padding` or `ignore_errors`."
    )
    raise ValueError(f"{file.name} cannot be read: {why}.{advice if is_csv else ''}")
