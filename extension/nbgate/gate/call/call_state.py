"""One call's journal record, and the transitions that are the only way to change it."""

import logging
import secrets
import traceback
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import cast

from nbgate.core.call import Call, digest_of
from nbgate.core.draft import DraftOwner
from nbgate.core.enums import Decider, Effect, Risk
from nbgate.core.errors import GateError
from nbgate.core.fence import fenced
from nbgate.core.lifecycle import Status, advance
from nbgate.core.model import JsonObject
from nbgate.core.protocol import Invoke
from nbgate.core.record import Record
from nbgate.core.result import Result
from nbgate.core.run import RunPosition
from nbgate.core.text import one_line
from nbgate.core.tool import ToolSpec
from nbgate.core.verdict import Finding, Verdict
from nbgate.gate import mask_guard
from nbgate.gate.call.call_reads import CallReads
from nbgate.gate.call.call_result import result_of, text_of
from nbgate.gate.call.call_taint import CallTaint
from nbgate.gate.call.observers import CallObservers
from nbgate.gate.call.outcomes import CallOutcome, failed
from nbgate.gate.call.output_capture import OutputCapture
from nbgate.gate.privacy.call_privacy import CallPrivacy
from nbgate.gate.privacy.guard import PrivacyGuard
from nbgate.gate.privacy.private_data import PrivateDataCache
from nbgate.gate.runs import restrictions
from nbgate.gate.runs.run_state import ActiveRun, BatchState, RunTurn
from nbgate.gate.secret_masking import Scrubber
from nbgate.gate.workspaces import Workspaces
from nbgate.journal import Journal
from nbgate.policy import Policy
from nbgate.tools.base import Plan, PlanContext

_REPLAYED_FIELDS = ("arguments", "summary", "decider", "reason", "rule", "risk_level", "spec")


def digest(request: Invoke) -> str:
    return digest_of(request.tool, request.arguments, request.unreadable)


def _with_effects(record: Record, started: bool) -> Record:
    return record.model_copy(update={"effects_started": started})


@dataclass(frozen=True)
class Recorder:
    """Where the calls of one gate are recorded, and where their policies come from."""

    journal: Journal
    workspaces: Workspaces
    observers: CallObservers
    log: logging.Logger
    private_data: PrivateDataCache


