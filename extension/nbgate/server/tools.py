"""List tools, and edit their policy."""

from pydantic import Field

from nbgate.core.enums import Effect, Risk
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.model import Frozen
from nbgate.core.record import ToolInfo
from nbgate.core.text import one_line
from nbgate.core.tool import TOOL_NAME, ToolPolicy
from nbgate.server.base import Handler, route

_ROUTE_NAMES = ("capabilities", "calls", "drafts")
"""`routes.py` puts these under `tools/`, so no URL could reach a tool of the same name."""


class ToolEditBody(Frozen):
    """The body of a request to edit a tool's policy."""

    risk_level: Risk | None = None
    effect: Effect | None = None
    editable: bool | None = None
    approvable: bool | None = None
    untrusted: bool | None = None
    required: tuple[str, ...] | None = None
    prompt: str | None = Field(None, max_length=4_000)
    description: str | None = Field(None, max_length=20_000)

    def policy(self) -> ToolPolicy:
        given = self.model_dump(exclude_unset=True, exclude={"name"})
        return ToolPolicy(**{key.removesuffix("_level"): value for key, value in given.items()})


class DeclarationBody(ToolEditBody):
    """The body of a request to declare a new tool."""

    name: str = Field(pattern=TOOL_NAME)
    risk_level: Risk


class ToolHandlerBase(Handler):
    """Base class of the handlers that look up tools."""

    async def tools(self, wanted: str | None = None) -> list[ToolInfo]:
        caller = await self.caller()
        return await self.host.run(
            lambda: self.gate.admin.tools(caller, everyones=True, wanted=wanted)
        )

    async def tool(self, name: str) -> ToolInfo:
        for info in await self.tools(name):
            if info.name == name:
                return info
        message = f"There is no tool {one_line(name, 80)}. Declare one with POST."
        raise GateError(ErrorCode.UNKNOWN_TOOL, message)


class ToolsHandler(ToolHandlerBase):
    """Lists the tools, and declares new ones."""

    @route("read")
    async def get(self) -> None:
        await self.reply(await self.tools())

    @route("write")
    async def post(self) -> None:
        body, caller = await self.body(DeclarationBody), await self.caller()
        by = f"http:{self.user}"
        if body.name in _ROUTE_NAMES:
            raise GateError(ErrorCode.CONFLICT, f"The name {body.name} is taken by a route.")
        governor = self.gate.governor
        await self.host.run(lambda: governor.declare_tool(caller, body.name, body.policy(), by))
        self.set_status(201)
        await self.reply(await self.tool(body.name))


class ToolHandler(ToolHandlerBase):
    """Edits one tool's policy, or deletes the stored edit."""

    @route("write")
    async def patch(self, name: str) -> None:
        await self.tool(name)
        body, caller, by = await self.body(ToolEditBody), await self.caller(), f"http:{self.user}"
        await self.host.run(lambda: self.gate.governor.edit_tool(caller, name, body.policy(), by))
        await self.reply(await self.tool(name))

    @route("write")
    async def delete(self, name: str) -> None:
        by = f"http:{self.user}"
        await self.host.run(lambda: self.gate.governor.remove_tool(name, by))
        self.set_status(204)
        self.finish()


class CapabilitiesHandler(ToolHandlerBase):
    """Lists the tools that have an implementation, leaving out those that are only declared."""

    @route("read")
    async def get(self) -> None:
        await self.reply([info for info in await self.tools() if info.source is not None])
