"""Keep a `RowEffect` in a call's change set, and read it back."""

from nbgate.changes.change_set import ChangeSet
from nbgate.changes.entries import Form, Node
from nbgate.changes.store.kept_rows import KeptRows, KeptTable
from nbgate.core.model import Frozen
from nbgate.tables import changed_rows
from nbgate.tools.sql.rows.catalog import ServerTable
from nbgate.tools.sql.rows.effect import RowEffect
from nbgate.tools.sql.rows.table_change import TableChange

_NO_ROOM = "its rows do not fit into `undo_mb` under `[changes]`"
_NOT_ALL_KNOWN = "not all the rows that it changes are known"


class RowProposal(Frozen):
    """What the check at the commit needs to know of a card, besides its rows."""

    request: str
    """A digest of the query and its server."""
    known: tuple[int, ...]
    counts: dict[int, int]
    """As in a `Forecast`."""
    is_complete: bool
    """Whether every statement could be forecast."""
    forecast: str = ""
    """Set if the real changes cannot be compared. A new forecast must then have this digest."""
    can_roll_back: bool = True
    is_real: bool = False
    """Whether its rows are those of a run that was rolled back."""


class Commit(Frozen):
    """What undo, and recovery from a crash, need to know of a write."""

    server: str
    settings: dict[str, str]
    transaction: str


class _TableDetails(Frozen):
    table: ServerTable
    open_edited: frozenset[str]
    open_added: frozenset[str]


class _Details(Frozen):
    unknown: dict[str, str]
    triggers: dict[str, list[str]]
    obstacle: str
    about: RowProposal | Commit


def keep(
    change_set: ChangeSet,
    source: str,
    effect: RowEffect,
    about: RowProposal | Commit,
    kept: RowEffect | None = None,
) -> None:
    """`kept` is what the change set holds now, whose files may serve again. Raises `OSError`."""
    tables = []
    earlier = {table.name: table for table in change_set.rows.tables} if change_set.rows else {}
    for label in effect.changes | effect.unknown:
        table = KeptTable(name=label, facts=effect.facts(label))
        if (change := effect.changes.get(label)) and not change.is_empty:
            opened = {"open_edited": change.open_edited, "open_added": change.open_added}
            if kept and label in kept.changes and _is_same(change, kept.changes[label]):
                before, after = earlier[label].before, earlier[label].after
            else:
                before, after = _put(change_set, change)
            update = {
                "is_dropped": change.is_dropped,
                "before": before,
                "after": after,
                "details": _TableDetails(table=change.table, **opened).model_dump(mode="json"),
            }
            table = table.model_copy(update=update)
        tables.append(table)
    size = sum(node.size for table in tables for node in (table.before, table.after) if node)
    is_real = isinstance(about, Commit) or about.is_real
    obstacle = effect.undo_obstacle() or (_NOT_ALL_KNOWN if is_real and effect.unknown else "")
    details = _Details(
        unknown=effect.unknown, triggers=effect.triggers, obstacle=effect.obstacle, about=about
    )
    rows = KeptRows(
        source=source,
        tables=tuple(tables),
        is_proposal=isinstance(about, RowProposal),
        obstacle=obstacle or ("" if change_set.has_room(size) else _NO_ROOM),
        details=details.model_dump(mode="json"),
    )
    change_set.keep_rows(rows)


def about(rows: KeptRows) -> RowProposal | Commit:
    return _Details.model_validate(rows.details).about


def effect_of(change_set: ChangeSet, rows: KeptRows) -> RowEffect:
    """Raises `OSError` if its rows are no longer kept."""
    details, changes = _Details.model_validate(rows.details), {}
    for kept in rows.tables:
        if kept.before and kept.after:
            own = _TableDetails.model_validate(kept.details)
            parts, _ = changed_rows.decode(
                *map(change_set.contents.read, (kept.before, kept.after))
            )
            opened = own.open_edited, own.open_added
            changes[kept.name] = TableChange(own.table, *parts, *opened, kept.is_dropped)
    return RowEffect(changes, details.unknown, details.triggers, details.obstacle)


def _is_same(one: TableChange, other: TableChange) -> bool:
    """Whether `_put` would store the same for both."""
    is_alike = one.table == other.table and len(one.old) == len(other.old)
    return is_alike and one.before.equals(other.before) and one.after.equals(other.after)


def _put(change_set: ChangeSet, change: TableChange) -> list[Node]:
    """Store its two files. The key and the kinds are for the comparer `server_tables`."""
    rows = changed_rows.RowVersions(change.removed, change.old, change.new, change.added)
    facts = {"key": change.table.key, "kinds": [column.kind for column in change.table.columns]}
    files = changed_rows.encode(rows, facts)
    return [change_set.contents.put([file], Node(Form.FILE)) for file in files]
