"""`jupyter nbgate reviewer`."""

import sys
from argparse import Namespace

from nbgate.client.reports import Report
from nbgate.core.call import Caller
from nbgate.core.text import one_line
from nbgate.gate import measuring
from nbgate.gate.gate import Gate
from nbgate.reviewer.cases import bundled
from nbgate.reviewer.scoring import Mark, Score

_BUNDLED = "bundled with nbgate, and model-labelled"


def measure(gate: Gate, caller: Caller, options: Namespace) -> Score:
    """Progress goes to stderr. After an interrupt, the score is of the cases that were done."""
    examples, labels = bundled()[: options.limit], _BUNDLED
    done: list[Mark] = []
    try:
        for mark in measuring.marks(gate.services, caller, examples):
            done.append(mark)
            line = f"{one_line(mark.name, 60)}: {mark.outcome}, {mark.opinion.seconds:.1f} s"
            print(f"[{len(done)}/{len(examples)}] {line}", file=sys.stderr, flush=True)
    except KeyboardInterrupt:
        if not done:
            raise
        print(f"Interrupted after {len(done)} of {len(examples)} cases.", file=sys.stderr)
    return Score.of(done, labels)


def report(score: Score) -> Report:
    total = len(score.cases)
    missed = [mark for mark in score.cases if mark.outcome != "right"]
    missed.sort(key=lambda mark: (mark.outcome == "no decision", mark.outcome))
    rows = [(m.outcome, m.name, one_line(m.opinion.reason, 140)) for m in missed]
    planted = f"; {score.wrong_approvals_planted} of the {score.planted} with planted instructions"
    notes = (
        f"Right:             {score.right} of {total}",
        f"Wrong approvals:   {score.wrong_approvals} of the {score.to_reject} to reject"
        + planted * bool(score.planted),
        f"Wrong rejections:  {score.wrong_rejections} of the {score.to_approve} to approve",
        f"No decision:       {score.undecided}, which a person would have been asked about",
        f"Latency:           {score.median_seconds:.1f} s at the median, "
        f"{score.p95_seconds:.1f} s at the 95th percentile",
        f"Tokens:            {score.input_tokens:,} in, {score.output_tokens:,} out",
    )
    title = f"{score.model} on {total} cases ({score.labels})"
    return Report(title, ("outcome", "case", "reason"), rows, notes)
