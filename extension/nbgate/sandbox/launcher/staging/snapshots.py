"""Gives a program a private copy of each database that it opens in a view, logs included.

Left to the overlay, the files would be copied one by one at different moments, and the program's
locks would not meet those of the user's connections. It would then read a state that never was.
"""

import contextlib
import os
import time
from collections.abc import Callable, Iterator

from .. import linux
from ..layer import DeferredCopy, LayerHandles
from . import databases
from .databases import Stamps

MAX_READ_ONLY_COPY = 256 * 2**20
"""A larger database that has no log is read in place, for as long as it is not written."""

_QUIET_NS = 2 * 10**9
"""A database that was written more lately is in use, and would change while it is read."""

_DEFERRED_RATE = 2 * 10**8
"""A copy is put off for a second for each so many bytes, which is several times what it takes."""
_CLOSE_ON_EXEC = 1
_OPEN_SECONDS, _LOCK_SECONDS = 5, 0.5
"""How long to wait for a writer. An engine tries a lock again by itself, but not an `open`."""


class DatabaseSnapshot:
    """One database. Use it with the program's view of files."""

    def __init__(
        self, layer: LayerHandles, path: str, require_write: Callable[[str], None]
    ) -> None:
        self._layer, self._path, self._require_write = layer, path, require_write
        self._written: set[str] = set()
        self.is_spoilt = False
        """Whether a failed attempt has left part of a copy behind descriptors that are open."""

    def take(self, *, writing: bool, is_called_off: Callable[[], bool]) -> None:
        """Does nothing if the file is no database. Raises `BlockingIOError` while it is busy."""
        with self._opened() as (folder, name, logs):
            if not logs:
                return
            real = databases.stamps_of(folder, name, logs)
            if (_is_large(real) and not writing) or not self._can_copy(logs):
                self._layer.record("watch", self._path, real)
                return
            deadline = time.monotonic() + (_OPEN_SECONDS if writing else _LOCK_SECONDS)
            self._copy(folder, name, logs, lambda: time.monotonic() > deadline or is_called_off())

    def defer(self) -> DeferredCopy | None:
        """Prepare a large database that nothing else is using, but leave it where it is."""
        layer, path = self._layer, self._path
        with self._opened() as (folder, name, logs):
            if not logs or not _is_large(real := databases.stamps_of(folder, name, logs)):
                return None
            sidecars = [path + suffix for suffix in _sidecars(logs)]
            is_quiet = time.time_ns() - real[""][2] > _QUIET_NS
            if not is_quiet or any(map(os.path.lexists, sidecars)) or not self._can_copy(logs):
                return None
        layer.record("watch", path, real)
        for sidecar in sidecars:
            self._mask(sidecar)
        layer.masked |= dict.fromkeys(sidecars, path)
        lock_file = linux.call("memfd_create", b"locks", _CLOSE_ON_EXEC)
        return DeferredCopy(path, real, lock_file, time.monotonic() + real[""][1] / _DEFERRED_RATE)

    def make(self, deferred: DeferredCopy) -> None:
        """The overlay copies the file, so that other threads can go on reading it meanwhile."""
        os.close(linux.open_exactly(self._path, os.O_RDWR | os.O_NONBLOCK))
        with self._opened() as (folder, name, logs):
            # If it has changed, it stays watched, and the gate fails the call.
            if logs and databases.stamps_of(folder, name, logs) == deferred.real:
                self._layer.record("unwatch", self._path)
                self._layer.record("snapshot", self._path, deferred.real, None)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[int, str, tuple[str, ...]]]:
        """Its folder below the view, its name, and its logs' suffixes if it is a database."""
        name, folder = os.path.basename(self._path), -1
        logs: tuple[str, ...] = ()
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # The program's own call meets the same error.
                folder = self._layer.open_folder_of(self._path)
                stack.callback(os.close, folder)
                main = linux.open_exactly(name, os.O_RDONLY | os.O_NONBLOCK, at=folder)
                stack.callback(os.close, main)
                logs = databases.logs_for(main)
            yield folder, name, logs

    def _can_copy(self, logs: tuple[str, ...]) -> bool:
        try:
            for suffix in ("", *logs):
                self._require_write(self._path + suffix)
            folder = os.path.dirname(self._path)
            return all(
                os.access(each, os.W_OK, effective_ids=True) for each in (self._path, folder)
            )
        except OSError:
            return False

    def _copy(
        self, folder: int, name: str, logs: tuple[str, ...], gives_up: Callable[[], bool]
    ) -> None:
        layer, path = self._layer, self._path
        sidecars = _sidecars(logs)
        # What the program itself has put under such a name, or removed, stands.
        free = {"", *(suffix for suffix in sidecars if not layer.is_copied(path + suffix))}

        def put(suffix: str, source: int, size: int) -> None:
            if suffix in free:
                self._put(suffix, source, size)

        try:
            real = databases.copy(folder, name, put, gives_up)
            for suffix in free - real.keys():
                self._mask(path + suffix)
            copied = {suffix: real[suffix] for suffix in free & real.keys()}
            for suffix, (_, _, mtime_ns) in copied.items():
                os.utime(path + suffix, ns=(mtime_ns, mtime_ns))
            original = self._set_aside(copied) if len(copied) > 1 else None
        except OSError:
            self._take_back()
            raise
        layer.masked |= {path + suffix: path for suffix in sidecars}
        layer.record("snapshot", path, real, original)

    def _put(self, suffix: str, source: int, size: int) -> None:
        path, status = self._path + suffix, os.fstat(source)
        self._written.add(path)
        # Emptied, so that the overlay copies everything but the content.
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600))
        os.chmod(path, status.st_mode & 0o777)
        target = self._layer.open_copy(path, os.O_WRONLY)
        try:
            databases.copy_bytes(source, target, size)
        finally:
            os.close(target)

    def _mask(self, path: str) -> None:
        """A name that is made and removed through the view is looked up afresh next time."""
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600))
        self._written.add(path)
        os.unlink(path)
        self._layer.mask(path)

    def _set_aside(self, copied: Stamps) -> str:
        """An engine may fold the logs in after a mere read. This copy tells that from a change."""
        name = f"database-{os.urandom(6).hex()}"
        for suffix, (_, size, _) in copied.items():
            with contextlib.ExitStack() as stack:
                source = self._layer.open_copy(self._path + suffix, os.O_RDONLY | os.O_NONBLOCK)
                stack.callback(os.close, source)
                target = self._layer.create_aside(name + suffix)
                stack.callback(os.close, target)
                databases.copy_bytes(source, target, size)
        return name

    def _take_back(self) -> None:
        self.is_spoilt = bool(self._written)
        for path in self._written:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
            self._layer.unmask(path)


def _is_large(real: Stamps) -> bool:
    return real[""][1] > MAX_READ_ONLY_COPY and len(real) == 1


def _sidecars(logs: tuple[str, ...]) -> tuple[str, ...]:
    return (*logs, databases.WAL_INDEX) if logs is databases.SQLITE_LOGS else logs
