"""The user's `apply` command: make the changes that a call has kept, or some of them."""

from collections.abc import Sequence

from nbgate.changes.apply.conflicts import fitted
from nbgate.changes.change_set import ChangeSet
from nbgate.changes.change_store import ChangeStore
from nbgate.changes.entries import Conflict, Entry
from nbgate.changes.reads import staleness
from nbgate.changes.reversal import Made, reversal
from nbgate.changes.subset import subset
from nbgate.core.action import Action
from nbgate.core.errors import ToolError
from nbgate.core.reads import ReadKind
from nbgate.core.record import Record
from nbgate.core.verdict import Verdict
from nbgate.gate.approval.authorize import authorize
from nbgate.gate.call import read_messages
from nbgate.gate.call.call_reads import file_writes
from nbgate.gate.call.intent import Intent, paths_of
from nbgate.gate.call.outcomes import CallOutcome, Next
from nbgate.gate.registry.plugins import check_usable
from nbgate.gate.runs.run_state import RunTurn
from nbgate.gate.writes.chosen_files import bound_in, named_paths
from nbgate.gate.writes.losses import Losses
from nbgate.gate.writes.own_command import NOTHING, OwnCommand
from nbgate.journal.call_links import LinkKind
from nbgate.journal.calls import applied_call
from nbgate.policy import Policy
from nbgate.tools.base import PlanContext
from nbgate.tools.formatting import counted


class Apply(OwnCommand):
    """Runs one `apply`. In a named run, it stands in for the step whose changes it applies."""

    doing = "applying"
    since = "that call began"

    def _targets(self, policy: Policy) -> list[Record]:
        return [applied_call(self._calls, self._named_call())]

    def _done_before(self, record: Record) -> Record | None:
        """The same apply in an earlier pass of the run, if its files are as the run left them."""
        history, paths = self._job.run.history, self._named_paths()
        if history is None or record.place is None:
            return None
        for line in reversed(
            history.slots.get((record.request_digest, record.place.occurrence), ())
        ):
            earlier = (
                history.record(line) if line.tool == "apply" and line.effects_started else None
            )
            if earlier is None or (earlier.arguments.get("paths") or []) != paths:
                continue
            if applied_call(self._calls, earlier).key == record.key and not any(
                history.altered(line)
            ):
                self._state.join_run(RunTurn(record.place.step, record.place.occurrence))
                return earlier
        return None

    def _entries(
        self, records: Sequence[Record], store: ChangeStore, into: ChangeSet, policy: Policy
    ) -> list[Entry]:
        kept = store.change_set(records[0].key).load()
        if _wrote_directly(records[0]) and (taken_back := kept.in_effect()):
            return self._chosen(reversal([Made(kept.contents, taken_back)], into), policy)
        if not kept.staged or store.has_expired(kept.key):
            raise ToolError(f"That call has no unapplied changes. {_why_none(records[0], store)}")
        entries = self._chosen(kept.staged, policy)
        for each in entries:
            into.contents.borrow(kept.contents, each.after)
        try:
            fitted(entries, skip_done=True)
        except Conflict as conflict:
            entry = next((e for e in entries if e.path == conflict.path), None)
            if copy := entry and kept.contents.of(entry.after):
                why = f"has changed since that call began. The call's version is in {copy}"
                raise Conflict(conflict.path, why) from None
            raise
        return entries

    def _chosen(self, entries: list[Entry], policy: Policy) -> list[Entry]:
        if not (names := self._named_paths()):
            return entries
        own = self._workspaces.policy(self._state.record.caller)
        missing = f"That call has no change at {{}} to apply. {NOTHING}"
        paths = named_paths([entry.path for entry in entries], names, own, missing)
        return subset(entries, paths, bound_in(entries, policy))

    def _actions(self, context: PlanContext) -> list[Action]:
        losses = Losses(context, self._job.cancellation)
        return losses.actions(context.change_set.staged, context.policy)

    def _refusal(
        self, change_set: ChangeSet, verdict: Verdict, policy: Policy
    ) -> CallOutcome | None:
        check_usable(self._plugins, policy)
        # The user's command is the approval, so only a deny rule can stop it.
        return authorize(lambda: verdict, lambda _: Next.PROCEED, if_denied=NOTHING)

    def _prepare(self, record: Record, change_set: ChangeSet, policy: Policy) -> tuple[str, ...]:
        if record.run_name is not None and record.place is not None:
            # The step is now done, so a replay must not repeat its effect.
            self._state.stand_in_for(record, record.place)
        undone = {record.key: change_set.staged} if _wrote_directly(record) else {}
        Intent(paths_of(undone), link=LinkKind.APPLY, linked=[record.key]).note(change_set)
        written = {entry.path for entry in change_set.staged}
        reads = self._journal.files.reads(record.key) or ()
        opened = (
            read for read in reads if read.kind is ReadKind.CONTENT and read.path not in written
        )
        own = staleness.RunWrites([change_set.store.change_set(record.key).load().made])
        if not (changed := staleness.changed(opened, own)):
            return ()
        names = read_messages.described(changed, policy)
        return (
            f"These changes may be out of date. What that call read has changed since: {names}.",
        )

    def _conclude(self, record: Record, change_set: ChangeSet) -> None:
        """Journal the files that were written. An apply takes over the reads of its call."""
        files, key = self._journal.files, self._state.record.key
        reads, tainted = files.reads(record.key), self._journal.runs.state(record.run_id).tainted
        writes = file_writes(files, key, change_set, reads or frozenset(), tainted=tainted)
        files.save(key, reads, writes, files.computed(record.key))
        self._journal.links.save(key, LinkKind.APPLY, [record.key])
        if _wrote_directly(record):
            change_set.mark_as_undoing({record.key: change_set.made})


def _wrote_directly(record: Record) -> bool:
    """Whether it is a review that took changes back, where another would have left them out."""
    return record.result is not None and record.result.details.wrote_directly


def _why_none(record: Record, store: ChangeStore) -> str:
    result = record.result
    if result and result.details.write_refused:
        return (
            "Its program was paused at a write that was then refused, so that write never "
            "happened and there was nothing to keep. Run the call again to make it."
        )
    if result and result.ok and not result.details.in_part:
        return "It made all of its changes." if result.changes else "It changed no files."
    days = counted(round(store.keep_seconds / 86_400), "day")
    return f"Any that it had were kept for {days}, unless the store needed the room."
