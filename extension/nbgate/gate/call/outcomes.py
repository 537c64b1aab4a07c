"""How a step of the pipeline ends, and the text that a model gets for each way a call can end."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import TypeAlias

from nbgate.changes.entries import CHANGED, Conflict
from nbgate.core.confirmation import Confirmation, Question, QuestionKind
from nbgate.core.enums import Decider
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.lifecycle import Status
from nbgate.core.record import Record
from nbgate.core.run import FINISH
from nbgate.core.text import duration
from nbgate.policy import Policy
from nbgate.tools.base import Outcome
from nbgate.tools.formatting import short

NO_REASON = "The user rejected it."


@dataclass(frozen=True)
class CallOutcome:
    """How a call ends."""

    status: Status
    outcome: Outcome
    decider: Decider | None = None
    reason: str | None = None
    """With `decider`, who decided the call and why. None keeps both as the record has them."""
    replays: Record | None = None
    """The earlier call whose result is returned in place of running this one."""

    @property
    def is_suspended(self) -> bool:
        return self.status is Status.WAITING

    @property
    def given_reason(self) -> str:
        """The reason, unless it only stands in for one that the user did not give."""
        return "" if self.reason == NO_REASON else self.reason or ""


class Next(Enum):
    """Where a call goes after a step that did not end it."""

    PROCEED = auto()
    START_OVER = auto()
    """Like `JUDGE_AGAIN`, with a new change set: all that the call did to files was taken back."""
    JUDGE_AGAIN = auto()


StepResult: TypeAlias = CallOutcome | Next


def suspended() -> CallOutcome:
    """The gate is closing. The call stays in the store, waiting, for the next gate to resume."""
    return CallOutcome(Status.WAITING, Outcome(""))


def replayed(earlier: Record) -> CallOutcome:
    return CallOutcome(earlier.status, Outcome(""), replays=earlier)


def of_outcome(outcome: Outcome) -> CallOutcome:
    statuses = {
        None: Status.OK,
        ErrorCode.CANCELLED: Status.CANCELLED,
        ErrorCode.INTERRUPTED: Status.UNKNOWN,
    }
    return CallOutcome(statuses.get(outcome.error, Status.ERROR), outcome)


def failed(error: GateError) -> CallOutcome:
    if error.code in (ErrorCode.POLICY_INVALID, ErrorCode.PLUGIN_FAILED):
        outcome = Outcome(error.message, error.code)
        return CallOutcome(Status.DENIED, outcome, Decider.POLICY, error.message)
    return of_outcome(Outcome(error.message, error.code))


def broke(call_id: str, started: bool) -> CallOutcome:
    """For a bug in nbgate itself."""
    state = "It had started, so check what it did." if started else "Nothing ran."
    text = f"nbgate had an internal error, which is in its log under call {call_id}. {state}"
    return of_outcome(Outcome(text, ErrorCode.INTERNAL))


def denied(reason: str, state: str = "Nothing ran.") -> CallOutcome:
    text = f"Denied by policy. {reason} {state} Do not try to get around this."
    return _denial(text, Decider.POLICY, reason)


def refused(reason: str, decider: Decider) -> CallOutcome:
    """A refusal of one action of a running tool, which words its own result."""
    return _denial(reason, decider, reason)


def out_of_bounds(reason: str) -> CallOutcome:
    return _denial(f"{reason} Nothing ran.", Decider.POLICY, reason)


def over_budget(budget: str) -> CallOutcome:
    """`budget` is such as `3 calls`."""
    spent = f"The run's budget of {budget} is spent."
    advice = f"Only `{FINISH}` is accepted now: say what was done and what is left."
    return with_details(out_of_bounds(f"{spent} {advice}"), spent_budget=spent)


def with_details(end: CallOutcome, **details: object) -> CallOutcome:
    """A copy with these fields of `ResultDetails` set."""
    merged = end.outcome.details.model_copy(update=details)
    return replace(end, outcome=replace(end.outcome, details=merged))


def nobody_there(question: Question, cause: str = "") -> CallOutcome:
    """The denial when no person can be asked. `cause` is why the reviewer did not decide."""
    needs = {
        QuestionKind.FORM: f"it lacks {', '.join(question.missing)}, "
        "which a person would have to give",
        QuestionKind.QUESTION: "it needs a person's answer",
        QuestionKind.REPLAY: "a person must choose whether to run it "
        "or to take the earlier call for it",
    }.get(question.kind, "it needs a person's approval")
    why = f"{question.reason} {cause}".strip()
    reason = f"Nobody is there to answer. {why}"
    text = (
        f"Denied, because {needs} and nobody is there. {why} Nothing ran. To hold "
        'such calls for an answer, the user can set headless = "wait" under [approval].'
    )
    return _denial(text, Decider.HEADLESS, reason)


def their_reason(reason: str) -> str:
    """The sentence that follows a user's rejection, with a space before it. It may be empty."""
    return f" Their reason: {reason}" if reason else ""


