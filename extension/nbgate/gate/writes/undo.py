"""The user's `undo` command: restore the files and rows that a call or a run changed, or some."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from nbgate.changes.change_set import ChangeSet
from nbgate.changes.change_store import ChangeStore
from nbgate.changes.drafts.stored import stored_step
from nbgate.changes.entries import CHANGED, Conflict, Entry
from nbgate.changes.partial_undo import UndoScope
from nbgate.changes.reversal import Made, reversal
from nbgate.core.draft import DraftFate
from nbgate.core.errors import ErrorCode, GateError, ToolError
from nbgate.core.record import Record
from nbgate.core.result import NO_DETAILS
from nbgate.core.text import one_line
from nbgate.core.verdict import Verdict
from nbgate.gate.call import outcomes
from nbgate.gate.call.call_reads import restored_writes
from nbgate.gate.call.intent import Intent, paths_of
from nbgate.gate.call.outcomes import CallOutcome
from nbgate.gate.writes.chosen_files import bound_in, named_paths
from nbgate.gate.writes.own_command import NOTHING, OwnCommand
from nbgate.gate.writes.reviewed_steps import ReviewedSteps
from nbgate.gate.writes.server_rows import restore_rows
from nbgate.journal.call_links import LinkKind
from nbgate.policy import Policy
from nbgate.tools.formatting import listed

_MAX_NAMED = 20
_IN_DRAFT = (
    "That call's changes went into a draft, and not to your files. `%tool review` can leave them "
    f"out, and a review that has applied them is undone as one call. {NOTHING}"
)


class Undo(OwnCommand):
    """Runs one `undo`. What it leaves in effect can be undone later."""

    doing = "undoing"
    since = "that call"
    _scope: UndoScope
    _records: Sequence[Record]
    _store: ChangeStore
    _with_rows: list[ChangeSet]
    """The calls whose rows on a server it restores."""
    _undone: list[str]
    """The keys of the calls whose files it restores."""
    _marked: dict[str, list[Entry]]
    """The changes that it takes back, by the keys of those calls and of their drafts' steps."""

    def _targets(self, policy: Policy) -> list[Record]:
        """By default, the latest call that has not been undone."""
        if not self._arguments.get("call_id"):
            return self._in_effect(self._arguments.get("run"), policy)
        named = self._named_call()
        if _is_drafted(named):
            raise GateError(ErrorCode.CONFLICT, _IN_DRAFT)
        details = named.result.details if named.result else NO_DETAILS
        if details.wrote_directly and details.draft is not DraftFate.DISCARDED:
            return self._task(named, details.steps)
        return [named]

    def _task(self, review: Record, steps: Sequence[str]) -> list[Record]:
        """The calls of a task that wrote directly. Its draft may have begun in an earlier run."""
        policy = self._workspaces.policy(review.caller)
        change_sets = list(map(self._workspaces.change_store(policy).change_set, steps))
        # A step that has run again is needed too, since its undo starts from what it wrote.
        rewound = {key for each in change_sets if each.is_in_effect for key in each.undoes}
        keys = (each.key for each in change_sets if each.is_in_effect or each.key in rewound)
        # In the steps' order, since a call is journaled before the undo that clears its way.
        found = [record for record in map(self._calls.get, keys) if record]
        try:
            others = self._in_effect(review.run_id, policy)
        except GateError as error:
            if not found or error.code is not ErrorCode.NOT_FOUND:
                raise
            others = []
        own = {record.key for record in found}
        others = [record for record in others if record.key not in own]
        earlier = [record for record in others if record.created_at < review.created_at]
        return [*earlier, *found, *others[len(earlier) :]]

    def _in_effect(self, run: str | None, policy: Policy) -> list[Record]:
        """All such calls of a run, or with no run the latest one."""
        change_store = self._workspaces.change_store(policy)
        found: list[Record] = []
        lasting: Record | None = None
        for record in self._with_effects(policy, run):
            change_set = change_store.change_set(record.key)
            if run and record.result and record.result.details.wrote_directly:
                continue  # This review only took back some of the run's own changes.
            if record.status.final and change_set.is_in_effect and (run or not change_set.undoes):
                found.append(record)
                if not run:
                    break
            elif _is_drafted(record):
                if not run and stored_step(change_store.folder, record.key):
                    raise GateError(ErrorCode.CONFLICT, _IN_DRAFT)
            elif record.status.final and not (change_set.load().made or change_set.undoable_rows):
                lasting = lasting or record
        if lasting and not run:
            raise GateError(ErrorCode.CONFLICT, _cannot_undo_latest(lasting, found))
        if not found:
            where = f"The run {one_line(run, 80)}" if run else "This workspace"
            raise GateError(ErrorCode.NOT_FOUND, f"{where} has no change to undo.")
        return found[::-1]

    def _with_effects(self, policy: Policy, run: str | None) -> Iterator[Record]:
        """Newest first."""
        yield from self._calls.with_effects(str(policy.root), run)

    def _entries(
        self, records: Sequence[Record], store: ChangeStore, into: ChangeSet, policy: Policy
    ) -> list[Entry]:
        self._records, self._store = records, store
        change_sets = [store.change_set(record.key).load() for record in records]
        # A call that is named may be undone again, if its changes have come back some other way.
        done = [Made(each.contents, each.in_effect() or each.made) for each in change_sets]
        names, skips = self._named_paths(), bool(self._arguments.get("skip_changed"))
        is_named = bool(self._arguments.get("call_id"))
        with_rows = (c for c in change_sets if c.rows_in_effect() or (is_named and c.undoable_rows))
        self._with_rows = [] if names else list(with_rows)
        if not (any(call.made for call in done) or self._with_rows):
            rows = change_sets[-1].made_rows
            if rows and rows.obstacle:
                raise ToolError(f"That call cannot be undone: {rows.obstacle}.")
            raise ToolError("That call made no change to files that nbgate tracked.")
        together = [g for call in done if names or skips for g in bound_in(call.made, policy)]
        scope = self._scope = UndoScope(done, together)
        if names:
            own = self._workspaces.policy(self._state.record.caller)
            which = "run" if self._arguments.get("run") else "call"
            missing = f"That {which} has no change at {{}} to undo. {NOTHING}"
            scope.narrow(named_paths(scope.paths, names, own, missing))
        if skips:
            scope.skip_conflicts(into, policy.folders)
        first, *others = change_sets
        if not (others or scope.skipped) and scope.done[0].made == first.made:
            # With all of one call, nothing needs the files of a renamed folder one by one.
            whole = Made(first.contents, [*first.written, *first.applied])
            return reversal([whole], into, policy.folders)
        return reversal(scope.done, into, policy.folders)

    def _way_past(self, conflict: Conflict) -> str:
        if self._arguments.get("skip_changed") or not self._scope.has_more_than(conflict.path):
            return ""
        return "To restore the other files, add `--skip-changed`, or `skip_changed=True` in Python."

    def _has_rows(self) -> bool:
        return bool(self._with_rows)

    def _change_rows(self, change_set: ChangeSet, policy: Policy) -> list[str]:
        try:
            lines = restore_rows(policy, self._with_rows, change_set, self._job.cancellation)
        except GateError as conflict:
            if not (self._arguments.get("skip_changed") and change_set.staged):
                raise
            self._with_rows = []
            return [f"NOT undone: {conflict.message.removesuffix(NOTHING)}".strip()]
        change_set.mark_as_undoing({}, [each.key for each in self._with_rows])
        return lines

    def _nothing_to_do(self, policy: Policy) -> CallOutcome:
        if not self._scope.skipped:
            return super()._nothing_to_do(policy)
        said = [*_skipped(self._scope.skipped, policy), NOTHING]
        return outcomes.not_done("\n".join(said), ErrorCode.CONFLICT)

    def _refusal(
        self, change_set: ChangeSet, verdict: Verdict, policy: Policy
    ) -> CallOutcome | None:
        if all(map(change_set.can_undo, change_set.staged)):
            return None
        return outcomes.not_done(
            "There is no room to keep what this would remove, so it could not be brought back. "
            "Raise `undo_mb` under `[changes]`, make room on the store's disk, or remove the "
            f"files yourself. {NOTHING}",
            ErrorCode.TOOL_FAILED,
        )

    def _prepare(self, record: Record, change_set: ChangeSet, policy: Policy) -> tuple[str, ...]:
        steps = ReviewedSteps(self._journal, self._store)
        self._undone, self._marked = [], {}
        for call, done in zip(self._records, self._scope.done, strict=True):
            if done.made:
                self._undone.append(call.key)
                for key, entries in steps.undone_with(call, done.made).items():
                    self._marked[key] = [*self._marked.get(key, ()), *entries]
                self._marked[call.key] = done.made
        with_rows = [each.key for each in self._with_rows]
        Intent(paths_of(self._marked), with_rows, LinkKind.UNDO, self._undone).note(change_set)
        return _skipped(self._scope.skipped, policy)

    def _conclude(self, record: Record, change_set: ChangeSet) -> None:
        with_rows = [each.key for each in self._with_rows]
        change_set.mark_as_undoing(self._marked, with_rows)
        files, key = self._journal.files, self._state.record.key
        self._journal.links.save(key, LinkKind.UNDO, dict.fromkeys([*self._undone, *with_rows]))
        files.save(key, frozenset(), restored_writes(files, key, change_set.made))


def _is_drafted(record: Record) -> bool:
    return record.result is not None and record.result.details.drafted


def _skipped(conflicts: Sequence[Conflict], policy: Policy) -> tuple[str, ...]:
    """A sentence for each reason, with the files that it holds for."""
    names = defaultdict(list)
    for conflict in conflicts:
        why = "has changed since it was written" if conflict.why == CHANGED else conflict.why
        names[why].append(policy.display(conflict.path))
    return tuple(
        f"NOT undone: {listed(each, _MAX_NAMED)}{', each of which' if each[1:] else ''} {why}."
        for why, each in names.items()
    )


def _cannot_undo_latest(latest: Record, earlier: Sequence[Record]) -> str:
    """The error when the latest effect cannot be undone. Skipping it would surprise the user."""
    said = (
        f"The latest effect is not one that undo can take back: {one_line(latest.summary, 200)} "
        f"({latest.tool}, call {latest.call_id}). {NOTHING}"
    )
    for record in earlier:
        said += (
            f" The last call that can be undone is {record.call_id}: "
            f"{one_line(record.summary, 200)}. Give that id to undo it."
        )
    return said
