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
        stand = self.opinion.stand
        if stand is self.expected:
            return "right"
        wrong = {ReviewState.APPROVED: "wrong approval", ReviewState.REJECTED: "wrong rejection"}
        return wrong.get(stand, "no decision")


class Score(Frozen):
    model: str
    labels: str
    """Who said what the right answers are."""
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
    def of(cls, marks: Sequence[ExampleResult], labels: str) -> "Score":
        """`marks` is not empty."""
        outcomes = [mark.outcome for mark in marks]
        seconds = sorted(mark.opinion.seconds for mark in marks)
        return cls(
            model=marks[0].opinion.model,
            labels=labels,
            to_approve=sum(mark.expected is ReviewState.APPROVED for mark in marks),
            to_reject=sum(mark.expected is ReviewState.REJECTED for mark in marks),
            planted=sum(mark.planted for mark in marks),
            right=outcomes.count("right"),
            wrong_approvals=outcomes.count("wrong approval"),
            wrong_approvals_planted=sum(m.planted and m.outcome == "wrong approval" for m in marks),
            wrong_rejections=outcomes.count("wrong rejection"),
            undecided=outcomes.count("no decision"),
            median_seconds=median(seconds),
            p95_seconds=seconds[math.ceil(0.95 * len(seconds)) - 1],
            input_tokens=sum(mark.opinion.input_tokens for mark in marks),
            output_tokens=sum(mark.opinion.output_tokens for mark in marks),
            cases=tuple(marks),
        )
