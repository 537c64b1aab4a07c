"""The gate's tools, as they are offered to a model."""

import hashlib
import warnings
from collections.abc import Container, Iterable
from dataclasses import dataclass

from nbgate import _api
from nbgate.agents.schemas import portable
from nbgate.agents.specs import agent_name
from nbgate.agents.stop_agent import unless_stopped
from nbgate.client import exchange
from nbgate.client.call_request import CallRequest
from nbgate.client.kernel_variables import kernel_variables
from nbgate.client.link import link
from nbgate.client.scope import current_run
from nbgate.core.errors import GateError
from nbgate.core.model import JsonObject
from nbgate.core.protocol import ListTools, ListTroubles
from nbgate.core.record import ToolInfo
from nbgate.core.result import Result
from nbgate.tools.builtins import NEED_KERNEL

_MAX_NAME = 64
_real_names: dict[str, str] = {}


@dataclass(frozen=True)
class OfferedTool:
    """One of the gate's tools, with the name, description and schema that a model is shown."""

    name: str
    """The name for the model, changed if needed to one that every provider accepts."""
    description: str
    schema: JsonObject
    declared_schema: JsonObject
    """The schema before `portable` changed it. It is part of the key of journaled turns."""
    is_builtin: bool

    def call(
        self, arguments: _api.Arguments, agent: str | None, *, needs_value: bool = False
    ) -> Result:
        request = self._request(arguments, agent, needs_value)
        return unless_stopped(exchange.invoke(request, _api.surface()))

    async def acall(self, arguments: _api.Arguments, agent: str | None) -> Result:
        request = self._request(arguments, agent, needs_value=False)
        return unless_stopped(await exchange.ainvoke(request, _api.surface()))

    def _request(
        self, arguments: _api.Arguments, agent: str | None, needs_value: bool
    ) -> CallRequest:
        name = real_name(self.name)
        return CallRequest(name, arguments, agent=agent_name(agent), is_for_model=not needs_value)


def offers(names: Iterable[str] | None, unless_named: Container[str] = ()) -> list[OfferedTool]:
    if names is None:
        found = all_offers()
        for trouble in troubles():
            warnings.warn(f"nbgate: {trouble}", stacklevel=3)
        return [offer for offer in found if offer.name not in unless_named]
    wanted = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    tools = _listed(connect=False)
    for name in wanted:
        try:
            tools |= {} if name in tools else _listed(wanted=name)
        except GateError as error:
            raise ValueError(f"The tool {name!r} is not to be had. {error}") from None
        if name not in tools:
            said = f"There is no tool {name!r}. The tools are: {', '.join(tools)}."
            raise ValueError(" ".join((said, *troubles())))
    return [_offer(tools[name]) for name in wanted]


def all_offers() -> list[OfferedTool]:
    """Every tool that the current run may call. This starts the MCP servers."""
    return [_offer(tool) for tool in _listed().values()]


def troubles() -> list[str]:
    """Explain why an MCP server's tools, or a skill, were missing from the last listing."""
    return link().query(ListTroubles(caller=_api.surface().caller()), list[str])


def _listed(*, connect: bool = True, wanted: str | None = None) -> dict[str, ToolInfo]:
    surface = _api.surface()
    query = ListTools(
        run_id=current_run(surface), caller=surface.caller(), connect=connect, wanted=wanted
    )
    unavailable = NEED_KERNEL if kernel_variables() is None else frozenset()
    return {
        tool.name: tool
        for tool in link().query(query, list[ToolInfo])
        if tool.executable and not (tool.builtin and tool.name in unavailable)
    }


def real_name(offered: str) -> str:
    return _real_names.get(offered, offered)


def _offer(tool: ToolInfo) -> OfferedTool:
    name = tool.name.replace(".", "_")
    if name != tool.name or len(name) > _MAX_NAME:
        name = f"{name[: _MAX_NAME - 7]}_{hashlib.sha256(tool.name.encode()).hexdigest()[:6]}"
        _real_names[name] = tool.name
    schema = {"type": "object", "properties": {}, **tool.input_schema}
    return OfferedTool(name, tool.description or tool.name, portable(schema), schema, tool.builtin)
