"""Find which row of the old version became which row of the new one.

Rows are paired in rounds, from the surest evidence to the weakest. Each round takes only the rows
that are still single. What is left over was removed or added.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nbgate.diffs.inside.engine.columns import Codes, ColumnPair
from nbgate.diffs.inside.engine.matching import (
    add_mixed,
    are_mostly_in,
    has_repeats,
    match,
    match_sorted,
    match_unique,
)
from nbgate.diffs.inside.engine.storage import Mask, Rows, blocks, spread

_MAX_SCORED = 4_000_000
"""Up to this many possible pairs, each is scored."""
_MAX_TRIED_COLUMNS = 30
_MANY_ROWS = 50_000
_MAX_TELLING = 6
_SPARE_BITS = 2
"""With these, about four rows in five differ from all others in the telling columns."""
_GLANCE = 1_000


class Pairing:
    """The pairs found so far, between versions of these lengths."""

    def __init__(self, before: int, after: int) -> None:
        self._before, self._after = before, after
        self.partner: Rows = np.full(before, -1)
        """For each old row, the new one, or -1."""
        self.is_repeated: Mask = np.zeros(before, bool)
        """The old rows that could not be told from another, so whose order is not known."""
        self.left, self.right = np.arange(before), np.arange(after)
        """The old and the new rows that are still single."""

    @property
    def is_done(self) -> bool:
        return not (len(self.left) and len(self.right))

    def by_key(self, key: Sequence[ColumnPair]) -> bool:
        """Pair the rows that share a key. Returns False, and pairs none, if it is not unique."""
        integers = key[0].integers() if len(key) == 1 else None
        if integers and (span := _narrow_span(*integers)):
            return self._by_lookup(*integers, span)
        for loose in (False, True):
            old, new = integers or self._signatures(key, loose=loose)
            if has_repeats(new):
                return False
            olds, news, repeated = match(old, new)
            if repeated.any():
                return False
            if integers or 2 * len(olds) >= min(len(old), len(new)):
                break
        self._add(olds, news)
        return True

    def _by_lookup(self, old: Codes, new: Codes, span: range) -> bool:
        """Ids that lie close together can index an array, which spares sorting them."""
        places = np.empty(len(span), np.int32)
        olds, news = old.view(np.int64), new.view(np.int64)
        for ids in (olds, news):
            places.fill(-1)
            for block in blocks(len(ids)):
                part = ids[block] - span.start
                places[part] = np.arange(block.start, block.start + len(part), dtype=np.int32)
            if np.count_nonzero(places >= 0) < len(ids):
                return False
        for block in blocks(len(olds)):
            self.partner[block] = places[olds[block] - span.start]
        is_taken = np.zeros(len(news) + 1, bool)  # The last is for the partner -1.
        is_taken[self.partner] = True
        self.left, self.right = np.flatnonzero(self.partner < 0), np.flatnonzero(~is_taken[:-1])
        return True

    def by_equality(self, columns: Sequence[ColumnPair], *, loose: bool) -> None:
        """Pair the rows that agree in all these columns. Equal rows are paired in their order."""
        if columns and not self.is_done:
            olds, news, repeated = match(*self._signatures(columns, loose=loose))
            self.is_repeated[self.left[repeated]] = True
            self._add(olds, news)

    def by_content(self, columns: Sequence[ColumnPair]) -> None:
        """Pair equal rows, and then those that are more alike than chance would make them."""
        if min(len(self.left), len(self.right)) > _MANY_ROWS:
            if self._are_in_place(columns):
                self.by_position()
                return
            self._by_telling_columns(columns)
        self.by_equality(columns, loose=False)
        if any(column.old.is_spelt for column in columns):
            self.by_equality(columns, loose=True)
        if self.is_done or not columns:
            return
        columns = self._without_rewritten(columns)
        if len(self.left) * len(self.right) > _MAX_SCORED:
            self._by_all_but_one(columns)
            self._by_place(columns)
            for column in sorted(columns, key=lambda c: -c.bits)[:_MAX_TRIED_COLUMNS]:
                self._by_rare_value(column, columns)
        if len(self.left) * len(self.right) <= _MAX_SCORED:
            self._by_score(columns)
        self._by_place(columns)

    def by_position(self) -> None:
        both = np.arange(min(len(self.left), len(self.right)))
        self._add(both, both)

    def _add(self, olds: Rows, news: Rows) -> None:
        """These are places in `left` and `right`."""
        if not len(olds):
            return
        for block in blocks(len(olds)):
            self.partner[self.left[olds[block]]] = self.right[news[block]]
        self.left, self.right = np.delete(self.left, olds), np.delete(self.right, news)

    def _codes(self, column: ColumnPair, *, loose: bool = True) -> tuple[Codes, Codes]:
        old = column.codes(column.old, self.left, loose=loose)
        return old, column.codes(column.new, self.right, loose=loose)

    def _signatures(self, columns: Sequence[ColumnPair], *, loose: bool) -> tuple[Codes, Codes]:
        """A hash of each single row, over these columns."""
        old, new = np.zeros(len(self.left), np.uint64), np.zeros(len(self.right), np.uint64)
        for column in columns:
            add_mixed(old, column.codes(column.old, self.left, loose=loose), column.old.place)
            add_mixed(new, column.codes(column.new, self.right, loose=loose), column.old.place)
        return old, new

    def _overlap(self, column: ColumnPair) -> float:
        """The share of the single rows that could be paired by this column alone."""
        old, new = map(np.sort, self._codes(column))
        return len(match_sorted(old, new)[0]) / max(min(len(old), len(new)), 1)

    def _are_in_place(self, columns: Sequence[ColumnPair]) -> bool:
        """Whether some columns got new values throughout, and the rest show that no row moved."""
        if not len(self.left) == self._before == self._after:
            return False
        same = [column for column in columns if column.is_stored_alike()]
        if sum(column.key_bits for column in same) <= math.log2(self._before) + _SPARE_BITS:
            return False
        return not any(self._keeps_values(column) for column in columns if column not in same)

    def _keeps_values(self, column: ColumnPair) -> bool:
        """Whether most of a sample of its old values are somewhere among its new ones."""
        some = column.codes(column.old, self.left[spread(len(self.left), _GLANCE)], loose=False)
        return are_mostly_in(some, column.codes(column.new, self.right, loose=False))

    def _by_telling_columns(self, columns: Sequence[ColumnPair]) -> None:
        """A shortcut for a large table: a few columns of many values can stand in for a key."""
        chosen: list[ColumnPair] = []
        needed = math.log2(len(self.left)) + _SPARE_BITS
        for column in sorted(columns, key=lambda c: -c.bits)[:_MAX_TELLING]:
            if self._keeps_values(column):
                chosen.append(column)
            if len(chosen) > 1 and sum(each.key_bits for each in chosen) > needed:
                olds, news = match_unique(*self._signatures(chosen, loose=False))
                if 2 * len(olds) > min(len(self.left), len(self.right)):
                    self._add(olds, news)
                return

    def _without_rewritten(self, columns: Sequence[ColumnPair]) -> Sequence[ColumnPair]:
        """Pair rows without the columns that got new values throughout, if the rest suffice."""
        if 2 * min(len(self.left), len(self.right)) < min(self._before, self._after):
            return columns
        steady = [column for column in columns if self._overlap(column) > 0.5]
        if not steady or len(steady) == len(columns):
            return columns
        old, new = self._signatures(steady, loose=True)
        olds, _, repeated = match(old, new)
        share = len(olds) / min(len(old), len(new))
        is_telling = share >= 0.8 and len(olds) > 2 and repeated.mean() <= 0.1
        is_most = share >= 0.5 and _weight(steady) >= _weight(columns) / 2
        if not (is_telling or is_most or np.array_equal(old, new)):
            return columns
        self.by_equality(steady, loose=True)
        return steady

    def _by_all_but_one(self, columns: Sequence[ColumnPair]) -> None:
        for column in sorted(columns, key=self._overlap)[:_MAX_TRIED_COLUMNS]:
            if 2 * _weight([column]) <= _weight(columns) and not self.is_done:
                self.by_equality([other for other in columns if other is not column], loose=True)

    def _by_rare_value(self, column: ColumnPair, columns: Sequence[ColumnPair]) -> None:
        if not self.is_done:
            olds, news, repeated = match(*self._codes(column))
            olds, news = olds[~repeated[olds]], news[~repeated[olds]]
            alike = self._agreement(columns, olds, news)[0] >= _weight(columns) / 2
            self._add(olds[alike], news[alike])

    def _by_place(self, columns: Sequence[ColumnPair]) -> None:
        """Pair rows that are as far below the same paired row, if they are half alike."""
        if self.is_done:
            return
        old, new = self._places()
        olds, news, _ = match(old.astype(np.uint64), new.astype(np.uint64))
        weight, count = self._agreement(columns, olds, news)
        alike = (2 * weight >= _weight(columns)) | (
            (2 * count >= len(columns)) & (len(columns) < 4)
        )
        self._add(olds[alike], news[alike])

    def _places(self) -> tuple[Rows, Rows]:
        """Where each single old row would be in the new version, and where each new one is."""
        paired = np.where(self.partner >= 0, np.arange(self._before), -1)
        previous = np.maximum.accumulate(paired)[self.left]
        start = np.where(previous >= 0, self.partner[previous], -1)
        return start + self.left - previous, self.right

    def _agreement(
        self, columns: Sequence[ColumnPair], olds: Rows, news: Rows
    ) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """The weight and the number of the columns in which each pair agrees. Shapes broadcast."""
        shape = np.broadcast_shapes(olds.shape, news.shape)
        weight, count = np.zeros(shape, np.float32), np.zeros(shape, np.int32)
        for column in columns:
            old, new = self._codes(column)
            agrees = old[olds] == new[news]
            weight += agrees * np.float32(_weight([column]))
            count += agrees
        return weight, count

    def _by_score(self, columns: Sequence[ColumnPair]) -> None:
        """Score every possible pair, and take the best first. Of equal ones, the nearest."""
        if self.is_done:
            return
        grid = np.arange(len(self.left))[:, None], np.arange(len(self.right))[None, :]
        weight, count = self._agreement(columns, *grid)
        is_surprising = weight - count >= math.log2(weight.size) - 1e-3
        is_alike = (weight >= _weight(columns) / 2) & (is_surprising | (count == len(columns) - 1))
        olds, news = np.nonzero(is_alike)
        expected, actual = self._places()
        order = np.lexsort(
            (abs(expected[olds] - actual[news]), -weight[olds, news], -count[olds, news])
        )
        found: dict[int, int] = {}
        taken: set[int] = set()
        for old, new in zip(olds[order].tolist(), news[order].tolist(), strict=True):
            if old not in found and new not in taken:
                found[old] = new
                taken.add(new)
        self._add(np.array(list(found), np.intp), np.array(list(found.values()), np.intp))


def _narrow_span(old: Codes, new: Codes) -> range | None:
    """From the lowest of these integers to the highest, unless most in between are unused."""
    sides = [codes.view(np.int64) for codes in (old, new) if len(codes)]
    low = min((int(side.min()) for side in sides), default=0)
    high = max((int(side.max()) for side in sides), default=0)
    return range(low, high + 1) if high - low < min(2 * (len(old) + len(new)), 2**31) else None


def _weight(columns: Sequence[ColumnPair]) -> float:
    return sum(1 + column.bits for column in columns)
