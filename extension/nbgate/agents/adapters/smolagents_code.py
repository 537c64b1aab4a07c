"""Run a CodeAgent's code as calls of `python`, and the tools that it calls in between them."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from smolagents import PythonExecutor
from smolagents.local_python_executor import CodeOutput

from nbgate import _api
from nbgate.agents.guards import Unguardable
from nbgate.agents.specs import agent_name
from nbgate.agents.stop_agent import unless_stopped
from nbgate.agents.worker_context import Brief, Given, values_in
from nbgate.client import exchange
from nbgate.client.call_request import CallRequest
from nbgate.core.call import new_id
from nbgate.core.errors import GateError, ToolError
from nbgate.core.model import JsonObject
from nbgate.core.result import NO_OUTPUT, Result
from nbgate.core.text import shortened

_FINAL = "final_answer"
_MAX_QUOTED = 20_000
_CUT_SHORT = "Any part of the code after this point did not run."

CallTool = Callable[[Any, str, JsonObject], Any]


class Noted(NamedTuple):
    """A tool's output, and a line about it for the model."""

    note: str
    output: Any


class CodeFailed(Exception):
    """smolagents gives its message to the model."""


class GatedExecutor(PythonExecutor):
    def __init__(self, agent: Any, call_tool: CallTool) -> None:
        self._agent, self._call_tool, self._id = agent, call_tool, new_id()
        self._given: Given | None = None
        self._is_sent = False
        self._turn = threading.RLock()

    def cleanup(self) -> None:
        if theirs := getattr(vars(self._agent).get("python_executor"), "cleanup", None):
            theirs()

    def send_tools(self, tools: dict[str, Any]) -> None:
        """They are read from the agent at each step."""

    def send_variables(self, variables: dict[str, Any]) -> None:
        self._given, self._is_sent = None, False

    def __call__(self, code_action: str) -> CodeOutput:
        with self._turn:
            return self._run(code_action)

    def _run(self, code_action: str) -> CodeOutput:
        tools = {**self._agent.tools, **self._agent.managed_agents}
        given = self._given = self._given or _given(self._agent.state)
        values = {} if self._is_sent else given.values
        brief: JsonObject = {"tools": list(tools), "values": values, "defaults": given.values}
        code, said = code_action, []
        while True:
            result, request = self._advance(code, brief, given)
            if result.text != NO_OUTPUT:
                said.append(result.text)
            if not result.ok or request is None:
                if result.ok:
                    return CodeOutput(None, "\n".join([*said, _CUT_SHORT, ""]), False)
                raise CodeFailed("\n".join(said))
            self._is_sent, logs = True, "".join(f"{text}\n" for text in said)
            if "tool" not in request:
                return CodeOutput(None, logs, False)
            name, arguments = _read(request, tools)
            if name == _FINAL:
                return CodeOutput(tools[name](**arguments), logs, True)
            brief = {"answer": self._answer(name, arguments, said)}
            code = _going_on(name, code_action)

    def _advance(
        self, code: str, brief: JsonObject, given: Given
    ) -> tuple[Result, JsonObject | None]:
        """The request is None if the code did not run now, as in a replay."""
        requests: list[JsonObject | None] = [None]

        def pack(_: JsonObject) -> Brief:
            return Brief(
                {"agent": self._id, **brief},
                given,
                lambda sent, _: requests.append(values_in(sent.answer.descriptor)),
            )

        agent = agent_name(self._agent.name)
        order = CallRequest("python", {"code": code}, agent=agent, pack=pack)
        return unless_stopped(exchange.invoke(order, _api.surface())), requests[-1]

    def _answer(self, name: str, arguments: JsonObject, said: list[str]) -> JsonObject:
        try:
            output = self._call_tool(self._agent, name, arguments)
        except Unguardable:
            raise
        except ToolError as error:
            return {"error": str(error)}
        except Exception as error:
            return {"error": f"{name} raised {type(error).__name__}: {error}"}
        if isinstance(output, Noted):
            said.append(f"{name}: {output.note}")
            output = output.output
        try:
            Given().plus({"output": output})
        except GateError:
            output = str(output)
        return {"value": output}


def described(value: object) -> str:
    """With a digest, so that another value makes another call."""
    given = Given().plus({"value": value})
    return f"<{given.descriptions['value']}; {given.digest[:12]}>"


def _given(state: dict[str, Any]) -> Given:
    try:
        return Given().plus(state)
    except GateError as error:
        raise CodeFailed(f"The additional arguments cannot enter the sandbox. {error}") from None


def _read(request: JsonObject, tools: dict[str, Any]) -> tuple[str, JsonObject]:
    """The code can forge a request, so it may name only the agent's tools."""
    name, places, named = request["tool"], request.get("places"), request.get("named")
    if not (isinstance(name, str) and isinstance(places, list) and isinstance(named, dict)):
        raise CodeFailed("The code sent something that is no call of a tool.")
    if name not in tools:
        raise CodeFailed(f"There is no tool {name[:80]!r}.")
    fields = list(tools[name].inputs)
    is_mapping = len(places) == 1 and isinstance(places[0], dict) and name != _FINAL
    if is_mapping and not named and places[0].keys() <= {*fields}:  # As smolagents allows.
        places, named = [], places[0]
    if len(places) > len(fields) or named.keys() & fields[: len(places)]:
        raise CodeFailed(f"{name} takes {', '.join(fields) or 'no arguments'}. {_CUT_SHORT}")
    return name, dict(zip(fields, places, strict=False)) | named


def _going_on(tool: str, code: str) -> str:
    """What the card and the journal show for the rest of the code. The worker does not run it."""
    quoted = "".join(f"\n# {line}" for line in shortened(code, _MAX_QUOTED).splitlines())
    return f"# This goes on after its call of {tool}:{quoted}"
