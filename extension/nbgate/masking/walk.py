"""Apply a function to all the text in a value."""

from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from typing import Any, TypeVar, cast

from pydantic import BaseModel

T = TypeVar("T")
_SLICE = 50


def map_text(
    value: T, change: Callable[[str], str], is_unchanged: Callable[[Any], bool] = lambda _: False
) -> T:
    """A copy with each string changed, or the very same object if none was.

    `is_unchanged` is asked about slices of a long list, which then need no walk.
    """

    def walk(value: Any) -> Any:
        if isinstance(value, str) and not isinstance(value, Enum):
            text = change(value)
            return value if text == value else text
        if isinstance(value, BaseModel):
            update = {f: new for f, old in value if (new := walk(old)) is not old}
            return value.model_copy(update=update) if update else value
        if isinstance(value, dict):
            mapping = {walk(key): walk(item) for key, item in value.items()}
            return value if mapping == value else mapping
        if isinstance(value, list | tuple):
            items = type(value)(walk_slices(value) if len(value) > _SLICE else map(walk, value))
            return value if items == value else items
        return value

    def walk_slices(items: Sequence[Any]) -> Iterator[Any]:
        for part in (items[start : start + _SLICE] for start in range(0, len(items), _SLICE)):
            yield from part if is_unchanged(part) else map(walk, part)

    return cast(T, walk(value))
