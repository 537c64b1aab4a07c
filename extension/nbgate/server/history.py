"""List past calls, and undo or apply their changes."""

import os
from contextlib import aclosing
from typing import Annotated, ClassVar

from pydantic import Field

from nbgate.core.call import Caller, Route, new_id
from nbgate.core.errors import ErrorCode
from nbgate.core.model import Frozen, JsonObject
from nbgate.core.protocol import Invoke
from nbgate.core.record import Record
from nbgate.core.result import Result
from nbgate.gate.registry.http_resource_pool import HTTP_CALLER
from nbgate.journal.history import Filter
from nbgate.server import call_events
from nbgate.server.base import STATUS, Handler, route
from nbgate.server.bodies import completion_of, failure_of
from nbgate.server.calls import Name

_MAX_SEQ = 2**62


class CallQuery(Filter):
    """The query parameters for listing calls: a filter, and paging by sequence number."""

    before: int | None = Field(None, ge=0, le=_MAX_SEQ)
    after: int | None = Field(None, ge=0, le=_MAX_SEQ)
    limit: int = Field(50, ge=1, le=500)


class PastCallBody(Frozen):
    """The body of a request about a past call. `run_id` disambiguates a reused call id."""

    run_id: Name | None = None


class ApplyBody(PastCallBody):
    """The body of a request to apply. Its `paths` start from the workspace's root."""

    paths: tuple[Annotated[str, Field(min_length=1)], ...] | None = Field(None, min_length=1)

    def arguments(self, record: Record) -> JsonObject:
        paths = [os.path.join(record.workspace, path) for path in self.paths or ()]
        return self._subject(record) | ({"paths": paths} if paths else {})

    def _subject(self, record: Record) -> JsonObject:
        return {"call_id": record.call_id, "run_id": record.run_id}


class UndoBody(ApplyBody):
    """The body of a request to undo a call, or with `whole_run` all the calls of its run."""

    skip_changed: bool = False
    whole_run: bool = False

    def arguments(self, record: Record) -> JsonObject:
        return super().arguments(record) | ({"skip_changed": True} if self.skip_changed else {})

    def _subject(self, record: Record) -> JsonObject:
        if self.whole_run:
            return {"run": record.run_name or record.run_id}
        return super()._subject(record)


class CallsHandler(Handler):
    """Lists past calls, a page at a time."""

    @route("read")
    async def get(self) -> None:
        search = self.filter(CallQuery)
        where = Filter.model_construct(**search.model_dump(include=set(Filter.model_fields)))
        history = self.gate.journal.history

        def page() -> JsonObject:
            self.gate.recover()
            found = history.page(where, search.limit, before=search.before, after=search.after)
            listing = self.gate.admin.listing(found).model_dump()
            notebooks = {row["notebook"] for row in listing["calls"]} - {None}
            paths = {notebook: self.host.relative(notebook) for notebook in notebooks}
            for row in listing["calls"]:
                row["notebook_path"] = paths.get(row["notebook"])
            return listing

        await self.reply(await self.host.run(page))


class PastCallHandlerBase(Handler):
    """Base class of the handlers that act on a past call."""

    async def past_call(
        self, call_id: str, body: PastCallBody | None = None
    ) -> tuple[Record, Caller]:
        """Return the call's record, and an HTTP caller with that call's workspace and folder."""
        run_id = (body or await self.body(PastCallBody)).run_id
        record = await self.host.run(lambda: self.gate.record(call_id, run_id))
        return record, record.caller.model_copy(update={"id": HTTP_CALLER})


class UndoOrApplyHandlerBase(PastCallHandlerBase):
    """Runs `undo` or `apply` as the user's own action, which needs no approval.

    Only these handlers mark a request that way. Nothing in a request's body can.
    """

    act: ClassVar[str]

    async def perform(self, call_id: str, body: ApplyBody) -> None:
        record, caller = await self.past_call(call_id, body)
        request = Invoke(
            caller=caller,
            route=Route.NOBODY,
            tool=self.act,
            arguments=body.arguments(record),
            run_id=new_id(),
            own=True,
        )
        async with aclosing(call_events.live(self.host, self.gate.submit(request), 0)) as steps:
            async for step in steps:
                if isinstance(step, Result):
                    await self._reply_with(step)

    async def _reply_with(self, result: Result) -> None:
        if result.ok:
            await self.reply(completion_of(result))
            return
        code = result.error_code or ErrorCode.INTERNAL
        self.set_status(409 if code is ErrorCode.TOOL_FAILED else STATUS.get(code, 500))
        await self.reply(failure_of(result))


class UndoHandler(UndoOrApplyHandlerBase):
    """Restores the files that a call changed."""

    act = "undo"

    @route("execute")
    async def post(self, call_id: str) -> None:
        await self.perform(call_id, await self.body(UndoBody))


class ApplyHandler(UndoOrApplyHandlerBase):
    """Applies a call's changes that were rejected or left waiting."""

    act = "apply"

    @route("execute")
    async def post(self, call_id: str) -> None:
        await self.perform(call_id, await self.body(ApplyBody))
