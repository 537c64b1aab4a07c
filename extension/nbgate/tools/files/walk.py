"""Walk a folder, level by level, as far as policy and time allow."""

import os
import stat
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from nbgate.changes.files.tool_folders import is_tool_folder
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.reads import ReadKind
from nbgate.tools.base import Context
from nbgate.tools.files.target import Target
from nbgate.tools.formatting import backslashed, counted

MAX_SECONDS = 60


class OutOfTime(Exception):
    """The walk took `MAX_SECONDS`. What it has found so far still stands."""


@dataclass(frozen=True)
class WalkEntry:
    """One file or folder that a walk has found."""

    relative: str
    """From where the walk began."""
    path: str
    """Resolved."""
    status: os.stat_result
    """Of a link's target, unless that is missing or out of reach."""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    @property
    def depth(self) -> int:
        return self.relative.count("/") + 1


class Walk:
    """A breadth-first walk that skips what policy does not let the call read."""

    def __init__(self, target: Target, context: Context) -> None:
        self.reads = context.reads
        self.reads.file(target.written, ReadKind.STATUS)
        self.unreadable = 0
        self._left_out = 0
        self._not_entered: dict[str, None] = {}
        self._target, self._view = target, target.view
        self._visible = target.visible()
        self._prefix = target.plan_context.policy.display(target.written).rstrip("/") + "/"
        self._cancellation = context.cancellation
        self._deadline = time.monotonic() + MAX_SECONDS

    def check(self) -> None:
        if self._cancellation.cancelled:
            raise GateError(ErrorCode.CANCELLED, "The call was cancelled.")
        if time.monotonic() > self._deadline:
            raise OutOfTime

    def name(self, entry: WalkEntry) -> str:
        """A name that works as a `path` argument."""
        return backslashed((self._prefix + entry.relative).removeprefix("./"))

    def notes(self) -> Iterator[str]:
        if self._left_out:
            yield f"Policy left out {counted(self._left_out, 'entry', 'entries')}."
        if self.unreadable:
            yield f"{counted(self.unreadable, 'entry', 'entries')} could not be read."
        if self._not_entered:
            names = ", ".join(backslashed(name)[:60] for name in list(self._not_entered)[:8])
            yield f"Not entered, unless given as `path`: {names}."

    def entries(self) -> Iterator[WalkEntry]:
        start = self._target.path
        queue, entered = deque([("", start)]), {start}
        while queue:
            relative, folder = queue.popleft()
            for entry, is_link in self._children(relative, folder):
                yield entry
                # The walk reaches a folder below its start anyway, under its real name.
                twice = is_link and Path(entry.path).is_relative_to(start)
                if (
                    entry.is_folder
                    and not twice
                    and entry.path not in entered
                    and self._enters(entry)
                ):
                    entered.add(entry.path)
                    queue.append((f"{entry.relative}/", entry.path))

    def _enters(self, entry: WalkEntry) -> bool:
        name = os.path.basename(entry.relative)
        if any(is_tool_folder(each, name) for each in {entry.path, self._view.locate(entry.path)}):
            self._not_entered[name] = None
            return False
        return True

    def _children(self, relative: str, folder: str) -> Iterator[tuple[WalkEntry, bool]]:
        try:
            with self._view.opened(folder) as names:
                self.reads.listing(folder, names)
                for name, opened in names.items():
                    self.check()
                    if found := self._child(opened, relative + name, os.path.join(folder, name)):
                        yield found
        except OSError:
            if not relative:
                raise
            self.unreadable += 1

    def _child(self, folder: int, relative: str, path: str) -> tuple[WalkEntry, bool] | None:
        written = os.path.join(self._target.written, relative)
        if not self._visible(written, path):
            self._left_out += 1
            return None
        try:
            status = os.stat(os.path.basename(path), dir_fd=folder, follow_symlinks=False)
        except OSError:
            self.unreadable += 1
            return None
        is_link = stat.S_ISLNK(status.st_mode)
        if is_link and not self._visible(written, resolved := self._view.resolve(path)):
            self._left_out += 1
        elif is_link:
            try:
                path, status = resolved, os.lstat(self._view.locate(resolved))
            except OSError:
                self.unreadable += 1
        return WalkEntry(relative, path, status), is_link
