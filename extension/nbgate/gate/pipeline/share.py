"""Decide what a model gets of a call's output, where the workspace has private data."""

import base64
import hashlib
from dataclasses import replace

from nbgate.core.confirmation import Answer, CardPicture, Question, QuestionKind
from nbgate.core.enums import Decider, Risk
from nbgate.core.errors import GateError
from nbgate.core.lifecycle import Status
from nbgate.core.record import Record
from nbgate.core.result import NO_OUTPUT, ResultDetails
from nbgate.gate.approval.requests import ApprovalRequests
from nbgate.gate.call import outcomes
from nbgate.gate.call.call_result import text_of
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.job import Job
from nbgate.gate.call.outcomes import CallOutcome
from nbgate.gate.call.output_capture import MAX_HELD_BYTES, OutputCapture
from nbgate.gate.privacy.call_privacy import CallPrivacy
from nbgate.gate.registry.plan_contexts import PlanContexts
from nbgate.tools.base import Outcome
from nbgate.tools.formatting import counted

MAX_EXPOSED_ARTIFACT = 64 * 2**10
"""How much is kept of the long output of a call that read private data. Each row costs time."""

_UNFINISHED = (Status.CANCELLED, Status.UNKNOWN)


class ShareStage:
    """Masks a call's artifacts, and shows its output to a person if policy asks for that."""

    def __init__(
        self, contexts: PlanContexts, job: Job, state: CallState, approvals: ApprovalRequests
    ) -> None:
        self._contexts, self._job, self._state, self._approvals = contexts, job, state, approvals

    def before_replay(self, earlier: Record) -> None:
        """A call is replayed without being planned, and its result may be older than the rules."""
        policy = self._state.policy()
        if policy.private and earlier.spec:
            context = self._contexts.build(self._state.call, earlier.spec, policy)
            self._state.privacy_guard.use(context, self._job.cancellation)

    def run(self, end: CallOutcome, capture: OutputCapture, privacy: CallPrivacy) -> CallOutcome:
        """Returns how the call ends. If the check fails, the output is withheld."""
        try:
            return self._check(end, capture, privacy)
        except GateError as error:
            return _withheld(end, outcomes.failed(error), error.message)
        except Exception:
            self._state.log_exception("The output could not be checked for private data")
            broke = outcomes.broke(self._state.record.call_id, started=True)
            return _withheld(end, broke, broke.outcome.text)

    def _check(self, end: CallOutcome, capture: OutputCapture, privacy: CallPrivacy) -> CallOutcome:
        text = self._state.scrubber.output(text_of(end, capture))
        has_pictures = bool(capture.for_model.pictures)
        why = privacy.why_ask(text) if text != NO_OUTPUT or has_pictures else None
        if why is None and has_pictures:
            why = privacy.why_ask_for_pictures()
        if why is None:
            if has_pictures and privacy.exposure.may_be_private():
                capture.for_model.withhold()
            limit = MAX_EXPOSED_ARTIFACT if privacy.exposure.rules() else MAX_HELD_BYTES
            capture.release(privacy.result_filter(text).masker.text, limit)
            return end
        # Nothing is kept that the card would not show.
        capture.release(privacy.masked, 0)
        if end.status in _UNFINISHED:
            return _withheld(end, end, "The call was cut short, so nobody was asked.")
        text = self._state.scrubber.output(text_of(end, capture))
        shown = privacy.result_filter(text, is_shared=True).masker.text(text)
        question = self._question(shown, capture, why)
        reply = self._approvals.ask(question, self._state.policy())
        if isinstance(reply, Answer):
            self._state.resume()
            return end
        return _withheld(end, reply, _refusal(reply, question))

    def _question(self, text: str, capture: OutputCapture, why: str) -> Question:
        record, scrubber = self._state.record, self._state.scrubber
        pictures = tuple(
            CardPicture(mime=p.mime, data=base64.b64encode(p.data).decode(), caption=p.caption)
            for p in capture.for_model.pictures
        )
        return Question(
            kind=QuestionKind.SHARE,
            tool=record.tool,
            arguments=scrubber.clean(record.arguments),
            summary="Give this output to the model",
            risk_level=record.risk_level or Risk.L0,
            reason=scrubber.text(why),
            output=text,
            pictures=pictures,
            basis=hashlib.sha256(ascii((text, pictures)).encode()).hexdigest(),
            workspace=record.workspace,
            notebook=record.caller.notebook,
            agent=record.agent,
        )


def _refusal(reply: CallOutcome, question: Question) -> str:
    if reply.decider is Decider.USER:
        given = outcomes.their_reason(reply.given_reason)
        return f"The user said no. Print less, such as totals, and do not work around this.{given}"
    if reply.decider is Decider.HEADLESS:
        return f"{question.reason} Nobody is there to approve that you get it."
    return reply.reason or ""


def _withheld(end: CallOutcome, refusal: CallOutcome, why: str) -> CallOutcome:
    """The call did run, so the model must hear whether it changed anything."""
    changes, known = end.outcome.changes, end.outcome.details
    effect = f" and changed {counted(len(changes), 'file')}" if changes else ""
    effect += f" and changed rows in {counted(len(known.tables), 'table')}" if known.tables else ""
    text = f"The call ran{effect}, but its output is withheld, since it may be private. {why}"
    details = ResultDetails(
        variables_kept=known.variables_kept,
        tables=known.tables,
        csv_adapted=known.csv_adapted,
        withheld=True,
    )
    outcome = Outcome(text, refusal.outcome.error, changes=changes, details=details)
    return replace(refusal, outcome=outcome)
