"""Apply a function to all the text in a value."""

from collections.abc import Callable
from enum import Enum
from typing import Any, TypeVar, cast

from pydantic import BaseModel

T = TypeVar("T")


def map_text(value: T, change: Callable[[str], str]) -> T:
    """A copy with each string changed, or the very same object if none was."""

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
            items = type(value)(map(walk, value))
            return value if items == value else items
        return value

    return cast(T, walk(value))
