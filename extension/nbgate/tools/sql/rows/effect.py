"""What a whole call does to a server's rows, as it is forecast or as it really came out."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from nbgate.core.diff import MAX_FACT, Fact, Tone
from nbgate.core.text import one_line
from nbgate.tools.formatting import counted, listed
from nbgate.tools.sql.rows import texts
from nbgate.tools.sql.rows.catalog import Event
from nbgate.tools.sql.rows.table_change import TableChange

_MAX_NAMED = 8
_UNDONE_BY: dict[Event, Event] = {"INSERT": "DELETE", "UPDATE": "UPDATE", "DELETE": "INSERT"}


@dataclass(frozen=True)
class RowEffect:
    """Each mapping is by a table's label."""

    changes: dict[str, TableChange] = field(default_factory=dict)
    unknown: dict[str, str] = field(default_factory=dict)
    """Why what happens to a table, or to whatever else the label names, is not known."""
    triggers: dict[str, list[str]] = field(default_factory=dict)
    obstacle: str = ""
    """Why it cannot be undone, whatever its rows are."""

    def undo_obstacle(self) -> str:
        """Why undo could not take back these changes. Empty if it could."""
        if self.obstacle:
            return self.obstacle
        for label, change in self.changes.items():
            needed = {_UNDONE_BY[event] for event in change.events}
            if needed and not change.table.key:
                return f"{label} has no primary key, by which its rows could be found again"
            if denied := sorted(needed.intersection(change.table.denied)):
                return f"this login lacks the right to {denied[0]} on {label}"
        return ""

    def matches(self, real: "RowEffect") -> bool:
        return self.unknown.keys() >= real.unknown.keys() and all(
            shown.matches(done) for shown, done in self._paired(real)
        )

    def for_next_card(self, shown: "RowEffect", *, was_real: bool) -> "RowEffect":
        """This real effect for a new card, with the columns that will differ next time as open.

        Those are the times and ids that no statement gives. If `shown` came from a real run too,
        they are also the columns that the two runs filled differently.
        """
        changes = {}
        for earlier, change in shown._paired(self):
            columns, edited = change.table.columns, earlier.edits
            times = [each.name for each in columns if each.is_time and each.name not in edited]
            varying = [each.name for each in columns if each.default is None or each.is_time]
            if len(earlier.added) and not was_real:
                is_same = texts.are_same
                varying = [n for n in varying if not is_same(earlier.added, change.added, [n])]
            change = change.opened(earlier.open_edited, earlier.open_added)
            change = change.opened([name for name in times if name in change.edits], varying)
            if was_real and earlier.is_of_same_rows(change):
                change = change.opened(*earlier.unlike(change))
            changes[change.table.label] = change
        return replace(self, changes=changes, triggers=shown.triggers | self.triggers)

    def digest(self) -> str:
        """Equal for two forecasts of the same rows, in whatever order those were read."""
        found = hashlib.sha256()
        for label, change in sorted(self.changes.items()):
            names, edited = change.table.names, [*change.table.key, *change.edits]
            parts = (change.removed, names), (change.old, edited), (change.new, edited)
            for rows, columns in (*parts, (change.added, names)):
                found.update(repr((label, texts.in_order(rows, columns).to_pylist())).encode())
        return found.hexdigest()

    def facts(self, label: str) -> tuple[Fact, ...]:
        found = list(_counts(self.changes[label])) if label in self.changes else []
        if why := self.unknown.get(label):
            found.append((f"The rows could not be worked out: {why}", Tone.LOSS))
        if names := self.triggers.get(label):
            runs = "Triggers run" if names[1:] else "A trigger runs"
            found.append((f"{runs}: {listed(names, _MAX_NAMED)}", Tone.PLAIN))
        found = sorted(found or [("No row changes", Tone.PLAIN)], key=lambda each: each[1].rank)
        return tuple(Fact(text=one_line(text, MAX_FACT), tone=tone) for text, tone in found)

    def _paired(self, other: "RowEffect") -> Iterator[tuple[TableChange, TableChange]]:
        for label, either in (self.changes | other.changes).items():
            nothing = TableChange.nothing(either.table)
            yield self.changes.get(label, nothing), other.changes.get(label, nothing)


def _counts(change: TableChange) -> Iterator[tuple[str, Tone]]:
    removed, added = len(change.removed), len(change.added)
    if change.is_dropped:
        yield f"The table is dropped, with {counted(removed, 'row')}", Tone.LOSS
    elif removed and added and not change.table.key:
        yield f"{counted(removed, 'row')} replaced with {added:,}", Tone.LOSS
    elif removed:
        yield f"{counted(removed, 'row')} removed", Tone.LOSS
    if change.edits:
        where = listed([f"{name} ({cells:,})" for name, cells in change.edits.items()], _MAX_NAMED)
        yield f"{counted(len(change.old), 'row')} edited, in {where}", Tone.PLAIN
    if added and (change.table.key or not removed):
        yield f"{counted(added, 'row')} added", Tone.PLAIN
    undecided = (change.open_added if added else set()) | (change.open_edited & change.edits.keys())
    if names := [name for name in change.table.names if name in undecided]:
        yield f"Decided only as the rows are written: {listed(names, _MAX_NAMED)}", Tone.NOTE
