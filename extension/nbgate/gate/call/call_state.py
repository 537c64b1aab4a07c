"""One call's entry in the journal, kept up to date as the call goes through the pipeline."""

import hashlib
import json
import secrets
import traceback
from datetime import UTC, datetime
from typing import cast

from nbgate.core.call import Call
from nbgate.core.enums import Decider, Stream
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.fence import fenced
from nbgate.core.lifecycle import Status, advance
from nbgate.core.model import JsonObject
from nbgate.core.protocol import Invoke
from nbgate.core.record import Record
from nbgate.core.result import NO_OUTPUT, Result
from nbgate.core.run import RunPosition
from nbgate.core.text import one_line, plain
from nbgate.core.tool import ToolSpec
from nbgate.core.verdict import Finding, Verdict
from nbgate.gate.call.outcomes import CallOutcome, failed
from nbgate.gate.call.output_capture import OutputCapture
from nbgate.gate.runs import restrictions
from nbgate.gate.runs.run_state import ActiveRun, BatchState
from nbgate.gate.secret_masking import Scrubber
from nbgate.gate.services import Services
from nbgate.policy import Policy


def digest(request: Invoke) -> str:
    return digest_of(request.tool, request.arguments, request.unreadable)


def digest_of(tool: str, arguments: JsonObject, unreadable: str | None) -> str:
    text = json.dumps([tool, arguments, unreadable], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def text_of(ending: CallOutcome, capture: OutputCapture | None) -> str:
    output = plain(capture.screen.text()).removesuffix("\n") if capture else ""
    parts = (output, capture.remark if capture else "", ending.outcome.text)
    return "\n".join(filter(None, parts)) or NO_OUTPUT


class CallState:
    def __init__(self, services: Services, record: Record, *, saved: bool) -> None:
        self._services = services
        self._saved = record if saved else None
        self._start_is_unwritten = False
        self._call = record.call
        self.record = record
        """As it really is. What is written or shown goes through the scrubber first."""
        self.scrubber = Scrubber({})
        self.source: str | None = None
        """Where its output comes from, if that is not to be trusted."""
        self.run: ActiveRun | None = None
        self.batch: BatchState | None = None
        self.caution: str | None = None
        """Why its effects need a person's yes whatever policy says, until they have one."""

    @classmethod
    def begin(cls, services: Services, request: Invoke, call_id: str) -> "CallState":
        record = Record(
            key=secrets.token_hex(16),
            call_id=call_id,
            run_id=request.run_id,
            trace_id=request.trace_id or secrets.token_hex(16),
            tool=one_line(request.tool, 200),
            agent=request.agent,
            created_at=datetime.now(UTC),
            gate=services.journal.presence.name,
            route=request.route,
            caller=request.caller,
            request_digest=digest(request),
            inputs=tuple(request.handover.inputs) if request.handover else (),
        )
        return cls(services, record, saved=False)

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
        """As it is now. A batch keeps the policy that it began with, but for new grants."""
        if self.batch is None:
            return self._services.policy(self.record.caller)
        return self.batch.policy.with_grants(self._services.journal.governance.snapshot().grants)

    def tightened(
        self, verdict: Verdict, policy: Policy, spec: ToolSpec, *, has_effect: bool = True
    ) -> Verdict:
        """What the call's run makes of a verdict."""
        if self.run is not None:
            verdict = restrictions.within_network(verdict, self.run)
            if self.record.tainted:
                verdict = restrictions.despite_grants(verdict, self.run, policy, self.call, spec)
        return (
            restrictions.asking(verdict, self.caution) if self.caution and has_effect else verdict
        )

    def taint(self, source: str) -> None:
        source = self.scrubber.text(source)
        self.source = self.source or source
        if self.run is None or not self.run.sources:
            self._services.journal.runs.taint(self.record.run_id)
        if self.run is not None:
            self.run.taint(source)

    def note_place(self, **fields: object) -> None:
        self.note(place=self.place.model_copy(update=fields))

    def note(self, **fields: object) -> None:
        """Change the entry. It is written with the next `move`."""
        self.record = self.record.model_copy(update=fields)

    def move(self, status: Status, **fields: object) -> None:
        """Go to the next state, and have that on disk before returning."""
        is_first, self._start_is_unwritten = self._start_is_unwritten, False
        record = self.record.model_copy(
            update={**fields, "status": advance(self.record.status, status)}
        )
        clean = self.scrubber.clean(record)
        self._services.journal.presence.enter()
        self._services.journal.calls.save(clean, self._saved, may_wait=not is_first)
        self.record, self._saved = record, clean

    def start(self, *, has_effects: bool, is_brief: bool) -> None:
        """A brief read is written once, at its end, and its result is withheld if that fails."""
        if is_brief and not has_effects and self._saved is None:
            self.note(status=Status.RUNNING)
            self._start_is_unwritten = True
        else:
            self.move(Status.RUNNING, effects_started=has_effects)

    def add_finding(self, finding: Finding, decider: Decider, refusal: str | None) -> None:
        """Record an action that came up in mid-run, and audit it if it was refused."""
        verdict = self.record.verdict
        assert verdict is not None, "only a call that was judged can run"
        self.note(verdict=verdict.model_copy(update={"findings": (*verdict.findings, finding)}))
        if refusal is not None:
            rule = finding.rules[0].id if finding.rules else None
            denial = {"summary": finding.label, "decider": decider, "reason": refusal, "rule": rule}
            record = self.scrubber.clean(self.record.model_copy(update=denial))
            self._services.journal.calls.audit_denial(record)

    def report(self, heading: str) -> None:
        """Log the exception that is being handled."""
        trace = self.scrubber.text(traceback.format_exc())
        self._services.log.error("%s, in call %s\n%s", heading, self.record.call_id, trace)

    def finish(
        self,
        ending: CallOutcome,
        capture: OutputCapture | None = None,
        remark: str = "",
        warning: str = "",
    ) -> Result:
        """Record how the call ended. `remark` and `warning` go before and after its text."""
        if ending.reason is not None:
            self.note(decider=ending.decider, reason=ending.reason)
        text = self.scrubber.text(text_of(ending, capture))
        text = fenced(text, self.source) if self.source else text
        text = "\n".join(filter(None, (remark, text, warning)))
        return self.finish_with(self.scrubber.clean(self._result(ending, capture, text)))

    def finish_with(self, result: Result) -> Result:
        """Record the result, and tell the observers."""
        is_withheld = self._start_is_unwritten
        try:
            self.move(result.status, result=result, duration_ms=result.duration_ms)
        except GateError as error:
            if is_withheld:
                return self.finish(failed(error))
            self.note(status=result.status)
            if error.code is not result.error_code:
                text = f"{result.text}\nThis result could not be journaled. {error}"
                result = result.model_copy(update={"text": text})
            self._services.announcer.add(self.scrubber.clean(self.record))
        else:
            self._services.announcer.add(cast(Record, self._saved))
        return result

    def _result(self, ending: CallOutcome, capture: OutputCapture | None, text: str) -> Result:
        record, outcome = self.record, ending.outcome
        return Result(
            call_id=record.call_id,
            trace_id=record.trace_id,
            tool=record.tool,
            status=ending.status,
            text=text,
            error_code=outcome.error,
            decider=record.decider,
            reason=record.reason,
            arguments=record.arguments,
            stdout=capture.streams[Stream.STDOUT].text() if capture else "",
            stderr=capture.streams[Stream.STDERR].text() if capture else "",
            exit_code=outcome.exit_code,
            timeout=outcome.error is ErrorCode.TIMEOUT,
            truncated=outcome.truncated or (capture is not None and capture.screen.cut),
            duration_ms=record.duration_ms or 0.0,
            value=outcome.value,
            changes=list(outcome.changes),
            diff=outcome.diff,
            artifacts=capture.artifacts if capture else [],
            trust="untrusted" if self.source else "trusted",
        )
