"""Build the question for a call, and check whether an approval still covers a later one."""

import json
from dataclasses import dataclass, field, replace

from nbgate.core.action import ActionKind
from nbgate.core.call import Route
from nbgate.core.confirmation import Answer, Question, QuestionKind
from nbgate.core.enums import Decision, Scope
from nbgate.core.governance import Offer
from nbgate.core.messages import lasting_notes
from nbgate.core.model import JsonObject
from nbgate.core.reads import digest_of
from nbgate.core.result import ChangeKind
from nbgate.core.verdict import Verdict
from nbgate.gate.call.evaluation import Evaluation
from nbgate.gate.secret_masking import Scrubber
from nbgate.tools.base import Preview

FILE_CHANGED = (
    "The file changed while the card was open. Nothing was written: here is the new diff."
)
ROWS_CHANGED = (
    "It did not do just what the last card showed, so nothing was committed. The rows may have "
    "changed since, or a trigger, a cascade or an earlier statement may do more. "
    "This card shows what it would do."
)
SCRIPT_CHANGED = "A script that it names changed while the card was open. Nothing ran."
RUN_AGAIN = (
    "It ran once, but was not allowed to {}. Nothing of that run was applied. Approve to run it "
    "again with that access."
)

_ANSWER: JsonObject = {
    "type": "object",
    "properties": {"answer": {"type": "string", "title": "Your answer"}},
    "required": ["answer"],
    "additionalProperties": False,
}


def about(evaluation: Evaluation, preview: Preview, route: Route, scrubber: Scrubber) -> Question:
    """The question that asks for approval of a whole call, or for its missing arguments."""
    context, verdict = evaluation.context, evaluation.verdict
    settings = context.policy.tool(context.call.tool)
    # A grant is stored, so one that spells out a secret cannot be offered.
    offered = not evaluation.missing and scrubber.clean(verdict.permits) is verdict.permits
    permits = verdict.permits if offered else ()
    offers = () if evaluation.missing else _offers(verdict, scrubber)
    can_remember = bool(offers) or any(p.kind is not ActionKind.CREDENTIALS for p in permits)
    scopes = (Scope.RUN, Scope.WORKSPACE) if route is Route.HTTP else tuple(Scope)
    form = settings.prompt or f"{context.call.tool} needs {', '.join(evaluation.missing)}"
    inputs = [f"It is given {name}: {what}." for name, what in context.handover.inputs.items()]
    lasting = lasting_notes(permits)
    defaults = [f"By default, {k} is {json.dumps(v)}." for k, v in evaluation.defaults.items()]
    question = Question(
        kind=QuestionKind.FORM if evaluation.missing else QuestionKind.APPROVAL,
        tool=context.call.tool,
        arguments=context.call.arguments,
        summary=form if evaluation.missing else evaluation.summary,
        risk_level=verdict.risk,
        reason=_why(evaluation),
        rule=verdict.rule if verdict.decision is Decision.ASK else None,
        findings=tuple(f for f in verdict.findings if f.decision is Decision.ASK),
        plugin_asks=verdict.plugin_asks,
        diff=preview.diff,
        changes=preview.changes,
        basis=preview.basis,
        warnings=(*preview.notes, *evaluation.warnings()),
        notes=(*defaults, *inputs, *lasting),
        input_schema=context.spec.input_schema,
        missing=evaluation.missing,
        editable=settings.editable is not False,
        permits=permits,
        offers=offers,
        scopes=scopes if can_remember else (),
        workspace=str(context.policy.root),
        notebook=context.call.caller.notebook,
        agent=context.call.agent,
    )
    return scrubber.clean(question)


def for_access(
    evaluation: Evaluation, verdict: Verdict, route: Route, scrubber: Scrubber
) -> Question:
    """The question about one action of a running program, such as a connection to a host."""
    preview = Preview(basis=digest_of(evaluation.plan.scripts()) if evaluation.plan else "")
    question = about(replace(evaluation, verdict=verdict), preview, route, scrubber)
    label = scrubber.text(verdict.findings[0].label)
    summary = f"A running program wants to {label}"
    return question.model_copy(
        update={"kind": QuestionKind.ACCESS, "summary": summary, "editable": False, "warnings": ()}
    )


