"""Expand `${NAME}` in a policy file from the gate's environment."""

import os
import re
from collections.abc import Callable, Iterator

from nbgate.core.errors import ErrorCode, GateError

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


def expand(text: str, quote: Callable[[str], str] = str) -> str:
    """Fill in each `${NAME}`. An empty value counts as unset: `${DATA}/**` must not mean `/**`."""

    def value(found: re.Match[str]) -> str:
        if not os.environ.get(found[1]):
            message = f"{found[0]} is not set; set it in the environment that Jupyter starts in"
            raise GateError(ErrorCode.POLICY_INVALID, message)
        return quote(os.environ[found[1]])

    return VARIABLE.sub(value, text)


def expand_all(value: object) -> object:
    """`expand` for every string in nested tables and lists."""
    if isinstance(value, dict):
        return {key: expand_all(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [expand_all(item) for item in value]
    return expand(value) if isinstance(value, str) else value


def names_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield from VARIABLE.findall(value)
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from names_in(item)
