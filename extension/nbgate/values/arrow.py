"""Arrow tables and arrays, and polars frames, as Arrow streams.

Reading an extension type runs the code that some library registered for it, and some of that code
unpickles. So extension types are written as their storage, and a stream that names one is refused
before Arrow parses its schema.
"""

from typing import Any

import pyarrow as pa

from nbgate.values.codec import Decoders, Node, Reader, Unmovable, Writer, unknown

_EXTENSION = b"ARROW:extension:"


def encode(writer: Writer, value: Any) -> Node:
    if isinstance(value, pa.Table):
        return ["pyarrow.table", write_table(writer, value)]
    if isinstance(value, pa.RecordBatch):
        return ["pyarrow.batch", write_table(writer, pa.Table.from_batches([value]))]
    if isinstance(value, pa.ChunkedArray | pa.Array):
        tag = "pyarrow.array" if isinstance(value, pa.Array) else "pyarrow.chunks"
        return [tag, write_table(writer, pa.table([value], [""]))]
    if type(value).__module__.startswith("pyarrow"):
        raise unknown(value)
    return _polars(writer, value)


def _polars(writer: Writer, value: object) -> Node:
    import polars as pl

    if isinstance(value, pl.LazyFrame):
        raise Unmovable("it is a LazyFrame. Call .collect() on it first")
    if isinstance(value, pl.Series):
        return ["polars.series", _polars(writer, value.to_frame())]
    if not isinstance(value, pl.DataFrame):
        raise unknown(value)
    if pl.Object in value.dtypes:
        raise Unmovable("it has a column of type Object. Cast that to another type")
    return ["polars.frame", write_table(writer, value.to_arrow()), value.columns]


def write_table(writer: Writer, table: pa.Table) -> int:
    schema = pa.schema(map(_stored_field, table.schema), _safe_metadata(table.schema.metadata))
    columns = [
        column if column.type == field.type else column.cast(field.type)
        for column, field in zip(table.columns, schema, strict=True)
    ]
    with writer.block() as file, pa.ipc.new_stream(file, schema) as stream:
        stream.write_table(pa.Table.from_arrays(columns, schema=schema))
    return writer.last


def read_table(reader: Reader, block: int) -> pa.Table:
    data = pa.py_buffer(reader.block(block))
    if _EXTENSION in pa.ipc.read_message(data).metadata.to_pybytes():
        raise ValueError("it names an Arrow extension type")
    table = pa.ipc.open_stream(data).read_all()
    table.validate(full=True)
    for field in table.schema:
        _stored_field(field)  # Arrow's own check passes names that are not UTF-8.
    return table.replace_schema_metadata(_safe_metadata(table.schema.metadata))


def _safe_metadata(metadata: dict[bytes, bytes] | None) -> dict[bytes, bytes] | None:
    """Drop pandas' metadata, which names types that `to_pandas` would then build."""
    items = (metadata or {}).items()
    return {k: v for k, v in items if k != b"pandas" and _EXTENSION not in k + v} or None


def _stored_field(field: pa.Field) -> pa.Field:
    return pa.field(field.name, _stored(field.type), field.nullable, _safe_metadata(field.metadata))


def _stored(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.BaseExtensionType):
        return _stored(kind.storage_type)
    if pa.types.is_struct(kind):
        return pa.struct(map(_stored_field, kind))
    if pa.types.is_map(kind):
        return pa.map_(*map(_stored_field, (kind.key_field, kind.item_field)), kind.keys_sorted)
    if pa.types.is_large_list(kind):
        return pa.large_list(_stored_field(kind.value_field))
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(_stored_field(kind.value_field), getattr(kind, "list_size", -1))
    return kind


def _batch(reader: Reader, block: int) -> pa.RecordBatch:
    table = read_table(reader, block)
    columns = [column.combine_chunks() for column in table.columns]
    return pa.RecordBatch.from_arrays(columns, schema=table.schema)


def _polars_frame(reader: Reader, block: int, names: list[str]) -> object:
    import polars as pl

    try:
        frame = pl.DataFrame(read_table(reader, block))
    except pl.exceptions.PanicException as panic:  # It is no `Exception`.
        raise ValueError(f"polars cannot hold it: {panic}") from None
    frame.columns = names  # polars makes up a name for a column whose own is empty.
    return frame


DECODERS: Decoders = {
    "pyarrow.table": read_table,
    "pyarrow.batch": _batch,
    "pyarrow.chunks": lambda r, block: read_table(r, block).column(0),
    "pyarrow.array": lambda r, block: read_table(r, block).column(0).combine_chunks(),
    "polars.frame": _polars_frame,
    "polars.series": lambda r, frame: r.part(frame, "polars.frame").to_series(),
}
