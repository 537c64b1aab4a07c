"""How a magic's line names a past call: by its id, or by a variable that holds its result."""

import dis
import inspect
from collections.abc import Mapping

from nbgate.core.result import Result

_unassigned: dict[str, tuple[str, str | None]] = {}
"""For a variable whose assignment raised: the call's id, and that of the result it still has."""


def note_unassigned(result: Result, namespace: Mapping[str, object]) -> None:
    """Call this before raising, so that after `r = %tool invoke ...` the name `r` is this call."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals is not namespace:
        frame = frame.f_back
    if frame is None:
        return
    following = (step for step in dis.get_instructions(frame.f_code) if step.offset > frame.f_lasti)
    if (step := next(following, None)) and step.opname in ("STORE_NAME", "STORE_GLOBAL"):
        _unassigned[step.argval] = result.call_id, _held(step.argval, namespace)


def call_id_of(word: str, variables: Mapping[str, object]) -> str:
    held = _held(word, variables)
    if word in _unassigned and _unassigned[word][1] == held:
        return _unassigned[word][0]
    return held or word


def how_to_name(word: str, variables: Mapping[str, object]) -> str:
    """What to add when no call was found, if `word` looks like a variable that was never set."""
    if not word.isidentifier() or _held(word, variables):
        return ""
    return f" No variable {word} holds a result either. Give the id that `%tool log` shows."


def _held(name: str, variables: Mapping[str, object]) -> str | None:
    held = variables.get(name)
    return held.call_id if isinstance(held, Result) else None
