"""Sum up the edited cells of one column: a pattern, the commonest changes, and a histogram."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbgate.diffs.inside.engine import patterns, times
from nbgate.diffs.inside.engine.columns import ColumnPair
from nbgate.diffs.inside.engine.session import select
from nbgate.diffs.inside.engine.storage import Mask, Rows, Selection, as_mask, spread
from nbgate.diffs.inside.engine.version import Numbers

BINS = 16
MAX_CODES = 50
"""A column with more values than this does not count as recoded."""

_SAMPLE = 1_000
_KEPT_NUMBERS = 2_000_000
_MIN_CELLS = 2
_MIN_PLOTTED = 8
_RENUMBERED = "numbered anew"


@dataclass(frozen=True)
class ValueChange:
    """One old value, what it became, and in how many cells."""

    was: str | None
    now: str | None
    count: int


class ColumnEdits:
    """The edited cells of one column. Its parts are worked out when they are first asked for."""

    def __init__(self, column: ColumnPair, olds: Selection, news: Selection, places: Rows) -> None:
        """`places` are those of the edited cells, among the pairs of `olds` and `news`."""
        self.column, self.places, self.count = column, places, len(places)
        self._olds, self._news = olds, news

    def _rows(self, places: Rows) -> tuple[Selection, Selection]:
        if len(places) == len(self._olds):
            return self._olds, self._news
        return Selection(self._olds.rows[places]), Selection(self._news.rows[places])

    def values(self, places: Rows) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
        """The old and the new values of some pairs."""
        olds, news = self._rows(places)
        return self.column.old.at(olds), self.column.new.at(news)

    @cached_property
    def _missing(self) -> tuple[Mask, Mask]:
        old, new = self.values(self.places)
        return self.column.old.missing(old), self.column.new.missing(new)

    @property
    def blanked(self) -> int:
        """How many values became missing."""
        was, now = self._missing
        return int((now & ~was).sum())

    @cached_property
    def _wiped_words(self) -> tuple[str, int]:
        """What became of words that are read as missing, and in how many cells.

        Among other text such a word can be a value, as NA is the code of Namibia.
        """
        was, now = self._missing
        if not (self.column.old.is_spelt and (was & now).any() and self.column.old.is_text):
            return "", 0
        old, new = self.values(self.places[was & now])
        is_word = pc.not_equal(old, "")
        old, new = old.filter(is_word), self.column.new.texts(new.filter(is_word))
        is_empty = not as_mask(pc.not_equal(new, "")).any()
        words = " or ".join(sorted(old.unique().to_pylist()))
        return f"the text {words} became {'empty' if is_empty else 'a missing value'}", len(old)

    @cached_property
    def changes(self) -> list[ValueChange]:
        """The commonest first. They are found in a sample, and then counted in all the cells."""
        old, new = self.values(self.places)
        if self.count == 1:  # There is nothing to count, so DuckDB need not be started.
            was, now = self.column.old.texts(old)[0], self.column.new.texts(new)[0]
            return [ValueChange(was.as_py(), now.as_py(), 1)]
        common = Selection(spread(self.count, _SAMPLE)).of(old).value_counts()
        top = pc.array_sort_indices(common.field("counts"), order="descending")[: MAX_CODES + 1]
        picked = Selection(np.flatnonzero(as_mask(pc.is_in(old, common.field("values").take(top)))))
        found = select(
            f"SELECT a, b, count(*) AS n FROM t GROUP BY ALL ORDER BY n DESC, a, b LIMIT {_SAMPLE}",
            a=self.column.old.texts(picked.of(old)),
            b=self.column.new.texts(picked.of(new)),
        )
        return [ValueChange(*row.values()) for row in found.to_pylist()]

    @cached_property
    def rule(self) -> str:
        """What was done to the values that were and are there, if one thing was. It names none."""
        was, now = self._missing
        is_there = ~was & ~now
        places = self.places if is_there.all() else self.places[is_there]
        if len(places) < _MIN_CELLS:
            return ""
        rule = _RENUMBERED if self._is_renumbered() else self._rule_at(places)
        if len(self._olds) > _KEPT_NUMBERS:
            _ = self._bins  # Now, so that the numbers can go and need not be parsed again.
            self.release()
        return rule

    def _rule_at(self, places: Rows) -> str:
        old, new = self.column.old, self.column.new
        if old.scale and old.scale == new.scale and (rule := self._rule_on_scale(places)):
            return rule
        rule = ""
        for tried in (places[spread(len(places), _SAMPLE)], places):
            a, b = self.values(tried)
            if not (rule := patterns.of_texts(old.texts(a), new.texts(b), rule)):
                break
        unexplained = (
            patterns.OVERWRITTEN if self._is_throughout and len(places) > _MIN_CELLS else ""
        )
        return rule or self._mapping(len(places)) or unexplained

    def _rule_on_scale(self, places: Rows) -> str:
        old, new = self.column.old, self.column.new
        olds, news = self._rows(places)
        before, after = olds.among(self._numbers[0]), news.among(self._numbers[1])
        if not (np.isfinite(before).all() and np.isfinite(after).all()):
            return ""
        if old.scale == "time":
            a, b = self.values(places)
            rule = times.of_times(times.times_of(old, a, before), times.times_of(new, b, after))
        else:
            rule = patterns.of_numbers(before, after)
        return rule or patterns.of_order(before, after)

    def _mapping(self, cells: int) -> str:
        """Whether each of a few old values became one new value."""
        changes = self.changes
        if sum(change.count for change in changes) < self.count or len(changes) > MAX_CODES:
            return ""
        olds, news = {change.was for change in changes}, {change.now for change in changes}
        if len(news) == 1 and (len(olds) > 1 or self._is_throughout):
            return patterns.CONSTANT
        if len(olds) < len(changes) or cells < 2 * len(changes):
            return ""
        return patterns.RECODED if len(news) == len(olds) else patterns.MERGED

    def _is_renumbered(self) -> bool:
        """Whether it counts the rows now, and did number them before."""
        old, new = self.column.old, self.column.new
        if not (old.scale == new.scale == "number"):
            return False
        if new.numbers(new.values[:1])[0] not in (0, 1):
            return False
        before, after = self._numbers
        counts = (np.diff(after) == 1).all()
        return bool(counts and (before % 1 == 0).all() and len(np.unique(before)) == len(before))

    @property
    def _is_throughout(self) -> bool:
        return 2 * self.count > len(self._olds)

    @property
    def is_renumbered(self) -> bool:
        return self.rule == _RENUMBERED

    @property
    def is_recoded(self) -> bool:
        """Whether the whole column says what it did before, in other words or numbers."""
        return self.is_renumbered or (
            self.rule == patterns.RECODED and self._is_throughout and not self.blanked
        )

    @property
    def follows_rule(self) -> bool:
        is_rule = self.rule not in ("", patterns.CONSTANT, patterns.OVERWRITTEN)
        return is_rule and self.count > _MIN_CELLS

    @property
    def loses(self) -> bool:
        return bool(self.blanked or self._wiped_words[1]) or isinstance(self.rule, patterns.Lossy)

    @cached_property
    def pattern(self) -> str:
        """In a few words, with no value of the table in them but the words for missing ones."""
        was, now = self._missing
        wiping, wiped = self._wiped_words
        parts = {
            "became missing": self.blanked,
            "filled in": int((was & ~now).sum()),
            wiping: wiped,
            "still missing, but marked in another way": int((was & now).sum()) - wiped,
            self.rule: int((~was & ~now).sum()),
        }
        told = {words: count for words, count in parts.items() if words and count}
        if list(told.values()) == [self.count]:
            return next(iter(told))
        return ", ".join(f"{words} ({count:,})" for words, count in told.items())

    @cached_property
    def _numbers(self) -> tuple[Numbers, Numbers]:
        old, new = self.column.old, self.column.new
        return old.numbers(old.values), new.numbers(new.values)

    def histogram(self) -> dict[str, Any] | None:
        """Of the whole column before and after, over one range."""
        return None if self.is_renumbered else self._bins

    @cached_property
    def _bins(self) -> dict[str, Any] | None:
        scale = self.column.old.scale
        if not scale or scale != self.column.new.scale:
            return None
        sides = [each if (ok := np.isfinite(each)).all() else each[ok] for each in self._numbers]
        if len(sides[0]) < _MIN_PLOTTED:
            return None
        low = float(min(side.min() for side in sides if len(side)))
        high = float(max(side.max() for side in sides if len(side)))
        if not 1e-9 * abs(high) < high - low < np.inf:
            return None
        before, after = (np.histogram(side, BINS, (low, high))[0].tolist() for side in sides)
        # The ends are values of the column. Written as it has them, a private one can be masked.
        label = _moment if scale == "time" else "{:.12g}".format
        return {"low": label(low), "high": label(high), "before": before, "after": after}

    def release(self) -> None:
        """Free what was kept for the histogram. It is as large as the column."""
        self.__dict__.pop("_numbers", None)


def _moment(seconds: float) -> str:
    try:
        text = (datetime(1970, 1, 1) + timedelta(seconds=seconds)).isoformat(" ", "minutes")
    except OverflowError:
        return "far off"
    return text.removesuffix(" 00:00")
