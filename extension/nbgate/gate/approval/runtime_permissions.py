"""Judge what a running tool turns out to need, such as a host, and ask while the tool waits."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from nbgate.core.action import Action
from nbgate.core.cancellation import Cancellation
from nbgate.core.confirmation import Answer, Question
from nbgate.core.enums import Decider, Decision
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.verdict import Verdict
from nbgate.gate.approval import questions
from nbgate.gate.approval.authorize import authorize
from nbgate.gate.approval.diff_task import DiffTask
from nbgate.gate.approval.requests import ApprovalRequests
from nbgate.gate.call import outcomes
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.evaluation import Evaluation
from nbgate.gate.call.job import Job, Jobs
from nbgate.gate.call.outcomes import CallOutcome, Next, StepResult, reviewers_no
from nbgate.journal.runs import RunStore
from nbgate.policy import Policy
from nbgate.tools.base import Permission

_POLL_SECONDS = 0.1


class RuntimePermissions:
    """Answers a running tool's requests for access, from any thread.

    It asks about one action at a time, and about each only once.
    """

    def __init__(
        self,
        runs: RunStore,
        jobs: Jobs,
        job: Job,
        state: CallState,
        approvals: ApprovalRequests,
        evaluation: Evaluation,
    ):
        self._runs, self._jobs = runs, jobs
        self._job = job
        self._state = state
        self._approvals = approvals
        self._evaluation = evaluation
        self._lock = threading.Lock()
        self._closed = Cancellation()
        self._known = {
            f.action: Permission(True, f.reason, f.rules) for f in evaluation.verdict.findings
        }
        self._waited: tuple[float, float | None] = (0.0, None)
        """The seconds spent on earlier cards, and when the open one appeared."""

    def clock(self) -> float:
        """A monotonic clock that stands still while a question is open."""
        before, since = self._waited
        return (time.monotonic() if since is None else since) - before

    def permit(self, action: Action) -> Permission:
        if known := self._known.get(action):
            return known
        with self._lock:
            if self._closed.reason or self._job.cancellation.reason:
                return Permission(False, "The call is over.")
            if action not in self._known:
                try:
                    self._known[action] = self._decide(action)
                except GateError as error:
                    return Permission(False, error.message)
            return self._known[action]

    @contextmanager
    def turn(self) -> Iterator[bool]:
        """Hold the lock under which a running call's state may change.

        Yields False if it is over.
        """
        with self._lock:
            yield not (self._closed.reason or self._job.cancellation.reason)

    def confirm(
        self, question: Question, policy: Policy, diff_task: DiffTask | None
    ) -> Answer | CallOutcome:
        """Ask a question, with the tool's clock stopped. The caller must hold `turn`."""
        with self._clock_stopped():
            return self._ask_and_resume(question, policy, diff_task)

    def start_effects(self) -> None:
        """Write, once, that the call may have had an effect that must not be repeated."""
        if not self._state.record.effects_started:
            self._state.start_effects()

    def close(self) -> None:
        """Withdraw any open card, and wait until that is done."""
        self._closed.cancel("The program ended before anyone answered.")
        with self._lock:
            pass

    def _decide(self, action: Action) -> Permission:
        state = self._state
        verdicts: list[Verdict] = []

        def judge() -> Verdict:
            verdicts.append(self._judge(action)[0])
            return verdicts[-1]

        def ask(_: Verdict) -> StepResult:
            with self._clock_stopped(), self._locked_for_run(action):
                # Another call of this run may have got the answer meanwhile.
                now, policy = self._judge(action)
                if now.decision is not Decision.ASK:
                    return Next.JUDGE_AGAIN
                verdicts.append(now)
                return self._ask(action, now, policy)

        refused = authorize(judge, ask)
        verdict, refusal = verdicts[-1], refused.reason if refused else None
        decider = refused.decider if refused and refused.decider else Decider.POLICY
        state.add_finding(verdict.findings[0], decider, refusal)
        if refusal is None:
            if (
                self._evaluation.plan
                and self._evaluation.plan.tracked
                and not state.record.connected
            ):
                state.start_effects(connected=True)
            state.taint.add(action.subject)
            state.reads.recorder.outside(action.subject)
        return Permission(refusal is None, refusal or verdict.reason, verdict.findings[0].rules)

    def _judge(self, action: Action) -> tuple[Verdict, Policy]:
        state, spec = self._state, self._evaluation.context.spec
        policy = state.policy()
        state.taint.follow_reads(policy)
        tainted = self._runs.state(state.record.run_id).tainted
        call = state.call.model_copy(update={"tainted": tainted})
        return state.tightened(policy.judge(call, spec, [action]), policy, spec), policy

    @contextmanager
    def _clock_stopped(self) -> Iterator[None]:
        before, since = self._waited = (self._waited[0], time.monotonic())
        try:
            with self._job.cancellation.calling(self._pass_on_cancellation):
                yield
        finally:
            self._waited = (before + time.monotonic() - since, None)

    @contextmanager
    def _locked_for_run(self, action: Action) -> Iterator[None]:
        """Parallel calls of one run wait for each other, so that one card serves them all."""
        turn = self._jobs.turn((self._state.record.run_id, action))
        while not turn.acquire(timeout=_POLL_SECONDS):
            if self._closed.reason:
                raise GateError(ErrorCode.CANCELLED, self._closed.reason)
        try:
            yield
        finally:
            turn.release()

    def _ask(self, action: Action, verdict: Verdict, policy: Policy) -> StepResult:
        state, runs = self._state, self._runs
        name = state.scrubber.text(f"{action.kind} {action.subject}")
        if name in runs.state(state.record.run_id).refused:
            return outcomes.refused("The user refused it earlier in this run.", Decider.USER)
        route = self._job.request.route
        question = questions.for_access(self._evaluation, verdict, route, state.scrubber)
        # The call itself was settled before it ran, whatever becomes of this one action.
        settled = state.record.decider, state.record.reason
        try:
            reply = self._ask_and_resume(question, policy, None)
        finally:
            state.set_decision(*settled)
        if not isinstance(reply, CallOutcome):
            if reply.is_narrow and state.record.decider is not Decider.USER:
                # So that the log shows every call that a model let through.
                state.set_decision(reply.decider, reply.grounds)
            return Next.PROCEED
        if reply.decider is Decider.REVIEWER:
            return outcomes.refused(reviewers_no(reply.reason or ""), reply.decider)
        if reply.decider is Decider.USER:
            runs.refuse(state.record.run_id, name)
            return outcomes.refused(f"The user refused it. {reply.reason}", Decider.USER)
        return outcomes.refused(reply.reason or reply.outcome.text, reply.decider or Decider.POLICY)

    def _ask_and_resume(
        self, question: Question, policy: Policy, diff_task: DiffTask | None
    ) -> Answer | CallOutcome:
        state = self._state
        try:
            reply = self._approvals.ask(question, policy, self._closed, diff_task)
        finally:
            state.resume()
        if stopped := self._runs.state(state.record.run_id).stopped:
            self._job.cancel(stopped)
        return reply

    def _pass_on_cancellation(self) -> None:
        self._closed.cancel(self._job.cancellation.reason or "")
