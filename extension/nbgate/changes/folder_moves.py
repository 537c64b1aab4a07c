"""A large folder that is only renamed is two entries, not two for each file in it.

Their nodes carry a `FolderListing`. Applying and undoing need no more than that pair. Code that
goes by file gets the usual entries from `per_file`.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import replace

from nbgate.changes.entries import Entry, FolderListing, ListingRow, Node
from nbgate.changes.files import caches
from nbgate.changes.files.databases import is_database_in, without_suffix
from nbgate.changes.files.safe_open import listable, opened_folder
from nbgate.core import progress

MIN_LISTED = 200
"""A folder with fewer names than this below it has entries for each."""


def listing_for(source: str, target: str) -> FolderListing | None:
    """What a rename of the folder `source` would take along, or None if it must go by file.

    Links, databases, repositories and caches all have checks of their own.
    """
    if any("/.git/" in f"{path}/" or caches.is_cache(path) for path in (source, target)):
        return None
    rows: list[ListingRow] = []
    try:
        is_plain = _list(source, rows)
    except OSError:
        return None
    if not is_plain or len(rows) < MIN_LISTED:
        return None
    listing = FolderListing.of(sorted(rows, key=lambda row: row[0].replace("/", "\0")))
    return listing if listing.sizes else None


def with_listing(entry: Entry, listing: FolderListing | None) -> Entry:
    """For either end of a folder's rename."""
    before, after = (
        node and replace(node, listing=listing) for node in (entry.before, entry.after)
    )
    return replace(entry, before=before, after=after)


def per_file(entries: Iterable[Entry]) -> list[Entry]:
    """The same changes, with no listing."""
    found = []
    for entry in entries:
        if (listing := entry.listing) is None:
            found.append(entry)
        else:
            found.append(with_listing(entry, None))
            found += (inner_entry(entry, name, node) for name, node in listing.nodes.items())
    return found


def inner_entry(folder: Entry, name: str, node: Node) -> Entry:
    """The entry for one name in the listing of `folder`."""
    if folder.moved_to:
        return Entry(folder.path + name, node, None, False, folder.way, "", folder.moved_to + name)
    return Entry(folder.path + name, None, node, False, folder.way, folder.origin + name)


def paths_in(entries: Iterable[Entry]) -> Iterator[str]:
    """The paths of `per_file`, at a fraction of its cost."""
    for entry in entries:
        yield entry.path
        if listing := entry.listing:
            yield from (entry.path + row[0] for row in listing.rows)


def _list(top: str, rows: list[ListingRow]) -> bool:
    """Add what is below `top` to `rows`. Returns False at the first thing that is not plain."""
    pending = [""]
    for inner in pending:
        progress.check()
        with opened_folder(top + inner) as step, listable(step) as folder:
            for name in os.listdir(folder):
                status, path = os.lstat(name, dir_fd=folder), f"{inner}/{name}"
                mode, size = status.st_mode, status.st_size
                if name == ".git" or without_suffix(name) != name or caches.is_cache(path):
                    return False
                if stat.S_ISDIR(mode):
                    pending.append(path)
                elif not _is_plain_file(folder, name, status):
                    return False
                times = status.st_mtime_ns, status.st_ctime_ns, status.st_atime_ns
                rows.append((path, mode, status.st_ino, size, *times, status.st_uid, status.st_gid))
    return True


def _is_plain_file(folder: int, name: str, status: os.stat_result) -> bool:
    has_one_name = stat.S_ISREG(status.st_mode) and status.st_nlink == 1
    return has_one_name and not is_database_in(folder, name, status.st_size)
