"""Back up the files that a paused program is about to remove, many to one sync.

A file's copy and its name must be on disk before it is removed, which takes three syncs. So once a
program has removed some files, their neighbours are copied in a batch and listed in a log of their
own. The removal of one of those needs no sync: if the machine then dies, that log still names it.
"""

import json
import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from nbgate.changes.entries import Entry, Form, Node
from nbgate.changes.files.nofollow import described, hashed, look
from nbgate.changes.store import manifest
from nbgate.changes.store.contents import Contents

AHEAD = "ahead.jsonl"

_MIN_REMOVED = 8
_PER_REMOVED = 4
"""Looking ahead costs at most this many paths for each file that the program has removed."""
_MAX_BATCH = 2_048
_MAX_SIZE = 2**18


class ReadAhead:
    """Guesses that a program removes files as `rm -r` does, depth first."""

    def __init__(self, contents: Contents) -> None:
        self._contents, self._log = contents, contents.folder / AHEAD
        self._copied: dict[str, Node] = {}
        self._pending: deque[str] = deque()
        self._listed: set[str] = set()
        self._top = ""
        self._removed = self._visited = 0

    def copy_of(self, path: str, now: Node) -> Node | None:
        """The synced copy of a file that is being removed, if it still has that content."""
        self._removed += 1
        copy = self._copied.pop(path, None)
        if copy is None or copy.stamp != now.stamp or not self._contents.has(copy):
            return None
        with suppress(OSError):
            if hashed(path, now).digest == copy.digest:
                return copy
        return None

    def fetch(self, path: str, may_copy: Callable[[str], bool], room: int) -> None:
        """Copy the files that are likely to follow `path`."""
        count = min(self._removed * _PER_REMOVED - self._visited, _MAX_BATCH)
        if count < _MIN_REMOVED * _PER_REMOVED:
            return
        copied = {}
        with suppress(OSError):  # Each removal then has its file copied and synced by itself.
            for each, node in self._following(path, count, may_copy):
                if node.size <= min(_MAX_SIZE, room):
                    room -= node.size
                    copied[each] = described(each, self._contents.copy(each, node))
        with suppress(OSError):
            self._append(copied)
            self._copied |= copied

    def lost_with_the_machine(self) -> dict[str, Node]:
        """After a crash, the copied files that are gone, if the log of writes may lack them."""
        found = {}
        with suppress(FileNotFoundError):
            for line in self._log.read_text("ascii").splitlines():
                with suppress(ValueError):  # The line was cut short, so nothing relied on it.
                    boot, fields = json.loads(line)
                    entry = manifest.decode(fields)
                    if boot != boot_id() and entry.before and look(entry.path) is None:
                        found[entry.path] = entry.before
        return found

    def forget(self) -> None:
        self._copied = {}
        self._log.unlink(missing_ok=True)

    def _append(self, copied: dict[str, Node]) -> None:
        if copied:
            boot = boot_id()
            lines = ([boot, manifest.encode(Entry(*each, None))] for each in copied.items())
            with self._log.open("a", encoding="ascii") as file:
                file.write("".join(f"\n{json.dumps(line)}" for line in lines))
            self._contents.sync(self._log)

    def _following(
        self, path: str, count: int, may_copy: Callable[[str], bool]
    ) -> Iterator[tuple[str, Node]]:
        self._list(os.path.dirname(path))
        for _ in range(count):
            while not self._pending:
                if self._top == "/" or not may_copy(os.path.dirname(self._top)):
                    return
                self._list(os.path.dirname(self._top))
            self._visited += 1
            each = self._pending.popleft()
            if each == path or not may_copy(each) or (node := look(each)) is None:
                continue
            if node.form is Form.FOLDER:
                self._list(each)
            elif node.form is Form.FILE and node.links == 1:
                yield each, node

    def _list(self, folder: str) -> None:
        if not f"{folder}/".startswith(f"{self._top}/") or not self._top:
            self._top = folder
        if folder not in self._listed:
            self._listed.add(folder)
            with suppress(OSError):
                # In the order of the file system, which is that of `rm` and `find`.
                self._pending.extendleft(f"{folder}/{n}" for n in reversed(os.listdir(folder)))


def boot_id() -> str:
    """It changes when the machine restarts, which is when writes that were not synced are lost."""
    return Path("/proc/sys/kernel/random/boot_id").read_text("ascii").strip()
