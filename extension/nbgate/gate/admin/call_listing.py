"""A page of past calls for a person: each titled by what it did, with what became of it."""

from contextlib import suppress

from nbgate.core.enums import Decider
from nbgate.core.errors import GateError
from nbgate.core.model import Frozen
from nbgate.core.record import Record
from nbgate.core.result import ChangeKind
from nbgate.core.text import one_line
from nbgate.gate.admin.aftermath import Aftermath, Since
from nbgate.gate.services import Services
from nbgate.journal.history import HistoryRow, Page
from nbgate.tools.builtins import traits_of
from nbgate.tools.formatting import listed

_MAX_TITLE = 120
_MAX_NAMED = 2
_PREAMBLE = ("import ", "from ", "#!", "set -", "%")


class ListedCall(HistoryRow):
    """One row of the history."""

    title: str
    since: Since | None = None


class Listing(Frozen):
    """A `Page` whose rows are ready to show."""

    calls: list[ListedCall]
    older: int | None
    newer: int | None


def listing(services: Services, page: Page) -> Listing:
    user = services.journal.database.user
    acted_on = {
        row.key: row.workspace
        for row in page.calls
        if row.user == user and (row.file_count or row.status != "ok" or _was_asked(row))
    }
    aftermath = Aftermath(services, acted_on)
    calls = [
        ListedCall.model_construct(
            **dict(row),
            title=aftermath.title(row.key) or _row_title(services, row),
            since=aftermath.since(row.key) if row.key in acted_on else None,
        )
        for row in page.calls
    ]
    return Listing(calls=calls, older=page.older, newer=page.newer)


def _was_asked(row: HistoryRow) -> bool:
    return row.decider in (Decider.USER, Decider.REVIEWER)


def _row_title(services: Services, row: HistoryRow) -> str:
    if traits_of(row.tool).runs_code:
        with suppress(GateError):
            if record := services.journal.history.get(row.key):
                return title_of(record)
    return row.summary or row.tool


def title_of(record: Record) -> str:
    """The call's summary. Code that is too long for that is named by the files that it touched."""
    main = record.spec.main_argument if record.spec and record.traits.runs_code else None
    code = str(record.arguments.get(main or "", "")).strip()
    if not code or code in record.summary:
        return record.summary or record.tool
    return one_line(
        f"{record.tool.capitalize()}: {_files_touched(record) or _first_statement(code)}",
        _MAX_TITLE,
    )


def _files_touched(record: Record) -> str:
    if record.result is None:
        return ""
    changes = record.result.changes
    changed = {change.path for change in changes}
    paths_by_verb = {
        "read": [path for path in record.result.reads if path not in changed],
        "wrote": [change.path for change in changes if change.kind is not ChangeKind.DELETED],
        "deleted": [change.path for change in changes if change.kind is ChangeKind.DELETED],
    }
    said = [f"{verb} {listed(paths, _MAX_NAMED)}" for verb, paths in paths_by_verb.items() if paths]
    whole = "; ".join(said)
    # If there is no room for all, what it changed matters more than what it read.
    return (
        "; ".join(said[1:])
        if len(whole) > _MAX_TITLE - 10 and paths_by_verb["read"] and changes
        else whole
    )


def _first_statement(code: str) -> str:
    """The first comment or statement that is not a preliminary."""
    lines = [line.strip() for line in code.splitlines() if line.strip()]
    work = [line for line in lines if not line.startswith(_PREAMBLE)] or lines
    return work[0].lstrip("# ") if work[0].startswith("#") else f"{work[0]} …"
