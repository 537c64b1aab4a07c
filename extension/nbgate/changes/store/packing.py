"""Replace the large plain contents of a call that has ended by recipes of shared blocks."""

import errno
import hashlib
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from nbgate.changes.files import disk, sparse
from nbgate.changes.store import blocks, layout, recipes, space
from nbgate.changes.store.recipes import RecipePart

_AVERAGE_BLOCK = 2**16
_BATCH = 2**28
"""Plain files are replaced whenever this much is packed, which bounds the extra disk space."""


def pack(home: Path, skipped: Collection[str] = ()) -> int:
    """Returns the bytes that the call adds to the store.

    The contents with the `skipped` digests stay plain, and so does what cannot be packed.
    """
    large, added = [], 0
    for name, size in space.sizes_in(home).items():
        if name.startswith(layout.TEMPORARY) or name.endswith(layout.UNPACKED):
            (home / name).unlink(missing_ok=True)
        elif layout.digest_in(name) or name == layout.UNAPPLIED:
            added += size
            if size >= layout.MIN_PACKED and "." not in name and name not in skipped:
                large.append(home / name)
    if not large:
        return added
    packer = _Packer(home)
    with suppress(OSError), blocks.referring(home.parent):
        packer.run({file.with_name(file.name + layout.RECIPE): _cut(file) for file in large})
    return added + packer.growth


def put_recipe(target: Path, parts: Iterable[RecipePart | bytes]) -> int:
    """Store a recipe, with a block for each `bytes`. Returns what that adds. Raises `OSError`."""
    packer = _Packer(target.parent)
    with blocks.referring(target.parent.parent):
        packer.run({target: parts})
    return packer.growth


def _cut(file: Path) -> Iterator[RecipePart | bytes]:
    from pyfastcdc import FastCDC

    chunker = FastCDC(_AVERAGE_BLOCK, max_size=blocks.MAX_BLOCK)
    with file.open("rb") as plain:
        for start, end, is_hole in sparse.stretches(plain.fileno()):
            if is_hole:
                yield RecipePart(end - start, None)
            else:
                chunks = chunker.cut_stream(sparse.Extent(plain.fileno(), start, end))
                yield from (bytes(chunk.data) for chunk in chunks)


class _Packer:
    """Nothing gets its real name before it is on disk, and no plain file goes before its recipe."""

    def __init__(self, home: Path) -> None:
        self._home, self._blocks = home, blocks.Blocks(home.parent)
        self._new_blocks: dict[str, Path] = {}
        self._new_recipes: dict[Path, Path] = {}
        """Temporary files, by the digest or the name that each is for."""
        self._pending = 0
        """The bytes of those files."""
        self._sound: set[str] = set()
        self._room = space.free(home) - space.HEADROOM
        self.growth = 0
        """Negative when packing has saved space."""

    def run(self, contents: Mapping[Path, Iterable[RecipePart | bytes]]) -> None:
        """`contents` has what each recipe is to list."""
        try:
            for target, parts in contents.items():
                recipe = recipes.encode(map(self._stored, parts))
                self._new_recipes[target] = self._write(self._home, recipe)
                if self._pending > min(_BATCH, self._room // 2):
                    self._commit()
            self._commit()
        finally:
            for temporary in (*self._new_blocks.values(), *self._new_recipes.values()):
                temporary.unlink(missing_ok=True)

    def _stored(self, part: RecipePart | bytes) -> RecipePart:
        if isinstance(part, RecipePart):
            return part
        digest = hashlib.sha256(part).hexdigest()
        if digest not in self._sound and not self._blocks.holds(digest, part):
            self._new_blocks[digest] = self._write(self._blocks.folder, self._blocks.compress(part))
        self._sound.add(digest)
        return RecipePart(len(part), digest)

    def _write(self, folder: Path, data: bytes) -> Path:
        if self._pending + len(data) > self._room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        path = layout.temporary_in(folder)
        try:
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(data)
            self._pending += space.allocated(path.stat())
        except OSError:
            path.unlink(missing_ok=True)
            raise
        return path

    def _commit(self) -> None:
        if not self._new_recipes:
            return
        disk.sync([*self._new_blocks.values(), *self._new_recipes.values()])
        self.growth += self._pending
        for digest, temporary in self._new_blocks.items():
            temporary.replace(self._blocks.folder / digest)
        disk.sync([self._blocks.folder, self._blocks.folder.parent])
        for target, temporary in self._new_recipes.items():
            temporary.replace(target)
        disk.sync([self._home])
        for plain in (target.with_suffix("") for target in self._new_recipes):
            with suppress(FileNotFoundError):  # A delta replaces none.
                self.growth -= space.allocated(plain.stat())
                plain.unlink()
        self._new_blocks, self._new_recipes, self._pending = {}, {}, 0
        self._room = space.free(self._home) - space.HEADROOM
