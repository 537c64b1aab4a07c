"""Find which columns and rows of two tables are the same ones."""

import re
from typing import NamedTuple

from nbgate.diffs.inside.cells import WHOLE
from nbgate.diffs.inside.engine import Column, DiffEngine, Rows, Sheet, Values

_KEY = re.compile(r"(?i:(^|[\W_])(id|key|uuid|guid)$)|[a-z]I[dD]$")
_NO_KEY = re.compile("decimal|double|float|true|bool")
_UNNAMED = "Unnamed: 0"


class Shared(NamedTuple):
    """A column that both tables have, and its place in each."""

    name: str
    before: int
    after: int
    values: Column


class RowMatch:
    """Which columns and rows of the old table correspond to those of the new one."""

    def __init__(self, old: Sheet, new: Sheet, engine: DiffEngine) -> None:
        self.old, self.new, self._engine = old, new, engine
        self.shared = self._columns()
        self.compared = self.shared
        self.removed: Rows = []
        self.added: Rows = []
        self.olds: Rows = []
        self.news: Rows = []
        """Rows that correspond, in step. Without a key, they are among the removed and added."""
        self.key: Shared | None = None
        self.edits: dict[str, int] = {}
        if self.compared:
            self.removed, self.added = engine.unmatched([each.values for each in self.compared])
        if len(self.removed) and len(self.added) and self._counts_rows(self.shared[0]):
            self._skip_counter()
        if len(self.removed) and len(self.added):
            self._pair_rows()

    def _columns(self) -> list[Shared]:
        old, new = self.old, self.new
        pairs: dict[int, int] = {}
        for spelling in (str, _bare):
            taken = set(pairs.values())
            free = {spelling(name): j for j, name in enumerate(new.names) if j not in taken}
            for i, name in enumerate(old.names):
                if i not in pairs and spelling(name) and spelling(name) in free:
                    pairs[i] = free.pop(spelling(name))
        # A column with a new name, but the same place and values, was renamed.
        taken = set(pairs.values())
        places = range(min(len(old.names), len(new.names)) if old.length == new.length > 0 else 0)
        doubtful = {i: i for i in places if i not in pairs and i not in taken}
        both = sorted((pairs | doubtful).items())
        coded = self._engine.code([(old.columns[i], new.columns[j]) for i, j in both])
        every = range(old.length)
        return [
            Shared(new.names[j], i, j, values)
            for (i, j), values in zip(both, coded, strict=True)
            if i in pairs or not self._engine.differences(values, every, every)
        ]

    def _counts_rows(self, column: Shared) -> bool:
        def counts(sheet: Sheet, place: int, values: Values) -> bool:
            if values.kind != WHOLE or values.missing:
                return False
            ends = (sheet.cell(0, place), sheet.cell(sheet.length - 1, place))
            spans = (("0", str(sheet.length - 1)), ("1", str(sheet.length)))
            return ends in spans and self._engine.is_unique(values)

        return (
            len(self.shared) > 1
            and counts(self.old, column.before, column.values.old)
            and counts(self.new, column.after, column.values.new)
        )

    def _skip_counter(self) -> None:
        """Where rows were numbered anew, one that was lost has changed all those below it."""
        removed, added = self._engine.unmatched([each.values for each in self.shared[1:]])
        # A column with a name may be a real key, so it must be the only thing that changed.
        if self.shared[0].name == _UNNAMED or bool(len(removed)) != bool(len(added)):
            self.compared, self.removed, self.added = self.shared[1:], removed, added

    def _pair_rows(self) -> None:
        keys = [each for each in self.compared if _KEY.search(each.name)] + self.compared[:1]
        for key in filter(self._is_key, keys):
            olds, news, removed, added = self._engine.join(key.values, self.removed, self.added)
            if len(olds):
                self.key, self.removed, self.added = key, removed, added
                self.olds, self.news, self.edits = olds, news, self._edits(olds, news)
                return
        if len(self.removed) == len(self.added):
            edits = self._edits(self.removed, self.added)
            if len(edits) * 2 <= len(self.compared):
                self.olds, self.news, self.edits = self.removed, self.added, edits

    def _is_key(self, column: Shared) -> bool:
        return all(
            not side.missing and not _NO_KEY.match(side.kind) and self._engine.is_unique(side)
            for side in column.values
        )

    def _edits(self, olds: Rows, news: Rows) -> dict[str, int]:
        counts = ((c.name, self._engine.differences(c.values, olds, news)) for c in self.compared)
        return {name: count for name, count in counts if count}


def _bare(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name).casefold()


def distinct_names(header: list[str]) -> list[str]:
    """As pandas names them, so that a file which it rewrote has the same columns."""
    names: dict[str, None] = {}
    for place, cell in enumerate(header):
        name = stem = cell or f"Unnamed: {place}"
        copies = 0
        while name in names:
            copies += 1
            name = f"{stem}.{copies}"
        names[name] = None
    return list(names)
