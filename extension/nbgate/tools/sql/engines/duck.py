"""DuckDB, in memory or on a database file."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

import duckdb
import pyarrow as pa

from nbgate.tables.quoting import literal
from nbgate.tools.sql.engines.base import StatementResult
from nbgate.tools.sql.engines.columns import REFUSED
from nbgate.tools.sql.engines.copies import is_locked_duckdb, private_copy
from nbgate.tools.sql.engines.file_views import FileViews
from nbgate.tools.sql.job import SqlJob, SqlStep

_BATCH_ROWS = 20_000
_LITERAL = re.compile(r"'((?:[^']|'')*)'")
# As Arrow, these would lose their zone or their sign, or come in DuckDB's own encoding.
_AS_TEXT = ("TIME WITH TIME ZONE", "UHUGEINT", "BIT", "BIGNUM", "VARINT", "VARIANT")
_HINTS = {
    r"extension": (
        "sql has no network and downloads no extension. Fetch the file into the workspace first, "
        "or read it with `python`."
    ),
    r"Table with name \w+ does not exist": (
        "A variable is a table only if the call has it in `inputs`, and a file's name needs quotes."
    ),
}
_unused: dict[int | None, duckdb.DuckDBPyConnection] = {}


def prepare(memory_mb: int | None) -> None:
    """Make the next job's empty database now, since that takes longer than a short query."""
    if memory_mb not in _unused:
        _unused[memory_mb] = _connect(":memory:", memory_mb)


def _connect(
    file: str, memory_mb: int | None, *, read_only: bool = False
) -> duckdb.DuckDBPyConnection:
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "allow_persistent_secrets": False,
        "python_enable_replacements": False,
        "temp_directory": os.path.join(tempfile.gettempdir(), "duckdb"),
    }
    if memory_mb:
        # It then spills to disk before the sandbox's own limit would kill it.
        config["memory_limit"] = f"{memory_mb // 2}MB"
    return duckdb.connect(file, read_only, config).execute("SET enable_progress_bar = false")


class DuckEngine:
    """A `SqlEngine` for DuckDB."""

    def __init__(
        self, job: SqlJob, path: str | None, inputs: Mapping[str, pa.Table], memory_mb: int | None
    ) -> None:
        if path:
            file = path if job.writes else _readable(path)
            connection = _connect(file, memory_mb, read_only=not job.writes)
        else:
            prepare(memory_mb)
            connection = _unused.pop(memory_mb)
        self._connection = connection
        self._transaction = job.transaction
        self._opened = {os.path.realpath(path)} if path else set()
        for name, table in inputs.items():
            connection.register(name, table)
        self._views = FileViews(connection)
        self.notes, self.csv_adapted = self._views.notes, False
        if job.transaction:
            connection.execute("BEGIN" if job.writes else "BEGIN TRANSACTION READ ONLY")

    def execute(self, step: SqlStep) -> StatementResult:
        connection = self._connection
        if ";" in step.text and len(connection.extract_statements(step.text)) != 1:
            raise ValueError("DuckDB finds several statements where one was judged.")
        step = replace(step, text=_with_copies(self._views.prepare(step), self._opened))
        self.csv_adapted = bool(self.notes)
        if step.reads and step.selects:
            # Only a relation streams. A cursor would work out every row first.
            relation = connection.sql(step.text)
            return _answer(_exportable(relation), relation.columns, relation.types)
        described = connection.execute(step.text).description or []
        names = [column[0] for column in described]
        if not step.gives_rows and names in ([], ["Count"], ["Success"]):
            counts = connection.fetchall() if names == ["Count"] else []
            return StatementResult(changed=counts[0][0] if counts else None)
        return _answer(connection, names, [column[1] for column in described])

    def commit(self) -> None:
        if self._transaction:
            self._connection.commit()

    def close(self) -> None:
        self._connection.close()

    def explain(self, error: Exception) -> str:
        text = str(error)
        message = text.partition("LINE ")[0]
        return "\n".join(
            [text, *(hint for sign, hint in _HINTS.items() if re.search(sign, message))]
        )


def _readable(path: str) -> str:
    """A process that has a DuckDB file open for writing lets nobody else read it."""
    return private_copy(path) if is_locked_duckdb(path) else path


def _with_copies(text: str, opened: set[str]) -> str:
    """The statement, reading a private copy of each DuckDB file that it could not open.

    Files in `opened` are skipped: closing a descriptor would drop this process's lock on them.
    """
    encoded = text.encode()
    starts = [start for start, _ in duckdb.tokenize(text)] if "'" in text else []
    tokens = [encoded[a:b].decode() for a, b in pairwise([0, *starts, len(encoded)])]
    words = [token.strip().upper() for token in tokens]
    attaches_to_read = words[1:2] == ["ATTACH"] and "READ_ONLY" in words
    for number, token in enumerate(tokens):
        leads = words[max(number - 2, 0) : number]
        is_file = leads[-1:] in (["FROM"], ["JOIN"]) or leads == ["READ_DUCKDB", "("]
        if not (string := _LITERAL.match(token)):
            continue
        name = string[1].replace("''", "'")
        if words[1:2] == ["ATTACH"] and not attaches_to_read:
            opened.add(os.path.realpath(name))
        elif (is_file or attaches_to_read) and os.path.realpath(name) not in opened:
            tokens[number] = literal(_readable(name)) + token[string.end() :]
    return "".join(tokens)


def _exportable(relation: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    casts = ["::VARCHAR" if str(kind) in _AS_TEXT else "" for kind in relation.types]
    columns = (f"#{n}{cast} AS column{n}" for n, cast in enumerate(casts, 1))
    return relation.project(", ".join(columns)) if any(casts) else relation


def _answer(result: Any, names: list[str], kinds: Sequence[object]) -> StatementResult:
    reader, types = result.to_arrow_reader(_BATCH_ROWS), list(map(str, kinds))
    return StatementResult(_batches(reader, types), names, types, reader.schema.types)


def _batches(reader: pa.RecordBatchReader, types: list[str]) -> Iterator[list[pa.Array]]:
    for batch in reader:
        yield [_usual(array, kind) for array, kind in zip(batch.columns, types, strict=True)]


def _usual(array: pa.Array, kind: str) -> pa.Array:
    """Any sum of integers is a HUGEINT, which Arrow would make a decimal."""
    if kind != "HUGEINT":
        return array
    with suppress(*REFUSED):
        return array.cast(pa.int64())
    with suppress(*REFUSED):
        array.validate(full=True)
        return array
    return array.cast(pa.string())
