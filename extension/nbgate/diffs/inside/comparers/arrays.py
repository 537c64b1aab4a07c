"""NumPy arrays, by shape, type and the cells that change. An array of objects is never opened."""

import tempfile
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nbgate.diffs.inside.engine.report import TablePair
from nbgate.diffs.inside.finding import DiffFinding, listed, many, named
from nbgate.diffs.inside.task import Task
from nbgate.tables.errors import Unreadable
from nbgate.tables.table import BATCH_ROWS, Table

Array = NDArray[Any]

MAX_LISTED_CELLS = 2_000_000
"""If more change, they are only counted."""

_MAX_WIDTH = 1_000
_CHUNK = 2**22


def compare(task: Task, found: DiffFinding) -> Iterator[TablePair]:
    old, new = _arrays(task.before), _arrays(task.after)
    for arrays, others, how in ((old, new, "removed"), (new, old, "added")):
        names = [name for name in arrays if name not in others]
        if names == [""]:
            found.say(f"An array of {_described(arrays[''])}", loss=how == "removed")
        elif names:
            each = listed([f"{named(name)} ({_described(arrays[name])})" for name in names])
            found.say(f"{many(len(names), 'array')} {how}: {each}", loss=how == "removed")
    for name in (name for name in old if name in new):
        part = DiffFinding()
        pair = _changes(part, name, old[name], new[name])
        found.include(part, name)
        if pair:
            yield pair


def _arrays(path: str | None) -> dict[str, Array]:
    """By name. That of a file with just one array is empty."""
    if path is None:
        return {}
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            return {"": _load(path)}
    with zipfile.ZipFile(path) as archive:
        folder = tempfile.mkdtemp()
        return {
            n.removesuffix(".npy"): _load(archive.extract(n, folder)) for n in archive.namelist()
        }


def _load(path: str) -> Array:
    try:
        array: Array = np.load(path, mmap_mode="r", allow_pickle=False)
    except ValueError as error:
        if "Python objects" in str(error) or "pickle" in str(error):
            raise Unreadable("it holds pickled objects, which are never opened") from None
        raise
    return array


def _shape(array: Array) -> str:
    return " \u00d7 ".join(f"{length:,}" for length in array.shape) or "one value"


def _described(array: Array) -> str:
    return f"{_shape(array)}, {_type(array)}"


def _type(array: Array) -> str:
    return "records" if array.dtype.names else array.dtype.name


def _changes(found: DiffFinding, name: str, old: Array, new: Array) -> TablePair | None:
    if old.shape != new.shape:
        found.say(f"Shape {_shape(old)} → {_shape(new)}", loss=new.size < old.size)
    if _type(old) != _type(new):
        found.say(f"Type {_type(old)} → {_type(new)}")
    is_records = old.dtype.names or new.dtype.names
    if old.shape == new.shape and not is_records:
        return _cells(found, name, old, new)
    is_table = old.ndim == new.ndim > 0 and old.shape[1:] == new.shape[1:]
    if is_table and 0 < np.prod(old.shape[1:]) <= _MAX_WIDTH:
        return TablePair(name, _rows(old), _rows(new))
    if old.size == new.size and not is_records and not _differing(old, new)[0]:
        found.say("The same values, in the same order")
    else:
        found.not_compared("its cells, since the shapes do not line up")
    return None


def _differing(old: Array, new: Array) -> tuple[int, Array]:
    """How many cells differ, and the flat positions of the first `MAX_LISTED_CELLS`."""
    count, positions = 0, [np.empty(0, np.intp)]
    flat = [a.reshape(-1) if a.flags.c_contiguous else a.flat for a in (old, new)]
    is_comparable = (old.dtype.kind in "biufc") == (new.dtype.kind in "biufc")
    for start in range(0, old.size, _CHUNK):
        a, b = (np.asarray(each[start : start + _CHUNK]) for each in flat)
        if not is_comparable:
            a, b = a.astype(str), b.astype(str)
        elif {a.dtype.kind, b.dtype.kind} in ({"i", "f"}, {"u", "f"}, {"i", "u"}):
            # NumPy would compare them as 64-bit floats, which cannot tell large integers apart.
            a, b = a.astype(np.longdouble), b.astype(np.longdouble)
        differs = np.flatnonzero((a != b) & ((a == a) | (b == b)))
        if count < MAX_LISTED_CELLS:
            positions.append(differs + start)
        count += len(differs)
    return count, np.concatenate(positions)


def _cells(found: DiffFinding, name: str, old: Array, new: Array) -> TablePair | None:
    count, positions = _differing(old, new)
    if not count:
        return None
    found.say(f"{count:,} of {many(old.size, 'cell')} changed")
    if count > MAX_LISTED_CELLS:
        found.not_compared(f"how they changed, since they are over {MAX_LISTED_CELLS:,}")
        return None
    index = np.unravel_index(positions, old.shape or (1,))
    axes = {f"axis {n}": places for n, places in enumerate(index)}
    before, after = (
        Table.of(pa.table({**axes, "value": _arrow(np.atleast_1d(array)[index])}))
        for array in (old, new)
    )
    before.key = list(axes)
    return TablePair(name, before, after, is_excerpt=True)


def _rows(array: Array) -> Table:
    fields = array.dtype.names

    def batches() -> Iterator[pa.RecordBatch]:
        for start in range(0, len(array), BATCH_ROWS):
            rows = array[start : start + BATCH_ROWS]
            columns = [rows[name] for name in fields] if fields else rows.reshape(len(rows), -1).T
            yield pa.RecordBatch.from_arrays(list(map(_arrow, columns)), names)

    names = list(fields or map(str, range(int(np.prod(array.shape[1:])))))
    return Table(names, batches)


def _arrow(values: Array) -> pa.Array:
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    if values.ndim == 1 and values.dtype.kind in "biufUMm" and values.dtype != np.longdouble:
        try:
            return pa.array(values)
        except pa.ArrowException:
            pass
    return pa.array([str(value.tolist()) for value in values], pa.string())
