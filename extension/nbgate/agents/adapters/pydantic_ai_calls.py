"""Convert a pydantic-ai call's arguments, outputs and exceptions to and from the gate's forms."""

import json
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import RunContext, ToolReturn
from pydantic_ai.exceptions import (
    ApprovalRequired,
    CallDeferred,
    ModelRetry,
    ToolFailed,
    ToolRetryError,
)
from pydantic_core import to_jsonable_python

from nbgate.agents.calls import FrameworkCall, jsonable
from nbgate.client.execution import FunctionOutput
from nbgate.core.arguments import field_problems, invalid
from nbgate.core.errors import ToolError
from nbgate.core.model import JsonObject
from nbgate.core.schema import compile_schema

_RETURN = "pydantic_ai.ToolReturn"


def as_sent(arguments: JsonObject, schema: JsonObject) -> tuple[JsonObject, JsonObject]:
    """Convert validated arguments back to JSON, and return them with a schema that they fit."""
    sent = to_jsonable_python(arguments, fallback=str, bytes_mode="base64", inf_nan_mode="strings")
    # If the only argument is a pydantic model, the schema lists that model's fields instead.
    spread = [value for value in sent.values() if len(sent) == 1 and isinstance(value, dict)]
    try:
        validator = compile_schema(schema)
    except ValueError:
        return sent, {}
    declared = not spread or sent.keys() <= schema.get("properties", sent).keys()
    for shape in [sent, *spread] if declared else [*spread, sent]:
        if validator.is_valid(shape):
            return shape, schema
    return sent, {}


def validated(edit: JsonObject, validator: Any, ctx: RunContext[Any]) -> JsonObject:
    try:
        return dict(validator.validate_json(json.dumps(edit), context=ctx.validation_context))
    except ValidationError as error:
        raise ToolError(invalid(field_problems(error)).message) from None


def unedited(arguments: JsonObject, sent: JsonObject, edit: JsonObject) -> JsonObject:
    """The original objects of the arguments that an edit left alone. JSON may have masked them."""
    return {
        name: value for name, value in arguments.items() if (name, sent.get(name)) in edit.items()
    }


def agent_in(ctx: RunContext[Any]) -> str | None:
    return ctx.agent.name if ctx.agent else None


class PydanticAiCall(FrameworkCall):
    """A `FrameworkCall` that understands `ToolReturn` and pydantic-ai's control-flow exceptions."""

    def record(self, output: Any) -> FunctionOutput:
        if not isinstance(output, ToolReturn):
            return super().record(output)
        parts = ("return_value", "content", "metadata", "tools")
        fields = jsonable({part: getattr(output, part) for part in parts})
        return FunctionOutput(
            super().record(output.return_value).text, fields and {_RETURN: fields}
        )

    def restore(self, value: Any) -> Any:
        return (
            ToolReturn(**value[_RETURN]) if isinstance(value, dict) and _RETURN in value else value
        )

    def with_text(self, text: str, ok: bool, output: Any) -> Any:
        return replace(output, return_value=text) if isinstance(output, ToolReturn) else text

    def with_note(self, note: str, output: Any) -> Any:
        if isinstance(output, ToolReturn):
            return replace(output, return_value=self.with_note(note, output.return_value))
        if isinstance(output, str):
            return f"{note}\n{output}"
        return [note, *output] if isinstance(output, list) else [note, output]

    def failed(self, text: str, error: Exception) -> Any:
        if isinstance(error, ApprovalRequired | CallDeferred):
            raise error
        if isinstance(error, ModelRetry | ToolRetryError):
            raise ModelRetry(text) from error
        if isinstance(error, ToolFailed):
            raise ToolFailed(text) from error
        return super().failed(text, error)
