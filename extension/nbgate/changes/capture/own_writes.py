"""Tell whether a real file holds only what a paused program did to it.

The gate and the sandbox's keeper append to one log, which outlasts a crash of either. The keeper's
lines are described in `sandbox/launcher/pause/write_watch.py`. The gate's are these:

    copied    an inode's size and date when its backup was made
    seen      an inode was at a path
    exists    whether the program has left something at a path
    index     what the git index at a path stages
    doubt     why a path may hold another's write
    cleared   a path and its inode are known by other means to hold none
"""

import json
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from nbgate.changes.apply import repositories
from nbgate.changes.entries import Form, Node
from nbgate.changes.files import git_index
from nbgate.changes.files.safe_open import Closing

SHARED = "may also have been written by {} during that call, and an undo would take that back too"
_BY_ANOTHER = SHARED.format("another process")
_UNWATCHED = (
    "could not be watched for other writers during that call (see the limits in "
    "/proc/sys/fs/inotify), and an undo would take back their writes too"
)
_CUT_OFF = (
    "was open when its sandbox died during that call. Another process may have written it since, "
    "and an undo would take that back too"
)


class OwnWrites:
    """What a program's own writes account for, by inode, and the paths that hold something else."""

    def __init__(self, log: Path) -> None:
        self.log = log
        self.doubts: dict[str, str] = {}
        """For each path that another process may have written, why it must not be undone."""
        self._unsaved: list[list[object]] = []
        self._offset = 0
        self._states: dict[int, tuple[int, int] | None] = {}
        """The size and date that each inode should have. None while the program can write it."""
        self._suspects: dict[int, str] = {}
        self._paths: dict[int, set[str]] = defaultdict(set)
        self._exists: dict[str, bool] = {}
        self._indexes: dict[str, str] = {}

    def note_copy(self, node: Node) -> None:
        if node.stamp:
            self._unsaved.append(["copied", *node.stamp[:3]])

    def note_exists(self, path: str, exists: bool) -> None:
        self._unsaved.append(["exists", path, exists])

    def note_index(self, path: str, digest: str) -> None:
        self._unsaved.append(["index", path, digest])

    def note_doubt(self, path: str, why: str) -> None:
        self._unsaved.append(["doubt", path, why])

    def note_cleared(self, path: str, node: Node) -> None:
        self.note_copy(node)
        self._unsaved.append(["cleared", path])

    def save(self) -> None:
        """Add the gate's notes to the log. Raises `OSError`."""
        if self._unsaved:
            with self._opened() as log:
                self._write(log)

    def sync(self) -> None:
        """As `save`, and take in the log's new lines."""
        with self._opened() as log:
            self._write(log)
            data = os.pread(log, max(os.fstat(log).st_size - self._offset, 0), self._offset)
        whole, end, _ = data.rpartition(b"\n")
        self._offset += len(whole) + len(end)
        for line in whole.decode("ascii", "replace").splitlines():
            with suppress(ValueError):  # A full disk has cut it short.
                self._take(json.loads(line))

    def _opened(self) -> Closing:
        return Closing(os.open(self.log, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600))

    def _write(self, log: int) -> None:
        if self._unsaved:
            os.write(log, "".join(f"{json.dumps(line)}\n" for line in self._unsaved).encode())
            self._unsaved.clear()

    def has_left(self, path: str) -> bool:
        """Whether the program has left something at the path."""
        return self._exists.get(path, False)

    def is_open(self, node: Node) -> bool:
        return self._states.get(node.inode or 0, ()) is None

    def is_suspect(self, node: Node) -> bool:
        return node.inode in self._suspects

    def check(self, path: str, now: Node | None) -> None:
        """The program is about to change the path, so note what would be hidden by that."""
        if now and self.is_open(now) and not self.is_suspect(now):
            self._unsaved.append(["seen", now.inode, path])
        elif why := self.doubt(path, now):
            self.note_doubt(path, why)

    def doubt(self, path: str, now: Node | None) -> str:
        """Why what is at the path may be another's work, if it may. Call `sync` first."""
        if now is None:
            return _BY_ANOTHER if self.has_left(path) else ""
        if now.form in (Form.FOLDER, Form.SPECIAL) or now.stamp is None:
            return ""
        if repositories.is_object(path):
            return ""  # It is named by its content, and git gives it a new date when it needs it.
        inode, size, mtime_ns, _ = now.stamp
        why = self._suspects.get(inode, "")
        if not why and self._states.get(inode) != (size, mtime_ns):
            why = _CUT_OFF if self.is_open(now) else _BY_ANOTHER
        is_refreshed = why and self._indexes.get(path) and now.form is Form.FILE
        return "" if is_refreshed and self._indexes[path] == git_index.digest_of(path) else why

    def _take(self, line: list[Any]) -> None:
        event = line[0]
        match line:
            case "copied" | "made", inode, size, mtime_ns:
                self._states[inode] = (size, mtime_ns) if event == "copied" else None
                self._suspects.pop(inode, None)
                self._paths.pop(inode, None)
            case "found", inode, size, mtime_ns:
                if self._states.get(inode) != (size, mtime_ns):
                    self._suspect(inode, _BY_ANOTHER)
                self._states[inode] = None
            case "left", inode, size, mtime_ns:
                self._states[inode] = size, mtime_ns
            case "shared" | "unwatched", inode, _, _:
                self._suspect(inode, _BY_ANOTHER if event == "shared" else _UNWATCHED)
            case "seen", inode, path:
                self._paths[inode].add(path)
                if inode in self._suspects:
                    self.doubts.setdefault(path, self._suspects[inode])
            case "exists", path, exists:
                self._exists[path] = exists
            case "index", path, digest:
                self._indexes[path] = digest
            case "doubt", path, why:
                self.doubts[path] = why
            case "cleared", path:
                self.doubts.pop(path, None)

    def _suspect(self, inode: int, why: str) -> None:
        why = self._suspects.setdefault(inode, why)
        for path in self._paths.get(inode, ()):
            self.doubts.setdefault(path, why)
