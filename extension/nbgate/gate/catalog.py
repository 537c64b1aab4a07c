"""Which tools there are: the built-in ones, and the functions that callers have registered."""

import difflib
import threading
from typing import TYPE_CHECKING

from nbgate.core.call import Call, Caller
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.text import one_line
from nbgate.core.tool import RESERVED_NAMES, Source, ToolSpec
from nbgate.policy import Policy
from nbgate.tools.ask import AskAuth, AskUser
from nbgate.tools.base import Tool
from nbgate.tools.builtins import builtin_tools
from nbgate.tools.function import FunctionTool

if TYPE_CHECKING:
    from nbgate.gate.services import Services

_MAX_LISTED = 100


class Catalog:
    def __init__(self, services: "Services") -> None:
        self._services = services
        builtins: list[Tool] = [*builtin_tools(), AskUser(), AskAuth()]
        self._builtins = {tool.spec.name: tool for tool in builtins}
        self._functions: dict[str, dict[str, Tool]] = {}
        self._lock = threading.Lock()

    def register(self, caller_id: str, spec: ToolSpec) -> None:
        if spec.name in RESERVED_NAMES or spec.source is not Source.FUNCTION:
            raise GateError(ErrorCode.CONFLICT, f"{spec.name} is kept for a built-in tool.")
        with self._lock:
            self._functions.setdefault(caller_id, {})[spec.name] = FunctionTool(spec)

    def forget(self, caller_id: str) -> None:
        with self._lock:
            self._functions.pop(caller_id, None)

    def of(self, caller_id: str) -> dict[str, Tool]:
        """What one caller can call."""
        with self._lock:
            return {**self._builtins, **self._functions.get(caller_id, {})}

    def everything(self) -> dict[str, Tool]:
        with self._lock:
            functions = {n: t for tools in self._functions.values() for n, t in tools.items()}
        return {**self._builtins, **functions}

    def may_offer(self, caller: Caller, name: str) -> bool:
        return name in self.of(caller.id)

    def find(self, call: Call, policy: Policy) -> Tool:
        name, tools = call.tool, self.of(call.caller.id)
        if name in tools:
            return tools[name]
        close = difflib.get_close_matches(name[:200], tools, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        names = list(tools)[:_MAX_LISTED] + (["…"] if len(tools) > _MAX_LISTED else [])
        raise GateError(
            ErrorCode.UNKNOWN_TOOL,
            f"There is no tool named `{one_line(name, 80)}`.{hint} "
            f"The tools are: {', '.join(names)}. Nothing ran.",
        )
