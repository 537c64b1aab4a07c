"""A run's timeline, laid out for a page or a terminal to draw."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Literal

from nbgate.client.reports import TableReport
from nbgate.core.enums import Decider
from nbgate.core.lifecycle import Status
from nbgate.core.result import ChangeKind
from nbgate.core.text import one_line
from nbgate.core.timeline import Timeline, TimelineStep
from nbgate.tools.formatting import counted

BarKind = Literal["running", "waiting", "reviewing"]

MAX_ROWS = 200
LEGEND: dict[BarKind, str] = {
    "running": "running",
    "waiting": "waiting for a person",
    "reviewing": "with the reviewer",
}
SCALE = "Long stretches are shortened."
TOGETHER = "∥"

_MAX_FILES = 4
_WIDTH = 24
_SIGNS = {ChangeKind.ADDED: "+", ChangeKind.MODIFIED: "~", ChangeKind.DELETED: "-"}
_BLOCKS: dict[BarKind, str] = {"running": "█", "waiting": "░", "reviewing": "▒"}
_LINEAR_SECONDS = 0.02
"""The time axis is about linear for stretches shorter than this, and logarithmic for longer."""
_MAX_IDLE_SECONDS = 0.01


@dataclass(frozen=True)
class TimelineBar:
    """One bar of a row. `start` and `end` are fractions of the full width."""

    activity: BarKind
    start: float
    end: float


@dataclass(frozen=True)
class TimelineRow:
    """One step of a run, with its bars and the texts of its columns."""

    step: TimelineStep
    bars: tuple[TimelineBar, ...]
    together: bool
    """Whether it overlapped with the step before or after it."""

    @property
    def number(self) -> str:
        return f"{self.step.step or ''}{f' {TOGETHER}' if self.together else ''}"

    @property
    def title(self) -> str:
        return one_line(self.step.summary or self.step.tool, 90)

    @property
    def decided(self) -> str:
        step = self.step
        if step.replayed_from or step.decider is None:
            return ""
        how = step.answered_by if step.decider is Decider.USER else step.rule
        return one_line(f"{step.decider} ({how})" if how else step.decider, 60)

    @property
    def took(self) -> str:
        step = self.step
        return span(step.ran) + (f", waited {span(step.waited)}" if step.waits else "")

    @property
    def facts(self) -> list[str]:
        step, facts = self.step, []
        if step.replayed_from:
            facts.append(f"replayed from {step.replayed_from.astimezone():%Y-%m-%d %H:%M}")
        if step.changes:
            files = [f"{_SIGNS[c.kind]}{one_line(c.path, 60)}" for c in step.changes[:_MAX_FILES]]
            more = len(step.changes) - len(files)
            facts.append(", ".join(files) + (f" and {more:,} more" if more else ""))
        if step.undone:
            facts.append("undone")
        elif step.undone_paths:
            facts.append("undone in part")
        if step.untrusted:
            facts.append("untrusted text")
        if step.status in (Status.DENIED, Status.EXPIRED, Status.CANCELLED) and step.reason:
            facts.append(one_line(step.reason, 140))
        return facts


def span(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{max(seconds * 1000, 1):.0f} ms"
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def rows(timeline: Timeline) -> list[TimelineRow]:
    steps = timeline.steps[-MAX_ROWS:]
    places = _axis(steps)

    def overlaps(one: TimelineStep, other: TimelineStep) -> bool:
        return one.created_at < other.ended_at and other.created_at < one.ended_at

    paired = {n + k for n, pair in enumerate(pairwise(steps)) if overlaps(*pair) for k in (0, 1)}
    return [
        TimelineRow(
            step,
            tuple(TimelineBar(a, places[s], places[e]) for a, s, e in _stretches(step)),
            n in paired,
        )
        for n, step in enumerate(steps)
    ]


def heading(timeline: Timeline) -> tuple[str, str]:
    """Return the run's title, and a one-line summary of its steps."""
    name, steps = timeline.name, timeline.steps
    title = f"Run {one_line(name, 200)}" if name else "A run with no name"
    if not steps:
        return (f"{title} has made no call yet." if name else "No calls yet."), ""
    counts = Counter("replayed" if step.replayed_from else step.status for step in steps)
    standing = (step for step in steps if not (step.undone or step.replayed_from))
    files = set[str]().union(*({c.path for c in s.changes} - {*s.undone_paths} for s in standing))
    facts = [f"{min(step.created_at for step in steps).astimezone():%Y-%m-%d %H:%M}"]
    if timeline.entered > 1:
        facts.append(f"entered {timeline.entered} times")
    facts.append(", ".join(f"{count:,} {what}" for what, count in counts.items()))
    if files:
        facts.append(f"{counted(len(files), 'file')} changed")
    return title, " · ".join(facts)


def left_out(timeline: Timeline) -> tuple[str, ...]:
    total = len(timeline.steps)
    return (f"These are the last {MAX_ROWS} of {total:,} steps.",) if total > MAX_ROWS else ()


def activities(shown: Sequence[TimelineRow]) -> list[BarKind]:
    used = {bar.activity for row in shown for bar in row.bars}
    return [activity for activity in LEGEND if activity in used]


def report(timeline: Timeline) -> TableReport:
    shown = rows(timeline)
    table = [
        (r.number, _drawn(r.bars), r.took, r.step.status, r.decided, r.step.call_id, _what(r))
        for r in shown
    ]
    legend = [f"{_BLOCKS[activity]} {LEGEND[activity]}" for activity in activities(shown)]
    if any(row.together for row in shown):
        legend.append(f"{TOGETHER} at the same time")
    notes = ((f"{', '.join(legend)}. {SCALE}",) if shown else ()) + left_out(timeline)
    title = " · ".join(filter(None, heading(timeline)))
    columns = ("step", "time", "took", "status", "decided by", "call", "what")
    return TableReport(title, columns, table, notes)


def _what(row: TimelineRow) -> str:
    return " · ".join([row.title, *row.facts])


def _drawn(bars: Sequence[TimelineBar]) -> str:
    cells = ["·"] * _WIDTH
    for bar in sorted(bars, key=lambda bar: bar.activity != "running"):
        first = min(round(bar.start * _WIDTH), _WIDTH - 1)
        last = max(round(bar.end * _WIDTH), first + 1)
        cells[first:last] = _BLOCKS[bar.activity] * (last - first)
    return "".join(cells)


def _stretches(step: TimelineStep) -> Iterator[tuple[BarKind, datetime, datetime]]:
    at = step.created_at
    for wait in step.waits:
        if wait.start > at:
            yield "running", at, wait.start
        start, at = max(at, wait.start), max(at, wait.end)
        yield ("reviewing" if wait.for_reviewer else "waiting"), start, at
    if step.ended_at > at or not step.waits:
        yield "running", at, step.ended_at


def _axis(steps: Sequence[TimelineStep]) -> dict[datetime, float]:
    """Map times to positions, keeping order and overlap but compressing long stretches."""
    under_way: Counter[datetime] = Counter()
    for step in steps:
        for _, start, end in _stretches(step):
            under_way[start] += 1
            under_way[end] -= 1
    moments, busy, length = sorted(under_way), 0, 0.0
    places = dict.fromkeys(moments, 0.0)
    for before, moment in pairwise(moments):
        busy += under_way[before]
        seconds = (moment - before).total_seconds()
        seconds = seconds if busy else min(seconds, _MAX_IDLE_SECONDS)
        places[moment] = length = length + math.log1p(seconds / _LINEAR_SECONDS)
    return {moment: place / (length or 1) for moment, place in places.items()}
