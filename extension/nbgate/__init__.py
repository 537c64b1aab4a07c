"""Policy, inline approval, a sandbox and a journal for AI agents in notebooks.

The names in `__all__` are the public interface. Every submodule is private.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

from nbgate import _exit, _origin  # noqa: F401
from nbgate.core.errors import GateUnreachable, ToolError

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from nbgate._api import ainvoke, invoke, run, tool, undo
    from nbgate.agents.api import dispatch, guard, schemas, toolset
    from nbgate.agents.stop_agent import AgentStopped
    from nbgate.core.result import Result

__all__ = [
    "AgentStopped",
    "GateUnreachable",
    "Result",
    "ToolError",
    "ainvoke",
    "dispatch",
    "guard",
    "invoke",
    "run",
    "schemas",
    "tool",
    "toolset",
    "undo",
]

# Loaded on first use, so that importing nbgate costs a notebook no time.
_HOMES = {
    "AgentStopped": "nbgate.agents.stop_agent",
    "Result": "nbgate.core.result",
    "ainvoke": "nbgate._api",
    "dispatch": "nbgate.agents.api",
    "guard": "nbgate.agents.api",
    "invoke": "nbgate._api",
    "run": "nbgate._api",
    "schemas": "nbgate.agents.api",
    "tool": "nbgate._api",
    "toolset": "nbgate.agents.api",
    "undo": "nbgate._api",
}

_origin.remember()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nbgate' has no attribute {name!r}")
    value = globals()[name] = getattr(_import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: "InteractiveShell") -> None:
    from nbgate.notebook.magics import install

    install(shell)


def _jupyter_server_extension_points() -> list[dict[str, Any]]:
    from nbgate.server.app import NbGateApp

    return [{"module": "nbgate.server.app", "app": NbGateApp}]
