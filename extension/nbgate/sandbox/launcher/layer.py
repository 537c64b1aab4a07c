"""The keeper's handles on the folders beneath one view, and its log of what the program does.

An overlay keeps only the resulting files. The log, `operations.jsonl`, tells the gate which of them
were renamed, linked or merely opened. `nbgate.changes.capture.operations` reads it.
"""

import contextlib
import json
import os
import stat
from dataclasses import dataclass

from . import linux

_LOG = "operations.jsonl"
_DRAFT = "draft"


def draft_of(layer: str) -> str:
    """The folder of a draft's files that lies between a layer and the real folder, if any."""
    try:
        return os.readlink(f"{layer}/{_DRAFT}")
    except FileNotFoundError:
        return ""


@dataclass
class DeferredCopy:
    """A database that is open for writing, but that is read in place until it is written."""

    path: str
    real: dict[str, list[int]]
    """Its state when it was opened."""
    lock_file: int
    """An empty file that takes its locks meanwhile, since a write lock needs a writable file."""
    due: float
    """The `time.monotonic` at which it is copied anyway, so that others' writes cannot spoil a
    long call."""
    is_made: bool = False


class LayerHandles:
    """Descriptors for one overlay's real folder and layer. Methods take absolute staged paths."""

    def __init__(self, folder: str, path: str, earlier: "LayerHandles | None") -> None:
        """Call it in the host's mount namespace."""
        self._folder = folder
        self._real = linux.open_exactly(folder)
        self._draft = linux.open_exactly(draft) if (draft := draft_of(path)) else None
        self._own = linux.open_exactly(path)
        self._log: int | None = None
        self.masked: dict[str, str] = {}
        """The log files of databases that were copied up, each mapped to its main file.

        The real log files must never show through the overlay.
        """
        self.formerly: dict[str, str] = earlier.formerly | earlier.masked if earlier else {}
        """Like `masked`, for the program's earlier overlays."""
        self.seen: dict[int, bool] = {}
        """The files that were locked for reading, by inode, and whether each is safe to read."""
        self.deferred: dict[tuple[int, int], DeferredCopy] = {}
        """By device and inode in the view."""

    def record(self, *fields: object) -> None:
        if self._log is None:
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
            self._log = os.open(_LOG, flags, 0o600, dir_fd=self._own)
            os.fchmod(self._log, 0o600)  # The program's umask may be in force.
        linux.write_all(self._log, f"{json.dumps(fields)}\n".encode())

    def is_copied(self, path: str) -> bool:
        """Whether the upper layer has an entry for this path, which hides the real folder's."""
        return self.copy_of(path) is not None

    def copy_of(self, path: str) -> os.stat_result | None:
        try:
            return os.lstat(self._upper(path), dir_fd=self._own)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def open_folder_of(self, path: str) -> int:
        """The folder below the overlay that holds a file: the draft's, or else the real one."""
        relative, top = f".{path[len(self._folder) :]}", self._real
        if self._draft is not None:
            with contextlib.suppress(FileNotFoundError):
                os.lstat(relative, dir_fd=self._draft)
                top = self._draft
        return linux.open_exactly(os.path.dirname(relative), 0, at=top)

    def open_copy(self, path: str, flags: int) -> int:
        return linux.open_exactly(self._upper(path), flags, at=self._own)

    def create_aside(self, name: str) -> int:
        """A file in the layer that the program does not see."""
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=self._own)
        os.fchmod(descriptor, 0o600)
        return descriptor

    def mask(self, path: str) -> None:
        """Add a whiteout, to hide whatever the real folder has, or later gets, under this name."""
        with contextlib.suppress(FileExistsError):
            os.mknod(self._upper(path), stat.S_IFCHR, 0, dir_fd=self._own)

    def unmask(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._upper(path), dir_fd=self._own)

    def close(self) -> None:
        lock_files = (copy.lock_file for copy in self.deferred.values())
        for descriptor in (self._real, self._draft, self._own, self._log, *lock_files):
            if descriptor is not None:
                os.close(descriptor)

    def _upper(self, path: str) -> str:
        return f"upper{path[len(self._folder) :]}"
