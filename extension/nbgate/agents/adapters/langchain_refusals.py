"""The LangChain tools that a guarded agent may not have."""

from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from nbgate.agents.guards import Guard, runs_code, scope
from nbgate.agents.hooks import Method, wrapping

# Matched by class name, since most of these live in packages that may not be installed.
_CODE_RUNNERS = {
    "PythonREPL": "python",
    "PythonREPLTool": "python",
    "PythonAstREPLTool": "python",
    "BashProcess": "shell",
    "ShellTool": "shell",
    "_ShellToolInput": "shell",
}
_RUN_LOCALLY = (
    "function",
    "custom",
    "namespace",
    "tool_search",
    "apply_patch",
    "bash",
    "computer",
    "memory",
    "text_editor",
)
_GOOGLE_HOSTED_TOOLS = {
    "code_execution",
    "file_search",
    "google_maps",
    "google_search",
    "url_context",
}


def check_tool(tool: BaseTool) -> None:
    owner = getattr(getattr(tool, "func", None), "__self__", None)
    for kind in (*type(tool).__mro__, *type(owner).__mro__, tool.args_schema):
        replacement = _CODE_RUNNERS.get(getattr(kind, "__name__", ""))
        if replacement and kind.__module__.startswith("langchain"):
            raise runs_code(tool.name, replacement, "langchain")


def check_bound(tools: object, guard: Guard) -> None:
    """Refuse any tool bound to a model that its provider would run, unless it is exempt."""
    for tool in tools if isinstance(tools, list | tuple) else ():
        if not isinstance(tool, dict):
            continue
        kind = tool.get("type", "function")
        if kind != "object" and not str(kind).startswith(_RUN_LOCALLY):
            guard.check_exempt(tool.get("name") or kind)
        for name in sorted(_GOOGLE_HOSTED_TOOLS & tool.keys()):
            guard.check_exempt(name)


@wrapping(BaseChatModel, "generate", "agenerate", "stream", "astream")
def _request(original: Method, /, *args: Any, **options: Any) -> Any:
    if within := scope():
        check_bound(options.get("tools"), within.guard)
    return original(*args, **options)
