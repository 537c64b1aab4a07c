"""Turn what a model sent into a plain, bounded JSON object, or say why not."""

import json
import math
import os
import sys
from collections.abc import Iterable, Mapping
from enum import Enum

from pydantic import ValidationError

from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.json_limits import is_crowded
from nbgate.core.model import JsonObject

MAX_BYTES = 32 * 2**20
MAX_DEPTH = 64
MAX_FIELDS = 1_000
MAX_VALUES = 1_000_000
MAX_DIGITS = 1_000
MAX_NAMED = 5
_MAX_INTEGER = 10**MAX_DIGITS
_MAX_PROBLEM = 200

_TOO_DEEP = f"they are nested more than {MAX_DEPTH} levels deep"
_TOO_LARGE = f"they are larger than {MAX_BYTES // 2**20} MiB"
_TOO_MANY = f"they hold more than {MAX_VALUES:,} values"
_TOO_LONG = f"has more than {MAX_DIGITS:,} digits"
_PLAIN = frozenset({str, int, float, bool, type(None), list, dict})

_Place = tuple["_Place", str | int] | None
"""The path to a value, as a linked list from its last key. It is formatted only for an error."""


def invalid(problems: Iterable[str]) -> GateError:
    """The error for bad arguments, which names the first few problems."""
    unique = list(dict.fromkeys(problems))
    named = [p if len(p) <= _MAX_PROBLEM else p[:_MAX_PROBLEM] + "…" for p in unique[:MAX_NAMED]]
    if len(unique) > MAX_NAMED:
        named.append(f"and {len(unique) - MAX_NAMED} more")
    message = f"Invalid arguments: {'; '.join(named)}. Nothing ran."
    return GateError(ErrorCode.INVALID_ARGUMENTS, message.encode(errors="replace").decode())


def field_problems(error: ValidationError) -> list[str]:
    """Pydantic's complaints, each led by the field that it is about."""
    if error.error_count() > MAX_FIELDS:  # To list a million would take seconds.
        return [f"more than {MAX_FIELDS:,} fields or values are unknown, or of the wrong type"]
    wording = {"missing": "is required", "extra_forbidden": "is an unknown field"}
    problems = []
    for item in error.errors(include_url=False, include_input=False):
        field = ".".join(str(part) for part in item["loc"]) or "arguments"
        known = wording.get(item["type"])
        problems.append(f"`{field}` {known}" if known else f"`{field}`: {item['msg']}")
    return problems


def parse_arguments(raw: object) -> JsonObject:
    """Read a mapping or JSON text. None and the empty string mean no arguments."""
    if raw is None:
        return {}
    if isinstance(raw, str | bytes):
        raw = _load(raw)
    if not isinstance(raw, Mapping):
        raise invalid([f"they must be a JSON object, not {_kind(raw)}"])
    if len(raw) > MAX_FIELDS:
        raise invalid([f"they have more than {MAX_FIELDS:,} fields"])
    return _Copier().mapping(raw, None, 1)


def _load(text: str | bytes) -> object:
    if len(text) > MAX_BYTES:
        raise invalid([_TOO_LARGE])
    if not text.strip():
        return {}
    try:
        if isinstance(text, bytes):
            text = text.decode(json.detect_encoding(text))
        if is_crowded(text, MAX_VALUES):
            raise invalid([_TOO_MANY])
        return json.loads(text.removeprefix("\ufeff"), object_pairs_hook=_without_repeats)
    except RecursionError:
        raise invalid([_TOO_DEEP]) from None
    except (json.JSONDecodeError, UnicodeError) as error:
        raise invalid([f"they are not valid JSON ({error})"]) from None
    except ValueError:
        raise invalid([f"a number {_TOO_LONG}"]) from None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if key in found:
            raise invalid([f"`{key}` is given twice"])
        found[key] = value
    return found


def _kind(value: object) -> str:
    names = {list: "an array", str: "a string", bool: "a boolean", type(None): "null"}
    if type(value) in (int, float):
        return "a number"
    return names.get(type(value), f"a Python {type(value).__name__}")


def _unwrapped(value: object) -> object:
    """The plain value in a path, an enum's member or a NumPy scalar."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Enum):
        return value.value
    numpy = sys.modules.get("numpy")
    return value.item() if numpy and isinstance(value, numpy.generic) else value


def _named(where: _Place) -> str:
    parts = []
    while where:
        where, part = where
        parts.append(str(part))
    return f"`{'.'.join(reversed(parts))}`" if parts else "a field's name"


class _Copier:
    """Copies a value into plain JSON types, so that nobody can change it once it is judged."""

    def __init__(self) -> None:
        self._size = self._values = 0

    def mapping(self, value: Mapping[object, object], where: _Place, depth: int) -> JsonObject:
        self._enter(len(value), depth)
        copy = {}
        for key, item in value.items():
            if not isinstance(key, str):
                raise invalid([f"a key is {_kind(key)}, not a string"])
            name = self._text(key, None)
            copy[name] = self._value(item, (where, name), depth)
        return copy

    def _value(self, value: object, where: _Place, depth: int) -> object:
        if type(value) not in _PLAIN:
            value = _unwrapped(value)
        if isinstance(value, str):
            return self._text(value, where)
        if value is None or isinstance(value, (int, float)):
            return self._number(value, where)
        if isinstance(value, (list, tuple)):
            self._enter(len(value), depth + 1)
            return [self._value(item, (where, n), depth + 1) for n, item in enumerate(value)]
        if isinstance(value, Mapping):
            return self.mapping(value, where, depth + 1)
        raise invalid([f"{_named(where)} is {_kind(value)}, which JSON cannot hold"])

    def _number(self, value: int | float | None, where: _Place) -> int | float | None:
        if isinstance(value, float) and not math.isfinite(value):
            raise invalid([f"{_named(where)} is NaN or infinite, which JSON cannot hold"])
        if isinstance(value, int) and abs(value) >= _MAX_INTEGER:
            raise invalid([f"{_named(where)} {_TOO_LONG}"])
        self._count(len(str(value)))
        return value

    def _text(self, text: str, where: _Place) -> str:
        self._count(len(text) + 2)
        if "\0" in text:
            raise invalid([f"{_named(where)} holds a NUL byte"])
        if not text.isascii():
            try:
                self._count(len(text.encode()) - len(text))
            except UnicodeEncodeError:
                raise invalid([f"{_named(where)} is not valid Unicode"]) from None
        return str.__str__(text)

    def _enter(self, values: int, depth: int) -> None:
        self._values += values
        if depth > MAX_DEPTH or self._values > MAX_VALUES:
            raise invalid([_TOO_DEEP if depth > MAX_DEPTH else _TOO_MANY])
        self._count(values)

    def _count(self, size: int) -> None:
        self._size += size
        if self._size > MAX_BYTES:
            raise invalid([_TOO_LARGE])


def value_from_text(text: str, types: set[str]) -> object:
    """Read what a person typed for a field that admits these JSON types.

    Text that does not fit comes back as it is, for validation to name the field.
    """
    if "string" in types:
        return text
    spelled = {"True": "true", "False": "false", "None": "null"}.get(text, text)
    try:
        value = json.loads(spelled)
    except (ValueError, RecursionError):
        value = text
    return [value] if "array" in types and not isinstance(value, list | None) else value
