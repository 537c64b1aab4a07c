"""What the keeper does around each kind of write in a staged folder. Elsewhere, it does nothing."""

import contextlib
import errno
import fcntl
import math
import os
import stat
import time
from collections.abc import Callable

from .. import linux
from ..filesystem.layout import within
from ..filesystem.namespaces import Inside
from ..filesystem.resolve import Resolver, link_to
from ..filesystem.rights import Rights
from ..job import SandboxJob
from ..layer import DeferredCopy, LayerHandles
from ..seccomp.bpf import TRAP, Rule, switch
from ..seccomp.traps import Handler, Trap, error
from . import databases
from .snapshots import MAX_READ_ONLY_COPY, DatabaseSnapshot

_LOCKING = (fcntl.F_SETLK, fcntl.F_SETLKW)


def trapping_locks(otherwise: Rule) -> Rule:
    """The rule for `fcntl`. A database that is opened read-only shows itself by its first lock."""
    return switch(1, dict.fromkeys(_LOCKING, TRAP), otherwise)


class StagedWriteLog:
    """Logs each write for `changes.capture`. Paths are resolved and already checked for access."""

    def __init__(self, job: SandboxJob, resolver: Resolver, rights: Rights) -> None:
        self._job, self._resolver, self._rights = job, resolver, rights
        self.on_copy: Callable[[str, os.stat_result], None] = lambda path, status: None
        """Told of a deferred copy that has been made, to move the file's locks there."""

    def open(self, path: str, kind: int, flags: int, opening: Callable[[], int]) -> int:
        """`opening` does the work, and gives the descriptor."""
        writes = flags & (os.O_WRONLY | os.O_RDWR | os.O_TRUNC) and kind == stat.S_IFREG
        if not (writes or not kind) or (layer := self._layer(path)) is None:
            return opening()
        is_first = bool(writes) and not flags & os.O_TRUNC and not layer.is_copied(path)
        if is_first and not (layer.deferred and self.make_copy(path, os.lstat(path))):
            self._snapshot(layer, path)
        descriptor = opening()
        try:
            if not kind:
                layer.record("create", path)
            elif flags & os.O_TRUNC:
                layer.record("write", path)
            else:
                status = os.fstat(descriptor)
                layer.record("open", path, status.st_size, status.st_mtime_ns)
                if is_first:
                    databases.wait_for_clock(status.st_mtime_ns)
        except OSError:
            os.close(descriptor)
            raise
        return descriptor

    def defers(self, path: str, flags: int) -> bool:
        """Whether a file that is being opened for writing may get a stand-in, and so no copy."""
        if flags & os.O_ACCMODE != os.O_RDWR or not self._job.request.defers_copies:
            return False
        status = os.lstat(path)
        if self.deferred(status):
            return True  # Even once it is copied, so that a process takes all its locks one way.
        if status.st_size <= MAX_READ_ONLY_COPY or (layer := self._layer(path)) is None:
            return False
        if status.st_nlink > 1 or status.st_ino in layer.seen or layer.is_copied(path):
            return False
        if deferred := DatabaseSnapshot(layer, path, self._rights.require_write).defer():
            layer.deferred[status.st_dev, status.st_ino] = deferred
        return deferred is not None

    @property
    def has_deferred(self) -> bool:
        return any(layer.deferred for layer in self._job.layers.values())

    def deferred(self, status: os.stat_result) -> DeferredCopy | None:
        inode = status.st_dev, status.st_ino
        layers = self._job.layers.values()
        return next((layer.deferred[inode] for layer in layers if inode in layer.deferred), None)

    def make_copy(self, path: str, status: os.stat_result) -> bool:
        """Make a file's deferred copy now. Returns whether it has one."""
        if (deferred := self.deferred(status)) is None or (layer := self._layer(path)) is None:
            return False
        if not deferred.is_made:
            if path == deferred.path:  # Otherwise a rename has copied it.
                DatabaseSnapshot(layer, path, self._rights.require_write).make(deferred)
            deferred.is_made = True
            self.on_copy(path, status)
        return True

    def make_due_copies(self, inside: Inside) -> None:
        for layer in self._job.layers.values():
            for deferred in layer.deferred.values():
                if not deferred.is_made and deferred.due < time.monotonic():
                    deferred.due = math.inf  # Without room for it, it is still read in place.
                    with contextlib.suppress(OSError), inside():
                        self.make_copy(deferred.path, os.lstat(deferred.path))

    def record(self, operation: str, path: str, *others: str) -> None:
        """Call this once the operation has succeeded."""
        if layer := self._layer(path):
            layer.record(operation, path, *others)

    def is_former_log(self, path: str) -> bool:
        """Whether this is an old connection deleting its log, which in this view would be the
        user's.
        """
        if (layer := self._layer(path)) is None or (database := layer.formerly.get(path)) is None:
            return False
        return not (layer.is_copied(path) or layer.is_copied(database))

    def are_hard_links(self, one: str, other: str) -> bool:
        """Whether two staged paths name one file. A view gives a copy's names unlike inodes."""
        if (layer := self._layer(one)) is None or layer is not self._layer(other):
            return False
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            first, second = (layer.copy_of(path) or os.lstat(path) for path in (one, other))
            is_linked = first.st_nlink > 1 and not stat.S_ISDIR(first.st_mode)
            return is_linked and os.path.samestat(first, second)
        return False

    def removed(self, path: str) -> None:
        if (layer := self._layer(path)) and path in layer.masked:
            layer.mask(path)

    def lock_handler(self, inside: Inside, otherwise: Handler) -> Handler:
        """The handler for `fcntl`. `otherwise` answers the call."""

        def handle(trap: Trap) -> None:
            if trap.integer(1) in _LOCKING:
                with contextlib.suppress(FileNotFoundError):
                    self._before_lock(link_to(trap, trap.integer(0)), inside)
            otherwise(trap)

        return handle

    def _before_lock(self, link: str, inside: Inside) -> None:
        if os.lstat(link, dir_fd=linux.proc()).st_mode & stat.S_IWUSR:
            return  # It was seen to when it was opened.
        mount = linux.mount_of(linux.proc(), link)
        folder = next((folder for folder, view in self._job.views.items() if view == mount), None)
        if folder is None:
            return
        layer, status = self._job.layers[folder], os.stat(link, dir_fd=linux.proc())
        if self.deferred(status):
            return
        if status.st_ino not in layer.seen and stat.S_ISREG(status.st_mode):
            with inside():
                path = self._resolver.path_of(link)
                if self._layer(path) and not layer.is_copied(path):
                    self._snapshot_for_reader(layer, path, status.st_ino)
        if not layer.seen.setdefault(status.st_ino, True):
            raise error(errno.EIO)

    def _snapshot(self, layer: LayerHandles, path: str) -> None:
        snapshot = DatabaseSnapshot(layer, path, self._rights.require_write)
        try:
            snapshot.take(writing=True, is_called_off=self._job.is_called_off)
        except BlockingIOError:
            raise error(errno.EBUSY) from None

    def _snapshot_for_reader(self, layer: LayerHandles, path: str, inode: int) -> None:
        """A descriptor that is open in a view follows its file into the layer."""
        snapshot = DatabaseSnapshot(layer, path, self._rights.require_write)
        try:
            snapshot.take(writing=False, is_called_off=self._job.is_called_off)
        finally:
            if snapshot.is_spoilt:
                layer.seen[inode] = False

    def _layer(self, path: str) -> LayerHandles | None:
        if self._job.layers and self._rights.is_staged(path):
            return next(layer for top, layer in self._job.layers.items() if within(path, top))
        return None
