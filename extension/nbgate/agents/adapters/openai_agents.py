"""The OpenAI Agents SDK: each turn of a guarded agent is given gated copies of its tools."""

from collections.abc import Iterator
from copy import copy
from typing import Any

from agents import (
    Agent,
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    FunctionTool,
    Handoff,
    HostedMCPTool,
    LocalShellTool,
    ProgrammaticToolCallingTool,
    RunContextWrapper,
    ShellTool,
    ToolSearchTool,
)
from agents.sandbox import SandboxAgent

from nbgate.agents.adapters.openai_invokers import (
    CustomInvoker,
    FunctionInvoker,
    GateToolInvoker,
    Invoker,
)
from nbgate.agents.catalog import OfferedTool
from nbgate.agents.frameworks import no_agent
from nbgate.agents.guards import Guard, attach, guard_of, in_force, runs_code
from nbgate.agents.hooks import Method, copy_guarded, wrap

_FRAMEWORK = "openai-agents"
_HANDOFF_GUARD = "_nbgate_handed"
"""The attribute that holds the guard on a handoff target, which may start the next run."""


def unwrap(agent: Any) -> Any:
    if not isinstance(agent, Agent):
        raise no_agent(agent)
    return agent


def guard(agent: Agent[Any], guard: Guard) -> None:
    for member, theirs in [(agent, guard), *_sub_agents(agent, guard, {id(agent)})]:
        wrap(type(member), "get_all_tools", _gated_tools)  # A subclass may add tools of its own.
        _check_agent(member)
        for tool in member.tools:
            _check_tool(tool, theirs)
    attach(agent, guard)
    _guard_handoff_targets(agent, guard)


def offer(offer: OfferedTool) -> FunctionTool:
    return FunctionTool(
        offer.name,
        offer.description,
        offer.schema,
        GateToolInvoker(offer),
        strict_json_schema=False,
    )


def _handoffs(agent: Agent[Any]) -> list[Agent[Any]]:
    known = [
        h._agent_ref and h._agent_ref() if isinstance(h, Handoff) else h for h in agent.handoffs
    ]
    return [target for target in known if isinstance(target, Agent)]


def _sub_agents(
    agent: Agent[Any], guard: Guard, seen: set[int]
) -> Iterator[tuple[Agent[Any], Guard]]:
    as_tools = [getattr(tool, "_agent_instance", None) for tool in agent.tools]
    for member in (*_handoffs(agent), *as_tools):
        if isinstance(member, Agent) and id(member) not in seen:
            seen.add(id(member))
            theirs = (guard_of(member) or guard).under(guard)
            yield member, theirs
            yield from _sub_agents(member, theirs, seen)


def _guard_handoff_targets(agent: Agent[Any], guard: Guard) -> None:
    # A paused run can resume at any handoff target, with a new context.
    reached = [agent]
    for source in reached:
        reached += [t for t in _handoffs(source) if not any(t is known for known in reached)]
    for target in reached[1:]:
        setattr(target, _HANDOFF_GUARD, guard)


async def _gated_tools(
    original: Method, agent: Agent[Any], run_context: RunContextWrapper[Any]
) -> Any:
    # The run's context survives a handoff, even to an agent that is chosen at run time.
    if guard := guard_of(run_context):
        setattr(agent, _HANDOFF_GUARD, guard)
    elif guard := guard_of(agent) or getattr(agent, _HANDOFF_GUARD, None):
        attach(run_context, guard)
    if own := in_force(agent):
        guard = own.under(guard)
    if guard is None:
        return await original(agent, run_context)
    for member, _ in _sub_agents(agent, guard, {id(agent)}):
        wrap(type(member), "get_all_tools", _gated_tools)
    _check_agent(agent)
    return [_gated(tool, guard, agent) for tool in await original(agent, run_context)]


def _gated(tool: Any, guard: Guard, agent: Agent[Any]) -> Any:
    _check_tool(tool, guard)
    if not isinstance(tool, FunctionTool | CustomTool) or isinstance(tool.on_invoke_tool, Invoker):
        return tool
    gated: Any = copy(tool)
    if isinstance(tool, CustomTool):
        gated.on_invoke_tool = CustomInvoker(tool, guard, agent)
    else:
        gated.on_invoke_tool = FunctionInvoker(tool, guard, agent)
        gated.timeout_seconds = None  # The timeout would include the wait for approval.
    return gated


def _check_agent(agent: Agent[Any]) -> None:
    if isinstance(agent, SandboxAgent):
        raise runs_code(f"exec_command of the SandboxAgent {agent.name}", "shell", _FRAMEWORK)


def _check_tool(tool: Any, guard: Guard) -> None:
    is_local = isinstance(tool, ShellTool) and tool.executor is not None
    if is_local or isinstance(tool, LocalShellTool) or getattr(tool, "_is_codex_tool", False):
        raise runs_code(tool.name, "shell", _FRAMEWORK)
    if isinstance(tool, ApplyPatchTool | ComputerTool):
        guard.check_exempt(tool.name, "the SDK runs it by another route than a function's")
    elif isinstance(tool, HostedMCPTool):
        guard.check_exempt(tool.tool_config.get("server_label", tool.name))
    elif not isinstance(
        tool, FunctionTool | CustomTool | ToolSearchTool | ProgrammaticToolCallingTool
    ):
        guard.check_exempt(tool.name)


wrap(Agent, "get_all_tools", _gated_tools)
wrap(Agent, "clone", copy_guarded)
