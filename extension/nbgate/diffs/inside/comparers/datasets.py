"""A folder of parts, or a Delta table, as one table. Only the parts that change are read."""

from nbgate.diffs.inside.comparers import metadata
from nbgate.diffs.inside.comparers.single_tables import read
from nbgate.diffs.inside.engine.report import TablePair
from nbgate.diffs.inside.finding import DiffFinding, listed, many, named
from nbgate.diffs.inside.task import AFTER, BEFORE, Task
from nbgate.tables import formats
from nbgate.tables.columnar import read_parquet
from nbgate.tables.dataset import Part, joined
from nbgate.tables.deletion_vectors import file_of, without_deleted
from nbgate.tables.delta import DeltaVersion, read_log
from nbgate.tables.errors import Unreadable
from nbgate.tables.formats import DELTA_LOG
from nbgate.tables.partitions import partition_of
from nbgate.tables.table import Table

_SIDES = (BEFORE, AFTER)


def compare_parts(task: Task, found: DiffFinding) -> list[TablePair]:
    names = [name for name in sorted(task.files) if formats.format_by_name(name)]
    old, new = (
        [
            Part(read(name, path), partition_of(name))
            for name in names
            if (path := task.path(name, side))
        ]
        for side in _SIDES
    )
    if old and new:
        found.note(f"Counts are of the parts that change: {len(old):,} before, {len(new):,} after")
    else:
        found.say(
            f"{many(len(old or new), 'part')} {'removed' if old else 'added'}",
            loss=bool(old),
            adds=not old,
        )
    metadata.compare(found, [part.table for part in old], [part.table for part in new])
    return [TablePair("", _with_titles(old) if old else None, _with_titles(new) if new else None)]


def _with_titles(parts: list[Part]) -> Table:
    table = joined(parts)
    table.title = [line for part in parts for line in part.table.title]
    return table


def compare_delta(task: Task, found: DiffFinding) -> list[TablePair]:
    old, new = (_version(task, side) for side in _SIDES)
    if old.number >= 0 and new.number >= 0:
        found.say(f"Delta version {old.number:,} → {new.number:,}", keeps=True)
        _schema(found, old, new)
    elif old.number >= 0:
        found.say("Its Delta log is gone", loss=True)
    if lacking := [name for name in new.files if name in task.files and not task.path(name, AFTER)]:
        found.say(f"Its log names {many(len(lacking), 'file')} that would be gone", loss=True)
    deleted = [name for name, paths in task.files.items() if paths[BEFORE] and not paths[AFTER]]
    if new.number >= 0 and (history := [name for name in deleted if name not in old.files]):
        found.say(f"{many(len(history), 'file')} of earlier versions deleted", loss=True)
    same = {
        name
        for name, entry in old.files.items()
        if name in new.files
        and name not in task.files
        and entry.get("deletionVector") == new.files[name].get("deletionVector")
        and file_of(entry.get("deletionVector")) not in task.files
    }
    before, after = (_changed(task, v, same, side) for v, side in ((old, BEFORE), (new, AFTER)))
    if not (before or after):
        return []
    counts = [old.rows_in(name) for name in same]
    if same:
        rows = "" if None in counts else f", with {many(sum(filter(None, counts)), 'row')}"
        found.note(f"Not counted: the {many(len(same), 'file')} that did not change{rows}")
    if old.number >= 0 and new.number >= 0:
        before, after = before or _emptied(after), after or _emptied(before)
    return [TablePair("", before, after)]


def _version(task: Task, side: int) -> DeltaVersion:
    files = task.listing(DELTA_LOG, side)
    return read_log({name.removeprefix(f"{DELTA_LOG}/"): path for name, path in files.items()})


def _changed(task: Task, version: DeltaVersion, same: set[str], side: int) -> Table | None:
    parts = []
    for name in sorted(version.files.keys() - same):
        entry, path = version.files[name], task.path(name, side)
        if path is None and name not in task.files:
            raise Unreadable("a file that its log names is not in its folder")
        if path:
            table = read_parquet(path)
            if vector := entry.get("deletionVector"):
                table = without_deleted(table, vector, lambda file: task.path(file, side))
            parts.append(Part(table, dict(entry.get("partitionValues") or {})))
    return joined(parts) if parts else None


def _emptied(table: Table | None) -> Table | None:
    """The same columns, with no rows."""
    return table and Table(table.names, list, table.types)


def _schema(found: DiffFinding, old: DeltaVersion, new: DeltaVersion) -> None:
    """A commit can change the schema and no file."""
    before, after = old.columns, new.columns
    changes = {
        "dropped from": [name for name in before if name not in after],
        "added to": [name for name in after if name not in before],
        "retyped in": [name for name in before if after.get(name, before[name]) != before[name]],
    }
    for how, names in changes.items():
        if names:
            text = (
                f"{many(len(names), 'column')} {how} its schema: {listed(list(map(named, names)))}"
            )
            found.say(text, loss=how == "dropped from", adds=how == "added to")
