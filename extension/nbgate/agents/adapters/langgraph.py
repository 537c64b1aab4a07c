"""Guard LangGraph graphs, and so `create_agent`. Everything that a graph runs is guarded."""

import inspect
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, aclosing, closing, nullcontext, suppress
from typing import Any

from langchain_core.runnables import RunnableSequence
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.tools import BaseTool
from langgraph.graph import StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.pregel.protocol import PregelProtocol

from nbgate.agents.adapters.langchain import hook_tool_class, offer
from nbgate.agents.adapters.langchain_refusals import check_bound, check_tool
from nbgate.agents.frameworks import no_agent
from nbgate.agents.guards import Guard, GuardScope, attach, guard_of, in_force, inside, scope
from nbgate.agents.hooks import Method, copy_guarded, wrap, wrapping

__all__ = ["guard", "offer", "unwrap"]

_END = object()


def unwrap(agent: Any) -> Any:
    while isinstance(agent, RunnableBindingBase):
        agent = agent.bound
    if isinstance(agent, StateGraph):
        raise TypeError("Compile the graph first: nbgate.guard(builder.compile()).")
    if not isinstance(agent, Pregel | ToolNode):
        raise no_agent(agent)
    return agent


def guard(agent: Any, guard: Guard) -> None:
    _check(agent, guard, {id(agent): agent})
    attach(agent, guard)


def _check(holder: Any, guard: Guard, seen: dict[int, object]) -> None:
    """Refuse the unguardable tools that can be found now. Others are refused when used."""
    for part in _parts(holder, guard):
        if id(part) not in seen:
            seen[id(part)] = part
            own = guard_of(part) if isinstance(part, Pregel | ToolNode) else None
            _check(part, own.under(guard) if own else guard, seen)


def _parts(holder: Any, guard: Guard) -> list[Any]:
    if isinstance(holder, BaseTool):
        check_tool(holder)
        hook_tool_class(type(holder))
    elif isinstance(holder, ToolNode):
        return list(holder.tools_by_name.values())
    elif isinstance(holder, Pregel):
        return [
            p for node in holder.nodes.values() for p in (node.bound, *_captured(node.bound, guard))
        ]
    elif isinstance(holder, PregelProtocol):
        guard.check_exempt(holder.get_name(), "it is a graph on another server")
    elif isinstance(holder, RunnableBindingBase):
        check_bound(holder.kwargs.get("tools"), guard)
        return [holder.bound]
    elif isinstance(holder, RunnableSequence):
        return holder.steps
    elif isinstance(holder, list | dict):
        values = holder.values() if isinstance(holder, dict) else holder
        return [value for value in values if isinstance(value, BaseTool)]
    return []


def _captured(node: object, guard: Guard) -> list[Any]:
    """The closure variables and globals that a node's function refers to."""
    with suppress(TypeError):
        function: Any = getattr(node, "func", None) or getattr(node, "afunc", None)
        try:
            found = inspect.getclosurevars(function)
        except ValueError:
            return []
        if function.__module__ == "langchain.agents.factory":
            check_bound(found.nonlocals.get("default_tools"), guard)
        return [*found.nonlocals.values(), *found.globals.values()]
    return []


def _entering(holder: object) -> AbstractContextManager[None]:
    guard, outer = in_force(holder), scope()
    name = holder.name if isinstance(holder, Pregel) and holder.name != "LangGraph" else None
    return (
        inside(GuardScope(guard, name or (outer.agent if outer else None)))
        if guard
        else nullcontext()
    )


@wrapping(Pregel, "stream")
def _stream(original: Method, graph: Any, /, *args: Any, **options: Any) -> Iterator[Any]:
    """Leave the guard scope at each item, so that the caller's loop body runs outside it."""
    with closing(original(graph, *args, **options)) as items:
        while True:
            with _entering(graph):
                item = next(items, _END)
            if item is _END:
                return
            yield item


@wrapping(Pregel, "astream")
async def _astream(
    original: Method, graph: Any, /, *args: Any, **options: Any
) -> AsyncIterator[Any]:
    async with aclosing(original(graph, *args, **options)) as items:
        while True:
            with _entering(graph):
                item = await anext(items, _END)
            if item is _END:
                return
            yield item


def _in_node(node: ToolNode, call: Any) -> AbstractContextManager[None]:
    if in_force(node) and (tool := node.tools_by_name.get(call["name"])):
        hook_tool_class(type(tool))
    return _entering(node)


@wrapping(ToolNode, "_run_one")
def _run_one(original: Method, node: ToolNode, call: Any, /, *args: Any) -> Any:
    with _in_node(node, call):
        return original(node, call, *args)


@wrapping(ToolNode, "_arun_one")
async def _arun_one(original: Method, node: ToolNode, call: Any, /, *args: Any) -> Any:
    with _in_node(node, call):
        return await original(node, call, *args)


wrap(Pregel, "copy", copy_guarded)
