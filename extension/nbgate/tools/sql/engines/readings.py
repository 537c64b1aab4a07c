"""Choose the reader for the files of one table in a query, and give SQL for their rows."""

import glob
import hashlib
import os
import secrets
import tempfile
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field

import duckdb
import pyarrow as pa

from nbgate.tables import formats
from nbgate.tables.errors import Unreadable
from nbgate.tables.partitions import partition_of, path_columns
from nbgate.tables.paths import as_stored, difference, look_alike
from nbgate.tables.quoting import exact_files, literal, quoted
from nbgate.tables.remarks import about_columns, about_last_row, skipped, some
from nbgate.tables.table import Table, sql_names
from nbgate.texts.binary import Binary
from nbgate.tools.sql.engines.reader_options import ReaderOptions
from nbgate.tools.sql.job import READERS, SHEET_READER

_MAX_NAMES = 30
_MAX_CACHED = 32
_MAX_DIGESTED = 512 * 2**20
_CSV_ADVICE = " To change that, give options to read_csv, such as all_varchar = true."
_CSV_REMEDY = (
    " Mend the file, or say how to read it, with read_csv and `delim`, `quote`, `skip`, "
    "`null_padding` or `ignore_errors`."
)


@dataclass(frozen=True)
class Source:
    """The files that a statement reads as one table."""

    names: Sequence[str]
    """As the statement gives them, so each can be a glob."""
    reader: str | None = None
    """The function that they are given to, unless a name stands as a table."""
    options: ReaderOptions = field(default_factory=ReaderOptions)
    names_filename: bool = False
    """Whether the statement uses the column `filename`."""

    @property
    def title(self) -> str:
        return some(self.names)


@dataclass(frozen=True)
class Reading:
    """How a source is read."""

    query: str | None = None
    """None if it is left to DuckDB."""
    remarks: list[str] = field(default_factory=list)
    advice: str = ""


_cache: dict[str, Reading] = {}
"""The latest readings of text files, for later calls in this process. The oldest come first."""


def read(connection: duckdb.DuckDBPyConnection, source: Source) -> Reading:
    """Raises `ValueError` with a message for the model."""
    kind = None
    try:
        if source.options.leave_nothing_open or any("://" in name for name in source.names):
            return Reading()
        # A query that fails here must not abort the statement's transaction.
        with closing(connection.cursor()) as scratch:
            paths = _paths(scratch, source)
            kind = _format(source, paths)
            if kind in (formats.CSV, formats.RECORDS):
                return _cached_texts(scratch, source, paths, is_csv=kind is formats.CSV)
        if kind is formats.PARQUET:
            return _parquet(connection, paths, _constants(source, paths))
        return _binary(connection, source, paths[0], kind) if kind else Reading()
    except Binary as what:
        why = f"it is {what}, not text."
    except Unreadable as error:
        why = f"{error}.{_CSV_REMEDY if kind is formats.CSV and '`' not in str(error) else ''}"
    except (OSError, pa.ArrowException, duckdb.Error) as error:
        why = str(error).partition("\n")[0] + "."
    raise ValueError(f"{source.title} cannot be read: {why}")


def _path(name: str) -> str:
    return os.path.expanduser(as_stored(name))


def _is_glob(name: str) -> bool:
    return glob.has_magic(name) and not os.path.lexists(_path(name))


def _paths(connection: duckdb.DuckDBPyConnection, source: Source) -> list[str]:
    """Empty if the one name is not a readable file, where DuckDB's own error is what helps."""
    paths = []
    for name in source.names:
        path = _path(name)
        if _is_glob(name):
            found = connection.execute("FROM system.main.glob(?) ORDER BY 1", [path]).fetchall()
            matches = [each for (each,) in found]
        elif not os.path.lexists(path) and (other := look_alike(path)):
            sign = difference(os.path.basename(path), other)
            raise ValueError(f"{name} does not exist, but {other} does.{sign}")
        else:
            matches = [path] if os.path.isfile(path) and os.access(path, os.R_OK) else []
        is_book = formats.format_by_name(path) is formats.WORKBOOK or source.reader == SHEET_READER
        if not matches and (is_book or len(source.names) > 1 or source.options.names_columns):
            which = name if len(source.names) > 1 else "it"
            raise Unreadable(f"{which} does not exist, or policy hides it")
        paths += matches
    return paths


def _format(source: Source, paths: Sequence[str]) -> formats.Format | None:
    """None if the files are left to DuckDB."""
    asked = READERS.get(source.reader or "")
    if not paths:
        return None
    if len(source.names) > 1 or _is_glob(source.names[0]):
        kind = asked or formats.format_by_name(source.names[0])
        if kind is formats.WORKBOOK:
            raise Unreadable("workbooks are read one at a time. Join them with UNION ALL BY NAME")
        return kind if kind and (kind.is_text or kind is formats.PARQUET) else None
    kind = formats.format_of_file(paths[0], paths[0]) or formats.format_by_name(paths[0])
    return (asked or kind) if kind is None or kind.is_text else kind


