"""Check a change set against the processes that are using its files."""

from collections.abc import Sequence

from nbgate.changes.apply.repositories import check_repositories
from nbgate.changes.entries import Conflict, Entry, InodeFate
from nbgate.changes.files.databases import databases_in, logs_with_data
from nbgate.changes.files.holders import Holder, Holders
from nbgate.changes.files.nofollow import chunks
from nbgate.changes.store.contents import Contents


def check_unused(entries: Sequence[Entry], contents: Contents) -> set[str]:
    """Raise `Conflict` if applying would cut a process off, or break a database or repository.

    Returns the paths whose new content must be written into the inode that they have.
    """
    holders = Holders()
    check_databases(entries, holders)
    check_repositories(entries, contents)
    linked_to = {entry.origin for entry in entries}
    in_place = set()
    for entry in (entry for entry in entries if entry.loses_content):
        writers = holders.writers(entry.path)
        if writers and not (all(each.appends for each in writers) and _appends(entry, contents)):
            raise held(entry.path, writers[0])
        is_linked = entry.changes_other_names or (
            entry.path in linked_to and entry.way is InodeFate.REWRITE
        )
        if writers or is_linked:
            in_place.add(entry.path)
    return in_place


def check_databases(entries: Sequence[Entry], holders: Holders) -> None:
    own = {entry.path for entry in entries}
    for database in databases_in(entries):
        if found := holders.of(database):
            raise database_held(database, found[0])
        if log := next((log for log in logs_with_data(database) if log not in own), None):
            raise log_left(log)


def held(path: str, holder: Holder) -> Conflict:
    how = "mapped into memory" if holder.pid and holder.flags is None else "open for writing"
    return Conflict(path, f"is {how} in {holder.name}, which must close it first")


def database_held(database: str, holder: Holder) -> Conflict:
    advice = (
        ". The agent can close its connection in a `python` call" if holder.is_sandboxed else ""
    )
    return Conflict(database, f"is a database that {holder.name} holds open{advice}")


def log_left(log: str) -> Conflict:
    return Conflict(
        log,
        "holds changes to a database that are not in its main file, and would be lost or corrupt "
        "it. Opening and closing that database outside nbgate folds them in",
    )


def _appends(entry: Entry, contents: Contents) -> bool:
    """Whether it only adds to the file's end, which no other appender can get in the way of."""
    if entry.way is not InodeFate.REWRITE or not (new := contents.of(entry.after)):
        return False
    is_longer = entry.before and entry.after and entry.after.size > entry.before.size
    pairs = zip(chunks(str(new)), chunks(entry.path), strict=False)
    return bool(is_longer) and all(after.startswith(before) for after, before in pairs)
