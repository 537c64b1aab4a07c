"""Gate pydantic-ai's output functions and choices, which a model calls outside any toolset."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_ai import ModelRetry, RunContext, _output
from pydantic_ai._function_schema import FunctionSchema

from nbgate.agents.adapters.pydantic_ai_calls import (
    PydanticAiCall,
    agent_in,
    as_sent,
    unedited,
    validated,
)
from nbgate.agents.calls import Edit, jsonable
from nbgate.agents.guards import Guard, in_force
from nbgate.agents.hooks import Method, wrap
from nbgate.agents.specs import FrameworkTool
from nbgate.client.execution import FunctionOutput
from nbgate.core.model import JsonObject

_OUTPUT = "pydantic_ai.Output"


def install_hooks() -> None:
    wrap(_output, "execute_output_function", _function)
    wrap(_output.ObjectOutputProcessor, "call", _choice)


async def _function(
    original: Method,
    function: FunctionSchema,
    *,
    run_context: RunContext[Any],
    args: JsonObject,
    **options: Any,
) -> Any:
    guard = in_force(run_context.agent)
    if guard is None:
        return await original(function, run_context=run_context, args=args, **options)
    if run_context.partial_output:
        raise ModelRetry("The arguments are not whole yet.")  # A stream then skips this part.
    sent, schema = as_sent(args, function.json_schema)

    async def proceed(edit: Edit) -> Any:
        arguments = args
        if edit is not None:
            arguments = validated(edit, function.validator, run_context) | unedited(
                args, sent, edit
            )
        return await original(function, run_context=run_context, args=arguments, **options)

    definition = FrameworkTool(function.name, function.description or "", schema)
    return await _OutputCall(guard, definition, sent, run_context, function.function).arun(proceed)


async def _choice(
    original: Method, processor: Any, output: Any, *, run_context: RunContext[Any], **options: Any
) -> Any:
    """A `Choice` may stand for an action, which takes no arguments."""

    async def proceed(_: Edit = None) -> Any:
        return await original(processor, output, run_context=run_context, **options)

    guard, choices = in_force(run_context.agent), processor._choice_values
    if guard is None or choices is None or run_context.partial_output:
        return await proceed()
    key = output[processor.outer_typed_dict_key]
    if not callable(action := choices[key]):
        return await proceed()
    definition = FrameworkTool(str(key), "", {"type": "object", "additionalProperties": False})
    return await _OutputCall(guard, definition, {}, run_context, action).arun(proceed)


class _OutputCall(PydanticAiCall):
    """A call of an output function.

    Its value is the run's output, and reaches the user's code unchanged. A refusal is a retry.
    """

    def __init__(
        self,
        guard: Guard,
        tool: FrameworkTool,
        arguments: JsonObject,
        ctx: RunContext[Any],
        function: Callable[..., Any],
    ) -> None:
        super().__init__(guard, tool, arguments, agent_in(ctx))
        self._function = function
        self._has_output = False

    def record(self, output: Any) -> FunctionOutput:
        self._has_output, value = True, jsonable(output)
        is_whole = value is not None or output is None
        return FunctionOutput(super().record(output).text, {_OUTPUT: value} if is_whole else None)

    def restore(self, value: Any) -> Any:
        self._has_output = True
        with suppress(NameError, TypeError, PydanticUserError, ValidationError):
            kind = get_type_hints(self._function).get("return", Any)
            return TypeAdapter(kind).validate_json(json.dumps(value[_OUTPUT]))
        return value[_OUTPUT]

    def with_text(self, text: str, ok: bool, output: Any) -> Any:
        if not ok:
            raise ModelRetry(text)
        return output if self._has_output else text

    def with_note(self, note: str, output: Any) -> Any:
        return output
