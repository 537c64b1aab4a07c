"""Read the private columns of some files, and make their index keys. This runs in a sandbox.

It prints a line of JSON for each file, and then one with the columns. The keys go to descriptor 4.
"""

import json
import os
import re
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy.ma  # noqa: F401  Arrow imports it on first use, which fails on two threads at once.
import pyarrow as pa

from nbgate.masking.column_keys import Keys, column_keys, in_order
from nbgate.masking.keys import WORDS
from nbgate.masking.value_index import Column, column_number
from nbgate.tables import formats
from nbgate.tables.absent import Absent
from nbgate.tables.cells import mixed_column
from nbgate.tables.errors import Unreadable
from nbgate.tables.header import filled
from nbgate.tables.quoting import quoted
from nbgate.tables.table import BATCH_ROWS, Table
from nbgate.tables.worker_io import OUTPUT, read_tasks

if TYPE_CHECKING:
    import duckdb

Wanted = Callable[[str], bool]
Columns = Iterator[tuple[str, pa.Array]]
"""Parts of columns, each with its column's name. A column with no rows has an empty part."""

_MAX_NAMES, _MAX_NAME = 500, 100
_HASHERS = 2
_DUCKDB: dict[str, Any] = {"autoinstall_known_extensions": False}


def main() -> None:
    # pyarrow would import pandas, which takes as long as indexing a million values.
    sys.meta_path.insert(0, Absent("pandas"))
    (request,) = read_tasks()
    columns = [Column(*each) for each in request["columns"]]
    room, parts = request["room"], []
    for task in request["files"]:
        answer: dict[str, object] = {}
        try:
            others: set[str] = set()
            found, answer["has_columns"] = _keys(task, columns, room, others)
            answer["others"] = sorted(others)[:_MAX_NAMES]
            parts += found
            room -= sum(int((part < WORDS).sum()) for part in found)
        except Unreadable as error:
            answer["problem"] = str(error)
        except Exception as error:  # Its message could quote a cell.
            answer["problem"] = f"it cannot be read as a table ({type(error).__name__})"
        print(json.dumps(answer))
    with open(OUTPUT, "wb") as output:
        output.writelines(some.data for some in in_order(parts))
    print(json.dumps(columns), flush=True)
    os._exit(0)  # Freeing the arrays would only keep the gate waiting.


def _keys(
    task: dict[str, Any], columns: list[Column], room: int, others: set[str]
) -> tuple[list[Keys], bool]:
    """Adds the names of the file's other columns to `others`."""
    pattern = re.compile(task["columns"])

    def wanted(name: str) -> bool:
        name = name.strip().lower()
        if not (is_wanted := bool(pattern.match(name)) or name[:_MAX_NAME] in task["made"]):
            others.add(name[:_MAX_NAME])
        return is_wanted

    path, *logs = task["files"]
    reader = _Reader(path, logs, wanted)
    # These threads hash batches while this one reads the next.
    with ThreadPoolExecutor(_HASHERS) as hasher:
        jobs = []
        for name, values in reader.columns():
            if (room := room - len(values)) < 0:
                raise Unreadable("it has too many private values to be masked")
            origin = task["made"].get(name.strip().lower(), name.strip())
            number = column_number(columns, Column(origin, task["asks"]))
            jobs.append(hasher.submit(column_keys, values, number, reader.codec))
    return [job.result() for job in jobs], bool(jobs)


