"""The results, questions and plans for a call that matches an earlier one."""

from collections.abc import Sequence
from dataclasses import replace

from nbgate.changes.apply.conflicts import fitted
from nbgate.changes.entries import Conflict
from nbgate.core.confirmation import Question, QuestionKind
from nbgate.core.enums import Decision, Risk, Stream
from nbgate.core.errors import ErrorCode, ToolError
from nbgate.core.events import RunFunction
from nbgate.core.lifecycle import Status
from nbgate.core.protocol import FunctionDone
from nbgate.core.record import Record
from nbgate.core.result import NO_DETAILS, Result, ResultDetails
from nbgate.gate.approval import questions
from nbgate.gate.call import outcomes
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.evaluation import Evaluation
from nbgate.gate.call.job import Job
from nbgate.gate.call.outcomes import CallOutcome
from nbgate.gate.replay.kept_values import KeptValues
from nbgate.gate.replay.matching import ReplayMatch, when
from nbgate.tools.base import Context, Outcome, PausedPaths, Plan, PlanContext, Preview
from nbgate.tools.change_actions import changes_of

_LOST = "but its output was lost. Check the state before you rely on it, and do not repeat it."


def replay(match: ReplayMatch, state: CallState, values: KeptValues, remark: str = "") -> Result:
    """End a call with the recorded result, variables and value. `remark` follows its text."""
    note, details = values.give_back(match.record, is_doubted=bool(match.doubt))
    return replay_result(match.record, state, "\n".join(filter(None, (note, remark))), details)


def replay_result(
    earlier: Record, state: CallState, note: str = "", kept: ResultDetails = NO_DETAILS
) -> Result:
    """End a call with the recorded result, under its own id."""
    own = state.record
    assert earlier.result is not None, "a call that was not cut off has a result"
    details = earlier.result.details.model_copy(update=kept.model_dump(exclude_unset=True))
    state.start_replay(earlier)
    text = "\n".join(filter(None, (earlier.result.text, state.scrubber.text(note))))
    ids = {"call_id": own.call_id, "trace_id": own.trace_id, "tool": own.tool}
    return state.finish_with(
        earlier.result.model_copy(
            update={**ids, "replayed": True, "text": text, "details": details}
        )
    )


def probe(match: ReplayMatch, evaluation: Evaluation, job: Job) -> bool | None:
    """Whether a call that was cut off took effect, if its tool can tell."""
    record = match.record
    if not evaluation.context.spec.reconciles:
        return evaluation.plan.reconcile(record.created_at) if evaluation.plan else None
    key = record.place.idempotency_key if record.place else record.key
    job.feed.put(RunFunction(arguments=record.arguments, idempotency_key=key, probe=True))
    while (reply := job.replies.get()) is not None:
        if isinstance(reply, FunctionDone):
            return reply.value if reply.error is None and isinstance(reply.value, bool) else None
    return None


def taken_as_done(match: ReplayMatch, values: KeptValues, *, assumed: bool) -> CallOutcome:
    note, details = values.give_back(match.record, is_doubted=True)
    values.inherit(match.record)
    how = (
        "The user says to assume that it ran," if assumed else "A check shows that it took effect,"
    )
    text = f"This call was cut off on {when(match.record)}. {how} {_LOST} {note}"
    return outcomes.of_outcome(Outcome(text.strip(), details=details))


def still_unknown(match: ReplayMatch, refused: CallOutcome) -> CallOutcome:
    text = (
        f"{match.doubt} It was not run again, since only the user can decide that. "
        f"{refused.reason or ''}"
    )
    outcome = Outcome(text.strip(), ErrorCode.INTERRUPTED)
    return replace(refused, status=Status.UNKNOWN, outcome=outcome)


def question(
    match: ReplayMatch,
    evaluation: Evaluation,
    state: CallState,
    warnings: Sequence[str] = (),
    *,
    with_preview: bool = True,
) -> Question:
    """The replay question. It shows all that the usual card would, so one approval is enough."""
    reworded = match.past is None
    try:
        preview = evaluation.preview() if with_preview else Preview()
    except ToolError as error:
        preview = Preview(notes=(f"Running it again would fail: {error}",))
    if with_preview and (staged := evaluation.context.change_set.staged):
        preview = replace(preview, changes=changes_of(staged, evaluation.context.policy))
    preview = replace(preview, notes=(*warnings, *preview.notes))
    asked = questions.about(evaluation, preview, state.record.route, state.scrubber)
    own = f" {evaluation.verdict.reason}" if evaluation.verdict.decision is Decision.ASK else ""
    reuse = "Use the earlier call" if reworded else "Reuse its result"
    reuse = "Assume that it ran" if match.cut_off else reuse
    return asked.model_copy(
        update={
            "kind": QuestionKind.REPLAY,
            "summary": asked.summary if reworded else f"Again? {asked.summary}",
            "reason": state.scrubber.text(f"{match.doubt} Approve runs it now.{own}"),
            "risk_level": max(asked.risk_level, match.record.risk_level or Risk.L1),
            "reuse": "" if match.is_forgotten else reuse,
            "doubt": match.basis,
            "permits": (),
            "offers": (),
            "scopes": (),
        }
    )


class ResumedPlan(Plan):
    """Stages again the changes of an earlier run of a program, whose card was never answered."""

    def __init__(self, plan: Plan, context: PlanContext, record: Record, values: KeptValues):
        self._values = values
        self.actions, self.summary, self.as_written = plan.actions, plan.summary, plan.as_written
        self.tracked = True
        self._change_set, self._record = context.change_set, record
        self._kept = context.change_store.change_set(record.key)

    def is_possible(self) -> bool:
        try:
            return bool(fitted(self._kept.load().staged, self._change_set.view))
        except (Conflict, OSError):
            return False

    def run(self, context: Context) -> Outcome:
        context.watch(PausedPaths())
        for entry in self._kept.staged:
            self._change_set.contents.borrow(self._kept.contents, entry.after)
        self._change_set.add(self._kept.staged)
        result = self._record.result
        lead = f"It ran on {when(self._record)}, and was not run again."
        code = result.exit_code if result else None
        for stream in Stream:
            context.emit(stream, getattr(result, stream.value, "").encode())
        said = [
            lead,
            "Any output that is missing here was lost." if code is None else f"Exit code {code}.",
        ]
        note, details = self._values.give_back(self._record, is_doubted=False)
        self._values.inherit(self._record)
        said += [note] if note else []
        error = ErrorCode.TOOL_FAILED if code else None
        return Outcome(" ".join(said), error, code, notes=(lead,), details=details)
