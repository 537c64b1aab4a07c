"""The gate's tools, as they are offered to a model."""

import hashlib
from collections.abc import Container, Iterable
from dataclasses import dataclass

from nbgate import _api
from nbgate.agents.calls import agent_name, unless_stopped
from nbgate.client.link import link
from nbgate.client.scope import current_run
from nbgate.core.model import JsonObject
from nbgate.core.protocol import ListTools
from nbgate.core.record import ToolInfo
from nbgate.core.result import Result

_MAX_NAME = 64
_real_names: dict[str, str] = {}


@dataclass(frozen=True)
class Offer:
    name: str
    """What the model calls it, which every provider accepts."""
    description: str
    schema: JsonObject

    def call(self, arguments: _api.Arguments, agent: str | None) -> Result:
        return unless_stopped(_api.invoke(real_name(self.name), arguments, agent=agent_name(agent)))

    async def acall(self, arguments: _api.Arguments, agent: str | None) -> Result:
        result = await _api.ainvoke(real_name(self.name), arguments, agent=agent_name(agent))
        return unless_stopped(result)


def offers(names: Iterable[str] | None, unless_named: Container[str] = ()) -> list[Offer]:
    listed = link().query(
        ListTools(run_id=current_run(_api.surface()), caller=_api.surface().caller()),
        list[ToolInfo],
    )
    tools = {t.name: t for t in listed if t.executable and not link().is_an_agents(t.name)}
    if names is None:
        return [_offer(tool) for name, tool in tools.items() if name not in unless_named]
    wanted = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    if unknown := [name for name in wanted if name not in tools]:
        raise ValueError(f"There is no tool {unknown[0]!r}. The tools are: {', '.join(tools)}.")
    return [_offer(tools[name]) for name in wanted]


def real_name(offered: str) -> str:
    return _real_names.get(offered, offered)


def _offer(tool: ToolInfo) -> Offer:
    name = tool.name.replace(".", "_")
    if name != tool.name or len(name) > _MAX_NAME:
        name = f"{name[: _MAX_NAME - 7]}_{hashlib.sha256(tool.name.encode()).hexdigest()[:6]}"
        _real_names[name] = tool.name
    schema = {"type": "object", "properties": {}, **tool.input_schema}
    return Offer(name, tool.description or tool.name, schema)