class _Reader:
    """Gives the wanted columns of one file, whatever its format."""

    def __init__(self, path: str, logs: list[str], wanted: Wanted) -> None:
        self._path, self._logs, self._wanted = path, logs, wanted
        self.codec: str | None = None
        """The file's code page, if it is text in one."""

    def columns(self) -> Columns:
        readers = {
            formats.CSV: self._csv,
            formats.RECORDS: self._records,
            formats.PARQUET: self._parquet,
            formats.ARROW: self._arrow,
            formats.WORKBOOK: self._workbook,
            formats.SQLITE: self._sqlite,
            formats.DUCKDB: self._duckdb,
        }
        form = formats.format_of_file(self._path, self._path)
        if form not in readers:
            raise Unreadable("it is in no table format that nbgate knows")
        yield from readers[form]()
        # A partitioned dataset keeps one column in the names of its folders.
        for name, value in re.findall(r"/([^/=]+)=([^/]+)(?=/)", self._path):
            if self._wanted(name):
                yield name, pa.array([unquote(value)])

    def _csv(self) -> Columns:
        import duckdb

        from nbgate.tables.csv.file import CsvFile

        file = CsvFile(self._path)
        if file.names and not file.layout.has_header:
            raise Unreadable("it has no header that names its columns")
        for row in file.layout.head[1:2]:
            self._check_header(file.names, re.split(r'[";|\t]+', "\t".join(row)))
        codec = file.layout.encoding.codec
        self.codec = None if codec.startswith("utf") else codec
        places = [place for place, name in enumerate(file.names) if self._wanted(name)]
        if not places:
            return

        def read() -> Columns:
            selected = ", ".join(f"c{place}" for place in places)
            rows = _connection().sql(f"SELECT {selected} FROM ({file.query})")
            names = [file.names[place] for place in places]
            return self._of(Table(names, lambda: rows.to_arrow_reader(BATCH_ROWS)))

        try:
            yield from read()
        except (duckdb.Error, OSError, pa.ArrowException):
            file.make_regular()
            yield from read()

    def _records(self) -> Columns:
        from nbgate.tables.records import RecordsFile

        table = RecordsFile(self._path).table(_connection())
        for batch in table.batches():
            found: dict[str, list[object]] = defaultdict(list)
            for name, column in zip(table.names, batch.columns, strict=True):
                for cell in column.drop_null().to_pylist():
                    for key, value in self._in_json(name, _parsed(cell)):
                        found[key].append(value)
            yield from ((key, mixed_column(cells, exact=False)) for key, cells in found.items())

    def _in_json(self, name: str, value: object) -> Iterator[tuple[str, object]]:
        if isinstance(value, dict):
            for key, item in value.items():
                yield from self._in_json(name if self._wanted(name) else key, item)
        elif isinstance(value, list):
            for item in value:
                yield from self._in_json(name, item)
        elif self._wanted(name):
            yield name, value

    def _parquet(self) -> Columns:
        from nbgate.tables.columnar import read_parquet

        return self._of(read_parquet(self._path))

    def _arrow(self) -> Columns:
        from nbgate.tables.columnar import read_arrow

        return self._of(read_arrow(self._path))

    def _workbook(self) -> Columns:
        from nbgate.tables.workbook import Workbook, sheet_table

        book = Workbook(self._path)
        for sheet in book.sheets:
            table = sheet_table(grid := book.grid(sheet), exact=False)
            for row in grid[len(table.title) + 1 :][:1]:
                self._check_header(table.names, [str(cell) for cell in row if cell is not None])
            yield from self._of(table)

    def _check_header(self, names: list[str], below: list[str]) -> None:
        """A header of one name may be a title, above the row that names a private column."""
        if filled(names) == 1 < filled(below) and any(map(self._wanted, below)):
            raise Unreadable("its first row can be a title or a header. Put a blank row below it")

    def _sqlite(self) -> Columns:
        from nbgate.tables.sqlite import SqliteFile

        database = SqliteFile(self._copy() if self._logs else self._path, has_log=bool(self._logs))
        for table in map(database.table, database.tables()):
            if any(map(self._wanted, table.names)):
                yield from self._of(table)

    def _duckdb(self) -> Columns:
        """`tables.duck` would give a struct as text, without the names of its fields."""
        import duckdb

        try:
            connection = duckdb.connect(self._path, read_only=True, config=_DUCKDB)
        except duckdb.IOException:  # The user's kernel has it open.
            connection = duckdb.connect(self._copy(), read_only=True, config=_DUCKDB)
        query = "SELECT schema_name, table_name FROM duckdb_tables() WHERE NOT internal"
        for names in connection.execute(query).fetchall():
            rows = connection.sql(f"FROM {'.'.join(map(quoted, names))}")
            for name, kind in zip(rows.columns, map(str, rows.types), strict=True):
                if self._wanted(name) or "STRUCT" in kind:
                    column = rows.project(quoted(name)).to_arrow_reader(BATCH_ROWS).read_all()
                    yield from self._of(Table.of(column))

    def _copy(self) -> str:
        folder = tempfile.mkdtemp()
        for log in self._logs:
            shutil.copy(log, folder)
        return shutil.copy(self._path, folder)

    def _of(self, table: Table) -> Columns:
        yield from ((name, pa.array([], pa.string())) for name in table.names if self._wanted(name))
        for batch in table.batches():
            for name, column in zip(table.names, batch.columns, strict=True):
                yield from self._leaves(name, column)

    def _leaves(self, name: str, column: pa.Array) -> Columns:
        """A nested field is private if its own name is, or that of a field that holds it."""
        if pa.types.is_struct(column.type):
            for field, values in zip(column.type, column.flatten(), strict=True):
                yield from self._leaves(name if self._wanted(name) else field.name, values)
        elif pa.types.is_nested(column.type):
            yield from self._leaves(name, column.values)
        elif self._wanted(name):
            yield name, column


def _parsed(cell: str) -> object:
    with suppress(ValueError):
        if cell.startswith(("{", "[", '"')):
            return json.loads(cell)
    return cell


@cache
def _connection() -> "duckdb.DuckDBPyConnection":
    import duckdb

    connection = duckdb.connect(config=_DUCKDB)
    connection.execute("SET enable_progress_bar = false")
    return connection
