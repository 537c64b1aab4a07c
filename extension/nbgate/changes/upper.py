"""Read what a program changed from the upper folder of its overlay. Nothing may be writing it."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest

from nbgate.changes import noise
from nbgate.changes.databases import is_database, is_idle_sidecar
from nbgate.changes.entries import Entry, Form, Node
from nbgate.changes.looking import below, children, chunks, hashed, look, node_of, was_moved

_OWNER = {Form.FOLDER: 0o700, Form.FILE: 0o400}


@dataclass(frozen=True)
class Found:
    """A change whose contents have not been copied yet."""

    entry: Entry
    source: str | None = None
    """The file that holds the new content."""


def changes_in(upper: str, folder: str, since_ns: int) -> Iterator[Found]:
    """Each comes after the folder that holds it. `since_ns` is when the program started."""
    pending = [(upper, folder, False, since_ns)]
    for top, real, is_opaque, since in pending:
        names = sorted(os.listdir(top))
        for name in sorted(children(real).keys() - names) if is_opaque else ():
            yield from _removal(f"{real}/{name}", since)
        for name in names:
            source, path = f"{top}/{name}", f"{real}/{name}"
            after = _staged(source)
            if after is None:
                yield from _removal(path, since)
            elif not noise.is_cache(path[len(folder) :]):
                yield from _replacement(path, after, source, since)
                if after.form is Form.FOLDER:
                    inside = _since_within(look(path), since)
                    pending.append((source, path, is_opaque or _is_opaque(source), inside))


def _staged(source: str) -> Node | None:
    """None for the mark of a deletion, and for a pipe or a socket, which is not kept."""
    status = os.lstat(source)
    node = node_of(status, os.readlink(source) if stat.S_ISLNK(status.st_mode) else "")
    needed = _OWNER.get(node.form, 0)
    if node.mode & needed != needed:
        os.chmod(source, node.mode | needed)
    return None if node.form is Form.SPECIAL else node


def _is_opaque(folder: str) -> bool:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(folder, "user.overlay.opaque") == b"y"
    return False


def _has_raced(node: Node | None, since_ns: int) -> bool:
    if node is None or node.form is Form.FOLDER or node.stamp is None:
        return False
    return node.stamp[3] >= since_ns


def _since_within(folder: Node | None, since_ns: int) -> int:
    """All that is in a folder which was moved here meanwhile is new, however old its dates are."""
    return 0 if folder is not None and was_moved(folder, since_ns) else since_ns


def _removal(path: str, since_ns: int) -> Iterator[Found]:
    if (node := look(path)) is not None:
        yield Found(Entry(path, node, None, _has_raced(node, since_ns)))
        yield from _emptying(path, node, since_ns)


def _emptying(path: str, node: Node | None, since_ns: int) -> Iterator[Found]:
    if node is not None and node.form is Form.FOLDER:
        since = {path: _since_within(node, since_ns)}
        for inner, old in below(path):
            around = since[os.path.dirname(inner)]
            since[inner] = _since_within(old, around)
            yield Found(Entry(inner, old, None, _has_raced(old, around)))


def _replacement(path: str, after: Node, source: str, since_ns: int) -> Iterator[Found]:
    before = look(path)
    entry = Entry(path, before, after, _has_raced(before, since_ns))
    if before is None or before.form is not after.form:
        if before is not None or not is_idle_sidecar(path, after.size):
            yield Found(entry, source)
        yield from _emptying(path, before, since_ns)
    elif after.form is not Form.FILE:
        if before != after:
            yield Found(entry)
    elif found := _rewriting(entry, before, after, source, since_ns):
        yield found


def _rewriting(entry: Entry, old: Node, new: Node, source: str, since_ns: int) -> Found | None:
    path = entry.path
    if is_idle_sidecar(path, old.size + new.size) or noise.is_refreshed_index(path, source):
        return None
    if entry.raced:
        # Merely opening a database copies it, date and all.
        only_read = new.mtime_ns < since_ns and is_database(path)
        return None if only_read else Found(entry, source)
    if old.size != new.size or not has_same_bytes(path, source):
        return Found(entry, source)
    if old.mode == new.mode:
        return None
    new = hashed(source, new)
    return Found(replace(entry, before=replace(old, sha256=new.sha256), after=new))


def has_same_bytes(one: str, other: str) -> bool:
    try:
        return all(a == b for a, b in zip_longest(chunks(one), chunks(other)))
    except PermissionError:
        return False
