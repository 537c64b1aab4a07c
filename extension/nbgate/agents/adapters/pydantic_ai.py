"""Guard pydantic-ai agents, by adding two gating capabilities to each of their runs."""

import inspect
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import Agent, BinaryContent, ExternalToolset, RunContext, Tool, WrapperToolset
from pydantic_ai.agent import WrapperAgent
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, CombinedCapability
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.native_tools import AbstractNativeTool
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

from nbgate.agents.adapters import pydantic_ai_outputs
from nbgate.agents.adapters.pydantic_ai_calls import (
    PydanticAiCall,
    agent_in,
    as_sent,
    unedited,
    validated,
)
from nbgate.agents.calls import Edit
from nbgate.agents.catalog import OfferedTool
from nbgate.agents.frameworks import no_agent
from nbgate.agents.guards import Guard, attach, in_force, runs_code
from nbgate.agents.hooks import Method, wrapping
from nbgate.agents.specs import FrameworkTool
from nbgate.core.model import JsonObject

_GATED = "nbgate"
"""The metadata key that marks a tool whose calls already go through the gate."""
_RUN_LOCALLY = {"tool_search", "memory"}
_BOOKKEEPING = {"tool-search", "capability-load"}
_EXTERNAL = "your own code runs it, after the agent has stopped"
_CODE_RUNNERS = {
    "pydantic_ai_harness.shell": "shell",
    "pydantic_ai_harness.ipython_code_mode": "python",
    "pydantic_ai_harness.capability_creation": "python",
    "pydantic_ai_harness.runtime_authoring": "python",
}


def unwrap(agent: Any) -> Any:
    while isinstance(agent, WrapperAgent):
        agent = agent.wrapped
    if not isinstance(agent, Agent):
        raise no_agent(agent)
    return agent


def guard(agent: Agent[Any, Any], guard: Guard) -> None:
    def check(toolset: AbstractToolset[Any]) -> None:
        _check_runs_no_code(toolset)
        for tool in toolset.tool_defs if isinstance(toolset, ExternalToolset) else ():
            guard.check_exempt(tool.name, _EXTERNAL)

    agent.root_capability.apply(_check_runs_no_code)
    for native in agent.root_capability.get_native_tools():
        _check_native(native, guard)
    for toolset in agent.toolsets:
        toolset.apply(check)
    attach(agent, guard)


def offer(offer: OfferedTool) -> Tool[Any]:
    async def call(ctx: RunContext[Any], /, **arguments: Any) -> Any:
        result = await offer.acall(arguments, agent_in(ctx))
        images = [BinaryContent(image.data, media_type=image.mime) for image in result.images]
        return [result.text, *images] if images else result.text

    tool = Tool.from_schema(call, offer.name, offer.description, offer.schema, takes_ctx=True)
    tool.metadata, tool.strict = {_GATED: True}, False
    return tool


@wrapping(Agent, "_base_run_capability")
def _with_gates(original: Method, agent: Agent[Any, Any]) -> Any:
    """Add the gates here, since `override` can replace the agent's own capabilities."""
    base, overridden = original(agent)
    if guard := in_force(agent):
        base = CombinedCapability([_Outermost(guard), base, _Innermost(guard)])
    return base, overridden


@dataclass
class _Outermost(AbstractCapability[Any]):
    """Gates the tools that other capabilities add from outside the innermost gate."""

    guard: Guard

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _Gated(toolset, self.guard, set())


@dataclass
class _Innermost(_Outermost):
    """Gates a call once no other capability can change its arguments."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        for native in request_context.model_request_parameters.native_tools:
            _check_native(native, self.guard)
        settings: Any = request_context.model_settings or {}
        for hosted in settings.get("openai_native_tools", ()):
            self.guard.check_exempt(hosted["type"])
        return request_context


def _check_runs_no_code(part: object) -> None:
    for kind in type(part).__mro__:
        if replacement := _CODE_RUNNERS.get(".".join(kind.__module__.split(".")[:2])):
            raise runs_code(kind.__name__, replacement, "pydantic-ai")


def _check_native(tool: object, guard: Guard) -> None:
    if isinstance(tool, AbstractNativeTool) and tool.kind not in _RUN_LOCALLY:
        guard.check_exempt(tool.kind)


@dataclass
class _Gated(WrapperToolset[Any]):
    guard: Guard
    gated_within: set[str]

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        self.wrapped.apply(_check_runs_no_code)
        for capability in ctx.capabilities.values():
            _check_runs_no_code(capability)
        tools = dict(await super().get_tools(ctx))
        for name, tool in tools.items():
            definition, metadata = tool.tool_def, tool.tool_def.metadata or {}
            # An MCP server's own metadata is nested, so it cannot pose as gated.
            if metadata.get(_GATED) is True or definition.tool_kind in _BOOKKEEPING:
                self.gated_within.add(name)
                continue
            self.gated_within.discard(name)
            if definition.kind == "external":
                self.guard.check_exempt(name, _EXTERNAL)
            marked = replace(definition, metadata={**metadata, _GATED: True})
            tools[name] = replace(tool, tool_def=marked)
        return tools

    async def call_tool(
        self, name: str, tool_args: JsonObject, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        if name in self.gated_within:
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        sent, schema = as_sent(tool_args, tool.tool_def.parameters_json_schema)

        async def proceed(edit: Edit) -> Any:
            arguments = tool_args
            if edit is not None:
                arguments = validated(edit, tool.args_validator, ctx) | unedited(
                    tool_args, sent, edit
                )
                check = tool.args_validator_func
                if check and inspect.isawaitable(done := check(ctx, **arguments)):
                    await done
            return await self.wrapped.call_tool(name, arguments, ctx, tool)

        definition = FrameworkTool(name, tool.tool_def.description or "", schema)
        return await PydanticAiCall(self.guard, definition, sent, agent_in(ctx)).arun(proceed)


pydantic_ai_outputs.install_hooks()
