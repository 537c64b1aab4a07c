"""Compare two versions of a table: its columns by name, and its rows with no key given."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from nbgate.diffs.inside.engine.columns import ColumnPair, Differences
from nbgate.diffs.inside.engine.edits import ColumnEdits
from nbgate.diffs.inside.engine.pairing import Pairing
from nbgate.diffs.inside.engine.storage import Rows, Selection
from nbgate.diffs.inside.engine.version import Column, Version

_KEY_NAME = re.compile(r"(.*[ _.-])?(?i:id|key|uuid|guid|pk)|.*[a-z](Id|ID|Key)")
_SMALL = 50_000
"""Up to this many rows, a second way of pairing them costs little."""
_MAX_RENAME_TRIES = 400
_MAX_RECODED = 30
_MAX_SWAPPED = 20
_GLANCE = 50
_UNIQUE_GLANCE = 10_000


class Match:
    """One way of pairing the rows, and the cells that differ under it."""

    def __init__(self, pairing: Pairing, columns: Sequence[ColumnPair]) -> None:
        olds = np.flatnonzero(pairing.partner >= 0)
        self.olds, self.news = Selection(olds), Selection(pairing.partner[olds])
        self.removed, self.added, self.is_repeated = (
            pairing.left,
            pairing.right,
            pairing.is_repeated,
        )
        self.differences = {column: self.compare(column) for column in columns}

    def compare(self, column: ColumnPair) -> Differences:
        return column.differences(self.olds, self.news)

    def if_equal(self, column: ColumnPair) -> Differences | None:
        """None if any of its cells is edited. The first rows can rule it out."""
        first = Selection(self.olds.rows[:_GLANCE]), Selection(self.news.rows[:_GLANCE])
        if len(column.differences(*first).edited):
            return None
        found = self.compare(column)
        return None if len(found.edited) else found

    @property
    def cells(self) -> int:
        return sum(len(found.edited) for found in self.differences.values())

    def rows_edited(self, columns: Sequence[ColumnPair]) -> Rows:
        """The places of the pairs that differ in any of these columns."""
        mask = np.zeros(len(self.olds), bool)
        for column in columns:
            mask[self.differences[column].edited] = True
        return np.flatnonzero(mask)

    @property
    def cost(self) -> float:
        """How much has to be told, in cells."""
        single = len(self.removed) + len(self.added)
        return self.cells + single * max(len(self.differences) / 2, 1)


class Comparison:
    """All that differs between two versions of a table."""

    def __init__(self, old: Version, new: Version) -> None:
        self.old, self.new = old, new
        self.shared = _paired_by_name(old.columns, new.columns)
        self.key: list[ColumnPair] = []
        """The columns by which rows were paired, if any identify them."""
        self.match = self._best_match() if self.shared else self._by_position()
        self.swapped = self._find_swaps()
        """The columns that have taken each other's names."""
        self._find_renames()

    @property
    def dropped(self) -> list[Column]:
        kept = {pair.old for pair in self.shared}
        return [column for column in self.old.columns if column not in kept]

    @property
    def gained(self) -> list[Column]:
        kept = {pair.new for pair in self.shared}
        return [column for column in self.new.columns if column not in kept]

    @cached_property
    def edits(self) -> list[ColumnEdits]:
        """For each column that has any."""
        match = self.match
        found = ((column, match.differences[column].edited) for column in self.shared)
        return [ColumnEdits(c, match.olds, match.news, rows) for c, rows in found if len(rows)]

    @cached_property
    def counted(self) -> list[ColumnEdits]:
        """The edits that make a row count as edited. A recoded column would drown the others."""
        apart = [edits for edits in self.edits[:_MAX_RECODED] if edits.is_recoded]
        if len(apart) == len(self.edits):
            apart = [edits for edits in apart if edits.is_renumbered]
        return [edits for edits in self.edits if edits not in apart]

    @cached_property
    def edited(self) -> Rows:
        """The places of the edited rows among the pairs."""
        return self.match.rows_edited([edits.column for edits in self.counted])

    def is_reordered(self, *, with_edited: bool) -> bool:
        match, news = self.match, self.match.news.rows
        if len(match.removed) or len(match.added) or match.cells:
            is_telling = ~match.is_repeated[match.olds.rows]
            if not with_edited:
                is_telling[match.rows_edited(self.shared)] = False
            news = news[is_telling]
        return bool((np.diff(news) < 0).any())

    def _pairing(self) -> Pairing:
        return Pairing(self.old.length, self.new.length)

    def _by_position(self) -> Match:
        """With no column in common, rows can be paired only if all columns were renamed."""
        pairing = self._pairing()
        if self.old.length == self.new.length:
            pairing.by_position()
        return Match(pairing, self.shared)

    def _best_match(self) -> Match:
        """By a key if one explains the change well. Otherwise, whichever way has less to tell."""
        key, keyed = self._by_key()
        is_counter = len(key) == 1 and _is_counter(key[0].new)
        if keyed and self._convinces(keyed, is_sure=_is_declared(key) and not is_counter):
            self.key = key
            return keyed
        pairing = self._pairing()
        rest = [column for column in self.shared if not (is_counter and column in key)]
        pairing.by_content(rest or self.shared)
        match = Match(pairing, self.shared)
        cost = match.cost
        if is_counter:
            # New row numbers are a small thing, unless the numbers are ids.
            is_id = _is_declared(key) and not key[0].name.startswith("(")
            weight = (1 if self.old.length == self.new.length else 0.5) if is_id else 0
            cost -= (1 - weight) * len(match.differences[key[0]].edited)
        if keyed and len(keyed.olds) and keyed.cost <= cost:
            self.key = key
            return keyed
        return self._if_transformed(match)

    def _by_key(self) -> tuple[list[ColumnPair], Match | None]:
        declared = [column for column in self.shared if column.old.is_key]
        named = [[column] for column in self.shared if _KEY_NAME.fullmatch(column.name)][:3]
        for key in filter(None, [declared, *named, self.shared[:1]]):
            rest = [column for column in self.shared if column not in key]
            if not rest or not (_is_declared(key) or _may_be_unique(key[0].old)):
                continue
            if not (pairing := self._pairing()).by_key(key):
                continue
            if not _is_declared(key):
                pairing.by_content(self.shared)
            elif len(rest) > 1:
                # A row with a new id is another row, unless all else is as it was.
                pairing.by_equality(rest, loose=True)
            return key, Match(pairing, self.shared)
        return [], None

    def _convinces(self, match: Match, *, is_sure: bool) -> bool:
        if 2 * len(match.olds) < min(self.old.length, self.new.length):
            return False
        if not match.cells:
            return True
        share = match.cells / len(match.rows_edited(self.shared)) / len(self.shared)
        return share <= 1 / 2 if is_sure else share <= 1 / 3 and len(match.olds) > _SMALL

    def _if_transformed(self, match: Match) -> Match:
        """If hardly a row could be paired, every column may have been changed by some rule."""
        if self.old.length != self.new.length or 2 * len(match.olds) >= self.old.length:
            return match
        placed = self._by_position()
        found = ((column, each.edited) for column, each in placed.differences.items())
        edits = (ColumnEdits(c, placed.olds, placed.news, rows) for c, rows in found if len(rows))
        return placed if all(each.follows_rule for each in islice(edits, _MAX_RECODED)) else match

    def _find_swaps(self) -> list[ColumnPair]:
        """Pair anew the columns that seem overwritten, if each now has another one's values."""
        match = self.match
        if 2 * len(match.olds) < self.old.length == self.new.length:
            match = self._by_position()
        found = match.differences
        rewritten = [c for c in self.shared if 2 * len(found[c].edited) > len(match.olds)]
        free = [column.new for column in rewritten[:_MAX_SWAPPED]]
        swaps: dict[Column, tuple[ColumnPair, Differences]] = {}
        for column in rewritten[:_MAX_SWAPPED]:
            for new in [n for n in free if n is not column.new and n.scale == column.old.scale]:
                if equal := match.if_equal(pair := ColumnPair(column.old, new)):
                    swaps[column.old] = pair, equal
                    free.remove(new)
                    break
        pairs = [pair for pair, _ in swaps.values()]
        if not pairs or {pair.old.name for pair in pairs} != {pair.name for pair in pairs}:
            return []
        found.update(swaps.values())
        self.shared = [swaps[c.old][0] if c.old in swaps else c for c in self.shared]
        match.differences = {column: found[column] for column in self.shared}
        if match is not self.match or any(column.old in swaps for column in self.key):
            self.match, self.key = match, []
        return pairs

    def _find_renames(self) -> None:
        """A dropped and an added column are one, if they are equal in every pair of rows."""
        match = self.match
        tries = 0
        for old in self.dropped if len(match.olds) else ():
            for new in sorted(self.gained, key=lambda new: abs(new.place - old.place)):
                pair, tries = ColumnPair(old, new), tries + 1
                if equal := match.if_equal(pair):
                    self.shared.append(pair)
                    match.differences[pair] = equal
                    break
                if tries > _MAX_RENAME_TRIES:
                    break
        self.shared.sort(key=lambda pair: pair.old.place)