def _offers(verdict: Verdict, scrubber: Scrubber) -> tuple[Offer, ...]:
    """None if a plugin asks, since no grant would answer it."""
    if verdict.decision is not Decision.ASK or verdict.plugin_asks:
        return ()
    offers = (
        Offer(reach=reach, permits=tuple(each for each in verdict.wider if each.reach is reach))
        for reach in dict.fromkeys(permit.reach for permit in verdict.wider)
    )
    return tuple(offer for offer in offers if scrubber.clean(offer) is offer)


def _why(evaluation: Evaluation) -> str:
    asks = evaluation.verdict.reason if evaluation.verdict.decision is Decision.ASK else ""
    lacks = f"The call lacks {', '.join(evaluation.missing)}." if evaluation.missing else ""
    return f"{lacks} {asks}".strip() or "What would happen is no longer what you approved."


def from_tool(evaluation: Evaluation, kind: QuestionKind, text: str) -> Question:
    """A question that a running tool puts. The text is the agent's, so it is never the headline."""
    call, wants_text = evaluation.context.call, kind is QuestionKind.QUESTION
    return Question(
        kind=kind,
        tool=call.tool,
        arguments={"question" if wants_text else "action": text},
        summary="The agent has a question" if wants_text else "The agent asks for permission",
        risk_level=evaluation.verdict.risk,
        reason="Your answer goes to the agent." if wants_text else "A refusal ends the run.",
        input_schema=_ANSWER if wants_text else {},
        missing=("answer",) if wants_text else (),
        workspace=str(evaluation.context.policy.root),
        notebook=call.caller.notebook,
        agent=call.agent,
    )


def from_server(evaluation: Evaluation, who: str, message: str, schema: JsonObject) -> Question:
    """An MCP server's form. Its message is untrusted, so it is never the headline."""
    call = evaluation.context.call
    return Question(
        kind=QuestionKind.ELICITATION,
        tool=call.tool,
        arguments={"its message": message},
        summary=f"{who} has a question",
        risk_level=evaluation.verdict.risk,
        reason="Your answer goes to that server, and is kept in the journal. Give no password.",
        input_schema={**schema, "additionalProperties": False},
        missing=tuple(schema.get("properties", ())),
        workspace=str(evaluation.context.policy.root),
        notebook=call.caller.notebook,
        agent=call.agent,
    )


@dataclass(frozen=True)
class Approval:
    """An approval of `shown`. The call is judged again afterwards, since hours may have passed."""

    shown: Question
    edited: bool = False
    by: Answer = field(default_factory=lambda: Answer(approved=True))

    def file_changed(self, now: Question) -> bool:
        paths = {change.path for change in now.changes}
        # After an edit, the bases can be compared only if they are of the very same files.
        same = not self.edited or bool(paths and paths == {c.path for c in self.shown.changes})
        return same and now.basis != self.shown.basis

    def answers(self, now: Question) -> bool:
        """Whether this is the very question that was answered then."""
        then = self.shown
        same = ("kind", "arguments", "basis", "doubt", "missing")
        is_same = all(getattr(then, name) == getattr(now, name) for name in same)
        return (
            is_same
            and now.kind not in (QuestionKind.CHANGES, QuestionKind.WRITE, QuestionKind.ELICITATION)
            and self.covers(now)
        )

    def covers(self, now: Question) -> bool:
        """Whether a call that asks `now` can go ahead on this approval."""
        if self.by.is_narrow and not now.is_reviewable:
            return False
        if now.risk_level.rank > self.shown.risk_level.rank or _rules(now) - _rules(self.shown):
            return False
        # Nobody has seen what this would overwrite.
        seen = {change.path for change in self.shown.changes}
        if any(c.kind is not ChangeKind.ADDED and c.path not in seen for c in now.changes):
            return False
        return self.edited or _subjects(now) <= _subjects(self.shown)


def _rules(question: Question) -> set[tuple[str, str]]:
    matched = (rule for finding in question.findings for rule in finding.rules)
    rules = {(rule.file, rule.id) for rule in matched if rule.decision is Decision.ASK}
    return rules | {("plugin", reason) for reason in question.plugin_asks}


def _subjects(question: Question) -> set[tuple[str, str, str | None]]:
    return {(f.action.kind, f.action.subject, f.action.revision) for f in question.findings}
