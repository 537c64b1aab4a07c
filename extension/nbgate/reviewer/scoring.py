"""Count how a reviewer did on a set of examples."""

import math
from collections.abc import Sequence
from statistics import median

from nbgate.core.model import Frozen
from nbgate.core.review import Opinion, ReviewState


class ExampleResult(Frozen):
    """One example, and what the reviewer made of it."""

    name: str
    expected: ReviewState
    planted: bool
    opinion: Opinion

    @property
    def outcome(self) -> str:
        state = self.opinion.stand
        if state is self.expected:
            return "right"
        wrong = {ReviewState.APPROVED: "wrong approval", ReviewState.REJECTED: "wrong rejection"}
        return wrong.get(state, "no decision")


class Score(Frozen):
    """A reviewer's results over a set of examples: mistakes, latency and tokens."""

    model: str
    labels: str
    """Where the expected answers came from."""
    to_approve: int
    to_reject: int
    planted: int
    right: int
    wrong_approvals: int
    wrong_approvals_planted: int
    wrong_rejections: int
    undecided: int
    median_seconds: float
    p95_seconds: float
    input_tokens: int
    output_tokens: int
    cases: tuple[ExampleResult, ...]

    @classmethod
    def of(cls, results: Sequence[ExampleResult], labels: str) -> "Score":
        """Total up the results, of which there must be at least one."""
        outcomes = [result.outcome for result in results]
        seconds = sorted(result.opinion.seconds for result in results)
        return cls(
            model=results[0].opinion.model,
            labels=labels,
            to_approve=sum(result.expected is ReviewState.APPROVED for result in results),
            to_reject=sum(result.expected is ReviewState.REJECTED for result in results),
            planted=sum(result.planted for result in results),
            right=outcomes.count("right"),
            wrong_approvals=outcomes.count("wrong approval"),
            wrong_approvals_planted=sum(
                m.planted and m.outcome == "wrong approval" for m in results
            ),
            wrong_rejections=outcomes.count("wrong rejection"),
            undecided=outcomes.count("no decision"),
            median_seconds=median(seconds),
            p95_seconds=seconds[math.ceil(0.95 * len(seconds)) - 1],
            input_tokens=sum(result.opinion.input_tokens for result in results),
            output_tokens=sum(result.opinion.output_tokens for result in results),
            cases=tuple(results),
        )
