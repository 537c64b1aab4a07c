"""A page of past calls for a person: each titled by what it did, with what became of it."""

from contextlib import suppress

from nbgate.core.enums import Decider
from nbgate.core.errors import GateError
from nbgate.core.model import Frozen
from nbgate.gate.admin.aftermath import Aftermath, Since
from nbgate.gate.call.titles import title_of
from nbgate.gate.services import Services
from nbgate.journal.history import HistoryRow, Page
from nbgate.tools.builtins import traits_of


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
