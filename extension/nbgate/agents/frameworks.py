"""Find a framework's adapter, without importing a framework that the user has not."""

import sys
import warnings
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Protocol, cast

from nbgate.agents.guards import Guard, Unguardable
from nbgate.agents.hooks import require_use

if TYPE_CHECKING:
    from nbgate.agents.catalog import OfferedTool


class Adapter(Protocol):
    """The interface of a module in `adapters`. Importing the module installs its hooks."""

    def unwrap(self, agent: Any) -> Any:
        """The agent itself, without the framework's wrappers. Raises if it is no agent."""

    def guard(self, agent: Any, guard: Guard) -> None:
        """Attach the guard, unless the agent has a tool that must be refused."""

    def offer(self, offer: "OfferedTool") -> Any:
        """One of the gate's tools, as the framework's kind of tool."""


@dataclass(frozen=True)
class _Framework:
    adapter: str
    package: str
    marker_module: str
    """A submodule whose presence in `sys.modules` shows that the framework is in use."""
    requirement: str


_HOOKS = {
    "pydantic_ai": ("_base_run_capability", "get_wrapper_toolset", "execute_output_function"),
    "langgraph": ("_run_one", "_arun_one"),
    "agents": ("get_all_tools", "on_invoke_tool"),
    "smolagents": ("execute_tool_call", "python_executor"),
}
"""By package, the names that a tool call must pass through for the gate to see it."""

_FRAMEWORKS = {
    "pydantic-ai": _Framework("pydantic_ai", "pydantic_ai", "agent", "pydantic-ai-slim>=2.82"),
    "langchain": _Framework("langchain", "langchain_core", "tools.base", "langchain>=1.7"),
    "langgraph": _Framework("langgraph", "langgraph", "pregel", "langgraph>=1.3"),
    "openai-agents": _Framework("openai_agents", "agents", "run_context", "openai-agents>=0.28"),
    "smolagents": _Framework("smolagents", "smolagents", "agents", "smolagents>=1.26"),
}


def adapter_named(name: str) -> Adapter:
    if name not in _FRAMEWORKS:
        raise ValueError(f"The framework must be one of {', '.join(_FRAMEWORKS)}, not {name!r}.")
    framework = _FRAMEWORKS[name]
    if find_spec(framework.package) is None:
        raise ModuleNotFoundError(f"{name} is missing. Run: %pip install '{framework.requirement}'")
    return _load(framework)


def adapter_for(agent: object) -> Adapter:
    packages = {kind.__module__.partition(".")[0] for kind in type(agent).__mro__}
    if "langchain_core" in packages and "langgraph" in sys.modules:
        packages.add("langgraph")
    for name, framework in _FRAMEWORKS.items():
        if name != "langchain" and framework.package in packages and _in_use(framework):
            return _load(framework)
    raise no_agent(agent)


def no_agent(thing: object) -> TypeError:
    return TypeError(
        f"nbgate.guard cannot guard a {type(thing).__name__}. It takes an agent of pydantic-ai, "
        "LangChain's create_agent, the OpenAI Agents SDK or smolagents, or LangGraph's compiled "
        "graph or ToolNode. For a loop of your own, use nbgate.schemas and nbgate.dispatch."
    )


def hook_all() -> None:
    """Hook each framework in use, since a tool may start an agent of any of them."""
    for framework in _FRAMEWORKS.values():
        if _in_use(framework):
            _hook(framework)


@cache
def _hook(framework: _Framework) -> None:
    try:
        _load(framework)
    except Unguardable as error:
        warnings.warn(f"{error} Its agents are not guarded as sub-agents.", stacklevel=1)


def _in_use(framework: _Framework) -> bool:
    return f"{framework.package}.{framework.marker_module}" in sys.modules


@cache
def _load(framework: _Framework) -> Adapter:
    try:
        adapter = import_module(f"nbgate.agents.adapters.{framework.adapter}")
        for name in _HOOKS.get(framework.package, ()):
            require_use(framework.package, name)
    except (ImportError, AttributeError, TypeError) as error:
        raise Unguardable(
            f"nbgate does not fit the installed version of {framework.package} ({error}). "
            f"It needs {framework.requirement}."
        ) from error
    return cast(Adapter, adapter)
