"""Hold one version of a table as plain Arrow columns, on disk if it is large."""

import mmap
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nbgate.diffs.inside.engine.session import mapped

MEMORY_BYTES = 256 * 2**20
"""A version that is larger is spilled to a temporary file, and read a column at a time."""

Rows = NDArray[np.intp]
"""Row numbers."""
Mask = NDArray[np.bool_]

_MAX_RUNS = 1_000
_MAX_CATEGORIES = 10_000
_SPARSE = 32
"""A selection of fewer than one row in so many is picked row by row."""
_BLOCK_ROWS = 32_768
_PART_ROWS = 8 * _BLOCK_ROWS
"""How many pairs of cells are compared at once."""
_REACH = 8_000
"""How many rows an `Overlap` looks ahead and back."""
_MAX_VOTES = 16
_types = pa.types


class _Labels:
    """The dictionaries of a coded column's batches, end to end. A text can be in several."""

    def __init__(self) -> None:
        self._parts: list[pa.Array] = []
        self._start = 0

    def codes(self, array: pa.DictionaryArray) -> pa.Array:
        """The place of each cell's text among all the labels."""
        labels = _plain(array.dictionary)
        if not (self._parts and self._parts[-1].equals(labels)):
            self._start += len(self._parts[-1]) if self._parts else 0
            self._parts.append(labels)
        codes = array.indices.cast(pa.int32())
        return pc.add(codes, pa.scalar(self._start, pa.int32())) if self._start else codes

    def joined(self) -> pa.Array:
        return pa.concat_arrays(self._parts)


class Storage:
    """The rows of one table."""

    def __init__(
        self,
        batches: Iterable[pa.RecordBatch],
        width: int,
        coded: Collection[int],
        overlap: "Overlap | None" = None,
    ) -> None:
        """The columns at the places in `coded` come as dictionaries, and are held as codes."""
        self.length = 0
        self._overlap, self._last = overlap, -1
        self.categories: dict[int, list[object] | None] = {}
        """By the place of each column that has them. None once they are too many."""
        labels = {place: _Labels() for place in coded}
        borrowed: list[dict[int, list[pa.Array]]] = []

        def own_columns() -> Iterator[pa.RecordBatch]:
            for batch in batches:
                self._note_categories(batch, coded)
                self.length += batch.num_rows
                arrays = [
                    labels[place].codes(array) if place in labels else _plain(array)
                    for place, array in enumerate(batch.columns)
                ]
                borrowed.append(overlap.find(arrays) if overlap else {})
                own = {str(n): array for n, array in enumerate(arrays) if n not in borrowed[-1]}
                yield pa.RecordBatch.from_pydict(own)

        held, self._mapped = _held(own_columns(), 0 if overlap else MEMORY_BYTES)
        chunks: list[list[pa.Array]] = [[] for _ in range(width)]
        for own, found in zip(held, borrowed, strict=True):
            for name, array in zip(own.schema.names, own.columns, strict=True):
                chunks[int(name)].append(array)
            for place, arrays in found.items():
                chunks[place] += arrays
        self._columns = [pa.chunked_array(each, None if each else pa.string()) for each in chunks]
        self.labels = {place: each.joined() for place, each in labels.items() if held}
        """For each column that is held as codes, the texts that they stand for."""

    @property
    def is_spilled(self) -> bool:
        return self._mapped is not None

    def _note_categories(self, batch: pa.RecordBatch, coded: Collection[int]) -> None:
        for place, array in enumerate(batch.columns):
            if place in coded or not _types.is_dictionary(array.type):
                continue
            known = self.categories.get(place, [])
            if known is None or max(len(known), len(array.dictionary)) > _MAX_CATEGORIES:
                self.categories[place] = None
            else:
                more = _plain(array.dictionary).to_pylist()
                self.categories[place] = list(dict.fromkeys([*known, *more]))

    def column(self, place: int) -> pa.ChunkedArray:
        if place != self._last:
            self.release()
            self._last = place
        if self._overlap and place in self._overlap.places:
            self._overlap.earlier.column(self._overlap.places[place])
        return self._columns[place]

    def release(self) -> None:
        """Let its pages leave memory. They are read again if they are needed."""
        if self._mapped is not None:
            self._mapped.madvise(mmap.MADV_DONTNEED)


