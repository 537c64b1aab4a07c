"""Take one call of an agent's own tool through the gate, and back into its framework."""

import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic_core import to_jsonable_python

from nbgate import _api
from nbgate.agents import frameworks
from nbgate.agents.guards import Guard, GuardScope, Unguardable, inside
from nbgate.agents.specs import FrameworkTool, agent_name
from nbgate.agents.stop_agent import unless_stopped
from nbgate.client import exchange
from nbgate.client.call_request import CallRequest
from nbgate.client.execution import FunctionOutput, bounded
from nbgate.client.functions import Function
from nbgate.core import messages
from nbgate.core.arguments import parse_arguments
from nbgate.core.errors import GateUnreachable, ToolError
from nbgate.core.model import JsonObject
from nbgate.core.result import Result

Edit = JsonObject | None
"""The arguments to run with, or None if they are as the model sent them."""


class ToolRaised(Exception):
    """Replaces a tool's exception, its `__cause__`, whose message is untrusted or has a secret."""


class FrameworkCall:
    """Takes one call of an agent's own tool through the gate.

    `run` gets the call judged, calls `proceed` if it is allowed, and returns what the framework
    expects. A framework with structured outputs overrides `record` and the methods after it.
    """

    def __init__(
        self,
        guard: Guard,
        tool: FrameworkTool,
        arguments: object,
        agent: str | None,
        owner: object = None,
    ) -> None:
        self._spec = tool.spec(guard)
        self._scope = GuardScope(guard, agent, None if tool.inert else tool.name, owner)
        self._arguments = arguments
        self._edit: Edit = None
        self._output: Any = None
        self._recorded: FunctionOutput | None = None
        self._error: Exception | None = None

    def run(self, proceed: Callable[[Edit], Any]) -> Any:
        def body(**arguments: Any) -> FunctionOutput:
            with self._running(arguments):
                self._output = proceed(self._edit)
            return self._record_output()

        return self._reply(exchange.invoke(self._request(body), _api.surface()))

    async def arun(self, proceed: Callable[[Edit], Awaitable[Any]]) -> Any:
        async def body(**arguments: Any) -> FunctionOutput:
            with self._running(arguments):
                self._output = await proceed(self._edit)
            return self._record_output()

        return self._reply(await exchange.ainvoke(self._request(body), _api.surface()))

    def _request(self, body: Callable[..., Any]) -> CallRequest:
        # No `call_id` is passed: models reuse theirs, and would get an earlier call's result.
        function = Function.continuing(self._spec, body)
        agent = agent_name(self._scope.agent)
        return CallRequest(
            self._spec.name, self._arguments, agent=agent, function=function, is_for_model=True
        )

    @contextmanager
    def _running(self, arguments: JsonObject) -> Iterator[None]:
        if json.dumps(arguments) != json.dumps(parse_arguments(self._arguments)):
            self._edit = arguments
        frameworks.hook_all()
        try:
            with inside(self._scope):
                yield
        except ToolError:
            raise
        except Exception as error:
            if isinstance(error.__cause__, ToolError):
                raise error.__cause__ from None
            # `_reply` re-raises it once journaled, as frameworks use exceptions for control flow.
            self._error = error
            raise ToolError(self._text_of(error)) from None

    def _text_of(self, error: Exception) -> str:
        return f"{self._spec.name} raised {type(error).__name__}: {error}"

    def _record_output(self) -> FunctionOutput:
        self._recorded = self.record(self._output)
        if self.is_failure(self._output):
            raise ToolError(self._recorded.text)
        return self._recorded

    def _reply(self, result: Result) -> Any:
        unless_stopped(result)
        if (error := self._error) is not None:
            is_ours = isinstance(error, GateUnreachable | Unguardable)
            if is_ours or _is_unaltered(result, self._text_of(error)):
                raise error
            return self.failed(result.text, error)
        if self._recorded is not None:
            output, edited = self._output, self._edit is not None
        elif result.ok and result.value is not None:
            output, edited = self.restore(result.value), True
        else:
            return self.with_text(result.text, result.ok, None)
        if not _is_unaltered(result, self._recorded.text if self._recorded else ""):
            return self.with_text(result.text, result.ok, output)
        notes = []
        if edited and result.details.edited:
            notes.append(messages.edit_of(result.arguments))
        if warning := result.details.loop_warning:
            notes.append(warning)
        return self.with_note("\n".join(notes), output) if notes else output

    def record(self, output: Any) -> FunctionOutput:
        """Convert the tool's output to the text and JSON value that the journal records."""
        if isinstance(output, str):
            return FunctionOutput(str.__str__(output), str.__str__(output))
        value = jsonable(output)
        return FunctionOutput(
            str(output) if value is None else json.dumps(value, ensure_ascii=False), value
        )

    def restore(self, value: Any) -> Any:
        """Rebuild an output from its recorded value, for a replayed call."""
        return value

    def is_failure(self, output: Any) -> bool:
        return False

    def with_text(self, text: str, ok: bool, output: Any) -> Any:
        """Build an output that shows the model `text`, keeping the other parts of `output`."""
        return text

    def with_note(self, note: str, output: Any) -> Any:
        """Put a line for the model before `output`."""
        return self.with_text(f"{note}\n{self.record(output).text}", True, output)

    def failed(self, text: str, error: Exception) -> Any:
        """Raise or return the framework's equivalent of `error`, with `text` as its message."""
        raise ToolRaised(text) from error


def _is_unaltered(result: Result, said: str) -> bool:
    """Whether the gate passed the tool's text on unchanged: not fenced, and not redacted."""
    # Past the size of a value that the journal takes, the gate has seen only the head and the tail.
    is_unseen = result.truncated and result.details.has_value
    is_altered = result.trust == "untrusted" or result.details.masked or is_unseen
    return not is_altered and bounded(said) in result.text


def jsonable(value: object) -> Any:
    """Convert a value to JSON data, or return None if it cannot be converted."""

    def refuse(_: object) -> None:
        raise ValueError

    try:
        if _holds_iterator(value):  # Pydantic would exhaust it before the framework reads it.
            return None
        return to_jsonable_python(value, fallback=refuse, inf_nan_mode="null")
    except (ValueError, TypeError, RecursionError):
        return None


def _holds_iterator(value: object) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_holds_iterator, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Iterator)
