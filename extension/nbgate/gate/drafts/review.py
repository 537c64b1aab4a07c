"""Review a draft. The review is journaled as a call, so one undo takes back what it applied."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from nbgate.changes.drafts.draft import count_calls
from nbgate.changes.entries import Conflict, Entry
from nbgate.core import progress
from nbgate.core.confirmation import Answer
from nbgate.core.draft import REVIEW, DraftFate
from nbgate.core.enums import Decider, Decision, Effect, Risk
from nbgate.core.errors import GateError
from nbgate.core.events import Finished
from nbgate.core.lifecycle import Status
from nbgate.core.messages import DISCARDED
from nbgate.core.result import Result, ResultDetails
from nbgate.core.tool import ToolSpec
from nbgate.core.verdict import Verdict
from nbgate.gate.approval.requests import ApprovalRequests
from nbgate.gate.call import outcomes
from nbgate.gate.call.call_reads import restored_writes
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.evaluation import Evaluation
from nbgate.gate.call.intent import Intent
from nbgate.gate.call.job import Job
from nbgate.gate.call.outcomes import CallOutcome
from nbgate.gate.drafts import messages
from nbgate.gate.drafts.card import ReviewCard
from nbgate.gate.drafts.direct_proposal import DirectProposal
from nbgate.gate.drafts.private_proposal import PrivateProposal
from nbgate.gate.drafts.proposal import Caveats, Proposal
from nbgate.gate.drafts.steps import DraftSteps
from nbgate.gate.registry.plan_contexts import PlanContexts
from nbgate.gate.registry.plugins import Plugins, check_usable
from nbgate.gate.runs.run_draft import RunDraft
from nbgate.gate.workspaces import Workspaces
from nbgate.gate.writes.change_policy import trimmed
from nbgate.gate.writes.change_report import ChangeReport
from nbgate.gate.writes.chosen_files import approved_entries
from nbgate.gate.writes.losses import Losses
from nbgate.journal import Journal
from nbgate.policy import Policy
from nbgate.tools.base import Outcome
from nbgate.tools.change_actions import changes_of

_SPEC = ToolSpec(
    name=REVIEW, description="", input_schema={}, risk=Risk.L1, effect=Effect.NON_IDEMPOTENT
)


@dataclass(frozen=True)
class ReviewResources:
    """The parts of a gate that a review uses."""

    journal: Journal
    workspaces: Workspaces
    contexts: PlanContexts
    plugins: Plugins


class DraftReview:
    """Takes one draft from its net change to a result. It asks unless policy allows it all."""

    def __init__(
        self,
        resources: ReviewResources,
        run_draft: RunDraft,
        job: Job,
        state: CallState,
        approvals: ApprovalRequests,
    ) -> None:
        """`state` is the review's own. `job` may be that of the call which has raised it."""
        self._resources, self._run_draft, self._draft = resources, run_draft, run_draft.draft
        self._job, self._state, self._approvals = job, state, approvals
        self._report = ChangeReport()

    def run(self, *, always_ask: bool) -> Finished:
        with self._run_draft.reviewing(self._job.cancellation):
            if not self._draft.has_news:
                return Finished(result=self._run_draft.outcome or self._nothing())
            state, is_direct = self._state, self._draft.owner.is_direct
            state.describe_review(self._draft.owner, _SPEC, self._title())
            try:
                end = self._review(always_ask)
            except GateError as error:
                end = outcomes.failed(error)
            except Conflict as conflict:
                end = outcomes.in_conflict(conflict, self._policy(), "the draft changed it")
            except OSError as error:
                end = outcomes.not_written(error, self._policy())
            except Exception:
                state.log_exception("Internal error")
                end = outcomes.broke(state.record.call_id, started=state.record.effects_started)
            if end.outcome.details.draft is None:
                end = self._unsettled(end)
            end = outcomes.with_details(end, wrote_directly=is_direct)
            result = state.finish(self._report.describe(state, end, ran=not is_direct))
            if result.details.draft is not DraftFate.KEPT:
                self._run_draft.outcome = result
                try:
                    self._draft.clear()
                except OSError:
                    state.log_exception("A draft was not removed after its review")
            return self._finished(result)

    def _review(self, always_ask: bool) -> CallOutcome:
        draft, state, policy = self._draft, self._state, self._policy()
        store = self._resources.workspaces.change_store(policy)
        steps = self._steps = DraftSteps(draft.steps, self._resources.journal, store)
        change_set = store.change_set(state.record.key)
        # As a step's call, so that the diff hides what policy hid from that.
        context = self._resources.contexts.build(
            steps.last.call, steps.last.spec or _SPEC, policy, change_set
        )
        self._change_set, self._context = change_set, context
        draft.note_review(state.record.key)
        self._losses = Losses(context, self._job.cancellation)
        state.privacy_guard.use(context, self._job.cancellation)
        kind = DirectProposal if draft.owner.is_direct else PrivateProposal
        proposal: Proposal = kind(draft, change_set, policy, state.start_effects)
        card = ReviewCard(draft.owner, steps, state, self._report)
        while True:
            self._report.close()
            caveats = self._stage(proposal, card.shown)
            if not change_set.staged and card.shown == len(draft.steps):
                state.start(has_effects=False, is_brief=False)
                return _ended(DraftFate.EMPTY, "\n".join([*caveats.warnings, messages.NO_CHANGE]))
            verdict = self._judge(change_set.staged)
            may_skip = not (always_ask or card.is_needed or caveats.unticked)
            if verdict.decision is Decision.ALLOW and may_skip:
                state.set_decision(verdict.decider, verdict.reason)
                reply: Answer | CallOutcome | None = None
            else:
                reply = self._ask(card, caveats, verdict)
            if isinstance(reply, CallOutcome):
                answer = self._approvals.answer
                if answer and answer.show_step:
                    card.show_step(answer.show_step)
                    continue
                if not (answer and answer.discard):
                    return reply
            if end := self._carry_out(proposal, card, reply):
                return end

    def _stage(self, proposal: Proposal, steps: int) -> Caveats:
        try:
            with progress.step("staging"), progress.interruptible():
                return proposal.stage(steps)
        except progress.Interrupted:
            self._change_set.discard()
            self._change_set.close()
            raise

    def _ask(self, card: ReviewCard, caveats: Caveats, verdict: Verdict) -> Answer | CallOutcome:
        policy = self._policy()
        question, diff_task = card.question(caveats, verdict, policy)
        return self._approvals.ask(question, policy, diff_task=diff_task)

    def _carry_out(
        self, proposal: Proposal, card: ReviewCard, reply: Answer | CallOutcome | None
    ) -> CallOutcome | None:
        """`reply` is a refusal only for a discard. None if the person must be asked again."""
        offered, policy = list(self._change_set.staged), self._policy()
        chosen = [] if isinstance(reply, CallOutcome) else offered
        if isinstance(reply, Answer) and reply.only is not None:
            chosen = approved_entries(offered, reply.only, policy)
        card.keep_choice(offered, chosen)
        if chosen and not self._draft.owner.is_direct:
            if (verdict := self._judge(chosen)).decision is Decision.DENY:
                card.ask_again(f"policy denies some of it. {verdict.reason}")
                return None
            if reply is not None and card.has_new_inputs(policy):
                card.ask_again("a file that a step read has changed.")
                return None
        self._report.close()
        self._note_intent(card.shown, is_whole=len(chosen) == len(offered), reply=reply)
        try:
            with progress.step("applying"), progress.interruptible():
                self._change_set.is_guarded = policy.folder_renames.is_guarded
                proposal.accept(chosen)
        except Conflict as conflict:
            if conflict.is_final:
                raise
            self._state.settle_effects(happened=False)
            said = outcomes.in_conflict(conflict, policy, "this card was raised").outcome.text
            card.ask_again(said)
            return None
        if not self._state.record.effects_started:
            self._state.start(has_effects=False, is_brief=False)
        self._index()
        end = self._settled(offered, chosen, card.shown, reply, policy)
        keys = tuple(self._steps.keys)
        return outcomes.with_details(end, steps=keys[: card.shown], later_steps=keys[card.shown :])

    def _note_intent(
        self, shown: int, *, is_whole: bool, reply: Answer | CallOutcome | None
    ) -> None:
        fate = DraftFate.APPLIED if is_whole else DraftFate.PARTLY_APPLIED
        if isinstance(reply, CallOutcome):
            fate = DraftFate.DISCARDED
        if shown < len(self._draft.steps):
            fate = DraftFate.KEPT  # Until the review has ended, only the draft has the later steps.
        keys = list(self._steps.keys)
        details = {
            "draft": fate,
            "in_part": fate is DraftFate.PARTLY_APPLIED,
            "steps": keys[:shown],
            "later_steps": keys[shown:],
            "wrote_directly": self._draft.owner.is_direct,
        }
        Intent(details=details).note(self._change_set)

    def _settled(
        self,
        offered: Sequence[Entry],
        chosen: Sequence[Entry],
        shown: int,
        reply: Answer | CallOutcome | None,
        policy: Policy,
    ) -> CallOutcome:
        is_direct, taken = self._draft.owner.is_direct, {entry.path for entry in chosen}
        unticked = [entry for entry in offered if entry.path not in taken]
        others = changes_of(unticked if is_direct else self._change_set.staged, policy)
        fate = DraftFate.PARTLY_APPLIED if others else DraftFate.APPLIED
        fate = DraftFate.DISCARDED if isinstance(reply, CallOutcome) else fate
        later = self._steps.numbers_after(shown)
        left_out = [change.path for change in (changes_of(unticked, policy) if later else others)]
        text = messages.ended(fate, left_out, later, is_direct)
        if fate is not DraftFate.DISCARDED:
            return _ended(fate, text)
        end = outcomes.refused(text, Decider.USER)
        return outcomes.with_details(replace(end, reason=DISCARDED), draft=fate)

    def _unsettled(self, refused: CallOutcome) -> CallOutcome:
        """The draft stays, so the review's own copy of its changes can go."""
        self._report.close()
        if evaluation := self._report.evaluation:
            change_set = evaluation.context.change_set
            self._state.settle_effects(happened=bool(change_set.applied))
            with suppress(OSError):
                change_set.discard()
        text = messages.kept(refused, self._draft.owner.is_direct)
        end = replace(refused, outcome=replace(refused.outcome, text=text))
        answer = self._approvals.answer
        has_reason = bool(
            answer and not answer.approved and answer.reason.strip() and not answer.stop
        )
        return outcomes.with_details(end, draft=DraftFate.KEPT, has_reason=has_reason)

    def _judge(self, entries: Sequence[Entry]) -> Verdict:
        policy, state = self._policy(), self._state
        check_usable(self._resources.plugins, policy)
        verdict = self._steps.verdict(self._losses.actions(entries, policy), policy)
        state.set_verdict(trimmed(verdict))
        self._report.evaluation = Evaluation(self._context, trimmed(verdict), None)
        return verdict

    def _index(self) -> None:
        """Journal the files that changed. Each keeps the taint that its step gave it."""
        files, key = self._resources.journal.files, self._state.record.key
        with suppress(GateError):
            files.save(key, frozenset(), restored_writes(files, key, self._change_set.made))

    def _finished(self, result: Result) -> Finished:
        finished, owner = self._report.finished(self._state, result), self._draft.owner
        if result.details.draft is DraftFate.KEPT:
            hint = "To review it again: %tool review"
        elif owner.is_direct and result.details.draft is not DraftFate.DISCARDED:
            hint = f"To undo the whole task: %tool undo {result.call_id}"
            if result.details.in_part:
                hint += f"\nTo bring back the other changes: %tool apply {result.call_id}"
        else:
            return finished
        return finished.model_copy(update={"undo_hint": hint})

    def _policy(self) -> Policy:
        policy = self._resources.workspaces.policy(self._draft.owner.caller)
        self._state.use_policy(policy)
        return policy

    def _title(self) -> str:
        steps = count_calls(self._draft.steps, self._draft.home)
        return messages.title(self._draft.owner, steps)

    def _nothing(self) -> Result:
        """It is not journaled, since nothing happened."""
        record, details = self._state.record, ResultDetails(draft=DraftFate.EMPTY)
        ids = {"call_id": record.call_id, "trace_id": record.trace_id}
        return Result(
            **ids, tool=REVIEW, status=Status.OK, text=messages.NO_CHANGE, details=details
        )


def _ended(fate: DraftFate, text: str) -> CallOutcome:
    details = ResultDetails(draft=fate, in_part=fate is DraftFate.PARTLY_APPLIED)
    return outcomes.of_outcome(Outcome(text, details=details))