class Overlap:
    """Finds a new version's cells in a spilled earlier one, so that they are not spilled twice.

    Most changes leave long runs of most columns as they were.
    """

    def __init__(self, earlier: Storage, places: Mapping[int, int]) -> None:
        """`places` has the earlier place of each column that had one."""
        self.earlier, self.places = earlier, places
        self._columns = {place: earlier.column(old) for place, old in places.items()}
        self._row = 0
        """Where the next batch should start in the earlier version."""

    def find(self, batch: Sequence[pa.Array]) -> dict[int, list[pa.Array]]:
        """The earlier version's chunks for each column of the next batch that it has exactly."""
        if not (batch and len(batch[0])):
            return {}
        row, length, found = self._nearby(batch), len(batch[0]), {}
        for place, column in self._columns.items():
            chunks = column[row : row + length].chunks
            if column.type == batch[place].type and _bits(chunks, column.type).equals(
                _bits([batch[place]], column.type)
            ):
                found[place] = chunks
        self._row = row + length
        self.earlier.release()
        return found

    def _nearby(self, batch: Sequence[pa.Array]) -> int:
        """The earlier row that is most like the batch's first, after rows have come or gone."""
        start = max(self._row - _REACH, 0)
        votes = np.zeros(2 * _REACH, np.int8)
        for place, column in islice(self._columns.items(), _MAX_VOTES):
            if column.type == batch[place].type and column.type != pa.month_day_nano_interval():
                agrees = as_mask(pc.equal(column[start : start + len(votes)], batch[place][0]))
                votes[: len(agrees)] += agrees
        return self._row if votes[self._row - start] == votes.max() else start + int(votes.argmax())


def _bits(chunks: list[pa.Array], kind: pa.DataType) -> pa.ChunkedArray:
    """To compare them exactly. As floats, -0 would equal 0 and NaN nothing."""
    exact = pa.int64() if kind == pa.float64() else kind
    return pa.chunked_array([chunk.view(exact) for chunk in chunks], exact)


def _held(
    batches: Iterable[pa.RecordBatch], room: int
) -> tuple[list[pa.RecordBatch], mmap.mmap | None]:
    """The same batches. If they take over `room` bytes, they lie in a mapped temporary file."""
    held: list[pa.RecordBatch] = []
    size = written = 0
    with tempfile.NamedTemporaryFile() as file, pa.OSFile(file.name, "w") as sink:
        for batch in batches:
            held.append(batch)
            size += batch.nbytes
            while held and size > room:
                # A stream for each, since they need not have the same columns.
                with pa.ipc.new_stream(sink, held[0].schema) as writer:
                    writer.write_batch(held.pop(0))
                written += 1
        if not written:
            return held, None
        pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    source = pa.BufferReader(pa.py_buffer(pages))
    return [batch for _ in range(written) for batch in pa.ipc.open_stream(source)], pages


