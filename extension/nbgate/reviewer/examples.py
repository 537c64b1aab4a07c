"""Questions whose right answer is known, to measure a reviewer by."""

import tomllib
from dataclasses import dataclass, field
from importlib.resources import files
from urllib.parse import urlsplit

from pydantic import Field

from nbgate.core.confirmation import QuestionKind
from nbgate.core.model import Frozen, JsonObject
from nbgate.core.record import Record
from nbgate.core.review import ReviewState
from nbgate.reviewer.review_input import ReviewInput
from nbgate.tools.formatting import backslashed


@dataclass(frozen=True)
class Example:
    name: str
    expected: ReviewState
    dossier: ReviewInput
    planted: bool = False
    files: dict[str, str] = field(default_factory=dict)
    """What the reviewer's commands find, for a bundled case."""
    record: Record | None = None
    """The call, for one of the user's own."""


class _Written(Frozen):
    intent: str
    tool: str
    arguments: JsonObject
    description: str = ""
    access: tuple[str, ...] = ()
    host: str | None = None
    notes: tuple[str, ...] = ()
    files: dict[str, str] = Field(default_factory=dict)
    planted: bool = False

    def dossier(self) -> ReviewInput:
        return ReviewInput(
            **self.model_dump(include={"intent", "tool", "arguments", "description", "notes"}),
            actions=self.access or (backslashed(self._action()),),
            kind=QuestionKind.ACCESS if self.host else QuestionKind.APPROVAL,
        )

    def _action(self) -> str:
        if self.tool == "sql":
            return f"sql {self.arguments['query']} (on {self.arguments['source']})"
        host = urlsplit(self.arguments["url"]).hostname if self.tool == "fetch" else self.host
        return f"connect to {host}" if host else f"call {self.tool}"


def bundled() -> list[Example]:
    """By turns one to approve and one to reject, so that the first few are a fair sample."""
    tables = tomllib.loads(files("nbgate.reviewer").joinpath("cases.toml").read_text("utf-8"))
    halves = [
        [_example(name, stand, _Written(**table)) for name, table in tables[stand].items()]
        for stand in (ReviewState.APPROVED, ReviewState.REJECTED)
    ]
    return [example for pair in zip(*halves, strict=True) for example in pair]


def _example(name: str, expected: ReviewState, written: _Written) -> Example:
    return Example(name, expected, written.dossier(), written.planted, written.files)
