"""Work out which private data a call has read, also through the files that were made from it."""

import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from nbgate.changes.files.view import WorkspaceView
from nbgate.core.reads import Found, Read, ReadKind
from nbgate.journal.file_history import FileHistory
from nbgate.masking.expression_flow import merged
from nbgate.masking.flow import Flow, Kind
from nbgate.policy.paths import within
from nbgate.policy.private import PrivateRule

Exposure = dict[PrivateRule, str]
"""The rules whose data a call has read, each with a path, source or frame that it came by."""

SOURCE, FRAME = "the source ", "a frame with the column "
"""How an `OUTSIDE` read names a database, or a value from the kernel that may be private."""

_COMMIT_SECONDS = 60
"""In a team's store a row can appear after one with a higher number, but not this much later."""


class NamedFiles(NamedTuple):
    """The files that the rules name now, as one call sees them."""

    rules: Mapping[str, frozenset[PrivateRule]]
    """By resolved path."""
    view: WorkspaceView


class PrivateLineage:
    """Replays the journal's index of written files, to know those that hold private data.

    It is thread-safe.
    """

    def __init__(self, rules: Sequence[PrivateRule], history: FileHistory, workspace: str) -> None:
        self._rules, self._history, self._workspace = rules, history, workspace
        self.derived: dict[str, frozenset[PrivateRule]] = {}
        """By resolved path."""
        self.computed: dict[str, dict[str, Flow]] = {}
        """The columns of those files that may be computed from private ones."""
        self._seen: set[str] = set()
        self._marks: deque[tuple[float, int]] = deque([(0.0, 0)])
        """The highest row number that had been seen at each of some moments."""
        self._lock = threading.Lock()

    def exposure(self, reads: Iterable[Read], files: NamedFiles) -> Exposure:
        self.catch_up(files)
        return self._exposure(reads, files, (ReadKind.CONTENT,))

    def rules_of(self, path: str, files: NamedFiles) -> frozenset[PrivateRule]:
        real = files.view.resolve(path)
        named = (rule for rule in self._rules if rule.covers(path) or rule.covers(real))
        return frozenset(named).union(files.rules.get(real, ()), self.derived.get(real, ()))

    def catch_up(self, files: NamedFiles) -> None:
        with self._lock:
            now, marks = time.monotonic(), self._marks
            while len(marks) > 1 and now - marks[1][0] > _COMMIT_SECONDS:
                marks.popleft()
            writers = self._history.writers(self._workspace, marks[0][1])
            new = [key for key in writers if key not in self._seen]
            for key in new:
                self._take(key, files)
            self._seen = set(writers)
            if new:
                marks.append((now, max(writers.values())))

    def _take(self, key: str, files: NamedFiles) -> None:
        """A path stays marked when it is written again, since an undo can bring its data back."""
        reads = self._history.reads(key) or ()
        rules = frozenset(self._exposure(reads, files, (ReadKind.CONTENT, ReadKind.EDITED)))
        made = self._history.computed(key) if rules else ()
        columns = {name: Flow(Kind(kind), origin) for name, kind, origin in made}
        marked, computed = {}, {}
        for write in self._history.of_call(key):
            carried = rules | self.rules_of(write.origin, files) if write.origin else rules
            if carried and write.fingerprint.found is Found.FILE:
                marked[write.path] = carried.union(self.derived.get(write.path, ()))
                earlier = (self.computed.get(path, {}) for path in (write.path, write.origin))
                if found := reduce(merged, earlier, columns):
                    computed[write.path] = found
        self.computed = self.computed | computed if computed else self.computed
        self.derived = self.derived | marked if marked else self.derived

    def _exposure(
        self,
        reads: Iterable[Read],
        files: NamedFiles,
        kinds: tuple[ReadKind, ...],
    ) -> Exposure:
        found: Exposure = {}
        for path, kind, _ in sorted(reads):
            if kind in kinds:
                found = dict.fromkeys(self.rules_of(path, files), path) | found
            elif kind is ReadKind.TREE:
                for file, rules in (*files.rules.items(), *self.derived.items()):
                    if within(file, path):
                        found = dict.fromkeys(rules, file) | found
            elif kind is ReadKind.OUTSIDE:
                found = {rule: path for rule in self._rules if _names(rule, path)} | found
        return found


def _names(rule: PrivateRule, outside: str) -> bool:
    if outside.startswith(SOURCE):
        return outside.removeprefix(SOURCE) in rule.sources
    is_its_column = not rule.table.columns or outside.removeprefix(FRAME) in rule.columns
    return outside.startswith(FRAME) and is_its_column
