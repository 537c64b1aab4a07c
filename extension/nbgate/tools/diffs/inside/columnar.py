"""The engine for large tables. Each cell becomes 64 bits, and rows are compared as arrays."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa

from nbgate.tools.diffs.inside.engine import Column, Rows, Sheet, Values

NULL = np.uint64(0x7FF8 << 48)
"""A number's code is its bits as a float. Other codes count up from this one, which is a NaN."""

_MAX_THREADS = 4


class Columnar:
    def __init__(self, coder: Callable[[Any, Any], Column]) -> None:
        self._coder = coder

    def code(self, pairs: list[tuple[Any, Any]]) -> list[Column]:
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
            return list(pool.map(lambda pair: self._coder(*pair), pairs))

    def unmatched(self, columns: list[Column]) -> tuple[Rows, Rows]:
        split = len(columns[0].old.codes)
        while (groups := _groups(columns)) is None:
            pass
        old, new = groups[:split], groups[split:]
        in_old, in_new = (np.bincount(side, minlength=len(groups)) for side in (old, new))
        return _surplus(old, in_old, in_new), _surplus(new, in_new, in_old)

    def is_unique(self, values: Values) -> bool:
        ordered = np.sort(values.codes)
        return not (ordered[1:] == ordered[:-1]).any()

    def join(self, key: Column, removed: Rows, added: Rows) -> tuple[Rows, Rows, Rows, Rows]:
        keys = np.concatenate([key.old.codes[removed], key.new.codes[added]])
        # The old keys are unique and come first, so a key's number is its place among them.
        places = _numbered(keys)[len(removed) :]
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


def _numbered(codes: Any) -> Any:
    """Equal codes get equal numbers, which count up in the order of first appearance."""
    return pa.array(codes).dictionary_encode().indices.to_numpy()


def _groups(columns: list[Column]) -> Any:
    """A number for each old and new row, the same for equal rows. None if two hashes collided."""
    split = len(columns[0].old.codes)
    hashes = np.zeros(split + len(columns[0].new.codes), np.uint64)
    factor = np.uint64(int.from_bytes(os.urandom(8)) | 1)
    for column in columns:
        hashes[:split] ^= column.old.codes
        hashes[split:] ^= column.new.codes
        hashes ^= hashes >> np.uint64(32)
        hashes *= factor
    groups = _numbered(hashes)
    member = np.empty(len(groups), np.intp)
    member[groups] = np.arange(len(groups))
    like = member[groups]
    for column in columns:
        codes = np.concatenate([column.old.codes, column.new.codes])
        if not np.array_equal(codes[like], codes):
            return None
    return groups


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