def rejected(reason: str, stop: bool) -> CallOutcome:
    advice = "They stopped the run: make no more calls." if stop else "Do not repeat it as it is."
    text = f"The user rejected this call, and nothing ran. {advice}{their_reason(reason)}"
    return _denial(text, Decider.USER, reason or NO_REASON)


def reviewers_no(reason: str) -> str:
    if not reason.endswith((".", "!", "?", "…")):
        reason += "."
    return (
        f"The reviewer, a model that checks calls for the user, said no: {reason} Do not repeat it "
        "or try to get around this. If the work needs it, tell the user, who can overrule that."
    )


def rejected_by_reviewer(reason: str) -> CallOutcome:
    return _denial(f"This call did not run. {reviewers_no(reason)}", Decider.REVIEWER, reason)


def rejected_before(reason: str) -> CallOutcome:
    said = (
        f"The user rejected this earlier in the run, and was not asked again.{their_reason(reason)}"
    )
    return _denial(f"{said} Nothing ran. Do not repeat it.", Decider.USER, said)


def expired(confirmation: Confirmation) -> CallOutcome:
    seconds = (confirmation.expires_at - confirmation.created_at).total_seconds()
    reason = f"Nobody answered within {duration(round(seconds, 3))}."
    text = f"{reason} Nothing ran. This is not a refusal, so you may ask again later."
    return CallOutcome(Status.EXPIRED, Outcome(text, ErrorCode.EXPIRED), None, reason)


def cancelled(reason: str, decider: Decider | None = None) -> CallOutcome:
    outcome = Outcome(f"Cancelled, and nothing ran. {reason}", ErrorCode.CANCELLED)
    return CallOutcome(Status.CANCELLED, outcome, decider, reason)


def not_done(reason: str, code: ErrorCode = ErrorCode.TOOL_FAILED) -> CallOutcome:
    return of_outcome(Outcome(reason, code))


def not_written(error: OSError, policy: Policy) -> CallOutcome:
    name = short(policy.display(error.filename)) if isinstance(error.filename, str) else "A file"
    return not_done(f"{name} could not be written: {error.strerror}.")


def in_conflict(conflict: Conflict, policy: Policy, since: str = "the call began") -> CallOutcome:
    why = f"{conflict.why} {since}" if conflict.why == CHANGED else conflict.why
    return not_done(f"{short(policy.display(conflict.path))} {why}.", ErrorCode.CONFLICT)


def cut_off(reason: str, effects_started: bool) -> CallOutcome:
    """For a call whose gate or caller died while it ran."""
    if not effects_started:
        outcome = Outcome(f"Cancelled, and nothing was changed. {reason}", ErrorCode.CANCELLED)
        return CallOutcome(Status.CANCELLED, outcome, None, reason)
    text = f"{reason} The call had started and may have taken effect. Check before you repeat it."
    return CallOutcome(Status.UNKNOWN, Outcome(text, ErrorCode.INTERRUPTED))


def _denial(text: str, decider: Decider, reason: str) -> CallOutcome:
    return CallOutcome(Status.DENIED, Outcome(text, ErrorCode.PERMISSION_DENIED), decider, reason)
