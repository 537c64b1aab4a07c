"""Put an engine's report into words for a model, and into a table for a person."""

from collections.abc import Sequence
from itertools import groupby

from nbgate.core import exhibit
from nbgate.core.errors import ErrorCode
from nbgate.core.exhibit import TableExhibit
from nbgate.core.text import plain, shortened
from nbgate.tools.formatting import ROOM, backslashed, counted, listed, size_of
from nbgate.tools.sql.job import Head, SqlJob, SqlReport, StatementDone

_TEXT_ROOM = 12_000
_MIN_CELL = 80
_MAX_NAME = 100
_SHOWN_ROWS = 20
_SHOWN_CELL = 200
_UNCOUNTED = ("ALTER", "CALL", "DROP", "TRUNCATE")
"""MySQL gives a number for these, often 0, that is not how many rows they changed."""


def success(report: SqlReport, job: SqlJob, verbs: Sequence[str]) -> str:
    room = _TEXT_ROOM // max(sum(bool(done.head and done.head.cells) for done in report.done), 1)
    parts, number = [], 1
    pairs = zip(verbs, report.done, strict=False)
    for (verb, _), run in groupby(enumerate(pairs), lambda item: _kind(item[0], *item[1])):
        group = [done for _, (_, done) in run]
        last = number + len(group) - 1
        label = f"{number}. " if last == number else f"{number}-{last}. "
        parts.append((label if len(verbs) > 1 else "") + _described(verb, group, job, room))
        number = last + 1
    return shortened("\n".join(parts), ROOM)


def failure(report: SqlReport, job: SqlJob, verbs: Sequence[str]) -> str:
    number = len(report.done) + 1
    stopped = "" if report.left_behind.still_runs else " and was stopped"
    if report.stopped is ErrorCode.TIMEOUT:
        text = (
            f"It timed out after {job.seconds:g} s{stopped}. The user can raise "
            "`timeout_seconds` under `[sandbox]` in nbgate.toml."
        )
    elif report.stopped:
        text = f"It was cancelled{stopped.replace(' was', '')}."
    elif 1 < number <= len(verbs):
        text = f"Statement {number} of {len(verbs)} ({verbs[number - 1]}) failed: {report.error}"
    else:
        text = f"The query failed: {report.error}"
    return f"{text}\n{_what_is_left(report, job, verbs)}" if job.writes else text


def _what_is_left(report: SqlReport, job: SqlJob, verbs: Sequence[str]) -> str:
    left = report.left_behind

    def writes(start: int, end: int) -> str:
        found = [f"{n + 1} ({verbs[n]})" for n in range(start, end) if not job.steps[n].reads]
        return f"Statement{'s' if found[1:] else ''} {listed(found, 10)}" if found else ""

    if left.never_ran:
        return "Nothing ran."
    if report.in_doubt or not job.transaction:
        return "It may or may not have taken effect. Check before you repeat it."
    said = []
    if kept := writes(0, left.kept):
        said.append(f"{kept} took effect, since this server commits DDL and all before it.")
    if doubtful := writes(left.kept, left.doubtful):
        said.append(f"{doubtful} may have taken effect, wholly or in part: {left.why}.")
    if not said:
        return "The transaction was rolled back."
    if undone := writes(max(left.kept, left.doubtful), len(report.done)):
        said.append(f"{undone} had no effect, after a rollback.")
    return " ".join([*said, "Check before you repeat it."])


def shown(head: Head) -> TableExhibit:
    def clipped(cells: Sequence[str | None]) -> tuple[str, ...]:
        texts = ("NULL" if cell is None else cell for cell in cells[: exhibit.MAX_COLUMNS])
        return tuple(_clipped(text, _SHOWN_CELL) for text in texts)

    rows = tuple(map(clipped, head.cells[:_SHOWN_ROWS]))
    caption = _size(head) + (f"; the first {len(rows)} rows" if len(rows) < head.rows else "")
    return TableExhibit(columns=clipped(head.columns), rows=rows, caption=caption)


def _kind(number: int, verb: str, done: StatementDone) -> tuple[str, int | None]:
    """The key by which consecutive statements with one verb and no rows share a line."""
    return verb, number if done.head else None


def _described(verb: str, group: list[StatementDone], job: SqlJob, room: int) -> str:
    if (head := group[0].head) and verb == "EXPLAIN" and head.rows == len(head.cells) == 1:
        return plain(head.cells[0][-1] or "")
    if head:
        return _table(head, job, room)
    counts = [done.changed for done in group if done.changed is not None]
    if verb in _UNCOUNTED or (verb == "CREATE" and not any(counts)):
        counts = []
    return f"{verb}: {counted(sum(counts), 'row')} changed." if counts else f"{verb}: done."


def _size(head: Head) -> str:
    rows = counted(head.rows, "row")
    size = f"{rows}, {counted(head.width, 'column')}" if head.width else rows
    return f"{size} (cut off at the limit)" if head.cut else size


def _table(head: Head, job: SqlJob, room: int) -> str:
    lines = [f"{_size(head)}."]
    if head.cut:
        limit = f"{job.max_rows:,} rows" if head.rows == job.max_rows else size_of(job.max_bytes)
        lines.append(f"There are more rows: a result holds at most {limit}. Filter or aggregate.")
    if not head.width or (head.rows and not head.cells):
        return "\n".join(lines)
    pairs = zip(head.columns, head.types, strict=False)
    lines.append(" | ".join(f"{_cell(n, _MAX_NAME)} ({_cell(t, _MAX_NAME)})" for n, t in pairs))
    width = max(_MIN_CELL, room // max(len(head.cells) * len(head.columns), 1))
    given = 0
    for cells in head.cells:
        line = " | ".join(_cell(cell, width) for cell in cells)
        room -= len(line)
        if room < 0 and given:
            break
        lines.append(line)
        given += 1
    if given < head.rows:
        lines.append(f"… and {counted(head.rows - given, 'more row')}.")
    if len(head.columns) < head.width:
        lines.append(f"Only the first {len(head.columns)} columns are shown.")
    return "\n".join(lines)


def _cell(text: str | None, width: int) -> str:
    """Text that could pass for NULL, for no cell or for two is put in quotes."""
    if text is None:
        return "NULL"
    line = backslashed(_clipped(text, width))
    unclear = line in ("", "NULL") or "|" in line or line != line.strip() or line[0] == '"'
    return '"' + line.replace('"', '""') + '"' if unclear else line


def _clipped(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"
