"""One call's private copies of files, named by their digests.

A copy is a plain file while its call runs. Afterwards a large one is a recipe of shared blocks.
"""

import errno
import os
import secrets
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from nbgate.changes.entries import Form, Node
from nbgate.changes.files import digests, disk, sparse
from nbgate.changes.files.nofollow import reading
from nbgate.changes.files.safe_open import Closing
from nbgate.changes.store import blocks, layout, recipes, space, tally
from nbgate.changes.store.recipes import RecipePart

Source = tuple[Sequence[RecipePart] | None, str | None]
"""What a content is made from: a recipe, a plain file, or a recipe and the file of its base."""


class Contents:
    """A content-addressed store for one call's file versions. Its folder is made on first use."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._unsynced: list[str] = []
        self._is_marked = False
        self._token = secrets.token_hex(4)
        self._lendable: set[str] = set()
        """Plain copies that this object has made: large ones, and those that a program wrote."""

    @property
    def is_running(self) -> bool:
        """Whether this is the object through which the call stores its copies."""
        return self._is_marked

    @cached_property
    def _real_folder(self) -> str:
        return os.path.realpath(self.folder)

    def make(self) -> Path:
        """Create the folder, and protect it from eviction until `finish`."""
        if not os.access(self.folder, os.F_OK):
            disk.make_private(self.folder)
        if not self._is_marked:
            os.close(os.open(self.folder / layout.RUNNING, os.O_WRONLY | os.O_CREAT, 0o600))
            self._is_marked = True
        return self.folder

    def finish(self) -> None:
        self._is_marked = False
        (self.folder / layout.RUNNING).unlink(missing_ok=True)

    def has(self, node: Node | None) -> bool:
        return node is not None and bool(node.digest) and self._named(node.digest) is not None

    def write_into(self, descriptor: int, node: Node) -> None:
        """Fill an empty file that is open for reading too.

        Raises `OSError` if the content is gone or damaged.
        """
        self._fill(descriptor, *self.source_of(node))
        if digests.of_file(descriptor, node.digest) != node.digest:
            raise recipes.damaged()

    def read(self, node: Node) -> bytes:
        """For a content that fits into memory. Raises `OSError` if it is gone or damaged."""
        if not self.has(node):
            raise OSError(errno.ENOENT, "their copy is gone")
        parts, plain = self.source_of(node)
        if plain:
            data = Path(plain).read_bytes()
        else:
            shared = blocks.Blocks(self.folder.parent)
            data = b"".join(
                shared.read(p.block) if p.block else bytes(p.length) for p in parts or ()
            )
        if digests.of_bytes(data, node.digest) != node.digest:
            raise recipes.damaged()
        return data

    def source_of(self, node: Node) -> Source:
        """Raises `OSError` if it is gone, or if its recipe is damaged."""
        if (stored := self._stored(node)) is None:
            raise OSError(errno.ENOENT, "the copy of its content is gone")
        if not stored.endswith(layout.RECIPE):
            return None, f"{self._real_folder}/{os.path.basename(stored)}"
        parts = recipes.read(Path(stored))
        if sum(part.length for part in parts) != node.size:
            raise recipes.damaged()
        return parts, None

    def of(self, node: Node | None) -> Path | None:
        """A plain file with that content, if it is kept and there is room to unpack it.

        It lasts for as long as this object, or as the call's unapplied changes if it has any.
        """
        if node is None:
            return None
        if (stored := self._stored(node)) is None:
            adopted = self.folder / f"{node.digest}{layout.UNPACKED}"
            return adopted if node.size >= digests.LARGE and adopted.exists() else None
        if not stored.endswith(layout.RECIPE):
            return self.folder / os.path.basename(stored)
        return self.unpacked(node, Path(stored).stem, partial(self.source_of, node))

    def unpacked(self, node: Node, name: str, source: Callable[[], Source]) -> Path | None:
        """As `of`, for a content that is made from `source` unless that has been done."""
        lasts = (self.folder / layout.UNAPPLIED).exists()
        path = self.folder / f"{name}{'' if lasts else f'.{self._token}'}{layout.UNPACKED}"
        if not path.exists():
            try:
                self._unpack(node, *source(), path)
            except OSError:
                return None
            if lasts:
                with suppress(OSError):
                    tally.add(self.folder.parent, space.allocated(path.stat()))
            else:
                weakref.finalize(self, disk.remove, path)
        return path

    def put(self, pieces: Iterable[bytes], node: Node) -> Node:
        """`node`, with the size and digest of exactly what was stored."""
        return self._add(lambda target: sparse.write(target, b"".join(pieces), 0), node, "")

    def copy(self, path: str, node: Node) -> Node:
        """As `put`. If `node` has a digest, the new one can be compared with it."""
        if node.form is not Form.FILE:
            return node
        with reading(path) as descriptor:
            return self._add(partial(sparse.copy, descriptor), node, node.digest)

    def restore(self, node: Node, source: Source) -> bool:
        """Store what `source` gives. Returns whether that is the content of `node`."""
        made = self._add(lambda target: self._fill(target, *source), node, node.digest)
        return made.digest == node.digest

    def take(self, path: str, node: Node) -> Node:
        """As `copy`, for a file of the store's own that no process can write any more."""
        if node.form is not Form.FILE:
            return node
        with reading(path) as descriptor:
            if os.fstat(descriptor).st_nlink > 1:
                return self.copy(path, node)
            node = _measured(descriptor, node, "")
        # Linked and not moved, so that its layer is still whole after a crash.
        self._lendable.add(self._share(path, node))
        return node

    def lend(self, node: Node, folder: int, name: str) -> bool:
        """Give a plain copy a name among the user's files, if it can be had without copying.

        Once it stays there, it must be dropped here, since it can then change.
        """
        stored = self._stored(node)
        if stored is None or stored not in self._lendable or os.stat(stored).st_nlink > 1:
            return False
        try:
            os.link(stored, name, dst_dir_fd=folder)
        except OSError:
            return False  # The store is on another file system.
        return True

    def adopt(self, path: str, node: Node) -> None:
        """Hold on to a file that has just been replaced, so that `of` need not make it again."""
        with suppress(OSError):
            os.link(path, self.folder / f"{node.digest}{layout.UNPACKED}", follow_symlinks=False)

    def drop(self, node: Node) -> None:
        if stored := self._stored(node):
            with suppress(FileNotFoundError):
                os.unlink(stored)

    def borrow(self, other: "Contents", node: Node | None) -> None:
        """Have a copy that another call of the workspace holds, if it does."""
        if node is None or (source := other._stored(node)) is None:
            return
        if source.endswith(layout.RECIPE):
            with blocks.referring(self.folder.parent):
                self._share(source, node, layout.RECIPE)
        else:
            self._share(source, node)

    def sync(self, *others: Path) -> None:
        """Put the new copies on disk, along with any `others` in the folder."""
        unsynced: list[str | Path] = [*self._unsynced, *others]
        self._unsynced = []
        disk.sync([*unsynced, self.folder] if unsynced else [])

    def keep_only(self, nodes: Iterable[Node | None], names: Collection[str] = ()) -> None:
        """Those contents, and the files so named. The next garbage collection frees the blocks."""
        wanted = {node.digest for node in nodes if node is not None}
        for name in os.listdir(self.folder):
            if (digest := layout.digest_in(name)) and digest not in wanted and name not in names:
                with suppress(FileNotFoundError):
                    os.unlink(f"{self.folder}/{name}")

    # These deal in strings, since making a `Path` costs more than copying a small file.

    def _stored(self, node: Node) -> str | None:
        """Its plain file or its recipe."""
        return (self._named(_variant(node)) or self._named(node.digest)) if node.digest else None

    def _named(self, name: str) -> str | None:
        # In this order, since packing adds the recipe before it removes the plain file.
        for path in (f"{self.folder}/{name}", f"{self.folder}/{name}{layout.RECIPE}"):
            if os.access(path, os.F_OK):
                return path
        return None

    def _place_for(self, source: str, node: Node, suffix: str = "") -> str:
        """Where a new copy belongs. Empty if one with the same content and holes is here."""
        if (present := self._stored(node)) is None:
            return f"{self.folder}/{node.digest}{suffix}"
        is_alike = _holes(present, present) == _holes(source, suffix)
        return "" if is_alike else f"{self.folder}/{_variant(node)}{suffix}"

    def _add(self, write: Callable[[int], None], node: Node, like: str) -> Node:
        with self._temporary() as (temporary, descriptor):
            write(descriptor)
            node = _measured(descriptor, node, like)
            if place := self._place_for(temporary, node):
                os.replace(temporary, place)
                self._unsynced.append(place)
                if node.size >= digests.LARGE:
                    self._lendable.add(place)
        return node

    def _share(self, source: str, node: Node, suffix: str = "") -> str:
        """Link or copy a file of the store. Returns its new name, or "" if it is here already."""
        self.make()
        if place := self._place_for(source, node, suffix):
            try:
                os.link(source, place)
            except OSError:
                with open(source, "rb") as old, self._temporary() as (temporary, new):
                    sparse.copy(old.fileno(), new)
                    os.replace(temporary, place)
            self._unsynced.append(place)
        return place

    @contextmanager
    def _temporary(self) -> Iterator[tuple[str, int]]:
        """A new file, which is removed afterwards unless it has been renamed."""
        path = f"{self.make()}/{layout.TEMPORARY}{secrets.token_hex(8)}"
        try:
            with _created(path) as descriptor:
                yield path, descriptor
        finally:
            if os.access(path, os.F_OK):
                os.unlink(path)

    def _fill(self, descriptor: int, parts: Sequence[RecipePart] | None, path: str | None) -> None:
        with reading(path) if path else nullcontext() as base:
            if parts is not None:
                blocks.Blocks(self.folder.parent).fill(descriptor, parts, base)
            elif base is not None:
                sparse.copy(base, descriptor)

    def _unpack(
        self, node: Node, parts: Sequence[RecipePart] | None, base: str | None, path: Path
    ) -> None:
        needed = sum(part.length for part in parts or () if part.block)
        if needed > space.free(self.folder) - space.HEADROOM:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        # With that suffix, a sweep removes what a crash leaves.
        temporary = path.with_suffix(f".{secrets.token_hex(4)}{layout.UNPACKED}")
        try:
            with _created(temporary) as descriptor:
                self._fill(descriptor, parts, base)
                if _measured(descriptor, node, node.digest) != node:
                    raise recipes.damaged()
            disk.sync([temporary])
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def _measured(descriptor: int, node: Node, like: str) -> Node:
    """`node`, with the size and digest of a private file. The disk takes a large one meanwhile."""
    if (size := os.fstat(descriptor).st_size) < digests.LARGE:
        return replace(node, digest=digests.of_file(descriptor, like), size=size)
    with ThreadPoolExecutor(1, "nbgate-sync") as pool:
        synced = pool.submit(os.fsync, descriptor)
        digest = digests.of_file(descriptor, like)
        synced.result()
    return replace(node, digest=digest, size=size)


def _variant(node: Node) -> str:
    """The name for a second file with the same bytes but other holes, told apart by its inode."""
    return f"{node.digest}-{node.stamp[0] if node.stamp else 0}"


def _holes(stored: str, name: str) -> list[tuple[int, int]]:
    """`name` tells by its suffix whether the file is a recipe."""
    if name.endswith(layout.RECIPE):
        return list(recipes.spans(recipes.read(Path(stored)), None))
    with open(stored, "rb", buffering=0) as file:
        return sparse.holes(file.fileno())


def _created(path: str | Path) -> Closing:
    return Closing(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o400))
