"""A call's read set in the gate: the taint that it brings, and its entry in the journal."""

import os
from collections.abc import Callable, Sequence

from nbgate.changes.change_set import ChangeSet
from nbgate.changes.entries import Entry, Form
from nbgate.changes.files.view import DISK
from nbgate.changes.reads import fingerprints
from nbgate.changes.reads.recorder import ReadRecorder
from nbgate.core.reads import Fingerprint, Found, Read, ReadKind, ReadSet
from nbgate.gate.call.evaluation import Evaluation
from nbgate.journal.file_history import ComputedColumn, FileHistory, FileWrite
from nbgate.policy import Policy
from nbgate.tools.change_actions import name_of


class CallReads:
    """What the latest attempt at one call has read. It is empty until the tool starts."""

    def __init__(self, history: FileHistory) -> None:
        self._history = history
        self.recorder = ReadRecorder()
        self._evaluation: Evaluation | None = None

    def start(self, evaluation: Evaluation) -> None:
        self._evaluation = evaluation
        self.recorder = ReadRecorder(evaluation.context.change_set)

    def never_started(self, evaluation: Evaluation) -> None:
        """A rejection of a call that did not run holds for the scripts that it names."""
        self.start(evaluation)
        self.recorder.inherit(evaluation.plan.scripts() if evaluation.plan else ())

    def with_digests(self) -> ReadSet:
        """The read set, with a digest for each file that the call was allowed to read."""
        if self._evaluation is None:
            return frozenset()
        context, plan = self._evaluation.context, self._evaluation.plan
        visible = context.policy.visible(context.call, context.spec, plan.actions if plan else ())
        return self.recorder.with_digests(lambda path: visible(path, context.view.resolve(path)))

    def names(self) -> list[str]:
        """For `Result.reads`."""
        if self._evaluation is None:
            return []
        policy = self._evaluation.context.policy
        paths = {read.path for read in self.recorder.all() if read.kind is ReadKind.CONTENT}
        return sorted(name_of(path, policy) for path in paths if policy.in_workspace(path))

    def tainted_file(self, policy: Policy, reads: ReadSet | None = None) -> str | None:
        """The name of a file among the reads that holds untrusted text, if there is one."""
        if not self._history.has_tainted():
            return None
        reads = self.recorder.all() | self.recorder.possible if reads is None else reads
        view = self._evaluation.context.view if self._evaluation else DISK
        paths = (view.resolve(read.path) for read in reads if read.kind is ReadKind.CONTENT)
        folders = [read.path for read in reads if read.kind is ReadKind.TREE]
        found = filter(view.look, self._history.tainted(paths, folders))
        return next((name_of(path, policy) for path in found), None)

    def save(
        self,
        key: str,
        mask: Callable[[str], str],
        computed: tuple[ComputedColumn, ...],
        *,
        tainted: bool,
        replayable: bool,
    ) -> None:
        """Journal the reads if a replay, an apply or a file's lineage may need them."""
        if self._evaluation is None:
            return
        change_set = self._evaluation.context.change_set
        if not (replayable or change_set.seen_by_run or change_set.staged):
            return
        reads = frozenset(_masked(read, mask) for read in self.with_digests())
        writes = file_writes(self._history, key, change_set, reads, tainted=tainted)
        self._history.save(key, reads, writes, computed)


def file_writes(
    history: FileHistory, key: str, change_set: ChangeSet, reads: ReadSet, *, tainted: bool
) -> list[FileWrite]:
    """The index rows for a change set. A file that is renamed or added to keeps its taint."""
    entries = [entry for entry in change_set.seen_by_run if _changes_content(entry)]
    edited = {os.path.realpath(read.path) for read in reads if read.kind is ReadKind.EDITED}
    # The draft may be discarded, which would leave the real file as it is.
    edited |= {entry.path for entry in change_set.drafted}
    carried = _tainted_among(history, [*edited, *(e.origin for e in entries if e.origin)])
    # A file that was added to and then renamed leaves no trace of where it went.
    tainted |= any(e.after is None and not e.moved_to and e.path in carried for e in entries)
    return [
        FileWrite(
            key,
            entry.path,
            _as_left(entry),
            entry.after is not None and (tainted or (entry.origin or entry.path) in carried),
            entry.origin,
        )
        for entry in entries
    ]


def restored_writes(history: FileHistory, key: str, entries: Sequence[Entry]) -> list[FileWrite]:
    """The index rows for an undo. Each file gets back the taint of the version that it restores.

    One that is renamed back keeps its taint, since it may have been written under its other name.
    """
    has_tainted, found = history.has_tainted(), []
    carried = _tainted_among(history, [entry.origin for entry in entries if entry.origin])
    for entry in filter(_changes_content, entries):
        after, is_tainted = fingerprints.of_node(entry.after), entry.origin in carried
        if has_tainted and entry.after and not is_tainted:
            same = (w for w in history.writes(entry.path) if w.fingerprint.matches(after))
            is_tainted = next((write.tainted for write in same), False)
        found.append(FileWrite(key, entry.path, after, is_tainted, entry.origin))
    return found


def _as_left(entry: Entry) -> Fingerprint:
    """A rename takes a file as it is by then, which may be with an edit made meanwhile."""
    node = entry.after
    if entry.origin and node and node.form is Form.FILE and node.stamp and node.mtime_ns:
        _, size, mtime_ns, _ = node.stamp
        if (size, mtime_ns) != (node.size, node.mtime_ns):
            return Fingerprint(Found.FILE, size, mtime_ns)
    return fingerprints.of_node(node)


def _tainted_among(history: FileHistory, paths: Sequence[str]) -> set[str]:
    return set(history.tainted(paths)) if paths and history.has_tainted() else set()


def _changes_content(entry: Entry) -> bool:
    is_file = any(node and node.form is Form.FILE for node in (entry.before, entry.after))
    return is_file and not entry.in_place


def _masked(read: Read, mask: Callable[[str], str]) -> Read:
    """A program may have put a secret into a path that it looked for."""
    return (
        read if read.fingerprint.found is not Found.NOTHING else read._replace(path=mask(read.path))
    )
