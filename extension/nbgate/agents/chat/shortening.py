"""Shorten a conversation to fit a model's context. The current request is always kept whole."""

import json
from collections.abc import Iterator, Sequence

from nbgate.core.model import JsonObject
from nbgate.core.text import shortened

CONTEXT = "context"
"""The field of a user's message that holds what nbgate tells the model about the notebook."""

_STUB_CHARACTERS = 300
_PICTURE_CHARACTERS = 4_000
"""A picture costs about as many tokens as this much text."""
_LEFT_OUT = "[Parts of this conversation were left out to fit your context.]"


def size_of(messages: Sequence[JsonObject]) -> int:
    """In characters, which stand in for tokens."""
    return sum(
        len(message["content"])
        + len(message.get(CONTEXT, ""))
        + len(json.dumps(message.get("tool_calls", "")))
        + _PICTURE_CHARACTERS * len(message.get("images", ()))
        for message in messages
    )


def fitted(messages: Sequence[JsonObject], request: int, limit: int) -> list[JsonObject]:
    """Shorten the messages until they fit in `limit` characters, or can get no shorter.

    `request` is the index of the current request. A turn is dropped together with its results.
    """
    if size_of(messages) <= limit:
        return list(messages)
    asked = messages[request]
    earlier = _groups(messages[:request], "user")
    later = _groups(messages[request + 1 :], "assistant")
    groups = [*earlier, [asked | {"content": f"{_LEFT_OUT}\n\n{asked['content']}"}], *later]
    sizes = list(map(size_of, groups))
    for number, group in _reductions(groups, len(earlier), limit):
        groups[number], sizes[number] = group, size_of(group)
        if sum(sizes) <= limit:
            break
    return [message for group in groups for message in group]


def _reductions(
    groups: list[list[JsonObject]], request: int, limit: int
) -> Iterator[tuple[int, list[JsonObject]]]:
    """Yield a group's index and a shorter version of it, the least lossy first."""
    old = [number for number in range(len(groups) - 1) if number != request]
    for number in old:
        yield number, [_cut(message, _STUB_CHARACTERS) for message in groups[number]]
    for number in old:
        yield number, []
    yield request, [_cut(message, _STUB_CHARACTERS) for message in groups[request]]
    last = groups[-1]
    yield (
        len(groups) - 1,
        [_cut(message, max(_STUB_CHARACTERS, limit // (2 * len(last)))) for message in last],
    )


def _groups(messages: Sequence[JsonObject], opening_role: str) -> list[list[JsonObject]]:
    groups: list[list[JsonObject]] = []
    for message in messages:
        if not groups or message["role"] == opening_role:
            groups.append([])
        groups[-1].append(message)
    return groups


def _cut(message: JsonObject, most: int) -> JsonObject:
    plain = {name: value for name, value in message.items() if name not in ("images", CONTEXT)}
    if message["role"] == "tool":
        plain["content"] = shortened(message["content"], most)
    return plain
