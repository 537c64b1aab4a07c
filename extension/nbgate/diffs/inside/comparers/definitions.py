"""Compare two CREATE TABLE statements of SQLite or DuckDB, constraint by constraint."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from nbgate.diffs.inside.finding import DiffFinding, listed, many, named

_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|\[[^\]]*\]|\w+|\S""", re.DOTALL
)
_KINDS = {
    "primary": "PRIMARY KEY",
    "not": "NOT NULL",
    "references": "FOREIGN KEY",
    "as": "GENERATED",
    **{word: word.upper() for word in ("unique", "check", "default", "collate", "autoincrement")},
}
_OF_THE_TABLE = ("constraint", "primary", "unique", "check", "foreign")
_WHOLE = "(table)"


class _Clause(NamedTuple):
    """The definition of a column, a constraint of the table, or the options after them all."""

    column: str
    """Empty unless it defines one."""
    terms: list[list[str]]
    """Each is one token, or all the tokens in a pair of brackets."""
    text: str


class _Constraint(NamedTuple):
    kind: str
    columns: tuple[str, ...]
    detail: tuple[str, ...]

    def __str__(self) -> str:
        """Without its expression, which can hold values."""
        return self.kind + (f" ({', '.join(map(named, self.columns))})" if self.columns else "")


def compare(found: DiffFinding, table: str, before: str, after: str) -> None:
    old, new = list(_clauses(before)), list(_clauses(after))
    olds, news = ([_word(c.column) for c in side if c.column] for side in (old, new))
    spellings = {_word(c.column): _unquoted(c.column) for c in (*old, *new) if c.column}
    # RENAME COLUMN leaves every column in its place, and rewrites the constraints.
    places = zip(olds, news, strict=True) if len(olds) == len(news) else ()
    renamed = {a: spellings[b] for a, b in places if a not in news and b not in olds}
    had, has = _constraints(old, spellings | renamed), _constraints(new, spellings)
    removed, added = [c for c in had if c not in has], [c for c in has if c not in had]
    changed = {str(each) for each in removed} & {str(each) for each in added}
    for how, names in (
        ("lost", [str(each) for each in removed if str(each) not in changed]),
        ("changed", sorted(changed)),
        ("added", [str(each) for each in added if str(each) not in changed]),
    ):
        if names:
            text = f"{named(table)}: {many(len(names), 'constraint')} {how}: {listed(names)}"
            found.say(text, loss=how != "added", keeps=True)
    was, now = _texts(old), _texts(new)
    rows = [(name, was.get(name, ""), now.get(name, "")) for name in was | now]
    found.alters |= any(now.get(name) != text for name, text in was.items())
    found.contrast("change", ("of", "definition"), [r for r in rows if r[1] != r[2]], table)


def _clauses(statement: str) -> Iterator[_Clause]:
    depth, start = 0, 0
    terms: list[list[str]] = []
    for match in _TOKEN.finditer(statement):
        token = match[0]
        if token.startswith(("--", "/*")):
            continue
        if depth == 1 and token in ",)":
            if terms:
                is_column = terms[0][0].lower() not in _OF_THE_TABLE
                text = " ".join(statement[start : match.start()].split())
                yield _Clause(terms[0][0] if is_column else "", terms, text)
            terms, start = [], match.end()
        elif depth == 0 and token == "(":
            terms, start = [], match.end()
        elif depth > 1:
            terms[-1].append(token)
        else:
            terms.append([token])
        depth += (token == "(") - (token == ")")
    if options := statement[start:].strip("; \n"):
        yield _Clause("", terms, options)


def _constraints(clauses: list[_Clause], names: Mapping[str, str]) -> list[_Constraint]:
    """`names` has what to call each column, by its name in lower case."""

    def columns_in(tokens: list[str]) -> tuple[str, ...]:
        words = (_word(token) for token in tokens if not token.startswith("'"))
        return tuple(dict.fromkeys(names[word] for word in words if word in names))

    found = []
    for column, terms, _ in clauses:
        words = ["", *(term[0].lower() for term in terms), ""]
        if not column and "strict" in words:
            found.append(_Constraint("STRICT", (), ()))
        starts = [
            n
            for n, word in enumerate(words[1:-1])
            if (word in (*_KINDS, "constraint", "generated") and words[n] != "set")
            and (word != "not" or words[n + 2] == "null")
        ]
        bracket = next((term for term in terms if term[0] == "("), [])
        own = (names[_word(column)],) if column else columns_in(bracket)
        for start, end in pairwise([*starts, len(terms)]):
            if kind := _KINDS.get(words[start + 1]):
                tokens = [token for term in terms[start + 1 : end] for token in term]
                tokens = [] if kind in ("PRIMARY KEY", "UNIQUE") else tokens
                detail = (t if t[0] == "'" else names.get(_word(t), _word(t)) for t in tokens)
                columns = columns_in(tokens) if kind == "CHECK" else own
                found.append(_Constraint(kind, columns, tuple(detail)))
    return found


def _texts(clauses: list[_Clause]) -> dict[str, str]:
    """What follows the name of each column, and the rest as one text."""
    texts = {
        _unquoted(c.column): c.text.partition(c.column)[2].strip() for c in clauses if c.column
    }
    return texts | {_WHOLE: ", ".join(c.text for c in clauses if not c.column)}


def _unquoted(token: str) -> str:
    return token[1:-1].replace('""', '"') if token[0] in "\"`['" else token


def _word(token: str) -> str:
    return _unquoted(token).lower()
