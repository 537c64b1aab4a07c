"""Write a new content into a file's own inode, in a way that can be taken back after a crash.

Both versions are first built beside the file. The new one is renamed once the writing has begun.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from nbgate.changes.apply.builder import Builder
from nbgate.changes.apply.rename_plan import Rewrite
from nbgate.changes.entries import CHANGED, Conflict, Node
from nbgate.changes.files import disk
from nbgate.changes.files.metadata import set_date, set_mode
from nbgate.changes.files.nofollow import chunks, is_same_file, look, node_of, reading
from nbgate.changes.files.safe_open import opened

_NEW, _BEGUN, _OLD = ".new", ".begun", ".old"
_CHUNK = 2**24
_SECTOR = 512


def prepare(rewrite: Rewrite, builder: Builder) -> list[str]:
    """Write both versions beside the file, and return their paths."""
    entry, stem = rewrite.entry, rewrite.stem
    assert entry.after is not None
    builder.build(stem + _NEW, replace(entry, after=replace(entry.after, mode=0o600, links=1)))
    with opened(stem + _OLD, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as target:
        _copy(entry.path, target)
    return [stem + _NEW, stem + _OLD]


def carry_out(rewrite: Rewrite, seen: Node) -> None:
    """Write the new content. Raises `Conflict` unless the file still matches `seen`."""
    path, stem = rewrite.entry.path, rewrite.stem
    os.rename(stem + _NEW, stem + _BEGUN)
    disk.sync([os.path.dirname(stem)])
    appends = starts_with(stem + _BEGUN, stem + _OLD)
    with _writable(path, os.O_APPEND if appends else 0) as target:
        if not is_same_file(seen, node_of(os.fstat(target))):
            os.rename(stem + _BEGUN, stem + _NEW)
            raise Conflict(path, CHANGED)
        if appends:
            _append(stem + _BEGUN, seen.size, target)
        else:
            _copy(stem + _BEGUN, target)
        os.fsync(target)


def take_back(rewrite: Rewrite) -> bool:
    """Restore the old content. Returns False instead if another process has written the file."""
    entry, stem = rewrite.entry, rewrite.stem
    if not has_begun(rewrite) or entry.before is None:
        return True
    if not _awaits_append(rewrite):
        if not _is_partial(rewrite):
            return False
        with _writable(entry.path, 0) as target:
            if starts_with(entry.path, stem + _OLD):
                os.ftruncate(target, os.lstat(stem + _OLD).st_size)
            else:
                _copy(stem + _OLD, target)
            os.fsync(target)
        set_date(entry.path, entry.before)
    os.rename(stem + _BEGUN, stem + _NEW)
    return True


def has_begun(rewrite: Rewrite) -> bool:
    return look(rewrite.stem + _BEGUN) is not None


def is_appended(rewrite: Rewrite) -> bool:
    """Whether it is an append whose bytes are all in the file. Others' may follow them."""
    return _is_append(rewrite) and starts_with(rewrite.entry.path, _new_version(rewrite))


def can_finish(rewrite: Rewrite) -> bool:
    return is_appended(rewrite) or _awaits_append(rewrite) or _is_partial(rewrite)


def finish(rewrite: Rewrite) -> None:
    """Write what a crash left unwritten, if `can_finish`."""
    if is_appended(rewrite):
        return
    path, stem, appends = rewrite.entry.path, rewrite.stem, _is_append(rewrite)
    written = os.lstat(stem + _OLD if _awaits_append(rewrite) else path).st_size
    os.rename(_new_version(rewrite), stem + _BEGUN)
    with _writable(path, os.O_APPEND if appends else 0) as target:
        if appends:
            _append(stem + _BEGUN, written, target)
        else:
            _copy(stem + _BEGUN, target)
        os.fsync(target)


def tidy(rewrite: Rewrite, *, is_done: bool) -> None:
    is_stuck = not is_done and has_begun(rewrite)
    for suffix in (_NEW, _BEGUN) if is_stuck else (_OLD, _NEW, _BEGUN):
        disk.remove(rewrite.stem + suffix)


def overwrite(path: str, source: str) -> None:
    """Copy into a private file's own inode, so that its open descriptors and mappings follow."""
    with _writable(path, 0) as target:
        _copy(source, target)


def starts_with(file: str, start: str) -> bool:
    if os.lstat(file).st_size < os.lstat(start).st_size:
        return False
    return all(a.startswith(b) for a, b in zip(chunks(file), chunks(start), strict=False))


def _new_version(rewrite: Rewrite) -> str:
    return rewrite.stem + (_BEGUN if has_begun(rewrite) else _NEW)


def _is_append(rewrite: Rewrite) -> bool:
    """False too if the file is gone."""
    is_there = look(rewrite.entry.path) is not None
    return is_there and starts_with(_new_version(rewrite), rewrite.stem + _OLD)


def _is_partial(rewrite: Rewrite) -> bool:
    """Whether the file holds one of the two versions or its start, and nothing else."""
    path, versions = rewrite.entry.path, (_new_version(rewrite), rewrite.stem + _OLD)
    return look(path) is not None and any(starts_with(version, path) for version in versions)


def _awaits_append(rewrite: Rewrite) -> bool:
    """Whether it is an append of which no byte is in the file, though others' may be."""
    path, old = rewrite.entry.path, rewrite.stem + _OLD
    if not (_is_append(rewrite) and starts_with(path, old)):
        return False
    size = os.lstat(old).st_size
    with reading(_new_version(rewrite)) as new, reading(path) as now:
        added, since = os.pread(new, _SECTOR, size), os.pread(now, _CHUNK, size)
    # A write that is cut short ends where a sector does.
    return not (since.startswith(added[: _SECTOR - size % _SECTOR]) or added in since)


def _append(source: str, offset: int, target: int) -> None:
    with reading(source) as descriptor:
        while data := os.pread(descriptor, _CHUNK, offset):
            offset += os.write(target, data)


def _copy(source: str, target: int) -> None:
    """Copy a file, keeping sparse holes. At every moment the target is a prefix of the source."""
    os.ftruncate(target, 0)
    with reading(source) as descriptor:
        offset = 0
        size = os.fstat(descriptor).st_size
        while offset < size:
            try:
                offset = os.lseek(descriptor, offset, os.SEEK_DATA)
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
                break
            end = min(os.lseek(descriptor, offset, os.SEEK_HOLE), offset + _CHUNK)
            offset += os.pwrite(target, os.pread(descriptor, end - offset, offset), offset)
    os.ftruncate(target, size)


@contextmanager
def _writable(path: str, flags: int) -> Iterator[int]:
    """Open a file for writing, lifting a read-only mode meanwhile as the program must have done."""
    node = look(path)
    is_locked = node is not None and not node.mode & 0o200
    if node and is_locked:
        with suppress(PermissionError):
            set_mode(path, node.mode | 0o200)
    try:
        with opened(path, os.O_WRONLY | flags) as descriptor:
            yield descriptor
    finally:
        if node and is_locked:
            with suppress(PermissionError):
                set_mode(path, node.mode)
