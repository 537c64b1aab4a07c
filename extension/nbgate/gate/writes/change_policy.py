"""Judge the changes that a call has really made, or is about to make."""

from collections.abc import Sequence
from dataclasses import replace

from nbgate.core.action import Action, Loss, WriteKind
from nbgate.core.confirmation import Question, QuestionKind
from nbgate.core.enums import Decider, Decision, Risk
from nbgate.core.reads import digest_of
from nbgate.core.verdict import Finding, Verdict
from nbgate.gate.approval import questions
from nbgate.gate.approval.coverage import ApprovalCoverage
from nbgate.gate.approval.questions import Approval
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.evaluation import Evaluation
from nbgate.gate.registry.plugins import Plugins, check_usable
from nbgate.gate.writes.changed_inputs import ChangedInputs
from nbgate.policy import Policy
from nbgate.policy.judging.judge import Judge
from nbgate.tools.base import Preview
from nbgate.tools.change_actions import losing

MAX_FINDINGS = 200
"""How many findings are shown and journaled, the gravest first. Every path is still judged."""

DATE_DENIED = "policy denies changes there"

_MAX_PERMITS = 20


class ChangePolicy:
    """Judges a running call's file changes, counting the approvals that it has already had."""

    def __init__(
        self, plugins: Plugins, state: CallState, evaluation: Evaluation, approved: Approval | None
    ):
        """`approved` is the approval that the call got before it ran, if any."""
        self.evaluation = evaluation
        self.coverage = ApprovalCoverage()
        self.inputs = ChangedInputs(state, evaluation)
        self.needs_every_path = plugins.judge_calls
        """Whether a sample of a renamed folder will not do, since a plugin sees the findings."""
        self._plugins = plugins
        self._state = state
        as_written = evaluation.plan.as_written if evaluation.plan else ()
        self._command_actions: Sequence[Action] = [losing(a, Loss.JUDGED_LATER) for a in as_written]
        if approved is not None:
            self.coverage.take_approval(approved.shown, approved.shown.findings, approved.by)

    def policy(self) -> Policy:
        """The current policy, loaded again since the program may have run for hours."""
        policy = self._state.policy()
        check_usable(self._plugins, policy)
        return policy

    def judge(self, actions: Sequence[Action], policy: Policy) -> Verdict:
        """The verdict on `actions`. If it asks, it lists only findings that no approval covers."""
        call, spec = self._state.call, self.evaluation.context.spec
        judge = policy.judge_of(call, spec)
        verdict = judge.verdict(actions, with_offers=False)
        if verdict.decision is Decision.ASK:
            self._cover_if_command_allowed(policy)
            verdict = self._without_approved(verdict, judge)
        if verdict.decision is Decision.DENY:
            return verdict
        tightened, _ = self._plugins.tighten(call, verdict, self._state.log_exception)
        is_old = (
            tightened.decision is Decision.ASK
            and set(tightened.plugin_asks) <= self.coverage.plugin_asks
        )
        verdict = self._state.tightened(verdict if is_old else tightened, policy, spec)
        return self._state.deferred(verdict, self.evaluation.plan)

    def follow_taint(self) -> None:
        self._state.taint.follow_reads(self.evaluation.context.policy)

    def denied_dates(self, paths: Sequence[str]) -> set[str]:
        """Those of these paths that may not be changed at all."""
        call, spec, policy = self._state.call, self.evaluation.context.spec, self.policy()

        def is_denied(some: Sequence[str]) -> bool:
            actions = [losing(policy.changing(path, None), Loss.NONE) for path in some]
            return policy.judge(call, spec, actions).decision is Decision.DENY

        return {path for path in paths if is_denied([path])} if is_denied(paths) else set()

    def question(
        self, kind: QuestionKind, verdict: Verdict, summary: str, preview: Preview
    ) -> Question:
        evaluation = replace(self.evaluation, verdict=trimmed(verdict))
        state = self._state
        state.reads.with_digests()
        preview = replace(preview, basis=digest_of(state.reads.recorder.own()))
        question = questions.about(evaluation, preview, state.record.route, state.scrubber)
        update = {"kind": kind, "summary": state.scrubber.text(summary), "editable": False}
        return question.model_copy(
            update={**update, "warnings": state.scrubber.clean(preview.notes)}
        )

    def note(self, verdict: Verdict) -> None:
        """Merge a verdict on changes into the verdict in the call's record."""
        state = self._state
        own = state.record.verdict
        assert own is not None, "only a call that was judged can run"
        findings = (*own.findings, *trimmed(verdict).findings)[: 2 * MAX_FINDINGS]
        decides = verdict.decision.rank >= own.decision.rank
        risk = max(own.risk, verdict.risk)
        merged = trimmed(verdict) if decides else own
        state.set_verdict(merged.model_copy(update={"findings": findings, "risk": risk}))
        is_answered = state.record.decider in (Decider.USER, Decider.REVIEWER)
        if verdict.decision is Decision.ALLOW and not is_answered:
            state.set_decision(verdict.decider, verdict.reason)

    def _cover_if_command_allowed(self, policy: Policy) -> None:
        command_actions, self._command_actions = self._command_actions, ()
        if command_actions:
            verdict = policy.judge(self._state.call, self.evaluation.context.spec, command_actions)
            is_explicit = verdict.rule is not None or verdict.decider is Decider.GRANT
            if verdict.decision is Decision.ALLOW and is_explicit:
                self.coverage.for_the_call(Risk.L1, verdict.decider, verdict.reason)

    def _without_approved(self, verdict: Verdict, judge: Judge) -> Verdict:
        asking = [f for f in verdict.findings if f.decision is Decision.ASK]
        # Making or removing a folder needs no approval beyond that of its contents.
        holders = {finding.action.subject.rpartition("/")[0] for finding in verdict.findings}
        bare = [f for f in asking if f.rules or not _is_container(f.action, holders)]
        approvals = list(map(self.coverage.covering, bare))
        left = [
            finding.action
            for finding, approval in zip(bare, approvals, strict=True)
            if approval is None
        ]
        if len(left) == len(asking):
            return judge.verdict([finding.action for finding in verdict.findings])
        allowed = [f.action for f in verdict.findings if f.decision is Decision.ALLOW]
        if left or not approvals:
            return judge.verdict(left or allowed)
        approval = next(filter(None, approvals))
        covered = {
            "decision": Decision.ALLOW,
            "decider": approval.decider,
            "reason": approval.reason,
        }
        return verdict.model_copy(update={**covered, "permits": (), "rule": None})


def trimmed(verdict: Verdict) -> Verdict:
    if len(verdict.findings) <= _MAX_PERMITS:
        return verdict
    findings = sorted(verdict.findings, key=_weight, reverse=True)[:MAX_FINDINGS]
    permits = verdict.permits if len(verdict.permits) <= _MAX_PERMITS else ()
    return verdict.model_copy(update={"findings": tuple(findings), "permits": permits})


def _is_container(action: Action, holders: set[str]) -> bool:
    """Whether it only makes or removes a folder. One that replaces a file loses that file."""
    is_plain = action.write is WriteKind.DELETE or (action.loss is Loss.NONE and not action.write)
    return is_plain and action.subject in holders


def _weight(finding: Finding) -> tuple[int, bool, int]:
    return finding.decision.rank, bool(finding.rules), finding.risk.rank
