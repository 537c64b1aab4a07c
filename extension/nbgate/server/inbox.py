"""What the inbox's views read and do. These routes change with the page, so are not public."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from nbgate.core.call import Caller
from nbgate.core.enums import Decider
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.lifecycle import Status
from nbgate.core.lineage import FileLineage
from nbgate.core.model import Frozen, JsonObject
from nbgate.gate.call.job import Job
from nbgate.journal.history import Filter
from nbgate.server.base import Handler, route
from nbgate.server.highlighting import highlighted

_CHARTED = timedelta(days=30)


class TrustBody(Frozen):
    """The body of a request to trust a workspace's policy file, or to withdraw trust."""

    sha256: str | None
    """The hash of the content that the user was shown, or None to withdraw trust."""


class RevokeBody(Frozen):
    """The body of a request to revoke grants."""

    grant_ids: tuple[str, ...]


class InboxHandler(Handler):
    """Base class of the inbox's handlers."""

    async def selected_caller(self) -> Caller:
        """A kernel in `?workspace=`: a folder below the root, or a workspace with past calls."""
        folder = self.get_query_argument("workspace", "", strip=False)
        if folder in await self.host.run(self.gate.journal.history.workspaces):
            return self.host.kernel_at(folder)
        return self.host.kernel_at((await self.caller()).start)


class ChoicesHandler(InboxHandler):
    """Lists the values that the history's filters offer."""

    @route("read")
    async def get(self) -> None:
        journal = self.gate.journal
        choices = await self.host.run(journal.history.choices)
        words = {"status": [s for s in Status if s is not Status.RECEIVED], "decider": [*Decider]}
        is_auditor = await self.host.run(lambda: journal.database.is_auditor)
        await self.reply({**choices, **words, "is_auditor": is_auditor})


class ChartHandler(InboxHandler):
    """Returns the counts of recent calls, for the history's chart."""

    @route("read")
    async def get(self) -> None:
        where, now = self.filter(Filter), datetime.now(UTC)
        history = self.gate.journal.history
        tallies = await self.host.run(lambda: history.tally(where, now - _CHARTED))
        await self.reply({"now": now, "tallies": tallies})


class PastCallHandler(InboxHandler):
    """Returns one past call in full."""

    @route("read")
    async def get(self, key: str) -> None:
        def details() -> JsonObject:
            self.gate.recover()
            found = self.gate.admin.call_details(key)
            record, notebook = found.record, found.record.caller.notebook
            return {
                **dict(found),
                "notebook_path": notebook and self.host.relative(notebook),
                "highlighted": highlighted(record.tool, record.arguments),
            }

        await self.reply(await self.host.run(details))


class OutcomeHandler(InboxHandler):
    """Returns what became of a call. The id is a confirmation's, or the call's key."""

    @route("read")
    async def get(self, name: str) -> None:
        await self.host.run(self.gate.recover)
        await self.reply(await self.host.run(lambda: self.gate.admin.call_outcome(name)))


class ProgressHandlerBase(InboxHandler):
    """Base class of the handlers for an undo or an apply that is under way."""

    def acting_on(self, call_id: str) -> list[Job]:
        return self.gate.services.jobs.where(
            lambda job: job.request.own and job.request.arguments.get("call_id") == call_id
        )


class ProgressHandler(ProgressHandlerBase):
    """Returns how far the undo or apply of a call has got, or an empty text."""

    @route("read")
    async def get(self, call_id: str) -> None:
        await self.reply({"text": next((job.meter.text for job in self.acting_on(call_id)), "")})


class StopHandler(ProgressHandlerBase):
    """Interrupts the undo or apply of a call. The reply to that says how it left the files."""

    @route("execute")
    async def post(self, call_id: str) -> None:
        for job in self.acting_on(call_id):
            job.cancel("The user stopped it.")
        await self.reply({})


class LineageHandler(InboxHandler):
    """Returns how the file `?path=` came to be."""

    @route("read")
    async def get(self) -> None:
        path = os.path.normpath(self.filter(Filter).path or self.host.root)

        def lineage() -> FileLineage:
            known = (str(self.host.root), *self.gate.journal.history.workspaces())
            if not any(Path(path).is_relative_to(folder) for folder in known):
                message = "`path` must be below the server's root, or in a workspace with calls."
                raise GateError(ErrorCode.INVALID_ARGUMENTS, message)
            folder = next((f for f in Path(path).parents if f.is_dir()), self.host.root)
            return self.gate.admin.lineage(self.host.kernel_at(str(folder.resolve())), path)

        await self.reply(await self.host.run(lineage))


class WorkspacesHandler(InboxHandler):
    """Lists the workspaces that have had calls."""

    @route("read")
    async def get(self) -> None:
        await self.reply(await self.host.run(self.gate.journal.history.workspaces))


class PolicyHandler(InboxHandler):
    """Returns an overview of a workspace's policy."""

    @route("read")
    async def get(self) -> None:
        caller = await self.selected_caller()
        await self.reply(await self.host.run(lambda: self.gate.admin.overview(caller)))


class TrustHandler(InboxHandler):
    """Trusts a workspace's policy file, or withdraws trust."""

    @route("execute")  # A trusted file can start programs.
    async def post(self) -> None:
        body, caller = await self.body(TrustBody), await self.selected_caller()
        by = f"inbox:{self.user}"
        await self.reply(
            await self.host.run(lambda: self.gate.governor.trust(caller, body.sha256, by))
        )


class RevokeHandler(InboxHandler):
    """Revokes grants."""

    @route("write")
    async def post(self) -> None:
        body, caller = await self.body(RevokeBody), await self.selected_caller()
        by = f"inbox:{self.user}"
        await self.host.run(lambda: self.gate.governor.revoke(caller, body.grant_ids, by))
        await self.reply({})


class DoctorHandler(InboxHandler):
    """Runs the `doctor` checks for a workspace."""

    @route("read")
    async def get(self) -> None:
        caller = await self.selected_caller()
        await self.reply(await self.host.run(lambda: self.gate.admin.doctor(caller)))
