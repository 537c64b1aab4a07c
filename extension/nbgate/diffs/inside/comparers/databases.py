"""SQLite and DuckDB databases: each table, and the schema, with their logs taken into account."""

import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import zip_longest

from nbgate.diffs.inside.comparers import definitions
from nbgate.diffs.inside.engine.report import TablePair
from nbgate.diffs.inside.engine.session import config
from nbgate.diffs.inside.excerpts import ExcerptPair
from nbgate.diffs.inside.finding import DiffFinding, listed, many, named
from nbgate.diffs.inside.task import AFTER, BEFORE, Task
from nbgate.tables import formats
from nbgate.tables.duck import DuckFile
from nbgate.tables.errors import Unreadable
from nbgate.tables.excerpts import Excerpt, Spans
from nbgate.tables.sqlite import SqliteFile

Database = SqliteFile | DuckFile

MAX_SAMPLED = 5
"""Of the tables that come or go, this many are read for sample rows."""


def compare(task: Task, found: DiffFinding) -> Iterator[TablePair]:
    """`task.files` has the main file under the name "", and each log under its suffix."""
    old, new = _open(task, BEFORE), _open(task, AFTER)
    before, after = _tables(old), _tables(new)
    is_whole = not (task.path("", BEFORE) and task.path("", AFTER))
    for database, names, how in (
        (old, before.keys() - after, "dropped"),
        (new, after.keys() - before, "added"),
    ):
        if database and (names or is_whole):
            counts = {name: database.count(name) for name in sorted(names)}
            ranked = sorted(counts, key=lambda name: -counts[name])
            sizes = listed([f"{named(name)} ({many(counts[name], 'row')})" for name in ranked])
            text = many(len(names), "table") + ("" if is_whole else f" {how}")
            found.say(
                f"{text}: {sizes}" if sizes else text, loss=how == "dropped", adds=how == "added"
            )
            for name in ranked[:MAX_SAMPLED]:
                table = database.table(name)
                yield TablePair(name, *((table, None) if how == "dropped" else (None, table)))
    if not is_whole:
        told = {("virtual table", name) for name in before.keys() ^ after.keys()}
        _objects(found, _other_objects(old, told), _other_objects(new, told))
    if old and new:
        yield from _shared_tables(task, found, old, new)


def _shared_tables(
    task: Task, found: DiffFinding, old: Database, new: Database
) -> Iterator[TablePair]:
    before, after = _tables(old), _tables(new)
    # Recovering from a log changes the copy that is read.
    same = tuple((start, end) for start, end in task.same) if len(task.files) == 1 else ()
    shared = sorted(before.keys() & after.keys())
    if redefined := [named(name) for name in shared if before[name] != after[name]]:
        text = f"The definition of {many(len(redefined), 'table')} changed: {listed(redefined)}"
        # Two definitions are compared below. A virtual table has none.
        found.say(text, keeps=all(bool(before[name]) == bool(after[name]) for name in shared))
    for name in shared:
        if before[name] != after[name] and before[name] and after[name]:
            definitions.compare(found, name, before[name], after[name])
        shadows = _virtual(old).get(name)
        if shadows and shadows == _virtual(new).get(name):
            if all(_stored_alike(old, new, s, same) or _rows_alike(old, new, s) for s in shadows):
                continue
            found.say(f"The index of {named(name)} changed", keeps=True)
        if shadows or name in _virtual(new):
            yield _whole(old, new, name)
        elif pair := _pair(old, new, name, same if before[name] == after[name] else ()):
            yield pair


def _pair(old: Database, new: Database, name: str, same: Spans) -> TablePair | None:
    """As little of an ordinary table as shows its change. None if it is known to have none."""
    if excerpts := _excerpts(old, new, name, same) if same else None:
        if not any(len(each.places) for each in excerpts):
            return None
        return ExcerptPair.of(name, *excerpts) or _whole(old, new, name)
    return None if _stored_alike(old, new, name, same) else _whole(old, new, name)


def _whole(old: Database, new: Database, name: str) -> TablePair:
    return TablePair(name, old.table(name), new.table(name), moves_edited_rows=True)


def _virtual(database: Database) -> dict[str, list[str]]:
    return database.virtual_tables if isinstance(database, SqliteFile) else {}


def _tables(database: Database | None) -> dict[str, str]:
    """Each with its definition. A virtual table has none, and stands for its shadow tables."""
    if database is None:
        return {}
    virtual = _virtual(database)
    shadows = {shadow for each in virtual.values() for shadow in each}
    ordinary = {name: sql for name, sql in database.tables().items() if name not in shadows}
    return ordinary | dict.fromkeys(virtual, "")


def _other_objects(
    database: Database | None, but: set[tuple[str, str]]
) -> dict[tuple[str, str], str]:
    objects = database.other_objects() if database else {}
    return {key: definition for key, definition in objects.items() if key not in but}


def _rows_alike(old: Database, new: Database, table: str) -> bool:
    pairs = zip_longest(old.table(table).batches(), new.table(table).batches())
    return all(one is not None and other is not None and one.equals(other) for one, other in pairs)


def _stored_alike(old: Database, new: Database, table: str, same: Spans) -> bool:
    if isinstance(old, SqliteFile) and isinstance(new, SqliteFile):
        return old.stores_alike(new, table, same)
    if isinstance(old, DuckFile) and isinstance(new, DuckFile):
        return old.stores_alike(new, table, same)
    return False


def _excerpts(
    old: Database, new: Database, table: str, same: Spans
) -> tuple[Excerpt, Excerpt] | None:
    if isinstance(old, SqliteFile) and isinstance(new, SqliteFile):
        return old.excerpts(new, table, same)
    if isinstance(old, DuckFile) and isinstance(new, DuckFile):
        return old.excerpts(new, table, same)
    return None


def _objects(
    found: DiffFinding, old: Mapping[tuple[str, str], str], new: Mapping[tuple[str, str], str]
) -> None:
    changes, rewritten = defaultdict(list), []
    for key in sorted(old.keys() | new.keys()):
        if old.get(key) != new.get(key):
            how = "dropped" if key not in new else "added" if key not in old else "changed"
            changes[key[0], how].append(named(key[1]))
            if how != "added" and key[0] != "id counter":
                rewritten.append((" ".join(key), old[key] or "", new.get(key) or ""))
    found.contrast("change", ("of", "definition"), rewritten)
    for (kind, how), names in changes.items():
        keeps = kind == "id counter" or (kind, how) == ("index", "added")
        found.say(
            f"{many(len(names), kind)} {how}: {listed(names)}", loss=how == "dropped", keeps=keeps
        )


def _open(task: Task, side: int) -> Database | None:
    """None if there is no file, or an empty one."""
    paths = {suffix: path for suffix in task.files if (path := task.path(suffix, side))}
    paths = {suffix: path for suffix, path in paths.items() if os.path.getsize(path)}
    if "" not in paths:
        return None
    path = paths[""]
    # An engine finds a log by its name, and writes as it recovers. A real file may be in use.
    if len(paths) > 1 or path in task.in_use:
        path = os.path.join(tempfile.mkdtemp(), "database")
        for suffix, source in paths.items():
            shutil.copyfile(source, path + suffix)
    kind = formats.format_of_file("", path)
    if kind is formats.SQLITE:
        return SqliteFile(path, has_log=len(paths) > 1)
    if kind is formats.DUCKDB:
        return DuckFile(path, config(path))
    raise Unreadable("it is neither a SQLite nor a DuckDB database")
