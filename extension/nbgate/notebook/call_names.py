"""How a magic's line names a past call: by its id, or by a variable that holds its result."""

from collections.abc import Mapping

from nbgate.core.result import Result


def call_id_of(word: str, variables: Mapping[str, object]) -> str:
    held = variables.get(word)
    return held.call_id if isinstance(held, Result) else word


def how_to_name(word: str, variables: Mapping[str, object]) -> str:
    """What to add when no call was found, if `word` looks like a variable that was never set."""
    if not word.isidentifier() or isinstance(variables.get(word), Result):
        return ""
    return (
        f" No variable {word} holds a result: a call that is rejected or fails raises before it is "
        "assigned, unless it has --no-raise. Give the id that `%tool log` shows."
    )
