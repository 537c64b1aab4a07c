"""Find the other names of files that have hard links."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress


def names_of(inodes: Iterable[int], folders: Iterable[str]) -> dict[int, list[str]]:
    """The files in these folders that have these inode numbers. It lists all folders below."""
    wanted, found = set(inodes), defaultdict(list)
    pending = list(folders) if wanted else []
    for folder in pending:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif entry.inode() in wanted:
                    found[entry.inode()].append(entry.path)
    return found


def other_names(paths: Iterable[str], folders: Iterable[str]) -> dict[str, list[str]]:
    """For each of these files, its other names in these folders."""
    statuses = {}
    for path in paths:
        with suppress(OSError):
            statuses[path] = os.lstat(path)
    names = names_of((status.st_ino for status in statuses.values()), folders)
    return {
        path: sorted({n for n in names[status.st_ino] if n != path and _is_name_of(n, status)})
        for path, status in statuses.items()
    }


def _is_name_of(name: str, status: os.stat_result) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.lstat(name), status)
    return False
