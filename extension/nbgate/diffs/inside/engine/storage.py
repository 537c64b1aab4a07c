"""Hold one version of a table as plain Arrow columns, on disk if it is large."""

import mmap
import tempfile
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nbgate.diffs.inside.engine.session import mapped

MEMORY_BYTES = 256 * 2**20
"""A version that is larger is spilled to a temporary file, and read a column at a time."""

Rows = NDArray[np.intp]
"""Row numbers."""
Mask = NDArray[np.bool_]

_MAX_RUNS = 1_000
_MAX_CATEGORIES = 10_000
_MAX_STRING_BYTES = 2**30
_types = pa.types


class Storage:
    """The rows of one table."""

    def __init__(self, batches: Iterable[pa.RecordBatch], width: int) -> None:
        self.length = 0
        self._mapped: mmap.mmap | None = None
        self._last = -1
        self.categories: dict[int, list[object] | None] = {}
        """By the place of each column that has them. None once they are too many."""
        held: list[pa.RecordBatch] = []
        size, writer = 0, None
        with tempfile.NamedTemporaryFile() as file:
            for batch in batches:
                self._note_categories(batch)
                arrays = list(map(_plain, batch.columns))
                held.append(pa.RecordBatch.from_arrays(arrays, list(map(str, range(len(arrays))))))
                self.length, size = self.length + batch.num_rows, size + batch.nbytes
                if size > MEMORY_BYTES:
                    writer = writer or pa.ipc.new_file(file.name, held[0].schema)
                    while held:
                        writer.write_batch(held.pop(0))
            if writer is not None:
                writer.close()
                self._mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                held = pa.ipc.open_file(pa.py_buffer(self._mapped)).read_all().to_batches()
        empty = pa.table({str(n): pa.array([], pa.string()) for n in range(width)})
        self._table = pa.Table.from_batches(held) if held else empty

    def _note_categories(self, batch: pa.RecordBatch) -> None:
        for place, array in enumerate(batch.columns):
            if not _types.is_dictionary(array.type):
                continue
            known = self.categories.get(place, [])
            if known is None or max(len(known), len(array.dictionary)) > _MAX_CATEGORIES:
                self.categories[place] = None
            else:
                more = _plain(array.dictionary).to_pylist()
                self.categories[place] = list(dict.fromkeys([*known, *more]))

    def column(self, place: int) -> pa.ChunkedArray:
        if self._mapped is not None and place != self._last:
            # The pages of other columns leave memory. They are read again if they are needed.
            self._mapped.madvise(mmap.MADV_DONTNEED)
            self._last = place
        return self._table.column(place)


class Selection:
    """Some rows of a table, in some order, ready to be picked from each of its columns."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def _runs(self) -> list[tuple[int, int]] | None:
        """The start and length of each stretch of consecutive rows, if there are few."""
        breaks = np.flatnonzero(np.diff(self.rows) != 1) + 1
        if len(breaks) > _MAX_RUNS:
            return None
        edges = [0, *breaks.tolist(), len(self.rows)]
        return [(int(self.rows[a]), b - a) for a, b in pairwise(edges) if b > a]

    @cached_property
    def _ascends(self) -> bool:
        return bool((np.diff(self.rows) > 0).all())

    def of(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        if self._runs is not None:
            chunks = [chunk for run in self._runs for chunk in column.slice(*run).chunks]
            picked = pa.chunked_array(chunks, column.type)
            is_scattered = len(chunks) > 1 and len(picked) < 100 * len(chunks)
            return pa.chunked_array([picked.combine_chunks()]) if is_scattered else picked
        if self._ascends:
            mask = np.zeros(len(column), bool)
            mask[self.rows] = True
            return column.filter(pa.array(mask))
        if column.type == pa.string() and column.nbytes > _MAX_STRING_BYTES:
            column = column.cast(pa.large_string())
        return column.take(self.rows)


def others(rows: Rows, length: int) -> Rows:
    """The numbers below `length` that are not in `rows`."""
    mask = np.ones(length, bool)
    mask[rows] = False
    return np.flatnonzero(mask)


def spread(length: int, most: int) -> Rows:
    """Up to `most` numbers below `length`, evenly apart."""
    return np.arange(0, length, max(-(-length // most), 1))


def as_mask(flags: pa.ChunkedArray) -> Mask:
    """NULL counts as false."""
    return np.asarray(flags.fill_null(False).to_numpy(), bool)


def _plain(array: pa.Array) -> pa.Array:
    """The same values, in a type that both Arrow and DuckDB compare exactly."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(array.storage)
    if _types.is_dictionary(kind):
        return _plain(array.dictionary_decode())
    if _types.is_nested(kind):
        return mapped("v::VARCHAR", v=array).combine_chunks()
    if _types.is_floating(kind):
        return array if kind == pa.float64() else array.cast(pa.float64())
    if _types.is_timestamp(kind) and kind.tz:
        return array.view(pa.timestamp(kind.unit))
    if _types.is_duration(kind):
        return _seconds(array)
    if _types.is_large_binary(kind) or _types.is_binary_view(kind):
        return array.cast(pa.binary())
    is_text = _types.is_large_string(kind) or _types.is_string_view(kind)
    is_odd = _types.is_null(kind) or _types.is_decimal256(kind) or kind == pa.time64("ns")
    return array.cast(pa.string()) if is_text or is_odd else array


def _seconds(durations: pa.Array) -> pa.Array:
    """As exact decimals, so that the unit does not matter."""
    places = {"s": 0, "ms": 3, "us": 6, "ns": 9}[durations.type.unit]
    return durations.cast(pa.int64()).cast(pa.decimal128(28, 0)).view(pa.decimal128(28, places))
