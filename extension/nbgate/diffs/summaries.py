"""Have the sandbox work out the slow summaries, and check what comes back."""

import base64
import logging
import re
from collections.abc import Sequence
from contextlib import suppress

from pydantic import Field

from nbgate.core.cancellation import Cancellation
from nbgate.core.diff import (
    MAX_CELL,
    MAX_FACT,
    Diff,
    Fact,
    Sample,
    SampleRow,
    Section,
    Thumbnail,
    Tone,
)
from nbgate.core.errors import GateError
from nbgate.core.model import Frozen
from nbgate.core.text import one_line
from nbgate.diffs.changed import Changed, shown
from nbgate.diffs.items import Item
from nbgate.diffs.nodes import node_facts, size_fact
from nbgate.diffs.outline import MAX_UNIFIED, ordered
from nbgate.texts.encodings import printable
from nbgate.tools.base import PlanContext
from nbgate.tools.programs.parser_sandbox import run_worker

WORKER = "nbgate.diffs.inside.worker"
MAX_THUMBNAILS = 3_000_000
"""Characters, for all files together."""

_PNG = re.compile(rb"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0[\0-\3].\0\0[\0-\3].", re.DOTALL)
"""Its start, if it is under 1,024 pixels each way."""
_LOGS = ("-wal", "-journal", ".wal")
_log = logging.getLogger(__name__)


class SummaryReport(Frozen):
    """What the worker says of one file."""

    place: int
    facts: tuple[Fact, ...] = Field(max_length=60)
    samples: tuple[Sample, ...] = Field(max_length=3)
    thumbnails: tuple[Thumbnail, ...] = Field(max_length=2)
    unified: str
    summarised: bool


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
    places = [section.awaits for section in diff.sections if section.awaits is not None]
    room = max(MAX_UNIFIED - sum(len(section.unified) for section in diff.sections), 0)
    wordy = sum(changed[place].reader in ("text", "delimited", "notebook") for place in places)
    share = max(room // max(wordy, 1), 2_000)
    reports: dict[int, SummaryReport] = {}
    try:
        tasks = _tasks(changed, places, share)
        lines, why = run_worker(WORKER, tasks, plan_context, until, seconds)
        for line in lines:
            with suppress(ValueError):
                report = _checked(SummaryReport.model_validate_json(line), share)
                reports[report.place] = report
    except GateError:
        why = "no sandbox works here"
    except Exception:
        _log.exception("The summary of a change set failed.")
        why = "an internal error, which is in the server's log"
    sections = [
        each if each.awaits is None else _filled(each, changed, reports.get(each.awaits), why)
        for each in diff.sections
    ]
    return diff.model_copy(update={"sections": _bounded(ordered(sections)), "complete": True})


def _tasks(changed: Sequence[Changed], places: list[int], share: int) -> list[dict[str, object]]:
    """The smallest first, so that one which takes all the time or memory holds up no other."""
    logs = {each.name for each in changed if each.name.endswith(_LOGS) and each.size}
    return [
        {
            "place": place,
            "name": shown(each.name),
            "reader": each.reader,
            "before": each.before and str(each.before.resolve()),
            "after": each.after and str(each.after.resolve()),
            "most": share,
            "logged": any(each.name + suffix in logs for suffix in _LOGS),
        }
        for place in sorted(places, key=lambda place: changed[place].size)
        for each in (changed[place],)
    ]


def _checked(report: SummaryReport, share: int) -> SummaryReport:
    """Validate the worker's output, since a malicious file may have compromised its parser."""
    for thumbnail in report.thumbnails:
        if not _PNG.match(base64.b64decode(thumbnail.png, validate=True)):
            raise ValueError("not a small PNG image")
    facts = tuple(Fact(text=one_line(f.text, MAX_FACT), tone=f.tone) for f in report.facts)
    samples = tuple(map(_plain, report.samples))
    unified = printable(report.unified[: 2 * share])
    return report.model_copy(update={"facts": facts, "samples": samples, "unified": unified})


def _plain(sample: Sample) -> Sample:
    def cells(texts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(one_line(text, MAX_CELL) for text in texts)

    rows = tuple(
        SampleRow(
            cells=cells(row.cells), was=tuple(old and one_line(old, MAX_CELL) for old in row.was)
        )
        for row in sample.rows
    )
    caption = one_line(sample.caption, MAX_FACT)
    return Sample(kind=sample.kind, caption=caption, columns=cells(sample.columns), rows=rows)


def _filled(
    section: Section, changed: Sequence[Changed], report: SummaryReport | None, why: str
) -> Section:
    place = section.awaits or 0
    if report is None:
        note = Fact(text=f"There is no summary: {why}", tone=Tone.NOTE)
        return section.model_copy(update={"facts": (*section.facts, note), "awaits": None})
    each = changed[place]
    facts = [*node_facts(Item(place, each)), *report.facts]
    if each.reader == "image" or all(fact.tone is Tone.NOTE for fact in report.facts):
        facts.append(size_fact(each))
    by_cell = report.summarised and each.reader == "notebook"
    update = {
        "facts": tuple(sorted(facts, key=lambda fact: fact.tone.rank)),
        "samples": report.samples,
        "thumbnails": report.thumbnails,
        "unified": report.unified if by_cell else section.unified or report.unified,
        "holds_rows": section.holds_rows and not by_cell,
        "summarised": report.summarised and not by_cell,
        "awaits": None,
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
