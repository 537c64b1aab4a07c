"""Private copies of files, named by their SHA-256."""

import errno
import hashlib
import os
import secrets
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from nbgate.changes import disk
from nbgate.changes.entries import Form, Node
from nbgate.changes.looking import chunks, hashed


class Contents:
    """The folder is made when it is first needed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.added = 0
        """The bytes that this object has stored."""
        self._unsynced: list[Path] = []

    def make(self) -> Path:
        return disk.make_private(self.folder)

    def has(self, node: Node | None) -> bool:
        return self.of(node) is not None

    def write_into(self, descriptor: int, node: Node) -> None:
        """Fill an empty file with a stored content. Raises `OSError` if it is gone or damaged."""
        if (content := self.of(node)) is None:
            raise OSError(errno.ENOENT, "the copy of its content is gone")
        digest = hashlib.sha256()
        with open(descriptor, "wb", closefd=False) as file:
            for chunk in chunks(str(content)):
                digest.update(chunk)
                file.write(chunk)
        if digest.hexdigest() != node.sha256:
            raise OSError(errno.EIO, "the copy of its content is damaged")

    def of(self, node: Node | None) -> Path | None:
        """The copy of a file, if there is one."""
        if node is None or not node.sha256:
            return None
        path = self.folder / node.sha256
        return path if path.exists() else None

    def put(self, pieces: Iterable[bytes], node: Node) -> Node:
        """`node`, with the size and digest of exactly what was stored."""
        draft, digest, size = self.make() / f".{secrets.token_hex(8)}", hashlib.sha256(), 0
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o400), "wb") as file:
                for piece in pieces:
                    digest.update(piece)
                    size += file.write(piece)
            return self._file(draft, replace(node, sha256=digest.hexdigest(), size=size))
        finally:
            draft.unlink(missing_ok=True)

    def copy(self, path: str, node: Node) -> Node:
        return self.put(chunks(path), node) if node.form is Form.FILE else node

    def take(self, path: str, node: Node) -> Node:
        """As `copy`, for a file of the store's own that no process can write any more."""
        if node.form is not Form.FILE or os.lstat(path).st_nlink > 1:
            return self.copy(path, node)
        # Linked and not moved, so that its layer is still whole after a crash.
        draft = self.make() / f".{secrets.token_hex(8)}"
        try:
            os.link(path, draft)
        except OSError:
            return self.copy(path, node)
        try:
            return self._file(draft, hashed(path, node))
        finally:
            draft.unlink(missing_ok=True)

    def borrow(self, other: "Contents", node: Node | None) -> None:
        """Have a copy that another holds, if it does."""
        if node is not None and (source := other.of(node)) and not self.of(node):
            try:
                os.link(source, self.make() / node.sha256)
            except OSError:
                self.copy(str(source), node)

    def sync(self) -> None:
        unsynced, self._unsynced = self._unsynced, []
        disk.sync([*unsynced, self.folder] if unsynced else [])

    def keep_only(self, nodes: Iterable[Node | None]) -> None:
        wanted = {node.sha256 for node in nodes if node is not None}
        for name in os.listdir(self.folder):
            if "." not in name and name not in wanted:
                os.unlink(self.folder / name)

    def _file(self, draft: Path, node: Node) -> Node:
        if not self.of(node):
            self._unsynced.append(draft.replace(self.folder / node.sha256))
            self.added += node.size
        return node
