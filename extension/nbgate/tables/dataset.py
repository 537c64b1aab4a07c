"""Several Parquet or CSV files as the parts of one table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from nbgate.tables.columnar import type_name
from nbgate.tables.errors import Unreadable
from nbgate.tables.table import Table


@dataclass(frozen=True)
class Part:
    """One file of a dataset."""

    table: Table
    partition: Mapping[str, str | None]
    """The values that all its rows have, which the file itself need not hold."""


def joined(parts: Sequence[Part]) -> Table:
    """One table, with every column that any part has."""
    tables = [part.table for part in parts]
    if any(len(set(t.names)) < len(t.names) or not t.has_header for t in tables):
        raise Unreadable("the columns of its parts have no distinct names to match them by")
    if len({table.delimiter for table in tables if table.names}) > 1:
        raise Unreadable("its parts are not all saved in the same way")
    kinds: dict[str, list[pa.DataType]] = {}
    for table in tables:
        for name in table.names:
            kind = table.schema.field(name).type if table.schema else pa.string()
            kinds.setdefault(name, []).append(kind)
    types = {name: _common_type(each) for name, each in kinds.items()}
    types |= {name: pa.string() for p in parts for name in p.partition if name not in types}

    def batches() -> Iterator[pa.RecordBatch]:
        for part in parts:
            for batch in part.table.batches():
                own = dict(zip(part.table.names, batch.columns, strict=True))
                arrays = [
                    own.get(name, pa.repeat(part.partition.get(name), batch.num_rows)).cast(kind)
                    if name not in own or own[name].type != kind
                    else own[name]
                    for name, kind in types.items()
                ]
                yield pa.RecordBatch.from_arrays(arrays, list(types))

    delimiter = next((table.delimiter for table in tables if table.names), None)
    declared = [] if delimiter else list(map(type_name, types.values()))
    return Table(list(types), batches, declared, delimiter=delimiter)


def _common_type(kinds: list[pa.DataType]) -> pa.DataType:
    plain = {kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds}
    try:
        schemas = [pa.schema([("column", kind)]) for kind in plain]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()
