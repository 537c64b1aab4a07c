"""Describe mistakes in a policy file in the file's own terms, never quoting a value."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from nbgate.core.errors import GateError
from nbgate.core.text import one_line
from nbgate.policy.language.document import Document, Key, RuleTable
from nbgate.policy.language.fields import MAX_TEXT

_MAX_MESSAGE = 1_000
_MAX_NAME = 200
_EXPECTED = {
    "string_type": "must be text in quotes",
    "string_too_short": "must not be empty",
    "string_too_long": f"must be at most {MAX_TEXT:,} characters",
    "string_pattern_mismatch": "must not hold a NUL byte",
    "tuple_type": "must be a list",
    "dict_type": "must be a table",
    "model_type": "must be a table",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
    "float_type": "must be a number, without quotes",
    "int_type": "must be a whole number, without quotes",
    "missing": "is required",
}
_SYNONYMS = {
    "action": "decision",
    "effect": "decision",
    "name": "id",
    "path": "writes",
    "paths": "writes",
    "block": "deny",
    "forbid": "deny",
    "prompt": "ask",
}


class Mistake(Exception):
    """A mistake at one key of a policy file."""

    def __init__(self, key: Key, message: str) -> None:
        super().__init__(message)
        self.key = key


class BrokenFile(Exception):
    """A file that cannot be used. The message starts with its name and a line."""

    def __init__(self, file: str, line: int, message: str) -> None:
        message = one_line(message, _MAX_MESSAGE)
        super().__init__(f"{file}:{line}: {message}{'' if message.endswith('?') else '.'}")


@contextmanager
def at(*key: str | int) -> Iterator[None]:
    """Turn a `ValueError` or `GateError` in this block into a `Mistake` at `key`."""
    try:
        yield
    except (ValueError, GateError) as error:
        raise Mistake(key, f"in `{_dotted(key)}`, {error}") from None


def first_mistake(error: ValidationError) -> Mistake:
    # A misspelt key also leaves a required one missing, and the spelling is the cause.
    found = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
    key = found["loc"]
    if found["type"] == "extra_forbidden":
        return Mistake(key, _unknown_key(key))
    if key == ("private",):
        return Mistake(key, "each such table starts with [[private]], in double brackets")
    if key[:1] == ("private",) and len(key) == 2:
        return Mistake(key, f"this [[private]] table {_complaint(found)}")
    if key == ("rule",):
        return Mistake(key, "each rule starts with [[rule]], in double brackets")
    subject = "this rule" if key[:1] == ("rule",) and len(key) == 2 else f"`{_dotted(key)}`"
    return Mistake(key, f"{subject} {_complaint(found)}")


def check_lock(lock: str) -> None:
    """Raise if `lock` names no setting, since a misspelt lock would silently lock nothing."""
    table, _, rest = lock.partition(".")
    if table not in Document.model_fields:
        raise ValueError(f"`{lock}` is no setting{_suggestion(table, Document.model_fields)}")
    if not rest:
        return
    if get_origin(Document.model_fields[table].annotation) is dict:
        # A tool's name can hold dots, so only a near miss of a key is known to be wrong.
        last, keys = rest.rpartition(".")[2], _keys_at((table, rest))
        wrong = "." in rest and last not in keys and bool(_suggestion(last, keys))
    else:
        last, keys = rest, _keys_at((table,))
        wrong = last not in keys
    if wrong:
        raise ValueError(f"`{lock}` is no setting{_suggestion(last, keys)}")


def _complaint(found: ErrorDetails) -> str:
    if found["type"] in ("enum", "literal_error"):
        choices = re.findall(r"'(\w+)'", found["ctx"]["expected"])
        return f"must be one of {', '.join(choices)}{_suggestion(str(found['input']), choices)}"
    message = found["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return _EXPECTED.get(found["type"], message)


def _unknown_key(key: Key) -> str:
    name, keys = str(key[-1]), _keys_at(key[:-1])
    start = f"unknown key `{_dotted(key)}`"
    if name in ("mode", "preset") and len(key) > 1:
        return f"{start}; move `{name}` above the first [table]"
    if len(key) == 1 and name in RuleTable.model_fields:
        return f"{start}; put a [[rule]] line above it"
    return start + (_suggestion(name, keys) or f"; the keys here are {', '.join(keys)}")


def _keys_at(key: Key) -> list[str]:
    kind: object = Document
    for part in key:
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            kind = kind.model_fields[str(part)].annotation
        elif get_origin(kind) is dict:
            kind = get_args(kind)[1]
        elif isinstance(part, int):
            kind = get_args(kind)[0]
    return list(kind.model_fields) if isinstance(kind, type) and issubclass(kind, BaseModel) else []


def _suggestion(word: str, choices: Iterable[str]) -> str:
    word, choices = word[:_MAX_NAME].lower(), list(choices)
    close = [c for c in choices if c == _SYNONYMS.get(word) or c.startswith(f"{word}_")]
    close += difflib.get_close_matches(word, choices, n=1)
    return f"; did you mean `{close[0]}`?" if close else ""


def _dotted(key: Key) -> str:
    return ".".join(part[:_MAX_NAME] for part in key if isinstance(part, str))
