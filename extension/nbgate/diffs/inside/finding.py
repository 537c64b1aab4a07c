"""What the worker has to say of one file, in the shape of `nbgate.core.diff`."""

from collections.abc import Mapping, Sequence
from typing import Any

from nbgate.core.text import one_line
from nbgate.texts.alignment import shared_start

MAX_CELL = 80
NO_CHANGE = "No value changed"
NOT_COMPARED = "Not compared"

_MAX_NAMES = 8
_MAX_NAME = 40
_MAX_FACT = 600
_MAX_FACTS = 50
_MAX_SAMPLES = 30
_MAX_COLUMNS = 60
_MAX_CONTRASTED = 10


class DiffFinding:
    """Collects the facts, samples and text diff for one file."""

    def __init__(self) -> None:
        self.facts: list[dict[str, str]] = []
        self.samples: list[dict[str, Any]] = []
        self.columns: list[dict[str, Any]] = []
        self.thumbnails: list[dict[str, str]] = []
        self.unified = ""
        self.summarised = True
        self.lost = 0
        """Roughly how many bytes of data are lost, by which files are ranked."""
        self.adds = False
        """Whether rows, columns, sheets or tables are added."""
        self.alters = False
        """Whether anything else changes. If not, the rule condition `loses` is false."""

    def say(
        self, text: str, *, loss: bool = False, adds: bool = False, keeps: bool = False
    ) -> None:
        """A fact counts as altering the file, unless it only `adds`, or `keeps` all as it was."""
        self._add(text, "loss" if loss else "plain")
        self.adds |= adds
        self.alters |= loss or not (adds or keeps)

    def note(self, text: str) -> None:
        self._add(text, "note")

    def not_compared(self, why: str) -> None:
        """This counts as a loss, since anything may have been lost."""
        self.say(f"{NOT_COMPARED}: {why}", loss=True)

    def contrast(
        self,
        noun: str,
        columns: tuple[str, str],
        changes: Sequence[tuple[str, str, str]],
        table: str = "",
    ) -> None:
        """Add a sample of changes to things other than cells. Each is (label, old, new)."""
        if changes:
            shown = changes[:_MAX_CONTRASTED]
            rows = [{"cells": (label, now), "was": (None, was)} for label, was, now in shown]
            self.samples.append(
                {
                    "kind": "edited",
                    "table": named(table),
                    "caption": caption(len(rows), len(changes), noun),
                    "columns": list(map(cell, columns)),
                    "rows": list(map(shortened_row, rows)),
                    "total": len(changes),
                }
            )

    @property
    def loses(self) -> bool:
        return any(fact["tone"] == "loss" for fact in self.facts)

    def include(self, part: "DiffFinding", name: str) -> None:
        """Take over what was found of one part of the file, such as a sheet."""
        for fact in part.facts:
            self._add(f"{named(name)}: {fact['text']}" if name else fact["text"], fact["tone"])
        self.samples += part.samples
        self.columns += part.columns
        self.lost += part.lost
        self.adds |= part.adds
        self.alters |= part.alters

    def bound(self) -> None:
        """Cut it to what a card can hold. Losses are the last to go."""
        del self.samples[_MAX_SAMPLES:], self.columns[_MAX_COLUMNS:]
        if len(self.facts) > _MAX_FACTS:
            self.facts.sort(key=lambda fact: ("loss", "plain", "note").index(fact["tone"]))
            rest = self.facts[_MAX_FACTS:]
            del self.facts[_MAX_FACTS:]
            if losses := sum(fact["tone"] == "loss" for fact in rest):
                self.say(f"And {losses:,} more losses", loss=True)
            self.note(f"{many(len(rest), 'more remark')} did not fit")

    def _add(self, text: str, tone: str) -> None:
        self.facts.append({"text": one_line(text, _MAX_FACT), "tone": tone})


def many(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}{'es' if noun.endswith(('x', 'sh', 'ch')) else 's'}"


def caption(shown: int, total: int, noun: str) -> str:
    start = f"The first {shown} of " if shown < total else "The "
    return start + (many(total, noun) if total > 1 else noun)


def shortened_row(row: Mapping[str, Any]) -> dict[str, object]:
    """Long cells are cut. Where an edit would then be out of sight, their start is cut too."""
    cells, was = list(row["cells"]), list(row["was"])
    for place, old in enumerate(was):
        if old and (same := shared_start(old, cells[place])) > MAX_CELL // 2:
            start = same - MAX_CELL // 4
            was[place], cells[place] = f"…{old[start:]}", f"…{cells[place][start:]}"
    return {**row, "cells": list(map(cell, cells)), "was": [old and cell(old) for old in was]}


def cell(text: str) -> str:
    return one_line(text, MAX_CELL)


def named(name: str) -> str:
    return one_line(name, _MAX_NAME)


def listed(parts: Sequence[str]) -> str:
    rest = len(parts) - _MAX_NAMES
    return ", ".join(parts[:_MAX_NAMES]) + (f" and {rest:,} more" if rest > 0 else "")
