"""The compressed blocks that a workspace's calls share, each named by the SHA-256 of its data.

A block lives for as long as a recipe in some call's folder names it. Whoever adds a recipe holds
the lock shared, from its first look at a block until the recipe is in place. Garbage collection
holds it exclusively, so it sees every reference. A crash releases the lock and leaves only garbage.
"""

import fcntl
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from nbgate.changes.files import disk, sparse
from nbgate.changes.store import layout, recipes, space

MAX_BLOCK = 2**18

_LOCK = "lock"


class Blocks:
    """Compresses and reads blocks. It is not thread-safe."""

    def __init__(self, store: Path) -> None:
        # Imported here, since most gates never pack or unpack anything.
        import zstandard

        self.folder = layout.blocks_of(store)
        self._compressor = zstandard.ZstdCompressor(level=3, write_checksum=True)
        self._decompressor = zstandard.ZstdDecompressor()
        self._error = zstandard.ZstdError

    def compress(self, data: bytes | memoryview) -> bytes:
        return self._compressor.compress(data)

    def read(self, digest: str) -> bytes:
        """Raises `OSError` if it is gone or damaged."""
        try:
            frame = (self.folder / digest).read_bytes()
            # A stream, or a damaged header could claim any amount of memory.
            return self._decompressor.stream_reader(frame).read(MAX_BLOCK + 1)
        except (FileNotFoundError, self._error):
            raise recipes.damaged() from None

    def fill(self, descriptor: int, parts: Iterable[recipes.RecipePart], base: int | None) -> None:
        """Write a recipe's content into an empty file. The caller checks the result's digest."""
        offset = 0
        for length, block, skip in parts:
            if block == recipes.BASE:
                if base is None:
                    raise recipes.damaged()
                sparse.copy_range(base, descriptor, offset, offset + length)
            elif block is not None:
                sparse.write(descriptor, self.read(block)[skip : skip + length], offset)
            offset += length
        os.ftruncate(descriptor, offset)

    def holds(self, digest: str, data: bytes | memoryview) -> bool:
        """Compares the data, so that a new version never inherits a damaged block."""
        try:
            return self.read(digest) == bytes(data)
        except OSError:
            return False


@contextmanager
def referring(store: Path) -> Iterator[None]:
    """No block is removed meanwhile. Raises `OSError` on a file system without locks."""
    with _locked(disk.make_private(layout.blocks_of(store)), fcntl.LOCK_SH):
        yield


def sizes(store: Path) -> dict[str, int]:
    found = space.sizes_in(layout.blocks_of(store))
    found.pop(_LOCK, None)
    return found


def garbage(store: Path, without: Collection[str] = ()) -> dict[str, int]:
    """The sizes of the blocks that no call names, apart from those whose keys are `without`."""
    unused = sizes(store)
    if unused:
        for home in layout.folders_in(store):
            if home.name not in without:
                for digest in named_in(home):
                    unused.pop(digest, None)
    return unused


def named_in(home: Path) -> set[str]:
    """The blocks that one call's recipes name."""
    try:
        names = [name for name in os.listdir(home) if name.endswith(layout.RECIPE)]
    except FileNotFoundError:
        return set()
    return {digest for name in names for digest in recipes.blocks_in(home / name)}


def collect(store: Path) -> dict[str, int]:
    """Remove the garbage, and return its sizes. This needs no free space."""
    folder = layout.blocks_of(store)
    if not sizes(store):
        return {}
    with _locked(folder, fcntl.LOCK_EX):
        unused = garbage(store)
        for name in unused:
            (folder / name).unlink(missing_ok=True)
    return unused


@contextmanager
def _locked(folder: Path, kind: int) -> Iterator[None]:
    descriptor = os.open(folder / _LOCK, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, kind)
        try:
            yield
        finally:
            # Closing is not enough if the process has forked meanwhile.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
    finally:
        os.close(descriptor)
