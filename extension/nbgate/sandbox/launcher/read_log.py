"""The log of a program's reads, which the keeper writes and the gate collects.

Each line is JSON: the kind of read, the path, whether the program had made the file itself, the
real file's mode, size, mtime and ctime (or null), and for a listing the names. For a path in the
program's own temporary folders, the kind is `temporary`, and the last field says what it did.
"""

import json
import os
from collections import Counter

from . import linux, wire
from .renames import Renames

MAX_PATHS = 10_000
MAX_IN_FOLDER = 2_000
"""Past these, a call's further reads are logged as whole folders."""

_MAX_TREES = 1_000
_MAX_NAMES = 500_000
_MAX_MADE = 200_000


class ReadLog:
    """Logs each read once for each call. The gate starts a new call by emptying the file."""

    def __init__(self, fd: int, roots: list[str]) -> None:
        """Call it in the host's mount namespace. `roots` are the folders that are traced."""
        self._fd, self._roots = fd, roots
        self._prefixes = tuple(f"{root.rstrip('/')}/" for root in roots)
        self._host = os.open("/", os.O_PATH)
        self._start()

    def _start(self) -> None:
        self._seen: set[tuple[str, str, bool]] = set()
        self._renames = Renames()
        self._made: dict[str, int] = {}
        """For each path that the program has made, how many renames came before that."""
        self._trees: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._names = 0
        self._temporary: set[tuple[str, str]] = set()
        self._write("start", "")

    def begin_if_new(self) -> bool:
        """Forget the last call, if the gate has taken its reads."""
        if is_new := not os.lseek(self._fd, 0, os.SEEK_CUR):
            self._start()
        return is_new

    def add(self, kind: str, path: str) -> None:
        self._add(kind, path, path in self._made)

    def add_earlier_names(self, kind: str, path: str) -> None:
        """A file that the program has renamed is still the user's file."""
        for number, name in self._renames.earlier_names(path):
            if f"{name}/".startswith(self._prefixes):
                self._add(kind, name, self._made.get(name, number) < number)

    def note_renamed(self, pairs: list[tuple[str, str]]) -> None:
        if self._renames.count < _MAX_MADE:
            self._renames.note(pairs)
        else:
            self.give_up()

    def _add(self, kind: str, path: str, is_made: bool) -> None:
        folder = path if kind == "listing" else path.rpartition("/")[0] or "/"
        if folder in self._trees or (kind, path, is_made) in self._seen:
            return
        stamp = self._stamp(path)
        if is_made and stamp is None:
            return
        is_full = len(self._seen) >= MAX_PATHS and folder not in self._roots
        if is_full or self._counts[folder] >= MAX_IN_FOLDER or self._names >= _MAX_NAMES:
            self._add_tree(folder)
            return
        self._seen.add((kind, path, is_made))
        self._counts[folder] += 1
        self._write(kind, path, is_made, stamp, self._list(path) if kind == "listing" else None)

    def add_temporary(self, how: str, path: str) -> None:
        """Past the limit, an empty path says that there were more."""
        use = (how, path) if len(self._temporary) < MAX_PATHS else ("", "")
        if use not in self._temporary:
            self._temporary.add(use)
            self._write("temporary", use[1], path in self._made, None, how)
        if how == "made":
            self.note_made(path)

    def note_made(self, path: str) -> None:
        """The program makes or empties this file, so whatever it reads there is its own work."""
        if len(self._made) < _MAX_MADE:
            self._made.setdefault(path, self._renames.count)

    def note_written(self, path: str, kind: str, appends: bool) -> None:
        """The program writes into this file, and makes it if it is not there."""
        is_new = self._stamp(path) is None
        if appends or not is_new:
            self.add("edited" if is_new else kind, path)
        if is_new:
            self.note_made(path)

    def give_up(self) -> None:
        """Mark the log as incomplete, in a way that works on a full disk too."""
        os.fchmod(self._fd, wire.INCOMPLETE_LOG_MODE)

    def _add_tree(self, folder: str) -> None:
        for _ in range(len(self._trees) // _MAX_TREES):
            folder = folder if folder in self._roots else os.path.dirname(folder)
        if folder not in self._trees:
            self._trees.add(folder)
            self._write("tree", folder)

    def _stamp(self, path: str) -> tuple[int, int, int, int] | None:
        try:
            status = os.stat(f".{path}", dir_fd=self._host)
        except OSError:
            return None
        return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _list(self, path: str) -> list[str]:
        try:
            folder = os.open(f".{path}", os.O_DIRECTORY, dir_fd=self._host)
        except OSError:
            return []
        try:
            names = os.listdir(folder)
        finally:
            os.close(folder)
        self._names += len(names)
        return names

    def _write(
        self, kind: str, path: str, made: bool = False, stamp: object = None, names: object = None
    ) -> None:
        line = (json.dumps((kind, path, made, stamp, names)) + "\n").encode()
        try:
            linux.write_all(self._fd, line)
        except OSError:
            self.give_up()
