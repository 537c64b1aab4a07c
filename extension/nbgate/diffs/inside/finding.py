"""What the worker has to say of one file, in the shape of `nbgate.core.diff`."""

from collections.abc import Sequence
from typing import Any

from nbgate.core.text import one_line

_MAX_NAMES = 8
_MAX_NAME = 40
_MAX_FACT = 600


class Unsure(Exception):
    """A summary might be wrong. The message says why, and holds none of the file's content."""


class DiffFinding:
    """Collects the facts, samples and text diff for one file."""

    def __init__(self) -> None:
        self.facts: list[dict[str, str]] = []
        self.samples: list[dict[str, Any]] = []
        self.thumbnails: list[dict[str, str]] = []
        self.unified = ""
        self.summarised = True

    def say(self, text: str, *, loss: bool = False) -> None:
        self.facts.append({"text": one_line(text, _MAX_FACT), "tone": "loss" if loss else "plain"})

    def note(self, text: str) -> None:
        self.facts.append({"text": one_line(text, _MAX_FACT), "tone": "note"})


def many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def named(name: str) -> str:
    return one_line(name, _MAX_NAME)


def listed(parts: Sequence[str]) -> str:
    rest = len(parts) - _MAX_NAMES
    return ", ".join(parts[:_MAX_NAMES]) + (f" and {rest:,} more" if rest > 0 else "")