class CallState:
    """Holds a call's record while the call is in progress, and writes it to the journal.

    Every change of status is checked against the table in `core.lifecycle`. A method changes only
    the copy in memory unless it says that it writes; the next write includes that change.
    """

    def __init__(
        self,
        recorder: Recorder,
        record: Record,
        run: ActiveRun,
        batch: BatchState | None = None,
        *,
        saved: bool,
    ) -> None:
        self._recorder, self._journal = recorder, recorder.journal
        self._record = record
        self._run, self._batch = run, batch
        self._saved = record if saved else None
        self._start_is_unwritten = False
        self._call = record.call
        self._scrubber = Scrubber({})
        self.reads = CallReads(recorder.journal.files)
        self.taint = CallTaint(self, run, recorder.journal)
        self.privacy_guard = PrivacyGuard(
            recorder.private_data, lambda: self.reads.recorder, self.log_exception
        )
        self.plan_context: PlanContext | None = None
        """That in which the call was last planned."""
        self.forced_ask_reason: str | None = None
        """Why the call's effects need a person's approval whatever policy says, until given."""

    @classmethod
    def begin(
        cls,
        recorder: Recorder,
        request: Invoke,
        call_id: str,
        run: ActiveRun,
        batch: BatchState | None = None,
    ) -> "CallState":
        """The state of a call that has just been received. Nothing is written yet."""
        record = Record(
            key=secrets.token_hex(16),
            call_id=call_id,
            run_id=request.run_id,
            trace_id=request.trace_id or secrets.token_hex(16),
            tool=one_line(request.tool, 200),
            agent=request.agent,
            created_at=datetime.now(UTC),
            gate=recorder.journal.presence.name,
            route=request.route,
            caller=request.caller,
            request_digest=digest(request),
            inputs=tuple(request.handover.inputs) if request.handover else (),
        )
        return cls(recorder, record, run, batch, saved=False)

    @property
    def record(self) -> Record:
        """The unmasked record. Pass it through `scrubber` before it is stored or shown."""
        return self._record

    @property
    def scrubber(self) -> Scrubber:
        """Masks the store's secrets, and those of the policy last given to `use_policy`."""
        return self._scrubber

    @property
    def privacy(self) -> CallPrivacy | None:
        """Set once the call is planned, if its policy has a `[[private]]` table."""
        return self.privacy_guard.privacy

    @property
    def call(self) -> Call:
        call, record = self._call, self.record
        if call.arguments is not record.arguments or call.tainted != record.tainted:
            update = {"arguments": record.arguments, "tainted": record.tainted}
            self._call = call.model_copy(update=update)
        return self._call

    @property
    def place(self) -> RunPosition:
        assert self.record.place is not None, "every call that is judged has a place"
        return self.record.place

    def policy(self) -> Policy:
        """The current policy. A batch keeps the one that it began with, plus any new grants."""
        if self._batch is None:
            policy = self._recorder.workspaces.policy(self.record.caller)
        else:
            policy = self._batch.policy.with_grants(self._journal.governance.snapshot().grants)
        view = self._run.view
        return policy.resolving_with(view.resolve) if view.has_links else policy

    def deferred(self, verdict: Verdict, plan: Plan | None) -> Verdict:
        """In a run with a draft, allow the writes that only the mode asks about."""
        if self._run.draft is None or plan is None:
            return verdict
        return self._run.draft.deferred(verdict, self.record.key, sees_draft=plan.sees_draft)

    def tightened(
        self, verdict: Verdict, policy: Policy, spec: ToolSpec, *, has_effect: bool = True
    ) -> Verdict:
        """Apply the run's restrictions to a verdict."""
        verdict = restrictions.within_network(verdict, self._run)
        verdict = mask_guard.sparing_secrets(verdict, self.call, self.scrubber, self._run.view)
        if self.record.tainted:
            verdict = restrictions.despite_grants(verdict, self._run, policy, self.call, spec)
        return (
            restrictions.asking(verdict, self.forced_ask_reason)
            if self.forced_ask_reason and has_effect
            else verdict
        )

    def save_reads(self) -> None:
        """Write what the call read and wrote. If that fails, its reads count as untraced."""
        with suppress(GateError):
            self.reads.save(
                self.record.key,
                self.scrubber.text,
                self.privacy_guard.computed_columns(),
                tainted=self.taint.reaches_writes,
                replayable=self._run.settings.name is not None,
            )

    # What was asked, and how it was judged.

    def use_policy(self, policy: Policy) -> None:
        """Record which policy judges the call, and mask that policy's secrets from now on."""
        self._scrubber = Scrubber.of(policy)
        self._scrubber.add_arguments(self.record.arguments)
        self._set(workspace=str(policy.root), policy_version=policy.version)

    def set_arguments(self, arguments: JsonObject) -> None:
        self._scrubber.add_arguments(arguments)
        self._set(arguments=arguments)

    def set_tainted(self, tainted: bool) -> None:
        self._set(tainted=tainted)

    def describe(self, summary: str, spec: ToolSpec) -> None:
        bare = spec.model_copy(update={"description": "", "input_schema": {}})
        self._set(summary=summary, spec=bare)

    def describe_undo_or_apply(self, summary: str, target: Record, policy: Policy) -> None:
        """`target` is the call whose changes are undone or applied, and `policy` is its policy."""
        self._scrubber = Scrubber.of(policy)
        self._set(workspace=target.workspace, summary=summary, risk_level=Risk.L1)

    def describe_review(self, owner: DraftOwner, spec: ToolSpec, summary: str) -> None:
        """A review belongs to its draft's run, wherever it is raised."""
        self._set(run_id=owner.run_id, run_name=owner.name, workspace=owner.workspace)
        self.describe(summary, spec)

    def set_verdict(self, verdict: Verdict) -> None:
        rule = verdict.rule.id if verdict.rule else None
        self._set(verdict=verdict, risk_level=verdict.risk, rule=rule)

    def set_risk(self, risk: Risk) -> None:
        self._set(risk_level=risk)

    def set_decision(self, decider: Decider | None, reason: str) -> None:
        self._set(decider=decider, reason=reason)

    def set_answer_route(self, route: str) -> None:
        self._set(answered_by=route)

    def set_duration(self, seconds: float) -> None:
        self._set(duration_ms=round(seconds * 1000, 3))

    def add_finding(self, finding: Finding, decider: Decider, refusal: str | None) -> None:
        """Record an action that came up while the tool ran, and audit it if it was refused."""
        verdict = self.record.verdict
        assert verdict is not None, "only a call that was judged can run"
        self._set(verdict=verdict.model_copy(update={"findings": (*verdict.findings, finding)}))
        if refusal is not None:
            rule = finding.rules[0].id if finding.rules else None
            denial = {"summary": finding.label, "decider": decider, "reason": refusal, "rule": rule}
            record = self.scrubber.clean(self.record.model_copy(update=denial))
            self._journal.calls.audit_denial(record)

    # The call's position in its run, which replay matches against.

    def join_run(self, turn: RunTurn) -> None:
        """A call that is resumed after a restart keeps the position that it had."""
        place = self.record.place or RunPosition(
            step=turn.step, occurrence=turn.occurrence, idempotency_key=self.record.key
        )
        self._set(run_name=self._run.settings.name, place=place)

    def set_replay_slot(self, occurrence: int, inputs: str, settings: str) -> None:
        self._set_place(occurrence=occurrence, inputs=inputs, settings=settings)

    def reuse_idempotency_key(self, key: str) -> None:
        self._set_place(idempotency_key=key)

    def set_effect(self, effect: Effect) -> None:
        self._set_place(effect=effect)

    def set_outcome_digest(self, outcome: str, *, cut_short: bool) -> None:
        self._set_place(outcome=outcome, cut_short=cut_short)

    def stand_in_for(self, other: Record, place: RunPosition) -> None:
        """Take the position of `other` in its run, as a step that has had its effect."""
        self._set(
            run_id=other.run_id,
            run_name=other.run_name,
            request_digest=other.request_digest,
            caller=other.caller,
            place=place,
        )
        self._set_place(effect=Effect.NON_IDEMPOTENT, cut_short=False, outcome="")

    # Changes of status.

    def start(self, *, has_effects: bool, is_brief: bool) -> None:
        """Write that the tool is running.

        A brief read is written only at its end, and its result is withheld if that write fails.
        """
        if has_effects:
            self.privacy_guard.before_effects()
        if is_brief and not has_effects and self._saved is None:
            self._record = self._advanced(Status.RUNNING)
            self._start_is_unwritten = True
        else:
            self._write(_with_effects(self._advanced(Status.RUNNING), has_effects))

    def start_effects(self, *, connected: bool = False) -> None:
        """Write that the call may take effect. Call this before the effect, in case of a crash."""
        self.privacy_guard.before_effects()
        record = self._advanced(Status.RUNNING, connected=connected or self.record.connected)
        self._write(_with_effects(record, True))

    def settle_effects(self, *, happened: bool) -> None:
        """Replace the assumption that `start_effects` made with what is now known."""
        self._record = _with_effects(self.record, happened)

    def wait_for_answer(self) -> None:
        """Write that a question is open. Who decides the call is open again too."""
        self._write(self._advanced(Status.WAITING, decider=None))

    def wait_again(self) -> None:
        """Write that the call is back at the question that it had open before a restart."""
        self._write(self._advanced(Status.WAITING))

    def resume(self) -> None:
        """Write that the tool runs on. The status changes in memory even if the write fails."""
        self._record = self._advanced(Status.RUNNING)
        self._write(self.record)

    def start_replay(self, earlier: Record) -> None:
        """Take on the decision of `earlier`, whose result is about to be returned again."""
        copied = {name: getattr(earlier, name) for name in _REPLAYED_FIELDS}
        self._record = self._advanced(Status.RUNNING, **copied)
        self._set_place(replay_of=earlier.key)

    def take_as_done(self) -> None:
        """Stand in for an interrupted call that is now known, or assumed, to have taken effect."""
        self._record = _with_effects(self._advanced(Status.RUNNING), True)
        self._set_place(effect=Effect.NON_IDEMPOTENT, recovered=True)

    def log_exception(self, heading: str) -> None:
        """Log the exception that is being handled."""
        trace = self.scrubber.text(traceback.format_exc())
        self._recorder.log.error("%s, in call %s\n%s", heading, self.record.call_id, trace)

    def finish(
        self,
        end: CallOutcome,
        capture: OutputCapture | None = None,
        remark: str = "",
        warning: str = "",
    ) -> Result:
        """Write how the call ended. `remark` and `warning` go before and after its text."""
        if end.reason is not None:
            self.set_decision(end.decider, end.reason)
        if end.outcome.details.withheld:
            capture = None
        text = self.scrubber.output(text_of(end, capture))
        text = fenced(text, self.taint.source) if self.taint.source else text
        text = "\n".join(filter(None, (remark, text, warning)))
        reads = self.reads.names() if capture else []
        result = result_of(self.record, end, capture, text, reads, trusted=not self.taint.source)
        if result.diff:  # Nobody approves it, so it is masked as output is.
            result = result.model_copy(update={"diff": self.scrubber.output(result.diff)})
        result = self.scrubber.clean(result)
        if result.value is not end.outcome.value:
            details = result.details.model_copy(update={"masked": True})
            result = result.model_copy(update={"details": details})
        return self.finish_with(result)

    def finish_with(self, result: Result) -> Result:
        """Write the result, and notify the observers."""
        withhold_if_write_fails = self._start_is_unwritten
        result, stored = self.privacy_guard.masked_results(result)
        if stored.images and not self.record.run_name:  # Only a replay has a use for them.
            stored = stored.model_copy(update={"images": []})
        try:
            self._write(
                self._advanced(result.status, result=stored, duration_ms=result.duration_ms)
            )
        except GateError as error:
            if withhold_if_write_fails:
                return self.finish(failed(error))
            self._record = self._advanced(result.status)
            if error.code is not result.error_code:
                text = f"{result.text}\nThis result could not be journaled. {error}"
                result = result.model_copy(update={"text": text})
            self._recorder.observers.add(self.scrubber.clean(self.record))
        else:
            self._recorder.observers.add(cast(Record, self._saved))
        return result

    def _set(self, **fields: object) -> None:
        self._record = self.record.model_copy(update=fields)

    def _set_place(self, **fields: object) -> None:
        self._set(place=self.place.model_copy(update=fields))

    def _advanced(self, status: Status, **fields: object) -> Record:
        """A copy of the record in its next status. Raises if the lifecycle has no such step."""
        fields["status"] = advance(self.record.status, status)
        return self.record.model_copy(update=fields)

    def _write(self, record: Record) -> None:
        """Make `record` the current one, once it is on disk."""
        is_first, self._start_is_unwritten = self._start_is_unwritten, False
        clean = self.scrubber.clean(record)
        self._journal.presence.enter()
        self._journal.calls.save(clean, self._saved, may_wait=not is_first)
        self._record, self._saved = record, clean