def _cached_texts(
    connection: duckdb.DuckDBPyConnection, source: Source, paths: Sequence[str], *, is_csv: bool
) -> Reading:
    """As `_texts`, which reads every cell to find the types, but cached by content."""
    digests = _digests(paths)
    key = repr((source, paths, digests))
    reading = _cache.pop(key, None)
    if reading is None:
        reading = _texts(connection, source, paths, is_csv=is_csv)
        reads_a_copy = os.path.basename(tempfile.gettempdir()) in (reading.query or "")
        if reads_a_copy or not digests or digests != _digests(paths):
            return reading
    _cache[key] = reading
    if len(_cache) > _MAX_CACHED:
        del _cache[next(iter(_cache))]
    return reading


def _digests(paths: Sequence[str]) -> list[bytes]:
    """Of their contents, since a size and a date can stay the same. Empty if they are large."""
    found = []
    with suppress(OSError):  # The reader will give a better error.
        if sum(map(os.path.getsize, paths)) <= _MAX_DIGESTED:
            for path in paths:
                with open(path, "rb") as file:
                    found.append(hashlib.file_digest(file, "sha256").digest())
            return found
    return []


def _texts(
    connection: duckdb.DuckDBPyConnection, source: Source, paths: Sequence[str], *, is_csv: bool
) -> Reading:
    constants, options = _constants(source, paths), source.options
    if is_csv:
        from nbgate.tools.sql.engines.csv_files import csv_query

        return Reading(*csv_query(connection, paths, constants, options), _CSV_ADVICE)
    from nbgate.tables.records import RecordsFile
    from nbgate.tables.typed_records import typed_query

    files = list(map(RecordsFile, paths))
    return Reading(*typed_query(connection, files, constants, *options.for_json()))


def _constants(source: Source, paths: Sequence[str]) -> list[dict[str, str | None]]:
    """For each file, the values of the columns that come from its path.

    As in DuckDB, a folder such as `year=2024` gives a column if every path of a glob has it.
    """
    has_glob = any(map(_is_glob, source.names))
    by_folder = source.options.flag("hive_partitioning")
    is_partitioned = has_glob if by_folder is None else by_folder
    partitions = [partition_of(path) if is_partitioned else {} for path in paths]
    shared = sorted(set.intersection(*map(set, partitions)))
    is_implied = source.names_filename and (has_glob or len(paths) > 1)
    column = source.options.filename or ("filename" if is_implied else "")
    return [
        ({column: path} if column else {}) | {name: partition[name] for name in shared}
        for path, partition in zip(paths, partitions, strict=True)
    ]


def _parquet(
    connection: duckdb.DuckDBPyConnection,
    paths: Sequence[str],
    constants: list[dict[str, str | None]],
) -> Reading:
    """DuckDB would force the first file's types on all, and let a folder overrule a column."""
    if len(paths) == 1 and not constants[0]:
        from nbgate.tables.columnar import parquet_query

        return Reading(parquet_query(paths[0]))
    files = f"system.main.read_parquet({exact_files(paths)}, union_by_name = true)"
    more = path_columns(constants, connection.sql(f"FROM {files}").columns)
    folders = {name for path in paths for name in partition_of(os.path.abspath(path))}
    if folders and folders <= more.keys():
        # With its own columns from folders, DuckDB skips the files that a filter rules out.
        files = (
            f"system.main.read_parquet({exact_files(paths, by_folder=True)}, union_by_name = true)"
        )
        more = {name: sql for name, sql in more.items() if name not in folders}
    added = "".join(f", {sql} AS {quoted(name)}" for name, sql in more.items())
    return Reading(f"SELECT *{added} FROM {files}")


def _binary(
    connection: duckdb.DuckDBPyConnection, source: Source, path: str, kind: formats.Format
) -> Reading:
    if kind is formats.ARROW:
        from nbgate.tables.columnar import read_arrow

        return Reading(_registered(connection, read_arrow(path)))
    return _sheet(connection, path, source) if kind is formats.WORKBOOK else Reading()


def _sheet(connection: duckdb.DuckDBPyConnection, path: str, source: Source) -> Reading:
    from nbgate.tables.csv.text_columns import about_strings
    from nbgate.tables.workbook import Workbook, about_formulas, sheet_table
    from nbgate.tables.workbook_parts import uncalculated_formulas

    book, sheet = Workbook(path), source.options.sheet()
    listed = ", ".join(map(literal, book.sheets[:_MAX_NAMES]))
    wanted = [name for name in book.sheets if name.casefold() == sheet.casefold()]
    if not (sheets := wanted if sheet else book.sheets):
        raise Unreadable(f"it has no sheet {literal(sheet)}. Its sheets are {listed}")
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
    query, names = _registered(connection, table), sql_names(table.names)
    kinds = enumerate(map(str, connection.sql(query).types))
    words = [
        names[place] for place, kind in kinds if kind == "VARCHAR" and place not in table.mixed
    ]
    several = "as text, since its cells are of several kinds"
    mixed = [(names[place], several) for place in sorted(table.mixed)]
    said += about_columns([*mixed, *about_strings(connection, query, words)])
    advice = f" For another, use {SHEET_READER}({literal(source.title)}, sheet = 'name')."
    return Reading(query, said, advice if has_others else "")


def _registered(connection: duckdb.DuckDBPyConnection, table: Table) -> str:
    names, name = sql_names(table.names), f"rows {secrets.token_hex(8)}"
    batches = [batch.rename_columns(names) for batch in table.batches()]
    empty = pa.table({name: pa.nulls(0) for name in names})
    connection.register(name, pa.Table.from_batches(batches) if batches else empty)
    return f"FROM {quoted(name)}"
