"""Gated replacements for a tool's `on_invoke_tool` in the OpenAI Agents SDK."""

import inspect
import json
from copy import copy
from dataclasses import dataclass
from typing import Any

from agents import (
    Agent,
    CustomTool,
    FunctionTool,
    ItemHelpers,
    ToolOutputImage,
    ToolOutputText,
    ToolTimeoutError,
)
from agents.tool import (
    _DEFAULT_FAILURE_HANDLED_ATTR,
    default_tool_timeout_error_message,
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from nbgate.agents.calls import Edit, FrameworkCall
from nbgate.agents.catalog import OfferedTool
from nbgate.agents.guards import Guard, Unguardable
from nbgate.agents.specs import FrameworkTool
from nbgate.core.errors import GateUnreachable, ToolError
from nbgate.core.model import JsonObject
from nbgate.core.schema import json_types

_FREE_TEXT = {"properties": {"input": {"type": "string"}}, "required": ["input"]}


class Invoker:
    """Base class that marks an `on_invoke_tool` as already gated."""


@dataclass
class GateToolInvoker(Invoker):
    """Calls one of the gate's own tools."""

    offer: OfferedTool

    async def __call__(self, ctx: ToolContext[Any], arguments: str) -> Any:
        result = await self.offer.acall(arguments, ctx.agent.name if ctx.agent else None)
        images = [ToolOutputImage(image_url=image.data_url()) for image in result.images]
        return [ToolOutputText(text=result.text), *images] if images else result.text


@dataclass
class CustomInvoker(Invoker):
    """Sends the calls of an agent's `CustomTool`, whose input is free text, through the gate."""

    tool: CustomTool
    guard: Guard
    agent: Agent[Any]

    async def __call__(self, ctx: ToolContext[Any], text: str) -> Any:
        async def proceed(edit: Edit) -> Any:
            return await _awaited(self.tool.on_invoke_tool(ctx, edit["input"] if edit else text))

        definition = FrameworkTool(self.tool.name, self.tool.description, _FREE_TEXT)
        return await FrameworkCall(self.guard, definition, {"input": text}, self.agent.name).arun(
            proceed
        )


@dataclass
class FunctionInvoker(Invoker):
    """Sends the calls of an agent's `FunctionTool` through the gate."""

    tool: FunctionTool
    guard: Guard
    agent: Agent[Any]

    async def __call__(self, ctx: ToolContext[Any], arguments: str) -> Any:
        tool = self.tool
        schema = _relaxed(tool.params_json_schema)
        definition = FrameworkTool(
            tool.qualified_name, tool.description, schema, inert=tool._is_agent_tool
        )
        call = _Call(self.guard, definition, arguments, self.agent.name)
        try:
            output = await call.arun(lambda edit: self._proceed(ctx, arguments, edit))
        except (GateUnreachable, Unguardable):
            raise
        except Exception as error:
            return await self._handle(ctx, error)
        if call.is_plain_text:
            _waive_output_schema(ctx)
        return output

    async def _proceed(self, ctx: ToolContext[Any], arguments: str, edit: Edit) -> Any:
        # The SDK rechecks `is_enabled` only for the objects in `agent.tools`, not for copies.
        enabled = self.tool.is_enabled
        if not (await _awaited(enabled(ctx, self.agent)) if callable(enabled) else enabled):
            raise ToolError(f"{self.tool.name} is disabled now, so nothing ran.")
        if edit is not None:
            arguments = ctx.tool_arguments = json.dumps(edit, ensure_ascii=False)
        # The SDK would turn a failure into text, which the journal would take for a success.
        raising = copy(self.tool)
        raising._use_default_failure_error_function, raising._failure_error_function = False, None
        raising.timeout_behavior = "raise_exception"
        return await invoke_function_tool(function_tool=raising, context=ctx, arguments=arguments)

    async def _handle(self, ctx: ToolContext[Any], error: Exception) -> Any:
        """Apply the tool's own failure and timeout handlers, as the SDK would have."""
        tool, text = self.tool, None
        if not isinstance(error, ToolTimeoutError) or tool.timeout_seconds is None:
            text = await maybe_invoke_function_tool_failure_error_function(
                function_tool=tool, context=ctx, error=error
            )
        elif tool.timeout_behavior != "raise_exception":
            if tool.timeout_error_function:
                return await _awaited(tool.timeout_error_function(ctx, error))
            _waive_output_schema(ctx)
            text = default_tool_timeout_error_message(
                tool_name=tool.name, timeout_seconds=tool.timeout_seconds
            )
        if text is None:
            raise error
        return text


class _Call(FrameworkCall):
    is_plain_text = False

    def with_text(self, text: str, ok: bool, output: Any) -> Any:
        self.is_plain_text = True
        return text

    def with_note(self, note: str, output: Any) -> Any:
        if ItemHelpers._convert_tool_output_as_structured(output) is None:
            return super().with_note(note, output)
        parts = output if isinstance(output, list | tuple) else [output]
        return [ToolOutputText(text=note), *parts]

    def failed(self, text: str, error: Exception) -> Any:
        if isinstance(error, ToolTimeoutError):
            raise error
        return super().failed(text, error)


def _waive_output_schema(ctx: ToolContext[Any]) -> None:
    setattr(ctx, _DEFAULT_FAILURE_HANDLED_ATTR, True)


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _relaxed(schema: Any) -> Any:
    """A strict schema requires every field, but the SDK lets a model leave out an optional one."""
    if isinstance(schema, list):
        return list(map(_relaxed, schema))
    if not isinstance(schema, dict):
        return schema
    relaxed: JsonObject = {key: _relaxed(value) for key, value in schema.items()}
    fields, required = schema.get("properties"), schema.get("required")
    if isinstance(fields, dict) and isinstance(required, list):
        relaxed["required"] = [name for name in required if not _is_optional(fields.get(name))]
    return relaxed


def _is_optional(field: object) -> bool:
    return isinstance(field, dict) and ("default" in field or "null" in json_types(field))
