"""Write a whole result to a file, a batch at a time."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import IO

import pyarrow as pa

from nbgate.tables.table import sql_names
from nbgate.tools.sql.engines.columns import as_text, joined
from nbgate.tools.sql.job import HEAD_ROWS

Batches = Iterable[pa.Table]

_GROUP_BYTES = 16 * 2**20
"""Of a Parquet row group or an Arrow batch, which is how much is held in memory."""


def export(
    batches: Iterable[Sequence[pa.Array]],
    given: Sequence[str],
    empty: Sequence[pa.DataType | None],
    kind: str,
    output: int,
) -> tuple[pa.Table, int, list[str]]:
    """Returns the first rows, the number of all, and the columns that had to become text.

    `given` has the names of the columns, and `empty` their types if they have no value. A driver's
    batches can differ in their types, so all go to a temporary file before the types are settled.
    """
    with tempfile.TemporaryFile() as spool:
        samples, starts, rows = _spooled(batches, spool)
        names = sql_names(given)
        columns = [
            joined([each[n] for each in samples], empty[n] if empty else None)
            for n in range(len(names))
        ]
        schema = pa.schema(zip(names, (column.type for column, _ in columns), strict=True))
        mixed = [name for name, (_, is_mixed) in zip(names, columns, strict=True) if is_mixed]
        head = [schema.empty_table()]

        def groups() -> Iterator[pa.Table]:
            for group in _grouped(_read_back(spool, starts, schema)):
                if lacking := HEAD_ROWS - sum(map(len, head)):
                    head.append(group.take(list(range(min(lacking, len(group))))))
                yield group

        with open(output, "wb", closefd=False) as file:
            _WRITERS[kind](file, schema, groups())
    return pa.concat_tables(head), rows, mixed


def _spooled(
    batches: Iterable[Sequence[pa.Array]], spool: IO[bytes]
) -> tuple[list[list[pa.Array]], list[int], int]:
    """Returns an empty batch for each mix of types, where each stream starts, and the row count."""
    samples: dict[pa.Schema, list[pa.Array]] = {}
    starts, rows, schema = [], 0, None
    with ExitStack() as stream:
        for arrays in batches:
            batch = pa.record_batch(list(arrays), [str(n) for n in range(len(arrays))])
            if schema is None or batch.schema != schema:
                stream.close()
                schema = batch.schema
                starts.append(spool.tell())
                writer = stream.enter_context(pa.ipc.new_stream(spool, schema))
                samples[schema] = [pa.nulls(0, array.type) for array in arrays]
            writer.write_batch(batch)
            rows += len(batch)
    return list(samples.values()), starts, rows


def _read_back(spool: IO[bytes], starts: Sequence[int], schema: pa.Schema) -> Iterator[pa.Table]:
    for start in starts:
        spool.seek(start)
        for batch in pa.ipc.open_stream(spool):
            yield pa.table(list(map(_as_type, batch.columns, schema.types)), schema=schema)


def _as_type(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if array.type == kind:
        return array
    return as_text(array.to_pylist()) if kind == pa.string() else array.cast(kind)


def _grouped(tables: Batches) -> Iterator[pa.Table]:
    group, size = [], 0
    for table in tables:
        group.append(table)
        if (size := size + table.nbytes) >= _GROUP_BYTES:
            yield pa.concat_tables(group)
            group, size = [], 0
    if group:
        yield pa.concat_tables(group)


def _parquet(file: IO[bytes], schema: pa.Schema, tables: Batches) -> None:
    from pyarrow import parquet

    with parquet.ParquetWriter(file, schema) as writer:
        for table in tables:
            writer.write_table(table)


def _arrow(file: IO[bytes], schema: pa.Schema, tables: Batches) -> None:
    with pa.ipc.new_file(file, schema) as writer:
        for table in tables:
            writer.write_table(table)


def _delimited(delimiter: str) -> Callable[[IO[bytes], pa.Schema, Batches], None]:
    def write(file: IO[bytes], schema: pa.Schema, tables: Batches) -> None:
        from pyarrow import csv

        flat = pa.schema(f if _is_flat(f.type) else f.with_type(pa.string()) for f in schema)
        options = csv.WriteOptions(delimiter=delimiter)
        with csv.CSVWriter(file, flat, write_options=options) as writer:
            for table in tables:
                columns = [c if _is_flat(c.type) else _as_text_column(c) for c in table.columns]
                writer.write_table(pa.table(columns, schema=flat))

    return write


def _is_flat(kind: pa.DataType) -> bool:
    types = pa.types
    is_other = (types.is_nested, types.is_binary, types.is_duration, types.is_interval)
    return not (isinstance(kind, pa.BaseExtensionType) or any(test(kind) for test in is_other))


def _as_text_column(column: pa.ChunkedArray) -> pa.Array:
    def text(value: object) -> str:
        return _json(value) if isinstance(value, list | dict) else _plain(value)

    return pa.array([None if v is None else text(v) for v in column.to_pylist()], pa.string())


def _records(file: IO[bytes], _: pa.Schema, tables: Batches) -> None:
    for table in tables:
        for batch in table.to_batches(1_000):
            file.writelines(f"{_json(row)}\n".encode() for row in batch.to_pylist())


def _json(value: object) -> str:
    return json.dumps(value, default=_plain, ensure_ascii=False)


def _plain(value: object) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)


_WRITERS = {
    "parquet": _parquet,
    "arrow": _arrow,
    "csv": _delimited(","),
    "tsv": _delimited("\t"),
    "jsonl": _records,
}
