"""The one loop that turns a verdict into permission: judge, ask if need be, and judge again."""

from collections.abc import Callable

from nbgate.core.enums import Decision
from nbgate.core.verdict import Verdict
from nbgate.gate.call import outcomes
from nbgate.gate.call.outcomes import CallOutcome, Next, StepResult


def authorize(
    judge: Callable[[], Verdict],
    ask: Callable[[Verdict], StepResult],
    *,
    ask_if_allowed: bool = False,
    if_denied: str = "Nothing ran.",
) -> CallOutcome | None:
    """Return the refusal, or None if the thing that `judge` judges may go ahead.

    A denial is final: `ask` never sees one. An answer can take hours, in which the policy and
    the files may change, so `ask` normally follows an approval with `Next.JUDGE_AGAIN`.

    With `ask_if_allowed`, `ask` also sees verdicts that allow, for questions that do not come
    from policy. `if_denied` tells the model what a denial leaves behind.
    """
    while True:
        verdict = judge()
        if verdict.decision is Decision.DENY:
            return outcomes.denied(verdict.reason, if_denied)
        if verdict.decision is Decision.ALLOW and not ask_if_allowed:
            return None
        result = ask(verdict)
        if result is not Next.JUDGE_AGAIN:
            return result if isinstance(result, CallOutcome) else None
