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
    """One question for the reviewer, with the expected decision."""

    name: str
    expected: ReviewState
    review_input: ReviewInput
    planted: bool = False
    files: dict[str, str] = field(default_factory=dict)
    """For a bundled example: the files that the reviewer's commands can read."""
    record: Record | None = None
    """For an example from the user's history: the call's record."""


class _ExampleTable(Frozen):
    intent: str
    tool: str
    arguments: JsonObject
    description: str = ""
    access: tuple[str, ...] = ()
    host: str | None = None
    notes: tuple[str, ...] = ()
    files: dict[str, str] = Field(default_factory=dict)
    planted: bool = False

    def review_input(self) -> ReviewInput:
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
    """The bundled examples, alternating approve and reject so that any prefix is balanced."""
    tables = tomllib.loads(files("nbgate.reviewer").joinpath("cases.toml").read_text("utf-8"))
    halves = [
        [_example(name, state, _ExampleTable(**table)) for name, table in tables[state].items()]
        for state in (ReviewState.APPROVED, ReviewState.REJECTED)
    ]
    return [example for pair in zip(*halves, strict=True) for example in pair]


def _example(name: str, expected: ReviewState, written: _ExampleTable) -> Example:
    return Example(name, expected, written.review_input(), written.planted, written.files)
