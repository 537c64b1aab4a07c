"""Trace a file back through the calls that wrote it and the files that they read."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from nbgate.changes.change_store import ChangeStore
from nbgate.changes.entries import Entry
from nbgate.changes.reads import fingerprints, staleness
from nbgate.core.enums import Decider
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.lineage import CallLineage, FileLineage, SourceChange
from nbgate.core.reads import Fingerprint, Found, Read, ReadKind, ReadSet
from nbgate.core.record import Record
from nbgate.core.text import one_line, shortened
from nbgate.gate.secret_masking import Scrubber
from nbgate.journal import Journal
from nbgate.journal.calls import applied_call
from nbgate.journal.file_history import FileWrite
from nbgate.policy import Policy
from nbgate.tools.change_actions import name_of
from nbgate.tools.formatting import counted

MAX_DEPTH = 30
MAX_CALLS = 500
MAX_SOURCES = 12
"""How many of a call's sources are shown, the changed ones first. All of them are checked."""

_MAX_CODE = 2_000
_LATEST = 2**63
_APPROVALS = {
    Decider.GRANT: "allowed by a remembered approval",
    Decider.REVIEWER: "approved by the reviewer",
    Decider.POLICY: "allowed by policy",
}
_CHANGES = {
    SourceChange.CHANGED: "changed since it was read",
    SourceChange.NEW: "new since the call ran",
    SourceChange.GONE: "gone since it was read",
}


@dataclass(frozen=True)
class _Step:
    """A call on the way from the file that was asked about to the one that is being traced."""

    run_id: str
    path: str
    entries: list[Entry]


