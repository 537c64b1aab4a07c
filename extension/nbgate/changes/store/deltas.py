"""Keep a large file's earlier content as the blocks in which it differs from the new one.

A delta belongs to an entry, and is named by the digests of both its sides. Its base is the entry's
new content: a copy in the store until the change is applied, and then the user's own file. An undo
needs that file to be as the call left it anyway, or as later calls did, whose own earlier contents
then lead back to it. Whatever is made from a delta is checked against its digest.
"""

import errno
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

from nbgate.changes.entries import Entry, Form, Node
from nbgate.changes.files import digests, git_index, sparse
from nbgate.changes.files.digests import BLOCK
from nbgate.changes.files.nofollow import reading
from nbgate.changes.store import layout, recipes, tally
from nbgate.changes.store.contents import Contents, Source
from nbgate.changes.store.packing import put_recipe
from nbgate.changes.store.recipes import BASE, RecipePart

Kept = tuple[Contents, Entry]
"""A change, and the copies of the call that made it."""


def name_of(entry: Entry) -> str:
    """Empty if the entry can have no delta."""
    sides = [node.digest for node in (entry.before, entry.after) if node]
    is_large = len(sides) == 2 and all(map(digests.is_by_blocks, sides))
    return f"{'~'.join(sides)}{layout.RECIPE}" if is_large else ""


def has(contents: Contents, entry: Entry) -> bool:
    return bool(name := name_of(entry)) and (contents.folder / name).exists()


def suits(entry: Entry) -> bool:
    """Whether it replaces one large file by another, which an undo must find byte for byte."""
    old, new = entry.before, entry.after
    return bool(
        old
        and new
        and entry.loses_content
        and new.form is Form.FILE
        and min(old.size, new.size) >= digests.LARGE
        and digests.is_by_blocks(old.digest or digests.PREFIX)
        and digests.is_by_blocks(new.digest)
        and not (entry.origin or entry.obstacle or git_index.is_index(entry.path))
    )


def keep(
    contents: Contents, entry: Entry, old_path: str, new_path: str, room: int = sys.maxsize
) -> Node | None:
    """Store the delta between two files, and return the earlier one's node with its digest.

    Returns None if they differ in most blocks or in more bytes than `room`, or if that fails. The
    file must then be copied.
    """
    assert entry.before is not None
    assert entry.after is not None
    with suppress(OSError), reading(old_path) as old, reading(new_path) as new:
        base, new_blocks = digests.blocks_of(new, entry.after.digest)
        is_copy = old_path != entry.path
        digest, blocks = digests.blocks_of(old, entry.before.digest if is_copy else "")
        shared = {n for n, (a, b) in enumerate(zip(blocks, new_blocks, strict=False)) if a == b}
        most = min(len(blocks) / 2, room // BLOCK)
        if base != entry.after.digest or base == digest or len(blocks) - len(shared) > most:
            return None
        node = replace(entry.before, digest=digest)
        target = contents.make() / name_of(replace(entry, before=node))
        added = put_recipe(target, _parts(old, node.size, blocks, shared))
        with suppress(OSError):
            tally.add(contents.folder.parent, added)
        return node
    return None


def shared_spans(contents: Contents, entry: Entry) -> tuple[tuple[int, int], ...]:
    """The ranges of bytes that both sides are known to share."""
    with suppress(OSError):
        if name := name_of(entry):
            return tuple(recipes.spans(recipes.read(contents.folder / name), BASE))
    return ()


def earlier(contents: Contents, entry: Entry) -> Path | None:
    """As `Contents.of`, for the earlier side. None if its base is no longer there."""
    assert entry.before is not None
    assert entry.after is not None
    real = {entry.after.digest: entry.path}
    source = partial(source_of, (contents, entry), (), real)
    return contents.unpacked(entry.before, entry.before.digest, source)


def source_of(kept: Kept, later: Iterable[Kept], real: Mapping[str, str]) -> Source:
    """How to make an entry's earlier side. Raises `OSError` if a base is missing.

    `later` has the changes of later calls in order, and `real` the user's files by their digests.
    """
    (contents, entry), following = kept, iter(later)
    parts = recipes.read(contents.folder / name_of(entry))
    while base := entry.after:
        if not contents.has(base):
            if base.digest in real:
                return parts, real[base.digest]
            contents, entry = _next_holder(following, base)
        if contents.has(base):
            whole, plain = contents.source_of(base)
            return (parts if whole is None else recipes.rebased(parts, whole)), plain
        parts = recipes.rebased(parts, recipes.read(contents.folder / name_of(entry)))
    raise recipes.damaged()


def _next_holder(later: Iterator[Kept], node: Node) -> Kept:
    for contents, entry in later:
        is_same = entry.before is not None and entry.before.digest == node.digest
        if is_same and (contents.has(node) or has(contents, entry)):
            return contents, entry
    raise OSError(errno.ENOENT, "the content that it was kept against is gone")


def _parts(
    descriptor: int, size: int, blocks: Sequence[bytes], shared: set[int]
) -> Iterator[RecipePart | bytes]:
    """Raises `OSError` if the file no longer has these blocks."""
    offset = 0
    for start, offset, is_hole in sparse.stretches(descriptor):
        if is_hole:
            yield RecipePart(offset - start, None)
            continue
        numbers = range(start // BLOCK, -(-offset // BLOCK))
        for is_shared, group in groupby(numbers, shared.__contains__):
            run = list(group)
            if is_shared:
                length = min((run[-1] + 1) * BLOCK, offset) - max(run[0] * BLOCK, start)
                yield RecipePart(length, BASE)
                continue
            for number in run:
                data = os.pread(descriptor, BLOCK, at := number * BLOCK)
                if blocks[number : number + 1] != [digests.of_block(data)]:
                    raise OSError(errno.ESTALE, "it has changed meanwhile")
                yield data[max(start - at, 0) : offset - at]
    if offset != size or len(blocks) != -(-size // BLOCK):
        raise OSError(errno.ESTALE, "it has changed meanwhile")
