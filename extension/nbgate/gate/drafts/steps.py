"""The calls that made a draft: what policy says of their net change, and what they read."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence

from nbgate.changes.change_store import ChangeStore
from nbgate.changes.drafts.draft import Step
from nbgate.changes.entries import folders_above
from nbgate.changes.reads import staleness
from nbgate.core.action import Action
from nbgate.core.draft import REVIEW, DraftStep
from nbgate.core.enums import Decision
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.reads import ReadKind
from nbgate.core.record import Record
from nbgate.core.text import one_line
from nbgate.core.verdict import Verdict
from nbgate.gate.call.titles import distinct_titles
from nbgate.journal import Journal
from nbgate.policy import Policy
from nbgate.tools.change_actions import name_of
from nbgate.tools.formatting import listed

_MAX_SUMMARY = 160


class DraftSteps:
    """A draft's steps with their records in the journal.

    A `count` or `position` includes every step. A `number` is what the card shows, and skips each
    undo that only cleared the way for a step to run again. Both start from 1.
    """

    def __init__(self, steps: Sequence[Step], journal: Journal, store: ChangeStore) -> None:
        self._steps, self._journal, self._store = list(steps), journal, store
        self._records = [journal.calls.get(step.key) for step in steps]
        known = [record for record in self._records if record and record.spec]
        if not known:
            # Its steps only take back earlier calls, which changed nothing when they ran again.
            undone = (key for step in steps for key in store.change_set(step.key).undoes)
            known = [record for record in map(journal.calls.get, undone) if record and record.spec]
        if not known:
            message = "The journal no longer has the calls of this draft, so it cannot be judged."
            raise GateError(ErrorCode.NOT_FOUND, message)
        self.last: Record = known[-1]
        self.keys = [step.key for step in steps]
        listed_steps = [n for n, key in enumerate(self.keys, 1) if not store.change_set(key).undoes]
        self._positions = listed_steps or [len(steps)]
        """For each number, its step's position."""

    def number_at(self, position: int) -> int:
        """An undo has the number of the step that follows it."""
        return min(bisect_left(self._positions, position) + 1, len(self._positions))

    def count_through(self, number: int) -> int:
        """How many steps the draft has as of this number. The last one includes them all."""
        return self._positions[number - 1] if number < len(self._positions) else len(self._steps)

    def numbers_after(self, count: int) -> range:
        """The numbers of the steps that come after the first `count`."""
        return range(self.number_at(count) + 1, len(self._positions) + 1)

    def for_card(self) -> tuple[DraftStep, ...]:
        pairs = [(self._steps[n - 1], self._records[n - 1]) for n in self._positions]
        own = [record for step, record in pairs if record and not step.was_left_out]
        titles = dict(zip((record.key for record in own), distinct_titles(own), strict=True))
        return tuple(
            _listed(record, titles.get(step.key, "Changes left out earlier"))
            for step, record in pairs
        )

    def not_repeated(self) -> list[Record]:
        """The earlier calls that were taken back to run again, and that no step here repeats."""
        taken_back = self._taken_back(len(self._steps))
        repeated = {r.request_digest for r in self._records if r and r.key not in taken_back}
        calls = (key for key in taken_back if not self._store.change_set(key).undoes)
        records = filter(None, map(self._journal.calls.get, calls))
        missing = (record for record in records if record.request_digest not in repeated)
        return sorted(missing, key=lambda record: record.created_at)

    def corrections_before(self, calls: Sequence[Record]) -> list[str]:
        """The reasons with which the user had rejected the draft when these calls were made."""
        reviews = self._journal.calls.of_tool(REVIEW, self.last.run_name or "", self.last.workspace)
        return [
            review.reason
            for review in reversed(reviews)
            if review.details.has_reason
            and any(c.run_id == review.run_id and c.created_at > review.created_at for c in calls)
        ]

    def touching(self, count: int) -> dict[str, list[int]]:
        """For each path, the positions of those of the first `count` steps that changed it."""
        found = defaultdict(list)
        for position, step in enumerate(self._steps[:count], 1):
            for entry in step.entries:
                found[entry.path].append(position)
        return found

    def verdict(self, changes: Sequence[Action], policy: Policy) -> Verdict:
        """Judge each change as one by every call that had a part in it, since rules name tools."""
        touching, actions = self.touching(len(self._steps)), defaultdict[int, list[Action]](list)
        for action in changes:
            for position in touching.get(action.subject) or [len(self._steps)]:
                actions[position].append(action)
        verdicts = [self._judged(position, own, policy) for position, own in actions.items()]
        if not verdicts:
            return self._judged(len(self._steps), [], policy, only_dates=True)
        strictest = max(verdicts, key=lambda verdict: verdict.decision.rank)
        findings = {(f.action, f.decision): f for v in verdicts for f in v.findings}
        risk = max(verdict.risk for verdict in verdicts)
        update = {"findings": tuple(findings.values()), "risk": risk, "permits": ()}
        return strictest.model_copy(update=update)

    def changed_inputs(self, count: int, policy: Policy) -> Iterator[str]:
        """A warning for each real file that a step read, and that has changed since."""
        drafted, readers = self.touching(len(self._steps)).keys(), defaultdict(list)
        taken_back = self._taken_back(count)
        for position, key in enumerate(self.keys[:count], 1):
            if key in taken_back:
                continue
            reads = (
                read
                for read in self._journal.files.reads(key) or ()
                if read.kind is ReadKind.CONTENT
                and drafted.isdisjoint((read.path, *folders_above(read.path)))
            )
            for changed in staleness.changed(reads):
                readers[changed.path].append(f"step {self.number_at(position)}")
        for path, steps in readers.items():
            yield f"{name_of(path, policy)} has changed since {listed(steps, 5)} read it."

    def _taken_back(self, count: int) -> set[str]:
        """The steps that one of the first `count` has undone, so that they could run again."""
        taken_back = set[str]()
        for key in reversed(self.keys[:count]):
            if key not in taken_back:
                taken_back.update(self._store.change_set(key).undoes)
        return taken_back

    def _judged(
        self, position: int, actions: Sequence[Action], policy: Policy, *, only_dates: bool = False
    ) -> Verdict:
        step, own = self._steps[position - 1], self._records[position - 1]
        record = own if own and own.spec and not step.was_left_out else self.last
        assert record.spec is not None
        verdict = policy.judge(record.call, record.spec, actions)
        # A rule for its command, or a person, allowed the step when it was made.
        was_allowed = not step.needs_review and record.policy_version == policy.version
        if only_dates or (verdict.decision is Decision.ASK and was_allowed):
            allowed = {"decision": Decision.ALLOW, "reason": record.reason, "findings": ()}
            return verdict.model_copy(update=allowed)
        return verdict


def _listed(record: Record | None, summary: str) -> DraftStep:
    return DraftStep(
        call_id=record.call_id if record else "",
        tool=record.tool if record else "",
        summary=one_line(summary, _MAX_SUMMARY),
    )