class Lineage:
    """Answers one question about where files came from."""

    def __init__(self, journal: Journal, policy: Policy, change_store: ChangeStore) -> None:
        self._journal, self._policy, self._change_store = journal, policy, change_store
        self._traced: dict[tuple[str, str], tuple[CallLineage, bool]] = {}
        self._reviews: dict[str, Record] = {}
        """By run, the call that applied its draft."""

    def of_file(self, given: str) -> FileLineage:
        path = self._policy.reading(given).subject
        now = fingerprints.look_up(path)
        if now.found is Found.FOLDER:
            raise GateError(
                ErrorCode.INVALID_ARGUMENTS,
                f"{one_line(given, 200)} is a folder. Name a file in it.",
            )
        writes = self._writes(path)
        if now.found is Found.NOTHING and not writes:
            message = f"There is no file {one_line(given, 200)}, and no call has written one."
            raise GateError(ErrorCode.NOT_FOUND, message)
        if any(write.fingerprint.digest and write.fingerprint.size == now.size for write in writes):
            now = fingerprints.with_digest(path, now)
        return Scrubber.of(self._policy).clean(self._file(path, now, _LATEST, None, ()))

    def of_call(self, record: Record) -> CallLineage | None:
        """None if the call's reads were not kept."""
        if self._journal.files.reads(record.key) is None:
            return None
        write = FileWrite(
            record.key, "", Fingerprint(Found.NOTHING), seq=self._journal.calls.seq(record.key)
        )
        return Scrubber.of(self._policy).clean(self._call(write, record, ())[0])

    def _file(
        self,
        path: str,
        version: Fingerprint,
        before: int,
        change: SourceChange | None,
        chain: tuple[_Step, ...],
    ) -> FileLineage:
        """`version` is the file as the call numbered `before` found it."""
        run_id = chain[-1].run_id if chain else ""
        write, record = self._writer(os.path.realpath(path), version, before, run_id)
        call, is_stale = self._call(write, record, chain) if write and record else (None, False)
        edited = write is not None and not write.fingerprint.matches(version)
        notes = [_CHANGES[change]] if change else []
        if is_stale:
            notes.append("out of date")
        if version.found is Found.NOTHING and not chain and self._is_only_drafted(path):
            notes.append("written only in a draft, and not applied")
        elif version.found is Found.NOTHING:
            notes.append("deleted outside nbgate" if edited else "deleted")
        elif edited:
            notes.append("edited outside nbgate after this call")
        elif call is None and not chain:
            notes.append("no call in the journal wrote it")
        return FileLineage(
            path=name_of(path, self._policy),
            change=change,
            out_of_date=is_stale,
            edited=edited,
            note=", ".join(notes),
            writer=call,
        )

    def _writer(
        self, path: str, version: Fingerprint, before: int, run_id: str
    ) -> tuple[FileWrite | None, Record | None]:
        """The call that left this version, or else the file's last writer unless undone.

        `run_id` is that of the call which read it, if one did.
        """
        writes = [write for write in self._writes(path) if write.seq < before]
        same = [write for write in writes if write.fingerprint.matches(version)]
        for write in same or self._last(path, before, run_id):
            record = self._journal.calls.get(write.call_key)
            if record is None or (record.tool == "undo" and record.verdict is None):
                continue
            if applied_call(self._journal.calls, record).details.draft is None:
                return write, record
            # A review only passes on what a step of its draft wrote.
            self._reviews.setdefault(applied_call(self._journal.calls, record).run_id, record)
            if not same:
                return self._writer(path, write.fingerprint, write.seq, run_id)
        return None, None

    def _last(self, path: str, before: int, run_id: str) -> list[FileWrite]:
        """The last write that reached the real file, unless it deleted it or the run undid it."""
        writes = self._writes(path)
        # The undo that clears the way for a step to run again is journaled just after that step.
        following = [write for write in writes if write.seq > before][-1:]
        for write in (*following, *(write for write in writes if write.seq < before)):
            record = self._journal.calls.get(write.call_key)
            if record and record.tool == "undo" and record.run_id == run_id:
                return []
            if write.seq > before:
                continue
            if not (record and record.details.drafted):
                return [] if write.fingerprint.found is Found.NOTHING else [write]
        return []

    def _is_only_drafted(self, path: str) -> bool:
        records = (self._journal.calls.get(write.call_key) for write in self._writes(path))
        return all(record and record.details.drafted for record in records)

    def _was_left_out(self, write: FileWrite, record: Record) -> bool:
        """Whether a step wrote this in a draft, and neither the review nor an `apply` took it."""
        review = self._reviews.get(record.run_id)
        if review is None or not record.details.drafted:
            return False
        review = applied_call(self._journal.calls, review)
        with suppress(OSError):
            kept = self._change_store.change_set(review.key).load().staged
            later = (w for w in self._writes(write.path) if w.seq > write.seq)
            records = (self._journal.calls.get(each.call_key) for each in later)
            return any(entry.path == write.path for entry in kept) and not any(
                each and applied_call(self._journal.calls, each).key == review.key
                for each in records
            )
        return False

    def _call(
        self, write: FileWrite, record: Record, chain: tuple[_Step, ...]
    ) -> tuple[CallLineage, bool]:
        """The call with its sources, and whether any of those has changed."""
        reads = self._journal.files.reads(record.key)
        edits = any(r.kind is ReadKind.EDITED and r.path == write.path for r in reads or ())
        identity = (record.key, write.path if edits or write.origin else "")
        if known := self._traced.get(identity):
            again = {
                "sources": (),
                "notes": ("Its sources are shown above.",) if known[0].sources else (),
            }
            return known[0].model_copy(update=again), known[1]
        sources: list[FileLineage] = []
        if len(chain) >= MAX_DEPTH or len(self._traced) >= MAX_CALLS:
            notes = ["Its sources are not shown or checked, as the history is too long."]
        elif reads is None:
            notes = ["What it read was not recorded."]
        else:
            chain = (*chain, _Step(record.run_id, write.path, self._entries(record.key)))
            sources, notes = list(self._sources(write, reads, chain)), self._unknown(reads)
        sources.sort(key=lambda each: (not (each.change or each.out_of_date), each.writer is None))
        if (more := len(sources) - MAX_SOURCES) > 0:
            notes.append(f"It read {counted(more, 'more file')}.")
        is_stale = any(source.change or source.out_of_date for source in sources)
        if self._was_left_out(write, record):
            name = name_of(write.path, self._policy)
            notes.append(f"Its change to {name} was left out when the draft was reviewed.")
        self._traced[identity] = self._described(record, sources[:MAX_SOURCES], notes), is_stale
        return self._traced[identity]

    def _sources(
        self, write: FileWrite, reads: ReadSet, chain: tuple[_Step, ...]
    ) -> Iterator[FileLineage]:
        if write.origin:
            yield self._file(write.origin, write.fingerprint, write.seq, None, chain)
            return
        wanted = sorted(read for read in reads if self._is_source(read, write.path))
        own = staleness.RunWrites([step.entries for step in reversed(chain)])
        on_chain = {step.path for step in chain}
        found = [each for each in staleness.changed(wanted, own) if each.path not in on_chain]
        saved = {each.path: version for each in found if (version := self._saved_back(each, write))}
        changes = {
            each.path: change
            for each in found
            if each.path not in saved and (change := self._change(each))
        }
        files = {r.path: r for r in wanted if r.kind in (ReadKind.CONTENT, ReadKind.EDITED)}
        for path, read in files.items():
            version = saved.get(path, read.fingerprint)
            yield self._file(path, version, write.seq, changes.pop(path, None), chain)
        for path, change in changes.items():
            name = "." if path == str(self._policy.root) else name_of(path, self._policy)
            name += "/" if os.path.isdir(path) else ""
            yield FileLineage(path=name, change=change, note=_CHANGES[change])

    def _saved_back(self, changed: staleness.Changed, reader: FileWrite) -> Fingerprint | None:
        """The file's version, if a variable came from it and Python has only saved that back.

        The variable still carries the version that was loaded, though nothing is out of date.
        """
        path, read, now = changed
        for write in self._writes(path) if now.found is Found.FILE else ():
            if write.seq >= reader.seq or write.fingerprint.size != now.size:
                continue
            record = self._journal.calls.get(write.call_key)
            if record is None or not record.traits.keeps_variables:
                continue
            own = (r for r in self._journal.files.reads(record.key) or () if r.path == path)
            if any(each.fingerprint.matches(read.fingerprint) for each in own):
                now = now if now.digest else fingerprints.with_digest(path, now)
                if write.fingerprint.matches(now):
                    return now
        return None

    def _is_source(self, read: Read, written: str) -> bool:
        if read.kind is ReadKind.EDITED:
            return read.fingerprint.found is Found.FILE and os.path.realpath(read.path) == written
        is_untraced = read.kind is ReadKind.TREE and read.path in self._policy.folders
        is_library = read.path.endswith((".py", ".so")) and not self._policy.in_workspace(read.path)
        return not (is_library or "/.git/" in f"{read.path}/" or is_untraced)

    def _change(self, changed: staleness.Changed) -> SourceChange | None:
        path, read, now = changed
        if now.found is Found.NOTHING:
            # A later call has tidied it away or renamed it, which changes no result.
            last = self._writes(path)[:1]
            was_removed = bool(last) and last[0].fingerprint.found is Found.NOTHING
            return None if was_removed else SourceChange.GONE
        is_listed = read.kind is ReadKind.LISTING and path != read.path
        if is_listed or read.fingerprint.found is Found.NOTHING:
            return SourceChange.NEW
        return None if read.kind is ReadKind.STATUS else SourceChange.CHANGED

    def _unknown(self, reads: ReadSet) -> list[str]:
        notes = []
        if outside := sorted(read.path for read in reads if read.kind is ReadKind.OUTSIDE):
            notes.append(f"It also took data from {', '.join(outside)}, which cannot be checked.")
        if any(read.kind is ReadKind.TREE for read in reads):
            notes.append("Not all that it read is known.")
        return notes

    def _described(
        self, record: Record, sources: list[FileLineage], notes: list[str]
    ) -> CallLineage:
        maker = applied_call(self._journal.calls, record)
        if maker.inputs:
            notes = [*notes, f"It was also given {', '.join(maker.inputs)} by its caller."]
        main = maker.spec.main_argument if maker.spec and maker.traits.starts_program else None
        return CallLineage(
            key=maker.key,
            call_id=maker.call_id,
            tool=maker.tool,
            code=shortened(str(maker.arguments.get(main or "", maker.summary)), _MAX_CODE),
            created_at=maker.created_at,
            approval=self._approval(record, "applied" if maker.key != record.key else "approved"),
            run_name=maker.run_name,
            notebook=maker.caller.notebook,
            sources=tuple(sources),
            notes=tuple(notes),
        )

    def _approval(self, record: Record, verb: str) -> str:
        if record.decider is Decider.DRAFT and not record.details.drafted:
            return "approved as part of a task"  # Programs are paused, so it wrote directly.
        if record.decider is Decider.DRAFT:
            review = self._reviews.get(record.run_id) or next(iter(self._reviews.values()), None)
            return self._approval(review, verb) if review else "made in a draft"
        if record.decider is Decider.USER:
            return f"{verb} by {record.user or 'you'}"
        if record.decider is Decider.POLICY and record.rule:
            return f"allowed by the rule {record.rule}"
        return _APPROVALS.get(record.decider or Decider.POLICY, "stopped halfway")

    def _writes(self, path: str) -> list[FileWrite]:
        writes = [*self._journal.files.writes(path), *self._unindexed.get(path, ())]
        return sorted(writes, key=lambda write: -write.seq)

    @cached_property
    def _unindexed(self) -> dict[str, list[FileWrite]]:
        found: dict[str, list[FileWrite]] = {}
        for seq, key in self._journal.files.unindexed(str(self._policy.root)):
            for entry in self._entries(key):
                if not entry.in_place:
                    write = FileWrite(key, entry.path, fingerprints.of_node(entry.after), seq=seq)
                    found.setdefault(entry.path, []).append(write)
        return found

    def _entries(self, key: str) -> list[Entry]:
        with suppress(OSError):
            return self._change_store.change_set(key).load().seen_by_run
        return []
