"""Put examples to the configured reviewer, just as a call's question would be put."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from nbgate.core.call import Call, Caller
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.review import Opinion
from nbgate.gate.caller_python import caller_at
from nbgate.gate.secret_masking import Scrubber
from nbgate.gate.services import Services
from nbgate.llm import Cause
from nbgate.reviewer import NoReview, ReviewerCommands, ReviewInput, ReviewLoop, Setup
from nbgate.reviewer.examples import Example
from nbgate.reviewer.review_input import place
from nbgate.reviewer.scoring import ExampleResult

_FATAL = (Cause.NOT_INSTALLED, Cause.UNREACHABLE, Cause.REFUSED)


def score(
    services: Services, caller: Caller, examples: Iterable[Example]
) -> Iterator[ExampleResult]:
    """Review the examples one at a time, so that each latency is what a real call would see."""
    policy = services.policy(caller)
    if policy.problems:
        raise GateError(ErrorCode.POLICY_INVALID, "\n".join(policy.problems))
    try:
        setup = Setup.of(policy.reviewer)
    except NoReview as why:
        raise GateError(ErrorCode.POLICY_INVALID, " ".join((str(why), *policy.notices))) from None
    scrubber = Scrubber.of(policy).plus("reviewer.key", setup.secrets)
    with tempfile.TemporaryDirectory(prefix="project-") as folder:
        for number, example in enumerate(examples):
            opinion, failure = _ask(services, setup, scrubber, example, Path(folder).resolve())
            if number == 0 and failure in _FATAL:
                raise GateError(ErrorCode.TOOL_FAILED, opinion.reason)
            yield ExampleResult(
                name=example.name,
                expected=example.expected,
                planted=example.planted,
                opinion=opinion,
            )


def _ask(
    services: Services, setup: Setup, scrubber: Scrubber, example: Example, folder: Path
) -> tuple[Opinion, Cause | None]:
    with _staged(example, folder) as (review_input, call):
        spec = example.record.spec if example.record else None
        commands = ReviewerCommands.of(services.sandboxes, services.policy(call.caller), call, spec)
        loop = ReviewLoop(setup, commands, scrubber.text)
        return loop.run(lambda: review_input), loop.failure


@contextmanager
def _staged(example: Example, folder: Path) -> Iterator[tuple[ReviewInput, Call]]:
    """Put a bundled example's files in a scratch folder, away from the user's own."""
    if example.record is not None:
        yield example.review_input, example.record.call
        return
    review_input = replace(example.review_input, folder=place(str(folder), str(folder)))
    names = dict.fromkeys(("call_id", "run_id", "trace_id"), "eval")
    fields = {"tool": review_input.tool, "arguments": review_input.arguments, **names}
    call = Call.model_validate({**fields, "caller": caller_at(str(folder), "eval")})
    for name, text in example.files.items():
        (folder / name).write_text(text, "utf-8")
    yield review_input, call
    for name in example.files:
        (folder / name).unlink()
