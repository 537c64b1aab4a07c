"""Find the changes to existing files that only add: lines, rows, columns, sheets or tables."""

from collections.abc import Sequence

from nbgate.changes.entries import Form
from nbgate.core.cancellation import Cancellation
from nbgate.diffs.appends import appends_lines
from nbgate.diffs.changed import Changed
from nbgate.diffs.registry import DATASET, GIT
from nbgate.diffs.summaries import reports_on
from nbgate.diffs.units import units_of
from nbgate.tools.base import PlanContext

MAX_COMPARED = 200
"""How many tables of one call are parsed. Appending text needs no parser, and has no limit."""


def only_adding(
    changed: Sequence[Changed], plan_context: PlanContext, until: Cancellation, seconds: float
) -> set[str]:
    """The absolute paths of those changes. Whatever cannot be compared is left out."""
    units = [each for each in units_of(changed) if _can_compare(each)]
    appended = {place for place, each in enumerate(units) if appends_lines(each)}
    tables = [n for n, each in enumerate(units) if n not in appended and each.comparer.holds_tables]
    places = tables[:MAX_COMPARED]
    reports = reports_on(units, places, 0, plan_context, until, seconds)[0] if places else {}
    compared = (n for n in places if n in reports and reports[n].adds and not reports[n].alters)
    return {
        part.entry.path for n in (*appended, *compared) for part in units[n].parts or [units[n]]
    }


def _can_compare(changed: Changed) -> bool:
    """Whether there are two versions at hand, and nothing but their content differs."""
    if changed.unit is GIT or changed.lacks() or not (changed.entry.before and changed.entry.after):
        return False
    if changed.unit is DATASET and not any(part.entry.before for part in changed.parts):
        return False  # New files need no comparison.
    for entry in (part.entry for part in changed.parts or [changed]):
        old, new = entry.before, entry.after
        if entry.origin or entry.moved_to or entry.raced:
            return False
        if old and new and not (old.form is new.form is Form.FILE and old.mode == new.mode):
            return False
    return True
