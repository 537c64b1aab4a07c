"""Sum up a small change to a large table from the few rows that can differ."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa

from nbgate.diffs.inside.engine import report
from nbgate.diffs.inside.engine.comparison import Comparison
from nbgate.diffs.inside.engine.report import TablePair
from nbgate.diffs.inside.finding import DiffFinding, listed, many, named
from nbgate.tables.excerpts import Excerpt


@dataclass(frozen=True)
class ExcerptPair(TablePair):
    """Two excerpts. The summary leaves out what needs all rows, such as removal patterns."""

    excerpts: tuple[Excerpt, Excerpt] = field(kw_only=True)

    @classmethod
    def of(cls, name: str, old: Excerpt, new: Excerpt) -> "ExcerptPair | None":
        """None unless rows come, go or are edited, and that is all there is to say."""
        pair = cls(name, old.table, new.table, is_counted=True, excerpts=(old, new))
        comparison = pair.compare()
        match, shared = comparison.match, comparison.shared
        is_retyped = any(len({c.old.type, c.new.type} - {pa.null()}) > 1 for c in shared)
        is_plain = (
            (comparison.old.length, comparison.new.length) == (len(old.places), len(new.places))
            and not (comparison.swapped or comparison.is_reordered(with_edited=False))
            and not (is_retyped and len(old.places) and len(new.places))
            and not any(len(match.differences[column].respelt) for column in shared)
            and comparison.counted == comparison.edits
        )
        has_change = len(match.removed) or len(match.added) or comparison.edits
        return pair if is_plain and has_change else None

    @cached_property
    def _comparison(self) -> Comparison:
        return super().compare()

    def compare(self) -> Comparison:
        return self._comparison

    def describe(self, number: int) -> DiffFinding:
        found, comparison = DiffFinding(), self.compare()
        before, after = (each.total for each in self.excerpts)
        if removed := len(comparison.match.removed):
            found.say(f"{many(removed, 'row')} removed", loss=True)
        if added := len(comparison.match.added):
            found.say(f"{many(added, 'row')} added", adds=True)
        rows = many(after, "row")
        found.say(f"{rows}, as before" if before == after else f"{before:,} → {rows}", keeps=True)
        if comparison.edits:
            where = listed([f"{named(e.column.name)} ({e.count:,})" for e in comparison.edits])
            found.say(f"{many(len(comparison.edited), 'row')} edited, in {where}")
        found.include(report.describe(self, number), "")
        for column in found.columns:
            column["histogram"] = None
        for sample in found.samples:
            sample["rows"] = list(self.renumbered(sample["kind"], sample["rows"]))
        return found

    def renumbered(self, kind: str, rows: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        """The rows of a `Listing`, with the numbers that they have in the whole table."""
        places = self.excerpts[0 if kind == "removed" else 1].places
        return (row | {"number": int(places[row["number"] - 1]) + 1} for row in rows)
