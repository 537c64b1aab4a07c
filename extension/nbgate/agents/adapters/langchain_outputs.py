"""Record and rebuild LangChain tool outputs: messages, commands, or lists of both."""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage, message_to_dict, messages_from_dict

from nbgate.agents.calls import jsonable
from nbgate.client.execution import FunctionOutput

_MESSAGE, _REPLY, _COMMAND = "langchain.Message", "langchain.Reply", "langgraph.Command"
_SEND, _OUTPUT = "langgraph.Send", "langchain.Output"


def _is(value: object, kind: str) -> bool:
    types = sys.modules.get("langgraph.types")
    return types is not None and isinstance(value, getattr(types, kind))


def is_envelope(output: object) -> bool:
    if isinstance(output, list):
        return bool(output) and all(map(is_envelope, output))
    return isinstance(output, ToolMessage) or _is(output, "Command")


def reworded(output: Any, call_id: str | None, change: Callable[[Any], Any]) -> Any:
    """Copy the output, applying `change` to the content of the message that answers the call."""
    if isinstance(output, ToolMessage) and call_id in (output.tool_call_id, None):
        return output.model_copy(update={"content": change(output.content)})
    if _is(output, "Command"):
        return replace(output, update=reworded(output.update, call_id, change))
    if type(output) is dict:
        return {key: reworded(value, call_id, change) for key, value in output.items()}
    if type(output) is list:
        return [reworded(item, call_id, change) for item in output]
    return output


def record(output: object, call_id: str | None) -> FunctionOutput | None:
    if not is_envelope(output):
        return None
    contents: list[object] = []

    def collect(content: object) -> object:
        contents.append(content)
        return content

    reworded(output, call_id, collect)
    value = jsonable(_serialised(output, call_id))
    return FunctionOutput("\n".join(map(str, contents)), value and {_OUTPUT: value})


def _serialised(value: Any, call_id: str | None) -> Any:
    if isinstance(value, ToolMessage) and value.tool_call_id == call_id:
        return {_REPLY: {"content": value.content, "artifact": jsonable(value.artifact)}}
    if isinstance(value, BaseMessage):
        return {_MESSAGE: message_to_dict(value)}
    if _is(value, "Command"):
        parts = {"update": value.update, "goto": value.goto, "graph": value.graph}
        return {_COMMAND: _serialised(parts, call_id)}
    if _is(value, "Send"):
        return {_SEND: [value.node, _serialised(value.arg, call_id)]}
    if isinstance(value, dict):
        return {key: _serialised(item, call_id) for key, item in value.items()}
    return (
        [_serialised(item, call_id) for item in value] if isinstance(value, list | tuple) else value
    )


def restore(value: Any, call_id: str | None, name: str) -> Any:
    """Rebuild a recorded message or command as the answer to this call. None for a plain value."""

    def build(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(build, part))
        if not isinstance(part, dict):
            return part
        if _REPLY in part:
            return ToolMessage(**part[_REPLY], tool_call_id=call_id or "", name=name)
        if _MESSAGE in part:
            return messages_from_dict([part[_MESSAGE]])[0]
        if _COMMAND in part or _SEND in part:
            from langgraph.types import Command, Send

            return Send(*build(part[_SEND])) if _SEND in part else Command(**build(part[_COMMAND]))
        return {key: build(item) for key, item in part.items()}

    return build(value[_OUTPUT]) if isinstance(value, dict) and _OUTPUT in value else None
