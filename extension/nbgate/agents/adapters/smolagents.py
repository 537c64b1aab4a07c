"""smolagents: the gate is in `execute_tool_call`, and in a CodeAgent's executor."""

import io
import json
from typing import Any

import PIL.Image
from smolagents import (
    AgentExecutionError,
    AgentToolExecutionError,
    CodeAgent,
    PythonInterpreterTool,
    ToolCallingAgent,
)

from nbgate.agents.adapters.smolagents_code import GatedExecutor, NotedOutput, described
from nbgate.agents.adapters.smolagents_tools import GateTool
from nbgate.agents.calls import Edit, FrameworkCall, jsonable
from nbgate.agents.catalog import OfferedTool
from nbgate.agents.frameworks import no_agent
from nbgate.agents.guards import Guard, GuardScope, attach, in_force, inside, runs_code, scope
from nbgate.agents.hooks import Method, wrap, wrapping
from nbgate.agents.specs import FrameworkTool
from nbgate.core.errors import ToolError
from nbgate.core.model import JsonObject
from nbgate.core.schema import json_types

_SCALARS = {"string", "integer", "number", "boolean"}
_FORMATS = ("PNG", "JPEG")
_EXECUTOR = "_nbgate_executor"


def unwrap(agent: Any) -> Any:
    if not _is_agent(agent):
        raise no_agent(agent)
    return agent


def guard(agent: Any, guard: Guard) -> None:
    _check(agent, set())
    attach(agent, guard)


def offer(offer: OfferedTool) -> Any:
    return GateTool(offer)


def _check(agent: Any, seen: set[int]) -> None:
    if _is_agent(agent) and id(agent) not in seen:
        seen.add(id(agent))
        if isinstance(agent, ToolCallingAgent):
            wrap(type(agent), "execute_tool_call", _execute)
        for tool in agent.tools.values():
            if isinstance(tool, PythonInterpreterTool):
                raise runs_code(tool.name, "python", "smolagents")
        for member in agent.managed_agents.values():
            _check(member, seen)


@wrapping(CodeAgent, "run")
@wrapping(ToolCallingAgent, "run")
def _run(original: Method, agent: Any, /, *args: Any, **options: Any) -> Any:
    if in_force(agent):
        _check(agent, set())
    return original(agent, *args, **options)


@wrapping(CodeAgent, "_finalize_step")
@wrapping(ToolCallingAgent, "_finalize_step")
def _with_pictures(original: Method, agent: Any, memory_step: Any) -> Any:
    """smolagents shows a model only the pictures that are put on a step."""
    for source in (*agent.tools.values(), vars(agent).get(_EXECUTOR)):
        if isinstance(source, GateTool | GatedExecutor) and source.images:
            images, source.images = source.images, []
            opened = [PIL.Image.open(io.BytesIO(image.data), formats=_FORMATS) for image in images]
            earlier = getattr(memory_step, "observations_images", None) or ()
            memory_step.observations_images = [*earlier, *opened]
    return original(agent, memory_step)


def _executor(agent: Any) -> Any:
    """Pick the executor at each use, since a sub-agent may be guarded in only some runs."""
    held = vars(agent)
    if in_force(agent) is None:
        return held.get("python_executor")
    return held.get(_EXECUTOR) or held.setdefault(_EXECUTOR, GatedExecutor(agent, _call_from_code))


def _set_executor(agent: Any, executor: Any) -> None:
    vars(agent)["python_executor"] = executor


CodeAgent.python_executor = property(_executor, _set_executor)  # type: ignore[assignment]


def _call_from_code(agent: Any, name: str, arguments: JsonObject) -> Any:
    guard = in_force(agent) or Guard()
    _check(agent, set())
    arguments = {k: v.item() if _is_numpy_scalar(v) else v for k, v in arguments.items()}
    tool = agent.managed_agents.get(name) or agent.tools[name]
    if isinstance(tool, GateTool):
        with inside(GuardScope(guard, agent.name)):
            return tool.for_code(arguments)
    # A value such as a DataFrame is not JSON, so the card and the rules get a description.
    shown = {k: v if _is_plain(v) else described(v) for k, v in arguments.items()}

    def proceed(edit: Edit) -> Any:
        changed = (shown if edit is None else edit).items()
        return tool(**{k: arguments[k] if (k, v) in shown.items() else v for k, v in changed})

    definition = FrameworkTool(name, tool.description, _schema(tool.inputs), _is_agent(tool))
    return _FromCode(guard, definition, shown, agent.name, owner=agent).run(proceed)


class _FromCode(FrameworkCall):
    """A call from a CodeAgent's code. Refusals are raised, so that they cannot pass for values."""

    def with_text(self, text: str, ok: bool, output: Any) -> Any:
        if not ok:
            raise ToolError(text)
        return text

    def with_note(self, note: str, output: Any) -> Any:
        return NotedOutput(note, output)


def _is_agent(tool: object) -> bool:
    return isinstance(tool, ToolCallingAgent | CodeAgent)


def _is_numpy_scalar(value: object) -> bool:
    return type(value).__module__ == "numpy" and getattr(value, "shape", None) == ()


def _is_plain(value: object) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True


@wrapping(ToolCallingAgent, "execute_tool_call")
def _execute(original: Method, agent: Any, tool_name: str, arguments: Any) -> Any:
    guard, within = in_force(agent), scope()
    tool = agent.managed_agents.get(tool_name) or agent.tools.get(tool_name)
    has_passed = within is not None and within.owner is agent and within.passed == tool_name
    if guard is None or tool is None or has_passed or tool_name == "final_answer":
        return original(agent, tool_name, arguments)
    _check(agent, set())
    if isinstance(tool, GateTool):
        with inside(GuardScope(guard, agent.name)):
            return original(agent, tool_name, arguments)
    sent = (
        arguments if isinstance(arguments, dict) else {next(iter(tool.inputs), "input"): arguments}
    )
    # An argument may name one of the agent's variables. Rules see its value, if that is JSON.
    values = agent._substitute_state_variables(arguments)
    shown = sent | {
        name: value
        for name, value in (values.items() if isinstance(values, dict) else ())
        if isinstance(value, str | int | float | list | dict) and jsonable(value) == value
    }

    def proceed(edit: Edit) -> Any:
        return original(agent, tool_name, arguments if edit is None else edit)

    definition = FrameworkTool(tool_name, tool.description, _schema(tool.inputs), _is_agent(tool))
    return _FromModel(guard, definition, shown, agent.name, owner=agent).run(proceed)


class _FromModel(FrameworkCall):
    def failed(self, text: str, error: Exception) -> Any:
        if isinstance(error, AgentExecutionError):  # The agent tells the model, and goes on.
            agent: Any = self._scope.owner
            raise AgentToolExecutionError(text, agent.logger) from error
        return super().failed(text, error)


def _schema(inputs: dict[str, JsonObject]) -> JsonObject:
    """Only scalars are typed, since any other input may be given as the name of a variable."""
    fields = {}
    for name, given in inputs.items():
        kinds = json_types({"type": given["type"]})
        fields[name] = {"description": given.get("description", "")}
        if kinds <= _SCALARS:
            fields[name]["type"] = sorted(kinds) + (["null"] if given.get("nullable") else [])
    required = [name for name, given in inputs.items() if not given.get("nullable")]
    return {"type": "object", "properties": fields, "required": required}
