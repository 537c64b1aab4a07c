"""Have the sandbox work out the slow summaries, and check what comes back."""

import base64
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from pydantic import Field

from nbgate.core.cancellation import Cancellation
from nbgate.core.diff import (
    MAX_CELL,
    MAX_FACT,
    ColumnChange,
    Diff,
    Fact,
    Sample,
    Section,
    Thumbnail,
    Tone,
)
from nbgate.core.errors import GateError
from nbgate.core.model import Frozen
from nbgate.core.text import one_line
from nbgate.diffs.changed import Changed
from nbgate.diffs.inside.finding import NO_CHANGE, NOT_COMPARED
from nbgate.diffs.items import Item
from nbgate.diffs.nodes import node_facts, size_fact, uncompared
from nbgate.diffs.outline import MAX_UNIFIED, ordered
from nbgate.diffs.registry import GIT, IMAGE, NOTEBOOK, SERVER_TABLE
from nbgate.diffs.tasks import RealFiles, task_for
from nbgate.diffs.units import units_of
from nbgate.tables.errors import Unreadable
from nbgate.texts.encodings import printable
from nbgate.tools.base import PlanContext
from nbgate.tools.programs.parser_sandbox import run_worker

WORKER = "nbgate.diffs.inside.worker"
MAX_THUMBNAILS = 3_000_000
"""Characters, for all files together."""

_PNG = re.compile(rb"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0[\0-\3].\0\0[\0-\3].", re.DOTALL)
"""Its start, if it is under 1,024 pixels each way."""
_log = logging.getLogger(__name__)


class SummaryReport(Frozen):
    """What the worker says of one file."""

    place: int
    facts: tuple[Fact, ...] = Field(max_length=60)
    samples: tuple[Sample, ...] = Field(max_length=30)
    columns: tuple[ColumnChange, ...] = Field((), max_length=60)
    lost: int = Field(0, ge=0, le=2**53)
    thumbnails: tuple[Thumbnail, ...] = Field(max_length=2)
    unified: str
    summarised: bool
    adds: bool = False
    alters: bool = True


def complete(
    changed: Sequence[Changed],
    diff: Diff,
    plan_context: PlanContext,
    until: Cancellation,
    seconds: float,
) -> Diff:
    """`diff` with its slow summaries, or with why each is missing. Never raises."""
    if diff.complete:
        return diff
    changed = units_of(changed)
    places = [section.awaits for section in diff.sections if section.awaits is not None]
    room = max(MAX_UNIFIED - sum(len(section.unified) for section in diff.sections), 0)
    text_files = sum(changed[place].comparer.has_text for place in places)
    share = max(room // max(text_files, 1), 2_000)
    reports, reasons = reports_on(changed, places, share, plan_context, until, seconds)
    sections = [
        each
        if each.awaits is None
        else _with_report(each, changed, reports.get(each.awaits), reasons[each.awaits])
        for each in diff.sections
    ]
    return diff.model_copy(update={"sections": _bounded(ordered(sections)), "complete": True})


def reports_on(
    changed: Sequence[Changed],
    places: Sequence[int],
    share: int,
    plan_context: PlanContext,
    until: Cancellation,
    seconds: float,
) -> tuple[dict[int, SummaryReport], dict[int, str]]:
    """The worker's report on each of these places, and why one might lack it. Never raises.

    `share` is how many characters the text diff of each may have.
    """
    reports: dict[int, SummaryReport] = {}
    refusals: dict[int, str] = {}
    try:
        tasks, real = [], {place: RealFiles(changed[place]) for place in places}
        hides = plan_context.policy.hiding(plan_context.call, plan_context.spec, [])
        # The smallest first, so that one which takes all the time or memory holds up no other.
        for place in sorted(places, key=lambda place: changed[place].size):
            try:
                is_drafted = plan_context.change_set.builds_on_draft
                task = task_for(place, changed[place], share, hides, is_drafted)
                tasks.append(asdict(task))
            except Unreadable as error:
                refusals[place] = str(error)
        lines, why = run_worker(WORKER, tasks, plan_context, until, seconds)
        for line in lines:
            with suppress(ValueError):
                report = _checked(SummaryReport.model_validate_json(line), share)
                reports[report.place] = report
        for place in reports.keys() & real.keys():
            try:
                real[place].check()
            except Unreadable as error:
                del reports[place]
                refusals[place] = str(error)
    except GateError:
        why = "no sandbox works here"
    except Exception:
        _log.exception("The summary of a change set failed.")
        reports.clear()
        why = "an internal error, which is in the server's log"
    return reports, dict.fromkeys(places, why) | refusals


def _checked(report: SummaryReport, share: int) -> SummaryReport:
    """Validate the worker's output, since a malicious file may have compromised its parser."""
    for thumbnail in report.thumbnails:
        if not _PNG.match(base64.b64decode(thumbnail.png, validate=True)):
            raise ValueError("not a small PNG image")
    shown = _plain(report.model_dump(include={"facts", "samples", "columns"}))
    unified = printable(report.unified[: 2 * share])
    return SummaryReport.model_validate(dict(report) | shown | {"unified": unified})


def _plain(value: Any) -> Any:
    """Each text on one line, with nothing in it that steers a display."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, str):
        return one_line(value, MAX_CELL if len(value) <= MAX_CELL else MAX_FACT)
    return value


def _with_report(
    section: Section, changed: Sequence[Changed], report: SummaryReport | None, why: str
) -> Section:
    place = section.awaits or 0
    each = changed[place]
    if report is None:
        facts = [*section.facts, uncompared(each, why)]
        return section.model_copy(update={"facts": tuple(facts), "awaits": None, "quiet": False})
    facts = (
        [*report.facts, *section.facts]
        if each.unit is GIT
        else [*node_facts(Item(place, each)), *report.facts]
    )
    if each.unit is SERVER_TABLE:
        facts = [*section.facts, *(fact for fact in report.facts if fact.text != NO_CHANGE)]
    has_findings = any(
        f.tone is not Tone.NOTE and not f.text.startswith(NOT_COMPARED) for f in report.facts
    )
    if each.comparer is IMAGE or not (has_findings or each.unit):
        facts.append(size_fact(each))
    loses = any(fact.tone is Tone.LOSS for fact in facts)
    by_cell = report.summarised and each.comparer is NOTEBOOK
    update = {
        "facts": tuple(sorted(facts, key=lambda fact: fact.tone.rank)),
        "samples": report.samples,
        "columns": report.columns,
        "thumbnails": report.thumbnails,
        "unified": report.unified if by_cell else section.unified or report.unified,
        "holds_rows": section.holds_rows and not by_cell,
        "summarised": report.summarised and not by_cell,
        "awaits": None,
        "quiet": section.quiet and not loses,
        "lost": max(section.lost, report.lost),
        "source": each.source if each.comparer.holds_tables else "",
    }
    return section.model_copy(update=update)


def _bounded(sections: tuple[Section, ...]) -> tuple[Section, ...]:
    kept, size = [], 0
    for section in sections:
        size += sum(len(thumbnail.png) for thumbnail in section.thumbnails)
        if section.thumbnails and size > MAX_THUMBNAILS:
            note = Fact(text="There are too many images to show this one", tone=Tone.NOTE)
            section = section.model_copy(update={"thumbnails": (), "facts": (*section.facts, note)})
        kept.append(section)
    return tuple(kept)
