"""Remove files that no row of the store accounts for any more."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nbgate.changes.files import disk


def listed(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []


def is_older(path: Path, moment: float) -> bool:
    """Whether nothing at or below `path` has changed since."""
    return all(status.st_mtime < moment for status in _statuses(path))


def size_of(path: Path) -> int:
    return sum(status.st_size for status in _statuses(path) if stat.S_ISREG(status.st_mode))


def remove_unless_renewed(file: Path, moment: float) -> bool:
    """Remove an old file, unless a running call has just stored the same content under its name."""
    aside = file.with_name(f".pruned-{file.name.lstrip('.')[-64:]}")
    try:
        file.replace(aside)
        if not is_older(aside, moment):
            aside.replace(file)
            return False
    except FileNotFoundError:
        return False
    disk.remove(aside)
    return True


def _statuses(path: Path) -> Iterator[os.stat_result]:
    """The `lstat` of `path` and of everything below it."""
    waiting = [str(path)]
    while waiting:
        with suppress(OSError):
            name = waiting.pop()
            yield (status := os.lstat(name))
            if stat.S_ISDIR(status.st_mode):
                waiting += (os.path.join(name, inner) for inner in os.listdir(name))
