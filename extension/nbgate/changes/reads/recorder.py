"""Collect one call's reads while it runs."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from nbgate.changes.change_set import ChangeSet
from nbgate.changes.entries import Form
from nbgate.changes.files.caches import is_cache
from nbgate.changes.files.nofollow import look
from nbgate.changes.files.view import DISK
from nbgate.changes.folder_moves import paths_in
from nbgate.changes.reads import fingerprints
from nbgate.core.reads import Fingerprint, Found, Read, ReadKind, ReadSet, TracedRead

MAX_HASHED_BYTES = 256 * 2**20
"""How much of what one call read gets a digest. Other files are known by size and dates."""
MAX_REPORTED = 10_000
"""Past this, what a file tool reads is recorded as whole folders."""

_BYTECODE = re.compile(r"/__pycache__/([^/.]+)\.[^/]+\.pyc\Z")
_HASHED = {ReadKind.CONTENT: MAX_HASHED_BYTES, ReadKind.STATUS: 2**20}
"""The largest file that gets a digest. Listing a folder of data must not read it all."""


class ReadRecorder:
    """The reads of one attempt at a call. Tools report to it, and so does a program's sandbox."""

    def __init__(self, change_set: ChangeSet | None = None) -> None:
        self._change_set = change_set
        self._written = change_set.direct.earlier if change_set else {}
        """The earlier state of each real path that a paused program has written."""
        self._by_folder: dict[str, dict[str, bool]] = {}
        self._sorted = 0
        """How many of `_written` are in `_by_folder`."""
        self._view = change_set.view if change_set else DISK
        self._since_ns = time.time_ns()
        self._reported: list[TracedRead] = []
        self._trace: Callable[[], Sequence[TracedRead]] = list
        self._inherited: set[Read] = set()
        self.possible: ReadSet = frozenset()
        """What a running call may turn out to have inherited."""
        self._trees: set[tuple[str, ReadKind]] = set()
        self._digests: dict[Read, Fingerprint] = {}
        self._room = MAX_HASHED_BYTES
        self._own: tuple[object, ReadSet] = None, frozenset()
        """The last result of `_collect`, with the state that it was worked out from."""

    def file(self, path: str, kind: ReadKind = ReadKind.CONTENT) -> None:
        """Call this just before the file is opened."""
        if len(self._reported) < MAX_REPORTED:
            self._reported.append(TracedRead(Read(path, kind, self._look_up(path))))
        else:
            self.tree(os.path.dirname(path))

    def listing(self, folder: str, names: Iterable[str], kind: ReadKind = ReadKind.LISTING) -> None:
        if len(self._reported) < MAX_REPORTED:
            self._reported.append(TracedRead(Read(folder, kind), names=list(names)))
        else:
            self.tree(folder)

    def tree(self, folder: str, kind: ReadKind = ReadKind.TREE) -> None:
        """Say that the call may read anything below a folder, with no trace of what."""
        self._trees.add((folder, kind))

    def outside(self, source: str) -> None:
        """Say that the call takes data from a host, a server, a person or a tool."""
        self._reported.append(TracedRead(Read(source, ReadKind.OUTSIDE)))

    def inherit(self, reads: Iterable[Read]) -> None:
        """Add what earlier calls read, since this one uses their results."""
        self._inherited.update(reads)

    @contextmanager
    def following(self, trace: Callable[[], Sequence[TracedRead]]) -> Iterator[None]:
        """Within the block, `trace` gives all that a running program has read so far."""
        self._trace = (lambda: list(map(self._in_view, trace()))) if self._view.tree else trace
        try:
            yield
        finally:
            self._reported += self._trace()
            self._trace = list

    def own(self) -> ReadSet:
        """What the call itself has read so far, without what it inherited."""
        staged = list(paths_in(self._change_set.staged)) if self._change_set else []
        state = len(self._reported), len(self._trees), len(self._written), staged
        if self._trace is not list:
            found = self._collect(set(staged))
        elif (last := self._own)[0] == state:
            found = last[1]
        else:
            self._own = state, (found := self._collect(set(staged)))
        return frozenset(map(self._known, found)) if self._digests else found

    def _collect(self, staged: set[str]) -> ReadSet:
        since = Fingerprint(Found.FOLDER, ctime_ns=self._since_ns)
        found = {Read(folder, kind, since) for folder, kind in self._trees}
        by_folder = self._written_by_folder()
        for traced in (*self._reported, *self._trace()):
            if read := self._as_found_by_call(traced, staged, by_folder):
                found.add(read)
        opened = {read.path for read in found if read.kind is ReadKind.CONTENT}
        return frozenset(
            read
            for read in found
            if not (read.path in opened and read.kind in (ReadKind.STATUS, ReadKind.EDITED))
        )

    def _written_by_folder(self) -> dict[str, dict[str, bool]]:
        """A path is only ever added to those written, and whether it existed never changes."""
        start = self._sorted  # Another thread may be here too.
        added = list(islice(self._written.items(), start, None))
        for path, node in added:
            folder, name = os.path.split(path)
            self._by_folder.setdefault(folder, {})[name] = node is not None
        self._sorted = start + len(added)
        return self._by_folder

    def all(self) -> ReadSet:
        return self.own().union(map(self._known, self._inherited))

    def with_digests(self, may_read: Callable[[str], bool]) -> ReadSet:
        """Like `all`, but a file that is written again as it was will not count as changed.

        Call it before the call's own changes are applied.
        """
        change_set = self._change_set
        entries = (
            (*change_set.staged, *change_set.applied, *change_set.drafted) if change_set else ()
        )
        before = {entry.path: fingerprints.of_node(entry.before) for entry in entries}
        lacking = (r for r in self.all() if r.kind in _HASHED and r.fingerprint.found is Found.FILE)
        for read in sorted(lacking, key=lambda r: (r.kind.rank, r.fingerprint.size)):
            path, kind, fingerprint = read
            if fingerprint.digest or read in self._digests:
                continue
            if (kept := before.get(path)) and kept.digest and kept.matches(fingerprint):
                self._digests[read] = fingerprint._replace(digest=kept.digest)
            elif fingerprint.size <= min(self._room, _HASHED[kind]) and may_read(path):
                self._room -= fingerprint.size
                self._digests[read] = self._with_digest(path, fingerprint)
        return self.all()

    def _in_view(self, traced: TracedRead) -> TracedRead:
        """A sandbox logs the state of the real file, but the program may have read the draft's."""
        path, kind, _ = traced.read
        if kind is ReadKind.LISTING and self._view.is_changed(self._view.resolve(path)):
            return traced._replace(names=self._view.names(path))
        if self._view.follow(path) == path:
            return traced
        return traced._replace(read=Read(path, kind, self._look_up(path)))

    def _look_up(self, path: str) -> Fingerprint:
        """A draft's file has no ctime to go by, since applying it will give it another."""
        found = fingerprints.look_up(located := self._view.follow(path))
        return found if located == path else found._replace(ctime_ns=0)

    def _with_digest(self, path: str, then: Fingerprint) -> Fingerprint:
        if (located := self._view.follow(path)) == path:
            return fingerprints.with_digest(path, then)
        now = fingerprints.with_digest(located, fingerprints.look_up(located))
        return then._replace(digest=now.digest) if now.matches(then) else then

    def _known(self, read: Read) -> Read:
        return read._replace(fingerprint=self._digests[read]) if read in self._digests else read

    def _is_earlier_link(self, path: str) -> bool:
        """Whether a link that was there before the call is at this path, perhaps by a rename.

        A read through a link that the program made is traced under the target's name too.
        """
        if not (self._change_set and os.path.islink(path) and (link := look(path))):
            return False
        was = self._written[path]
        had_link = was is not None and was.form is Form.LINK
        return had_link or link.links > 1 or self._change_set.direct.is_intact(link)

    def _as_found_by_call(
        self, traced: TracedRead, staged: set[str], by_folder: dict[str, dict[str, bool]]
    ) -> Read | None:
        """The read as of the call's start. None if the call read only what it had written.

        `by_folder` has the names that it wrote directly, and whether each was there before.
        """
        path, kind, fingerprint = traced.read
        written = self._written
        if kind is ReadKind.OUTSIDE:
            return traced.read
        if kind is ReadKind.TREE:
            return Read(path, kind, Fingerprint(Found.FOLDER, ctime_ns=self._since_ns))
        if kind is ReadKind.CONTENT and fingerprint.found is Found.FILE and is_cache(path):
            # With its bytecode at hand, Python does not open a module's source.
            path = _BYTECODE.sub(r"/\1.py", path)
            fingerprint = self._look_up(path)
        is_written = path in written and not self._is_earlier_link(path)
        if is_cache(path) or (traced.is_made and (path in staged or is_written)):
            return None
        if kind in (ReadKind.LISTING, ReadKind.LOOKUPS):
            names = set(traced.names or ())
            for name, existed in by_folder.get(path, {}).items():
                (names.add if existed else names.discard)(name)
            return Read(path, kind, fingerprints.of_listing(names, self._since_ns))
        if is_written:
            fingerprint = fingerprints.of_node(written[path])
        fingerprint = fingerprints.without_idle_log(path, fingerprint)
        if fingerprint.found is not Found.FILE and kind is not ReadKind.EDITED:
            return Read(path, ReadKind.STATUS, Fingerprint(fingerprint.found))
        return Read(path, kind, fingerprint)
