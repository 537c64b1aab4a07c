"""List all the changed rows of one table: a page at a time, or as a CSV file."""

import csv
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import IO, TypeVar

from pydantic import Field, ValidationError

from nbgate.core.cancellation import Cancellation
from nbgate.core.diff import MAX_FACT, MAX_SAMPLE_COLUMNS, RowKind, SampleRow
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.model import Frozen
from nbgate.core.text import one_line
from nbgate.diffs.changed import Changed
from nbgate.diffs.spreadsheet import inert
from nbgate.diffs.summaries import WORKER
from nbgate.diffs.tasks import RealFiles, task_for
from nbgate.diffs.units import units_of
from nbgate.tables.errors import Unreadable
from nbgate.tools.base import PlanContext
from nbgate.tools.programs.parser_sandbox import run_worker

PAGE_ROWS = 200
SECONDS = 600

_T = TypeVar("_T")


class RowQuery(Frozen):
    """Which rows of which table of a change set."""

    source: str
    """As in its `Section`."""
    table: int = Field(0, ge=0, le=10**6)
    """As `number` in its `Sample`."""
    kind: RowKind
    column: int | None = Field(None, ge=0, le=10**6)
    """Keep the rows that have `text` in this column. With no text, those that are edited in it."""
    text: str = Field("", max_length=1_000)
    start: int = Field(0, ge=0, le=10**12)


class RowPage(Frozen):
    """Some of the rows that a `RowQuery` asks for."""

    total: int = 0
    columns: tuple[str, ...] = ()
    changed: tuple[int, ...] = ()
    """The places of the columns that have edits."""
    rows: tuple[SampleRow, ...] = Field((), max_length=PAGE_ROWS)
    error: str = ""


class _TextColumns(Frozen):
    """Whether each column holds text, in the new version and in the old."""

    now: tuple[bool, ...]
    was: tuple[bool, ...]


class _WholeRow(Frozen):
    number: int
    cells: tuple[str, ...]
    was: tuple[str | None, ...]


def page_of(changed: Sequence[Changed], query: RowQuery, plan_context: PlanContext) -> RowPage:
    """Raises `GateError` if the rows cannot be listed."""
    return _ask(changed, query, plan_context, None)


def write_csv(
    changed: Sequence[Changed],
    query: RowQuery,
    plan_context: PlanContext,
    mask: Callable[[str], str],
    target: IO[str],
) -> None:
    """Every row and column, with whole cells. An edited column has its old values beside it."""
    with tempfile.TemporaryFile() as file:
        page = _ask(changed, query, plan_context, file.fileno())
        file.seek(0)
        writer = csv.writer(target)
        before = [f"{name} (before)" for name in page.columns]
        header = _cells("row", page.columns, before, page.changed)
        writer.writerow([inert(mask(name), is_text=True) for name in header])
        try:
            texts = _TextColumns.model_validate_json(file.readline())
            kinds = list(_cells(False, texts.now, texts.was, page.changed))
            for row in map(_WholeRow.model_validate_json, file):
                cells = _cells(str(row.number), row.cells, row.was, page.changed)
                writer.writerow([inert(mask(c), is_text=kinds[n]) for n, c in enumerate(cells)])
        except (ValidationError, IndexError):
            raise _failure("its parser gave no valid answer") from None


def _cells(
    number: _T, now: Sequence[_T], was: Sequence[_T | None], changed: Sequence[int]
) -> Iterator[_T]:
    yield number
    for place, cell in enumerate(now):
        if place in changed:
            yield cell if (old := was[place]) is None else old
        yield cell


def _ask(
    changed: Sequence[Changed], query: RowQuery, plan_context: PlanContext, export: int | None
) -> RowPage:
    units = units_of(changed)
    unit = next((each for each in units if each.source == query.source), None)
    if unit is None or not unit.comparer.holds_tables:
        raise _failure("the call's changes to this file are no longer kept")
    if lack := unit.lacks():
        raise _failure(lack)
    whole = export is not None
    limits = {"count": None if whole else PAGE_ROWS, "width": None if whole else MAX_SAMPLE_COLUMNS}
    try:
        task = task_for(
            0, unit, 0, plan_context.policy.hiding(plan_context.call, plan_context.spec, [])
        )
        task, real = replace(task, rows=query.model_dump() | limits), RealFiles(unit)
        lines, why = run_worker(
            WORKER, [asdict(task)], plan_context, Cancellation(), SECONDS, export
        )
        real.check()
        page = RowPage.model_validate_json(b"".join(lines))
    except Unreadable as error:
        raise _failure(str(error)) from None
    except ValidationError:
        raise _failure(why) from None
    if page.error:
        raise _failure(one_line(page.error, MAX_FACT))
    return page


def _failure(why: str) -> GateError:
    return GateError(ErrorCode.NOT_FOUND, f"The rows cannot be listed: {why}.")
