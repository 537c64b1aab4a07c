"""Compare two versions of a Parquet file."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from nbgate.diffs.inside.columnar import NULL, Columnar, encoded, float_codes, sheet_of
from nbgate.diffs.inside.engine import Column, Sheet, Values
from nbgate.diffs.inside.finding import DiffFinding
from nbgate.diffs.inside.row_matching import distinct_names
from nbgate.diffs.inside.tables import SAMPLE_ROWS, compare_tables, describe_table

_REFUSALS = (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError)


def compare_parquet(before: str | None, after: str | None) -> DiffFinding:
    if before and after:
        return compare_tables(_whole(before), _whole(after), Columnar(_code))
    file = ParquetFile(before or after)
    first = next(file.iter_batches(SAMPLE_ROWS), None)
    names, columns = distinct_names(file.schema_arrow.names), first.columns if first else []
    return describe_table(sheet_of(names, columns, file.metadata.num_rows), added=before is None)


def _whole(path: str) -> Sheet:
    table = ParquetFile(path).read()
    return sheet_of(distinct_names(table.column_names), table.columns, table.num_rows)


def _code(old: Any, new: Any) -> Column:
    sides = [_unwrapped(old), _unwrapped(new)]
    return Column(
        *(
            Values(codes, _type_name(column.type), int(np.count_nonzero(codes == NULL)))
            for codes, column in zip(_codes(*sides), (old, new), strict=True)
        )
    )


def _codes(old: Any, new: Any) -> list[Any]:
    if all(pa.types.is_integer(c.type) or pa.types.is_floating(c.type) for c in (old, new)):
        with suppress(*_REFUSALS):
            return [float_codes(column.cast(pa.float64()).to_numpy()) for column in (old, new)]
    old, new = map(_without_nan, (old, new))
    if pa.types.is_nested(old.type) or pa.types.is_nested(new.type):
        old, new = map(_as_text, (old, new))
    elif old.type != new.type:
        old, new = _of_one_type(old, new)
    words, *sides = encoded(old, new)
    codes = np.arange(1, len(words) + 1, dtype=np.uint64) + NULL
    codes[words.is_null().to_numpy(zero_copy_only=False)] = NULL
    return [codes[rows] for rows in sides]


def _of_one_type(old: Any, new: Any) -> tuple[Any, Any]:
    """A cast counts only if it can be undone, or 007 would equal 7."""
    for column, other in ((new, old), (old, new)):
        with suppress(*_REFUSALS):
            cast = column.cast(other.type)
            if cast.cast(column.type).equals(column):
                return (old, cast) if column is new else (cast, new)
    return _as_text(old), _as_text(new)


def _as_text(column: Any) -> Any:
    try:
        return column.cast(pa.large_string())
    except _REFUSALS:
        texts = [None if value is None else repr(value) for value in column.to_pylist()]
        return pa.chunked_array([texts], pa.large_string())


def _unwrapped(column: Any) -> Any:
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
    if pa.types.is_null(kind):
        return column.cast(pa.string())
    return column.cast(kind.value_type) if pa.types.is_dictionary(kind) else column


def _without_nan(column: Any) -> Any:
    if not pa.types.is_floating(column.type):
        return column
    return pc.if_else(pc.is_nan(column), pa.scalar(None, column.type), column)


def _type_name(kind: Any) -> str:
    """Without what depends only on the program that wrote it."""
    if pa.types.is_dictionary(kind):
        return "category"
    return str(kind).replace("large_", "").replace("_view", "").replace("element: ", "item: ")
