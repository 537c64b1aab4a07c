"""One call's private copies of files, named by their SHA-256.

A copy is a plain file while its call runs. Afterwards a large one is a recipe of shared blocks.
"""

import errno
import hashlib
import os
import secrets
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nbgate.changes.entries import Form, Node
from nbgate.changes.files import disk
from nbgate.changes.files.nofollow import reading
from nbgate.changes.store import blocks, layout, recipes, space, sparse, tally
from nbgate.core import progress


class Contents:
    """A content-addressed store for one call's file versions. Its folder is made on first use."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._unsynced: list[Path] = []
        self._is_marked = False
        self._token = secrets.token_hex(4)

    def make(self) -> Path:
        """Create the folder, and protect it from eviction until `finish`."""
        disk.make_private(self.folder)
        if not self._is_marked:
            os.close(os.open(self.folder / layout.RUNNING, os.O_WRONLY | os.O_CREAT, 0o600))
            self._is_marked = True
        return self.folder

    def finish(self) -> None:
        self._is_marked = False
        (self.folder / layout.RUNNING).unlink(missing_ok=True)

    def has(self, node: Node | None) -> bool:
        return node is not None and bool(node.sha256) and self._named(node.sha256) is not None

    def write_into(self, descriptor: int, node: Node) -> None:
        """Fill an empty file with a stored content. Raises `OSError` if it is gone or damaged."""
        if (stored := self._stored(node)) is None:
            raise OSError(errno.ENOENT, "the copy of its content is gone")
        digest, _ = sparse.measure(sparse.write(descriptor, self._pieces(stored, node.size)))
        if digest != node.sha256:
            raise recipes.damaged()

    def read(self, node: Node) -> bytes:
        """For a content that fits into memory. Raises `OSError` if it is gone or damaged."""
        if (stored := self._stored(node)) is None:
            raise OSError(errno.ENOENT, "their copy is gone")
        data = b"".join(map(bytes, self._pieces(stored, node.size)))
        if hashlib.sha256(data).hexdigest() != node.sha256:
            raise recipes.damaged()
        return data

    def of(self, node: Node | None) -> Path | None:
        """A plain file with that content, if it is kept and there is room to unpack it.

        It lasts for as long as this object, or as the call's unapplied changes if it has any.
        """
        if node is None or (stored := self._stored(node)) is None:
            return None
        if stored.suffix != layout.RECIPE:
            return stored
        lasts = (self.folder / layout.UNAPPLIED).exists()
        path = stored.with_suffix(layout.UNPACKED if lasts else f".{self._token}{layout.UNPACKED}")
        if not path.exists():
            try:
                self._unpack(stored, node, path)
            except OSError:
                return None
            if lasts:
                with suppress(OSError):
                    tally.add(self.folder.parent, space.allocated(path.stat()))
            else:
                weakref.finalize(self, disk.remove, path)
        return path

    def put(self, pieces: Iterable[sparse.Piece], node: Node) -> Node:
        """`node`, with the size and digest of exactly what was stored."""
        temporary = layout.temporary_in(self.make())
        try:
            with open(temporary, "xb", opener=_read_only) as file:
                digest, size = sparse.measure(sparse.write(file.fileno(), pieces))
            return self._file(temporary, replace(node, sha256=digest, size=size))
        finally:
            temporary.unlink(missing_ok=True)

    def copy(self, path: str, node: Node) -> Node:
        if node.form is not Form.FILE:
            return node
        with reading(path) as descriptor:
            return self.put(sparse.read(descriptor), node)

    def take(self, path: str, node: Node) -> Node:
        """As `copy`, for a file of the store's own that no process can write any more."""
        if node.form is not Form.FILE or os.lstat(path).st_nlink > 1:
            return self.copy(path, node)
        # Linked and not moved, so that its layer is still whole after a crash.
        temporary = layout.temporary_in(self.make())
        try:
            os.link(path, temporary)
        except OSError:
            return self.copy(path, node)
        try:
            with reading(path) as descriptor:
                digest, size = sparse.measure(sparse.read(descriptor))
            return self._file(temporary, replace(node, sha256=digest, size=size))
        finally:
            temporary.unlink(missing_ok=True)

    def borrow(self, other: "Contents", node: Node | None) -> None:
        """Have a copy that another call of the workspace holds, if it does."""
        if node is None or (source := other._stored(node)) is None:
            return
        if source.suffix == layout.RECIPE:
            with blocks.referring(self.folder.parent):
                self._share(source, node)
        else:
            self._share(source, node)

    def sync(self) -> None:
        unsynced, self._unsynced = self._unsynced, []
        disk.sync([*unsynced, self.folder] if unsynced else [])

    def keep_only(self, nodes: Iterable[Node | None]) -> None:
        """The blocks of what goes are freed by the next garbage collection."""
        wanted = {node.sha256 for node in nodes if node is not None}
        for name in os.listdir(self.folder):
            if (digest := layout.digest_in(name)) and digest not in wanted:
                (self.folder / name).unlink(missing_ok=True)

    def _stored(self, node: Node) -> Path | None:
        """Its plain file or its recipe."""
        if not node.sha256:
            return None
        return self._named(_variant(node)) or self._named(node.sha256)

    def _named(self, name: str) -> Path | None:
        # In this order, since packing adds the recipe before it removes the plain file.
        for path in (f"{self.folder}/{name}", f"{self.folder}/{name}{layout.RECIPE}"):
            if os.access(path, os.F_OK):
                return Path(path)
        return None

    def _file(self, temporary: Path, node: Node, suffix: str = "") -> Node:
        """Give a new copy its name, unless one with the same content and holes is here."""
        present = self._stored(node)
        if present is None or _holes(present) != _holes(temporary):
            name = node.sha256 if present is None else _variant(node)
            self._unsynced.append(temporary.replace(self.folder / f"{name}{suffix}"))
        return node

    def _share(self, source: Path, node: Node) -> None:
        temporary = layout.temporary_in(self.make()).with_suffix(source.suffix)
        try:
            try:
                os.link(source, temporary)
            except OSError:
                with source.open("rb") as old, open(temporary, "xb", opener=_read_only) as new:
                    sparse.measure(sparse.write(new.fileno(), sparse.read(old.fileno())))
            self._file(temporary, node, source.suffix)
        finally:
            temporary.unlink(missing_ok=True)

    def _pieces(self, stored: Path, size: int) -> Iterator[sparse.Piece]:
        if stored.suffix != layout.RECIPE:
            with stored.open("rb") as file:
                yield from sparse.read(file.fileno())
            return
        parts, shared = recipes.read(stored), blocks.Blocks(self.folder.parent)
        if sum(part.length for part in parts) != size:
            raise recipes.damaged()
        for part in parts:
            progress.advance(part.length)
            yield part.length if part.block is None else shared.read(part.block)

    def _unpack(self, recipe: Path, node: Node, path: Path) -> None:
        needed = sum(part.length for part in recipes.read(recipe) if part.block)
        if needed > space.free(self.folder) - space.HEADROOM:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        # With that suffix, a sweep removes what a crash leaves.
        temporary = path.with_suffix(f".{secrets.token_hex(4)}{layout.UNPACKED}")
        try:
            with open(temporary, "xb", opener=_read_only) as file:
                self.write_into(file.fileno(), node)
            disk.sync([temporary])
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def _variant(node: Node) -> str:
    """The name for a second file with the same bytes but other holes, told apart by its inode."""
    return f"{node.sha256}-{node.stamp[0] if node.stamp else 0}"


def _holes(stored: Path) -> list[tuple[int, int]]:
    if stored.suffix == layout.RECIPE:
        return list(recipes.holes(recipes.read(stored)))
    with stored.open("rb") as file:
        return sparse.holes(file.fileno())


def _read_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o400)
