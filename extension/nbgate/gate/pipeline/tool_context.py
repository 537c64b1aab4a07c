"""What the gate gives a tool while it runs."""

from collections.abc import Sequence

from nbgate.core.confirmation import Answer, Confirmation, QuestionKind
from nbgate.core.enums import Decider, Stream
from nbgate.core.errors import ErrorCode
from nbgate.core.events import RunFunction
from nbgate.core.exhibit import Exhibit
from nbgate.core.model import JsonObject
from nbgate.core.protocol import FunctionDone
from nbgate.core.result import MAX_TEXT, ResultDetails
from nbgate.core.text import shortened
from nbgate.gate.approval import questions
from nbgate.gate.approval.requests import ApprovalRequests
from nbgate.gate.approval.runtime_permissions import RuntimePermissions
from nbgate.gate.call import outcomes
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.job import Job
from nbgate.gate.call.outcomes import CallOutcome
from nbgate.gate.call.output_capture import OutputCapture
from nbgate.gate.replay.keeper import CallKeeper
from nbgate.gate.writes.change_policy import ChangePolicy
from nbgate.gate.writes.paused import PausedWrites
from nbgate.sandbox.writes import OnWrite
from nbgate.tools.base import FormReply, Outcome, PausedPaths, PrintedText, PrivateColumns


class ToolAborted(Exception):
    """Unwinds a running tool's stack when its call has ended. Only `Executor` catches it."""

    def __init__(self, end: CallOutcome) -> None:
        self.end = end


class GateToolContext:
    """What a running tool uses to emit output and ask for things: a `tools.base.Context`."""

    def __init__(
        self,
        job: Job,
        state: CallState,
        approvals: ApprovalRequests,
        permissions: RuntimePermissions,
        change_policy: ChangePolicy,
        capture: OutputCapture,
        inherited: Confirmation | None,
        keeper: CallKeeper | None,
    ) -> None:
        self.keeper = keeper
        self.cancellation = job.cancellation
        self.reads = state.reads.recorder
        self.permit = permissions.permit
        self.clock = permissions.clock
        self.start_effects = permissions.start_effects
        self.conceal = state.scrubber.add
        self.mask = state.scrubber.output
        self.taint = state.taint.add
        self.put_artifact = capture.put_artifact
        self._job = job
        self._state = state
        self._approvals = approvals
        self._permissions = permissions
        self._change_policy = change_policy
        self._evaluation = change_policy.evaluation
        self.paused: PausedWrites | None = None
        self._capture = capture
        self._inherited = inherited

    def emit(self, stream: Stream, data: bytes) -> None:
        self._capture.add(stream, data)

    def show(self, exhibit: Exhibit) -> None:
        self._capture.show(exhibit)

    def watch(self, places: PausedPaths) -> OnWrite:
        self.paused = PausedWrites(self._change_policy, self._permissions, places)
        return self.paused

    def private_columns(self, source: str, *, is_server: bool) -> PrivateColumns | None:
        privacy = self._state.privacy
        return privacy.columns(source, is_server=is_server) if privacy else None

    def note_printed(self, pieces: Sequence[PrintedText], finished: bool) -> None:
        if privacy := self._state.privacy:
            privacy.note_printed(pieces, finished=finished)

    def ask_text(self, question: str) -> str:
        answer = self._ask(QuestionKind.QUESTION, question)
        return shortened(str((answer.arguments or {})["answer"]), MAX_TEXT)

    def ask_form(self, who: str, message: str, schema: JsonObject) -> FormReply:
        state = self._state
        question = state.scrubber.clean(
            questions.from_server(self._evaluation, who, message, schema)
        )
        with self._permissions.turn() as is_running:
            if not is_running:
                return FormReply()
            # The call itself was settled before it ran, whatever becomes of the form.
            settled = state.record.decider, state.record.reason
            try:
                reply = self._permissions.confirm(question, state.policy(), None)
            finally:
                state.set_decision(*settled)
        if isinstance(reply, Answer):
            return FormReply(reply.arguments or {})
        return FormReply(is_declined=reply.decider is Decider.USER, reason=reply.given_reason)

    def ask_consent(self, action: str) -> None:
        self._ask(QuestionKind.CONSENT, action)

    def run_in_caller(self) -> Outcome:
        record, key, lost = self._state.record, self._state.place.idempotency_key, ""
        keeps = self.keeper is not None
        self._job.feed.put(
            RunFunction(arguments=record.arguments, idempotency_key=key, keeps_value=keeps)
        )
        while (reply := self._job.replies.get()) is not None:
            if isinstance(reply, FunctionDone):
                if reply.error is ErrorCode.INTERRUPTED:
                    raise ToolAborted(outcomes.cut_off(reply.text, record.effects_started))
                if self.keeper and reply.value_file:
                    self.keeper.keep_value(reply.value_file)
                elif self.keeper and self._state.privacy and reply.value is not None:
                    self.keeper.keep_returned(reply.value)
                return Outcome(
                    reply.text + lost,
                    reply.error,
                    truncated=reply.truncated,
                    value=reply.value,
                    details=ResultDetails(has_value=reply.has_value),
                )
            try:
                self._capture.put_artifact(reply.name, reply.mime, reply.data)
            except OSError as error:
                lost += f"\nThe artifact {reply.name} could not be kept ({error.strerror})."
        raise ToolAborted(outcomes.cut_off(self.cancellation.reason or "", record.effects_started))

    def _ask(self, kind: QuestionKind, text: str) -> Answer:
        inherited, self._inherited = self._inherited, None
        if inherited is not None:
            self._state.wait_again()
            reply = self._approvals.wait(inherited)
        else:
            question = self._state.scrubber.clean(questions.from_tool(self._evaluation, kind, text))
            reply = self._approvals.ask(question, self._evaluation.context.policy)
        if isinstance(reply, CallOutcome):
            raise ToolAborted(reply)
        self._state.resume()
        return reply
