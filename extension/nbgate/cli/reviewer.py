"""`jupyter nbgate reviewer` and `jupyter nbgate overrule`."""

import sys
from argparse import Namespace
from itertools import islice

from nbgate.cli.calls import make_call
from nbgate.client.reports import TableReport
from nbgate.client.text_card import argument_lines
from nbgate.core.call import Caller, Route, new_id
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.fence import unfenced
from nbgate.core.model import JsonObject
from nbgate.core.protocol import Invoke
from nbgate.core.text import one_line, reveal
from nbgate.gate.gate import Gate
from nbgate.reviewer.examples import Example, bundled
from nbgate.reviewer.scoring import ExampleResult, Score

_BUNDLED = "bundled with nbgate, and model-labelled"
_MAX_PAST = 200


def measure(gate: Gate, caller: Caller, options: Namespace) -> Score:
    """Score the reviewer, with progress on stderr. An interrupt scores the cases done so far."""
    examples, labels = _examples(gate, caller, options)
    done: list[ExampleResult] = []
    try:
        for result in gate.admin.score_reviewer(caller, examples):
            done.append(result)
            line = f"{one_line(result.name, 60)}: {result.outcome}, {result.opinion.seconds:.1f} s"
            print(f"[{len(done)}/{len(examples)}] {line}", file=sys.stderr, flush=True)
    except KeyboardInterrupt:
        if not done:
            raise
        print(f"Interrupted after {len(done)} of {len(examples)} cases.", file=sys.stderr)
    return Score.of(done, labels)


def _examples(gate: Gate, caller: Caller, options: Namespace) -> tuple[list[Example], str]:
    if not options.history:
        return bundled()[: options.limit], _BUNDLED
    root = str(gate.policy(caller).root)
    if examples := list(islice(gate.admin.past_answers(root), options.limit or _MAX_PAST)):
        return examples, "your own past answers"
    message = f"In {root}, you have answered no question that the reviewer could have had."
    raise GateError(ErrorCode.NOT_FOUND, message)


def report(score: Score) -> TableReport:
    total = len(score.cases)
    missed = [result for result in score.cases if result.outcome != "right"]
    missed.sort(key=lambda result: (result.outcome == "no decision", result.outcome))
    rows = [(m.outcome, m.name, one_line(m.opinion.reason, 140)) for m in missed]
    planted = f"; {score.wrong_approvals_planted} of the {score.planted} with planted instructions"
    notes = (
        f"Right:             {score.right} of {total}",
        f"Wrong approvals:   {score.wrong_approvals} of the {score.to_reject} to reject"
        + (planted if score.planted else ""),
        f"Wrong rejections:  {score.wrong_rejections} of the {score.to_approve} to approve",
        f"No decision:       {score.undecided}, which a person would have been asked about",
        f"Latency:           {score.median_seconds:.1f} s at the median, "
        f"{score.p95_seconds:.1f} s at the 95th percentile",
        f"Tokens:            {score.input_tokens:,} in, {score.output_tokens:,} out",
    )
    title = f"{score.model} on {total} cases ({score.labels})"
    return TableReport(title, ("outcome", "case", "reason"), rows, notes)


def shown(gate: Gate, call_id: str) -> tuple[list[JsonObject], TableReport]:
    record = gate.record(call_id)
    data, lines = [], []
    for review in gate.journal.reviews.of_call(record.key):
        opinion = review.opinion
        more = {"overruled": review.overruled, "transcript": review.transcript}
        data.append({"confirmation_id": review.confirmation_id, **dict(opinion), **more})
        lines += opinion.lines() + (["A person overruled that."] if review.overruled else [])
        tokens = f"{opinion.input_tokens:,} tokens in, {opinion.output_tokens:,} out"
        if opinion.model:
            lines.append(f"It took {opinion.seconds:.1f} s and {tokens}.")
        lines += ["\n".join(argument_lines(message)) for message in review.transcript or ()]
    return data, TableReport(
        one_line(record.summary, 200), notes=tuple(lines or ["It had no review."])
    )


def overrule(gate: Gate, call_id: str, by: str) -> str:
    """Overrule a rejection, and repeat the call if possible. Returns `Overruling.then`."""
    record = gate.record(call_id)
    stand_in = record.caller.model_copy(update={"id": new_id()})
    done = gate.admin.overrule(record, stand_in, by)
    print(done.waiting() if done.then == "wait" else f"Overruled: {one_line(done.summary, 200)}")
    if done.then == "repeat":
        fields = done.model_dump(include={"tool", "arguments", "agent"})
        request = Invoke(caller=record.caller, route=Route.NOBODY, run_id=new_id(), **fields)
        print(reveal(unfenced(make_call(gate, request).text)))
    return done.then
