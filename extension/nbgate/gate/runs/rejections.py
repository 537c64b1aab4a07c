"""What a person has rejected in a run, and is not asked about again."""

import json
from collections.abc import Sequence

from nbgate.changes.entries import Entry
from nbgate.core.call import json_digest
from nbgate.core.confirmation import Question, QuestionKind

_PROPOSALS = (QuestionKind.APPROVAL, QuestionKind.CHANGES, QuestionKind.WRITE)


class Rejections:
    """Remembers a rejected program by its changes, and by its text together with what it read.

    The same command can do something else once its script, or a variable, has been mended.
    """

    def __init__(self) -> None:
        self._lasting: dict[str, str] = {}
        self._passing: dict[str, tuple[str, str]] = {}

    def add(self, question: Question, entries: Sequence[Entry], reason: str) -> None:
        if question.kind is QuestionKind.APPROVAL:
            self._lasting[_text(question)] = reason
        elif question.kind in _PROPOSALS:
            self._passing[_text(question)] = reason, json.dumps(question.arguments, sort_keys=True)
        if entries and question.kind in _PROPOSALS:
            self._lasting[_effect(entries)] = reason

    def find(self, question: Question, entries: Sequence[Entry]) -> str | None:
        """The reason that was given, which may be empty."""
        if question.kind not in _PROPOSALS or not (self._lasting or self._passing):
            return None
        if passing := self._passing.get(_text(question)):
            return passing[0]
        keys = (_text(question), *([_effect(entries)] if entries else []))
        return next((self._lasting[key] for key in keys if key in self._lasting), None)

    def move_on(self, arguments: object) -> None:
        """Forget rejections by text, after a call that may have changed what those would do."""
        own = json.dumps(arguments, sort_keys=True) if self._passing else ""
        self._passing = {key: kept for key, kept in self._passing.items() if kept[1] == own}


def _text(question: Question) -> str:
    return json_digest([question.kind, question.tool, question.arguments, question.basis])


def _effect(entries: Sequence[Entry]) -> str:
    return json_digest(
        sorted(
            (
                e.path,
                e.origin,
                e.after and [e.after.digest, e.after.target, e.in_place and e.after.mode],
            )
            for e in entries
            if not e.is_mtime_only
        )
    )
