"""Take one call of an agent's own tool through the gate, and back into its framework."""

import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic_core import to_jsonable_python

from nbgate import _api
from nbgate.agents import frameworks
from nbgate.agents.guards import Guard, GuardScope, Unguardable, inside
from nbgate.agents.specs import OwnTool, agent_name
from nbgate.agents.stop_agent import unless_stopped
from nbgate.client import exchange
from nbgate.client.call_request import CallRequest
from nbgate.client.execution import Told, bounded
from nbgate.client.functions import Function
from nbgate.core import messages
from nbgate.core.arguments import parse_arguments
from nbgate.core.errors import GateUnreachable, ToolError
from nbgate.core.model import JsonObject
from nbgate.core.result import Result

Edit = JsonObject | None
"""The arguments to run with, or None if they are as the model sent them."""


class ToolRaised(Exception):
    """Stands for its `__cause__`, whose own words are untrusted or hold a secret."""


class OwnCall:
    """A framework whose outputs are more than plain values overrides `record` and what follows."""

    def __init__(
        self,
        guard: Guard,
        tool: OwnTool,
        arguments: object,
        agent: str | None,
        owner: object = None,
    ) -> None:
        self._spec = tool.spec(guard)
        self._scope = GuardScope(guard, agent, None if tool.inert else tool.name, owner)
        self._arguments = arguments
        self._edit: Edit = None
        self._output: Any = None
        self._told: Told | None = None
        self._error: Exception | None = None

    def run(self, proceed: Callable[[Edit], Any]) -> Any:
        def body(**arguments: Any) -> Told:
            with self._running(arguments):
                self._output = proceed(self._edit)
            return self._tell()

        return self._reply(exchange.invoke(self._order(body), _api.surface()))

    async def arun(self, proceed: Callable[[Edit], Awaitable[Any]]) -> Any:
        async def body(**arguments: Any) -> Told:
            with self._running(arguments):
                self._output = await proceed(self._edit)
            return self._tell()

        return self._reply(await exchange.ainvoke(self._order(body), _api.surface()))

    def _order(self, body: Callable[..., Any]) -> CallRequest:
        # With no `call_id`: models reuse theirs, and would be given an earlier call's result.
        function = Function.continuing(self._spec, body)
        agent = agent_name(self._scope.agent)
        return CallRequest(self._spec.name, self._arguments, agent=agent, function=function)

    @contextmanager
    def _running(self, arguments: JsonObject) -> Iterator[None]:
        if json.dumps(arguments) != json.dumps(parse_arguments(self._arguments)):
            self._edit = arguments
        frameworks.watch_all()
        try:
            with inside(self._scope):
                yield
        except ToolError:
            raise
        except Exception as error:
            if isinstance(error.__cause__, ToolError):
                raise error.__cause__ from None
            # Journaled as a failure, then raised again: frameworks steer by exceptions.
            self._error = error
            raise ToolError(self._text_of(error)) from None

    def _text_of(self, error: Exception) -> str:
        return f"{self._spec.name} raised {type(error).__name__}: {error}"

    def _tell(self) -> Told:
        self._told = self.record(self._output)
        if self.is_failure(self._output):
            raise ToolError(self._told.text)
        return self._told

    def _reply(self, result: Result) -> Any:
        unless_stopped(result)
        if (error := self._error) is not None:
            is_ours = isinstance(error, GateUnreachable | Unguardable)
            if is_ours or _is_as_said(result, self._text_of(error)):
                raise error
            return self.failed(result.text, error)
        if self._told is not None:
            output, edited = self._output, self._edit is not None
        elif result.ok and result.value is not None:
            output, edited = self.restore(result.value), True
        else:
            return self.worded(result.text, result.ok, None)
        if not _is_as_said(result, self._told.text if self._told else ""):
            return self.worded(result.text, result.ok, output)
        notes = []
        if edited and result.details.edited:
            notes.append(messages.edit_of(result.arguments))
        if warning := result.details.loop_warning:
            notes.append(warning)
        return self.noted("\n".join(notes), output) if notes else output

    def record(self, output: Any) -> Told:
        """What the journal keeps of an output."""
        if isinstance(output, str):
            return Told(str.__str__(output), str.__str__(output))
        value = jsonable(output)
        return Told(str(output) if value is None else json.dumps(value, ensure_ascii=False), value)

    def restore(self, value: Any) -> Any:
        """An output from its record, for a call that is replayed."""
        return value

    def is_failure(self, output: Any) -> bool:
        return False

    def worded(self, text: str, ok: bool, output: Any) -> Any:
        """An output that tells the model `text`, and keeps what else `output` holds, if any."""
        return text

    def noted(self, note: str, output: Any) -> Any:
        """`output`, with a line before it."""
        return self.worded(f"{note}\n{self.record(output).text}", True, output)

    def failed(self, text: str, error: Exception) -> Any:
        """Raise or return what does the work of `error`, but tells the model only `text`."""
        raise ToolRaised(text) from error


def _is_as_said(result: Result, said: str) -> bool:
    """Whether the gate lets a model have a tool's words with no fence, and no secret masked."""
    return result.trust != "untrusted" and bounded(said) in result.text


def jsonable(value: object) -> Any:
    """As JSON, or None if it would not survive that."""

    def refuse(_: object) -> None:
        raise ValueError

    try:
        if _holds_iterator(value):  # Pydantic would use it up before the framework has read it.
            return None
        return to_jsonable_python(value, fallback=refuse, inf_nan_mode="null")
    except (ValueError, TypeError, RecursionError):
        return None


def _holds_iterator(value: object) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_holds_iterator, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Iterator)
