"""The engine for large tables. Each cell becomes 64 bits, and rows are compared as arrays."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa

from nbgate.diffs.inside.engine import Column, Rows, Sheet, Values

NULL = np.uint64(0x7FF8 << 48)
"""A number's code is its bits as a float. Other codes count up from this one, which is a NaN."""

_MAX_THREADS = 4


class Columnar:
    """A `DiffEngine` on NumPy arrays, for large tables."""

    def __init__(self, coder: Callable[[Any, Any], Column]) -> None:
        self._coder = coder

    def code(self, pairs: list[tuple[Any, Any]]) -> list[Column]:
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
            return list(pool.map(lambda pair: self._coder(*pair), pairs))

    def unmatched(self, columns: list[Column]) -> tuple[Rows, Rows]:
        split, groups = len(columns[0].old.codes), _firsts(columns)
        old, new = groups[:split], groups[split:]
        in_old, in_new = (np.bincount(side, minlength=len(groups)) for side in (old, new))
        return _surplus(old, in_old, in_new), _surplus(new, in_new, in_old)

    def is_unique(self, values: Values) -> bool:
        ordered = np.sort(values.codes)
        return not (ordered[1:] == ordered[:-1]).any()

    def join(self, key: Column, removed: Rows, added: Rows) -> tuple[Rows, Rows, Rows, Rows]:
        keys = _taken(key, np.concatenate([removed, added + len(key.old.codes)]))
        places = _firsts([keys])[len(removed) :]
        known = places < len(removed)
        partner = np.full(len(removed), -1)
        partner[places[known]] = added[known]
        paired = partner >= 0
        return removed[paired], partner[paired], removed[~paired], added[~known]

    def differences(self, column: Column, olds: Rows, news: Rows) -> int:
        old, new = column.old.codes, column.new.codes
        if isinstance(olds, range):
            return int(np.count_nonzero(old != new))
        return int(np.count_nonzero(old[olds] != new[news]))


def _firsts(columns: list[Column]) -> Any:
    """For each row, old and then new, the number of the first that equals it."""
    hashes, factor = np.zeros(sum(len(side.codes) for side in columns[0]), np.uint64), _factor()
    codes = np.empty_like(hashes)
    for column in columns:
        hashes ^= np.concatenate([column.old.codes, column.new.codes], out=codes)
        hashes ^= np.right_shift(hashes, np.uint64(32), out=codes)
        hashes *= factor
    firsts = _first_alike(hashes)
    later = np.flatnonzero(firsts != np.arange(len(firsts)))
    earlier, differs = firsts[later], np.zeros(len(later), bool)
    for column in columns:
        np.concatenate([column.old.codes, column.new.codes], out=codes)
        differs |= codes[earlier] != codes[later]
    # These only shared a hash with an earlier row, so they are sorted out among themselves.
    if len(strays := later[differs]):
        firsts[strays] = strays[_firsts([_taken(column, strays) for column in columns])]
    return firsts


def _factor() -> Any:
    return np.uint64(int.from_bytes(os.urandom(8)) | 1)


def _first_alike(hashes: Any) -> Any:
    """Each row's number takes its hash's lowest bits, since a plain sort is by far the quickest."""
    numbers = np.arange(len(hashes), dtype=np.uint64)
    low = np.uint64(2 ** len(hashes).bit_length() - 1)
    packed = np.sort(hashes & ~low | numbers)
    rows = (packed & low).view(np.int64)
    starts = np.ones(len(rows), bool)
    starts[1:] = (packed[1:] ^ packed[:-1]) > low
    firsts = np.empty_like(rows)
    firsts[rows] = rows[starts][np.cumsum(starts) - 1]
    return firsts


def _taken(column: Column, rows: Rows) -> Column:
    """With only these rows, which are in order and count on from the old into the new."""
    split = len(column.old.codes)
    old, new = column.old.codes[rows[rows < split]], column.new.codes[rows[rows >= split] - split]
    return Column(column.old._replace(codes=old), column.new._replace(codes=new))


def _surplus(groups: Any, own: Any, others: Any) -> Rows:
    rows = np.flatnonzero((own > others)[groups])
    shared = others[groups[rows]] > 0
    twins = rows[shared]
    twins = twins[np.argsort(groups[twins], kind="stable")]
    rank = np.arange(len(twins)) - np.searchsorted(groups[twins], groups[twins])
    return np.sort(np.concatenate([rows[~shared], twins[rank >= others[groups[twins]]]]))


def encoded(old: Any, new: Any) -> tuple[Any, Any, Any]:
    """The distinct values of both versions, and each one's rows as places among them."""
    both = pa.chunked_array([*old.chunks, *new.chunks], old.type).dictionary_encode("encode")
    if not len(both):
        return pa.array([], old.type), np.empty(0, np.intp), np.empty(0, np.intp)
    places = np.concatenate([chunk.indices.to_numpy() for chunk in both.chunks], dtype=np.intp)
    return both.chunks[-1].dictionary, places[: len(old)], places[len(old) :]


def float_codes(numbers: Any) -> Any:
    codes = (numbers + 0.0).view(np.uint64)
    codes[np.isnan(numbers)] = NULL
    return codes


def sheet_of(names: list[str], columns: Sequence[Any], length: int) -> Sheet:
    def cell(row: int, place: int) -> str:
        scalar = columns[place][row]
        try:
            value = scalar.as_py()
        except (ValueError, OverflowError):
            # Nanoseconds, or a year that Python does not have.
            value = scalar.cast(pa.string()).as_py()
        return "" if value is None else str(value)

    return Sheet(names, length, columns, cell)