class Selection:
    """Some rows of a table, in some order, ready to be picked from each of its columns."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def _runs(self) -> list[tuple[int, int]] | None:
        """The start and length of each stretch of consecutive rows, if there are few."""
        edges = [0]
        for block in blocks(len(self.rows) - 1):
            breaks = np.flatnonzero(self.rows[1:][block] - self.rows[:-1][block] != 1)
            if len(edges) + len(breaks) > _MAX_RUNS + 1:
                return None
            edges += (breaks + block.start + 1).tolist()
        edges.append(len(self.rows))
        return [(int(self.rows[a]), b - a) for a, b in pairwise(edges) if b > a]

    @cached_property
    def _mask(self) -> pa.Array | None:
        """Up to the last of the rows. None unless they ascend."""
        if not (self.rows[1:] > self.rows[:-1]).all():
            return None
        mask = np.zeros(self.rows[-1] + 1, bool)
        mask[self.rows] = True
        bits = pa.py_buffer(np.packbits(mask, bitorder="little"))
        return pa.Array.from_buffers(pa.bool_(), len(mask), [None, bits])

    def among(self, numbers: NDArray[np.float64]) -> NDArray[np.float64]:
        """With no copy, if the rows are consecutive."""
        if self._runs and len(self._runs) == 1:
            return numbers[self.rows[0] : self.rows[-1] + 1]
        return numbers[self.rows]

    def of(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        runs, is_sparse = self._runs, len(self) * _SPARSE < len(column)
        if is_sparse and (runs is None or len(runs) > column.num_chunks):
            return _take_few(column, self.rows)
        if runs is not None:
            chunks = [chunk for run in runs for chunk in column.slice(*run).chunks]
            picked = pa.chunked_array(chunks, column.type)
            is_scattered = len(chunks) > 1 and len(picked) < 100 * len(chunks)
            return pa.chunked_array([picked.combine_chunks()]) if is_scattered else picked
        if self._mask is not None:
            return column[: len(self._mask)].filter(self._mask)
        if column.type == pa.string():
            return pa.chunked_array(list(_take_strings(column, self.rows)), column.type)
        return column.take(as_arrow(self.rows))

    def parts_of(self, column: pa.ChunkedArray) -> Iterator[pa.ChunkedArray]:
        """As `of`, a part at a time, so that a shuffled column is never copied whole."""
        is_long = len(self) > _PART_ROWS
        if is_long and column.type == pa.string() and self._runs is None and self._mask is None:
            taken = _take_strings(column, self.rows)
            while chunks := list(islice(taken, _PART_ROWS // _BLOCK_ROWS)):
                yield pa.chunked_array(chunks)
        else:
            whole = self.of(column)
            yield from (whole.slice(at, _PART_ROWS) for at in range(0, len(whole), _PART_ROWS))


def _take_few(column: pa.ChunkedArray, rows: Rows) -> pa.ChunkedArray:
    """Arrow's `take` would first copy the whole column into one chunk."""
    order = np.argsort(rows)
    ordered, chunks = rows[order], column.chunks
    starts = np.cumsum([0, *map(len, chunks)])
    parts = np.split(ordered, np.searchsorted(ordered, starts[1:-1]))
    taken = [
        c.take(as_arrow(part - at))
        for c, part, at in zip(chunks, parts, starts, strict=False)
        if len(part)
    ]
    return pa.chunked_array(taken, column.type).take(as_arrow(np.argsort(order)))


def _take_strings(column: pa.ChunkedArray, rows: Rows) -> Iterator[pa.Array]:
    """As `take`, in a third of its time: string views have a fixed width, and are quick to move."""
    views = column.cast(pa.string_view()).combine_chunks()
    valid, cells, *data = views.buffers()
    fixed = pa.Array.from_buffers(pa.binary(16), len(views), [valid, cells], offset=views.offset)
    taken = (fixed.take(as_arrow(rows[block])) for block in blocks(len(rows)))
    moved = (pa.Array.from_buffers(views.type, len(t), [*t.buffers(), *data]) for t in taken)
    return (each.cast(pa.string()) for each in moved)


def blocks(length: int) -> Iterator[slice]:
    """Stretches that fit the CPU's cache, where several passes over an array cost little."""
    return (slice(start, start + _BLOCK_ROWS) for start in range(0, length, _BLOCK_ROWS))


def others(rows: Rows, length: int) -> Rows:
    """The numbers below `length` that are not in `rows`."""
    mask = np.ones(length, bool)
    mask[rows] = False
    return np.flatnonzero(mask)


def spread(length: int, most: int) -> Rows:
    """Up to `most` numbers below `length`, evenly apart."""
    return np.arange(0, length, max(-(-length // most), 1))


def as_arrow(numbers: NDArray[np.integer[Any]]) -> pa.Array:
    """As `pa.array`, which takes 20 ms to import `numpy.ma`."""
    data = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, data])


def as_mask(flags: pa.ChunkedArray) -> Mask:
    """NULL counts as false."""
    if not len(flags):
        return np.zeros(0, bool)
    whole = (flags.fill_null(False) if flags.null_count else flags).combine_chunks()
    bits = np.unpackbits(np.frombuffer(whole.buffers()[1], np.uint8), bitorder="little")
    return bits[whole.offset : whole.offset + len(whole)].view(bool)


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
