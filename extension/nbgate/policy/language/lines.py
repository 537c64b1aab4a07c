"""Find the line of each key in valid TOML, which tomllib does not report."""

import re
import tomllib
from collections.abc import Iterator

from nbgate.policy.language.document import Key

_TOKEN = re.compile(
    r'"""(?:\\.|[^\\])*?"{3,5}|"(?:\\.|[^"\\])*"'
    r"|'''.*?'{3,5}|'[^']*'"
    r"|#[^\n]*|[\[\]{}=\n]|[^\"'#\[\]{}=\n]+",
    re.DOTALL,
)
_DEPTH = {"[": 1, "{": 1, "]": -1, "}": -1}

_Statement = list[tuple[str, int, int]]
"""Tokens, each with its line number and bracket depth."""


class KeyLines:
    """Maps the keys of a TOML document to line numbers, for error messages."""

    def __init__(self, text: str) -> None:
        self._lines: dict[Key, int] = {}
        self._counts: dict[Key, int] = {}
        table: Key = ()
        for statement in _statements(text):
            if statement[0][0] == "[":
                table = self._header(statement)
            else:
                self._assignment(table, statement)

    def of(self, key: Key) -> int:
        """The line of `key`, or else of the nearest enclosing table."""
        while key and key not in self._lines:
            key = key[:-1]
        return self._lines.get(key, 1)

    def _header(self, statement: _Statement) -> Key:
        key: Key = ()
        *parents, last = _parts("".join(t for t, _, _ in statement if t not in _DEPTH))
        for part in parents:
            key += (part,)
            if key in self._counts:
                key += (self._counts[key],)
        key += (last,)
        if statement[1][0] == "[":
            self._counts[key] = self._counts.get(key, -1) + 1
            key += (self._counts[key],)
        self._note(key, statement[0][1])
        return key

    def _assignment(self, table: Key, statement: _Statement) -> None:
        tokens = [token for token, _, _ in statement]
        key = table + _parts("".join(tokens[: tokens.index("=")]))
        self._note(key, statement[0][1])
        inline = (line for token, line, depth in statement if token == "{" and depth == 1)
        for position, line in enumerate(inline):
            self._note((*key, position), line)

    def _note(self, key: Key, line: int) -> None:
        while key and key not in self._lines:
            self._lines[key] = line
            key = key[:-1]


def _statements(text: str) -> Iterator[_Statement]:
    statement: _Statement = []
    line, depth = 1, 0
    for token in _TOKEN.findall(text + "\n"):
        if token == "\n" and depth == 0 and statement:
            yield statement
            statement = []
        elif token.strip() and token[0] != "#":
            statement.append((token, line, depth))
        depth += _DEPTH.get(token, 0)
        line += token.count("\n")


def _parts(dotted: str) -> tuple[str, ...]:
    if '"' not in dotted and "'" not in dotted:
        return tuple(part.strip() for part in dotted.split("."))
    parts, value = [], tomllib.loads(f"{dotted} = 0")
    while value:
        ((part, value),) = value.items()
        parts.append(part)
    return tuple(parts)
