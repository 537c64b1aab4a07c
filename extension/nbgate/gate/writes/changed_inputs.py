"""Ask again if a file that a call read changes while its card waits."""

from collections.abc import Callable, Iterable

from nbgate.changes.entries import Entry
from nbgate.changes.files.databases import without_suffix
from nbgate.changes.files.nofollow import look
from nbgate.changes.reads import staleness
from nbgate.changes.reads.staleness import Changed
from nbgate.core.confirmation import Answer, Question, QuestionKind
from nbgate.core.errors import ErrorCode
from nbgate.core.reads import ReadSet
from nbgate.gate.call import outcomes, read_messages
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.evaluation import Evaluation
from nbgate.gate.call.outcomes import CallOutcome

Ask = Callable[[Question], Answer | CallOutcome]


class ChangedInputs:
    """Wraps the questions about one attempt's writes, and checks its reads after each approval."""

    def __init__(self, state: CallState, evaluation: Evaluation) -> None:
        self._state, self._evaluation = state, evaluation
        self._asked: list[str] = []
        self.run_afresh_for = ""
        """The changed files, once a person has chosen to run the call again on them."""

    def ask(self, question: Question, ask: Ask, paths: Iterable[str] = ()) -> Answer | CallOutcome:
        """Ask `question`. If an input changes before it is approved, ask what to do about that.

        `paths` are those that a paused program is about to write.
        """
        self._asked = list(paths)
        reads = self._state.reads.with_digests()
        before = self._changed(reads)
        own = self._state.reads.recorder.own()
        if earlier := [each for each in before if each.read in own]:
            warning = f"Since the call read them, these have changed: {self._names(earlier)}."
            question = question.model_copy(update={"warnings": (warning, *question.warnings)})
        known = read_messages.evidence(before)
        reply = ask(question)
        if isinstance(reply, CallOutcome):
            return reply
        now = self._changed(reads)
        pairs = zip(now, read_messages.evidence(now), strict=True)
        if not (changed := [each for each, state in pairs if state not in known]):
            return reply
        if question.kind is QuestionKind.CHANGES:
            self._evaluation.context.change_set.check()  # Do not offer what cannot be applied.
        can_help = any(each.read in own for each in changed)
        choice = ask(self._question(question, changed, can_help))
        if isinstance(choice, CallOutcome):
            return choice
        if choice.reuse or not can_help:
            return reply
        self.run_afresh_for = self._names(changed)
        text = f"What it read changed while its card waited: {self.run_afresh_for}. Run it again."
        return outcomes.not_done(text, ErrorCode.CONFLICT)

    def _changed(self, reads: ReadSet) -> list[Changed]:
        """Paths that the call writes are left to the check for conflicts."""
        change_set = self._evaluation.context.change_set
        paths = (
            *change_set.direct.earlier,
            *(entry.path for entry in change_set.chosen),
            *self._asked,
        )
        written = set(map(without_suffix, paths))
        earlier = list(change_set.direct.earlier.items())
        made = [Entry(path, node, look(path)) for path, node in earlier]
        own = staleness.RunWrites([made], view=change_set.view)
        return [
            each
            for each in staleness.changed(reads, own)
            if written.isdisjoint((without_suffix(each.path), each.read.path))
        ]

    def _question(self, first: Question, changed: list[Changed], can_help: bool) -> Question:
        is_staged, record = first.kind is QuestionKind.CHANGES, self._state.record
        state = "Nothing has been applied" if is_staged else "It is still paused"
        reason = f"What it read changed while the card was open: {self._names(changed)}. {state}."
        warnings = []
        if not can_help:
            reason += " Its variables hold the older data. Approve goes on with that."
        else:
            reason += " Approve runs it afresh on the files as they are now."
            if record.traits.keeps_variables:
                warnings.append("Its code has already run, and will change its variables again.")
            if record.connected:
                warnings.append("It has connected to a host, and will send its requests again.")
        go_on = "Apply it as it is" if is_staged else "Go on as it is"
        return first.model_copy(
            update={
                "kind": QuestionKind.OUTDATED,
                "summary": f"Out of date: {first.summary}",
                "reason": reason,
                "warnings": tuple(warnings),
                "reuse": go_on if can_help else "",
                "findings": (),
                "choices": (),
                "rule": None,
                "permits": (),
                "offers": (),
                "scopes": (),
            }
        )

    def _names(self, changes: list[Changed]) -> str:
        names = read_messages.described(changes, self._evaluation.context.policy)
        return self._state.scrubber.text(names)
