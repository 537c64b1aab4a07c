"""Find the tool calls in a model's turn, run them, and answer each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nbgate import _api
from nbgate.agents.catalog import real_name
from nbgate.agents.providers import (
    ANTHROPIC,
    CHAT,
    RESPONSES,
    RESPONSES_CUSTOM,
    Dialect,
    chat_pictures,
    gathered,
)
from nbgate.agents.specs import agent_name
from nbgate.client.batch import Batch, parse_calls
from nbgate.client.scope import current_run
from nbgate.core.image import Image
from nbgate.core.model import JsonObject
from nbgate.core.result import Result
from nbgate.core.stop_reasons import is_cut_off, nothing_ran

_STOP_FIELDS = ("finish_reason", "stop_reason", "done_reason")
_RESULTS = ("function_call_output", "custom_tool_call_output", "tool_result")


@dataclass(frozen=True)
class _Call:
    dialect: Dialect
    id: str
    tool: str
    arguments: Any


def answer(turn: object, agent: str | None) -> list[JsonObject]:
    # Some servers give every call of a turn one id. Those calls all run, and share a message.
    groups: dict[str | int, list[_Call]] = {}
    for number, call in enumerate(_calls(turn)):
        group = groups.setdefault(call.id or number, [])
        if call not in group:
            group.append(call)
    # Run no call of a truncated turn: an SDK repairs cut JSON, and other calls may depend on it.
    if reason := next(filter(is_cut_off, _stop_reasons(turn)), None):
        said = nothing_ran(reason)
        return gathered([g[0].dialect.reply(g[0].id, said, False, ()) for g in groups.values()])
    whole = [(real_name(c.tool), c.arguments) for g in groups.values() for c in g]
    results = iter(_run(whole, agent_name(agent)))
    messages: list[JsonObject] = []
    chat_images: list[Image] = []
    for group in groups.values():
        group_results = [next(results) for _ in group]
        text = "\n\n".join(result.text for result in group_results)
        ok = all(result.ok for result in group_results)
        images = [image for result in group_results for image in result.images]
        messages.append(group[0].dialect.reply(group[0].id, text, ok, images))
        if group[0].dialect is CHAT:
            chat_images += images
    return gathered(messages) + chat_pictures(chat_images)


def _run(calls: Sequence[tuple[str, Any]], agent: str | None) -> list[Result]:
    """Run the calls as a batch. The model's call ids are not passed on, since they recur."""
    surface = _api.surface()
    return Batch(parse_calls(calls, current_run(surface), agent, is_for_model=True), surface).run()


def _field(thing: object, name: str, default: Any = None) -> Any:
    return thing.get(name, default) if isinstance(thing, Mapping) else getattr(thing, name, default)


def _stop_reasons(turn: object) -> Iterator[str]:
    """The stop reasons and statuses of a response, and of its parts that hold calls."""
    if isinstance(turn, list | tuple):
        # The status of a search that the provider ran says nothing of the message.
        yield from (_text(item, "status") for item in turn if any(_of_item(item)))
        return
    # vLLM puts the token that ended a choice in `stop_reason`, beside `finish_reason`.
    yield next(filter(None, (_text(turn, name) for name in _STOP_FIELDS)), "")
    yield _text(_field(turn, "incomplete_details"), "reason")
    yield _text(turn, "status")
    if _field(turn, "type") == "message" and _field(turn, "stop_reason", "") is None:
        yield "its stream broke off"
    if choices := _field(turn, "choices"):
        yield from _stop_reasons(choices[0])
    elif (inner := _field(turn, "message") or _field(turn, "output")) is not None:
        yield from _stop_reasons(inner)


def _calls(turn: object) -> Iterator[_Call]:
    if isinstance(turn, list | tuple):
        for item in turn:
            kind, role = _text(item, "type"), _field(item, "role", "assistant")
            if not kind or role != "assistant" or kind in _RESULTS:
                # This is a whole conversation, whose earlier calls must not run again.
                raise _no_turn(turn)
            yield from _of_item(item)
    elif choices := _field(turn, "choices"):
        yield from _calls(choices[0])
    elif (message := _field(turn, "message")) is not None:
        yield from _calls(message)
    elif isinstance(output := _field(turn, "output"), list):
        yield from _calls(output)
    elif _field(turn, "role") == "assistant" or _is_bare_message(turn):
        yield from _of_message(turn)
    elif calls := list(_of_item(turn)):
        yield from calls
    else:
        raise _no_turn(turn)


def _is_bare_message(turn: object) -> bool:
    return (
        isinstance(turn, Mapping)
        and "role" not in turn
        and bool({"tool_calls", "content"} & turn.keys())
    )


def _of_message(message: object) -> Iterator[_Call]:
    for call in _field(message, "tool_calls") or ():
        body = _field(call, "function") or _field(call, "custom")
        arguments = _field(body, "arguments", _field(body, "input"))
        yield _Call(CHAT, _text(call, "id"), _text(body, "name"), arguments)
    blocks = _field(message, "content")
    for block in blocks if isinstance(blocks, list) else ():
        yield from _of_item(block)


def _of_item(item: object) -> Iterator[_Call]:
    kind, name = _field(item, "type"), _text(item, "name")
    if kind == "tool_use":
        yield _Call(ANTHROPIC, _text(item, "id"), name, _field(item, "input"))
    elif kind == "function_call":
        yield _Call(RESPONSES, _text(item, "call_id"), name, _field(item, "arguments"))
    elif kind == "custom_tool_call":
        yield _Call(RESPONSES_CUSTOM, _text(item, "call_id"), name, _field(item, "input"))
    elif kind == "function":
        yield from _of_message({"tool_calls": [item]})


def _text(thing: object, name: str) -> str:
    value = _field(thing, name)
    return "" if value is None else str(value)


def _no_turn(thing: object) -> TypeError:
    return TypeError(
        f"nbgate.dispatch cannot read this {type(thing).__name__} as one turn of a model. Give it "
        "the assistant's latest message, or the whole response. Nothing ran."
    )