def _paired_by_name(olds: Sequence[Column], news: Sequence[Column]) -> list[ColumnPair]:
    """By the same name, or else by one that is only spelt anew, as `Body Mass` is `body_mass`."""
    by_name = {column.name: column for column in news}
    partners = {old: by_name.pop(old.name) for old in olds if old.name in by_name}
    gained = _by_letters(by_name.values())
    for letters, old in _by_letters(old for old in olds if old not in partners).items():
        if letters in gained:
            partners[old] = gained[letters]
    return [ColumnPair(old, partners[old]) for old in olds if old in partners]


def _by_letters(columns: Iterable[Column]) -> dict[str, Column]:
    """By the letters and digits of their names, where no other column has the same."""
    groups: dict[str, list[Column]] = defaultdict(list)
    for column in columns:
        groups["".join(filter(str.isalnum, column.name.casefold()))].append(column)
    return {letters: group[0] for letters, group in groups.items() if letters and len(group) == 1}


def _is_declared(key: Sequence[ColumnPair]) -> bool:
    """Whether the file, or the column's name, says that it identifies a row."""
    return all(column.old.is_key or _KEY_NAME.fullmatch(column.name) for column in key)


def _may_be_unique(column: Column) -> bool:
    first = column.first(_UNIQUE_GLANCE)
    return len(first.unique()) == len(first)


def _is_counter(column: Column) -> bool:
    """Whether it looks as if it only numbers the rows, from 0 or from 1."""
    length = column.version.length
    rows = np.array(sorted({0, 1, length // 2, length - 1})) if length > 1 else np.arange(length)
    cells = column.cells(rows)
    return bool(length) and any(cells == list(map(str, rows + start)) for start in (0, 1))
