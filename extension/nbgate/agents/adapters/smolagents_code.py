"""Run a CodeAgent's code through the `python` tool, pausing it for each tool that it calls."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from smolagents import PythonExecutor
from smolagents.local_python_executor import CodeOutput

from nbgate import _api
from nbgate.agents.guards import Unguardable
from nbgate.agents.specs import agent_name
from nbgate.agents.stop_agent import unless_stopped
from nbgate.agents.worker_context import UserValues, WorkerContext, values_in
from nbgate.client import exchange
from nbgate.client.call_request import CallRequest
from nbgate.core.call import new_id
from nbgate.core.errors import GateError, ToolError
from nbgate.core.image import Image
from nbgate.core.model import JsonObject
from nbgate.core.result import NO_OUTPUT, Result
from nbgate.core.text import shortened
from nbgate.values.caller_side import into_sandbox, pack_returned

_FINAL = "final_answer"
_MAX_QUOTED = 20_000
_CUT_SHORT = "Any part of the code after this point did not run."

CallTool = Callable[[Any, str, JsonObject], Any]


class NotedOutput(NamedTuple):
    """A tool's output, and a line about it for the model."""

    note: str
    output: Any


class CodeFailed(Exception):
    """The code failed or was refused. smolagents passes the message to the model."""


class GatedExecutor(PythonExecutor):
    """A smolagents executor that runs code in the sandboxed `python` worker."""

    def __init__(self, agent: Any, call_tool: CallTool) -> None:
        self._agent, self._call_tool, self._id = agent, call_tool, new_id()
        self._given: UserValues | None = None
        self._is_sent = False
        self._restored: set[str] = set()
        """The variables that a replay has set since the last `send_variables`."""
        self.images: list[Image] = []
        """The pictures that the code has shown in the step that is running."""
        self._lock = threading.RLock()

    def cleanup(self) -> None:
        if theirs := getattr(vars(self._agent).get("python_executor"), "cleanup", None):
            theirs()

    def send_tools(self, tools: dict[str, Any]) -> None:
        """Do nothing: the tools are read from the agent at each step."""

    def send_variables(self, variables: dict[str, Any]) -> None:
        self._given, self._is_sent, self._restored = None, False, set()

    def __call__(self, code_action: str) -> CodeOutput:
        with self._lock:
            return self._run(code_action)

    def _run(self, code_action: str) -> CodeOutput:
        tools = {**self._agent.tools, **self._agent.managed_agents}
        given = self._given = self._given or _given(self._agent.state)
        unsent = () if self._is_sent else given.values.items()
        values = {name: value for name, value in unsent if name not in self._restored}
        brief: JsonObject = {
            "tools": list(tools),
            "values": into_sandbox(values),
            "defaults": into_sandbox(given.values),
        }
        code, output_lines = code_action, []
        while True:
            result, request = self._advance(code, brief, given)
            self.images += result.images
            if result.text != NO_OUTPUT:
                output_lines.append(result.text)
            if not result.ok or request is None:
                if result.ok:
                    return CodeOutput(None, "\n".join([*output_lines, _CUT_SHORT, ""]), False)
                raise CodeFailed("\n".join(output_lines))
            self._is_sent, logs = True, "".join(f"{text}\n" for text in output_lines)
            if "tool" not in request:
                return CodeOutput(None, logs, False)
            name, arguments = _parse_tool_call(request, tools)
            if name == _FINAL:
                return CodeOutput(tools[name](**arguments), logs, True)
            brief = {"answer": self._answer(name, arguments, output_lines)}
            code = _resume_comment(name, code_action)

    def _advance(
        self, code: str, brief: JsonObject, given: UserValues
    ) -> tuple[Result, JsonObject | None]:
        """Run the code until it ends or calls a tool. Returns the result and the worker's request.

        The request is None if the code did not really run, as in a replay.
        """
        requests: list[JsonObject | None] = [None]

        def take(sent: WorkerContext, result: Result) -> None:
            requests.append(values_in(sent.answer.descriptor))
            self._restored.update(result.details.restored)

        def pack(_: JsonObject) -> WorkerContext:
            return WorkerContext(
                {"agent": self._id, **brief},
                given,
                {"namespace": self._id, "given": tuple(brief.get("values", ()))},
                take,
            )

        agent = agent_name(self._agent.name)
        call_request = CallRequest("python", {"code": code}, agent=agent, pack=pack)
        return unless_stopped(exchange.invoke(call_request, _api.surface())), requests[-1]

    def _answer(self, name: str, arguments: JsonObject, output_lines: list[str]) -> JsonObject:
        try:
            output = self._call_tool(self._agent, name, arguments)
        except Unguardable:
            raise
        except ToolError as error:
            return {"error": str(error)}
        except Exception as error:
            return {"error": f"{name} raised {type(error).__name__}: {error}"}
        if isinstance(output, NotedOutput):
            output_lines.append(f"{name}: {output.note}")
            output = output.output
        # Only plain data enters the sandbox, since an object such as a client can hold a secret.
        if (file := pack_returned(output)) is None:
            return {"value": str(output)}
        file.close()
        return {"value": output}


def described(value: object) -> str:
    """Describe a value, with a digest so that replay can tell different values apart."""
    given = UserValues().plus({"value": value})
    return f"<{given.descriptions['value']}; {given.digest[:12]}>"


def _given(state: dict[str, Any]) -> UserValues:
    try:
        return UserValues().plus(state)
    except GateError as error:
        raise CodeFailed(f"The additional arguments cannot enter the sandbox. {error}") from None


def _parse_tool_call(request: JsonObject, tools: dict[str, Any]) -> tuple[str, JsonObject]:
    """Validate the worker's request to call a tool, which sandboxed code can forge."""
    name, positional, named = request["tool"], request.get("places"), request.get("named")
    if not (isinstance(name, str) and isinstance(positional, list) and isinstance(named, dict)):
        raise CodeFailed("The code sent something that is no call of a tool.")
    if name not in tools:
        raise CodeFailed(f"There is no tool {name[:80]!r}.")
    fields = list(tools[name].inputs)
    is_mapping = len(positional) == 1 and isinstance(positional[0], dict) and name != _FINAL
    if is_mapping and not named and positional[0].keys() <= {*fields}:  # As smolagents allows.
        positional, named = [], positional[0]
    if len(positional) > len(fields) or named.keys() & fields[: len(positional)]:
        raise CodeFailed(f"{name} takes {', '.join(fields) or 'no arguments'}. {_CUT_SHORT}")
    return name, dict(zip(fields, positional, strict=False)) | named


def _resume_comment(tool: str, code: str) -> str:
    """The comment that the card and the journal show as the code when it resumes after a tool."""
    quoted = "".join(f"\n# {line}" for line in shortened(code, _MAX_QUOTED).splitlines())
    return f"# This goes on after its call of {tool}:{quoted}"
