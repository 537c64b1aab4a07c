"""Apply a function to all the text in a value."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, TypeVar, cast

from pydantic import BaseModel

T = TypeVar("T")
FieldChange = Callable[[Mapping[Any, Any], Any], str | None]
"""Given a mapping or a model's fields and the key of a string, that string's new text, or None."""

_SLICE = 50


def no_field(fields: Mapping[Any, Any], key: Any) -> None:
    return None


def map_text(
    value: T,
    change: Callable[[str], str],
    is_unchanged: Callable[[Any], bool] = lambda _: False,
    change_field: FieldChange = no_field,
) -> T:
    """A copy with each string changed, or the very same object if none was.

    `is_unchanged` is asked about slices of a long list, which then need no walk. `change_field`
    may answer in place of `change`.
    """

    def walk(value: Any) -> Any:
        if isinstance(value, str) and not isinstance(value, Enum):
            text = change(value)
            return value if text == value else text
        if isinstance(value, BaseModel):
            fields = dict(iter(value))
            update = {f: new for f in fields if (new := walk_field(fields, f)) is not fields[f]}
            return value.model_copy(update=update) if update else value
        if isinstance(value, dict):
            mapping = {walk(key): walk_field(value, key) for key in value}
            return value if mapping == value else mapping
        if isinstance(value, list | tuple):
            items = type(value)(walk_slices(value) if len(value) > _SLICE else map(walk, value))
            return value if items == value else items
        return value

    def walk_field(fields: Mapping[Any, Any], key: Any) -> Any:
        old = fields[key]
        if type(old) is not str or (text := change_field(fields, key)) is None:
            return walk(old)
        return old if text == old else text

    def walk_slices(items: Sequence[Any]) -> Iterator[Any]:
        for part in (items[start : start + _SLICE] for start in range(0, len(items), _SLICE)):
            yield from part if is_unchanged(part) else map(walk, part)

    return cast(T, walk(value))
