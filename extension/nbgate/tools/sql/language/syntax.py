"""Cut a query into statements, and parse one."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from itertools import islice

from sqlglot import Dialect, ErrorLevel, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType
from sqlglot.tokens import Tokenizer

from nbgate.core.errors import ToolError
from nbgate.core.text import one_line

MAX_STATEMENTS = 10_000
MAX_TOKENS = 200_000
"""Words, values and signs. sqlglot takes about 20 microseconds for each."""
_ROUGH_TOKEN = re.compile(r"'[^']*'|--.*|[\w.]+|\S")
_TOO_LONG = (
    f"The query has more than {MAX_TOKENS:,} words, values and signs, so nothing ran. Put the "
    "values into a file or into `inputs`, and join that table."
)
_HAS_BODY = {"TRIGGER", "FUNCTION", "PROCEDURE"}
# sqlglot backtracks, for a time that doubles with each level of some constructs.
_SPARE_NODES, _NODES_PER_TOKEN = 20_000, 10
_parsing = ContextVar("parsing", default=False)
# sqlglot logs a statement that it does not know, which would land in the user's cell.
logging.getLogger("sqlglot").addFilter(lambda _: not _parsing.get())


class Unparsable(Exception):
    """The message is a short phrase that says where."""


@dataclass(frozen=True)
class Piece:
    """One statement's text, exactly as it was given, without the comments around it."""

    text: str
    tokens: tuple[Token, ...]
    """Empty if the text could not be tokenized. Positions are those in `text`."""
    spare_nodes: int = _SPARE_NODES
    """The parser's node budget for it, on top of `_NODES_PER_TOKEN` for each token."""

    @property
    def words(self) -> list[str]:
        """Each token as written, in capitals. Strings and quoted names keep their quotes."""
        written = (self.text[token.start : token.end + 1] for token in self.tokens)
        return [" ".join(word.upper().split()) for word in written]

    @property
    def verb(self) -> str:
        first = self.tokens[0] if self.tokens else None
        return self.text[first.start : first.end + 1].upper().split()[0] if first else ""


def split(query: str, dialect: str) -> list[Piece]:
    # Roughly at first, since even the tokenizer would take seconds.
    if any(islice(_ROUGH_TOKEN.finditer(query), MAX_TOKENS, None)):
        raise ToolError(_TOO_LONG)
    try:
        tokens = _tokenizer(dialect)(dialect).tokenize(query)
    except SqlglotError:
        return [Piece(query.strip(), ())]
    if len(tokens) > MAX_TOKENS:
        raise ToolError(_TOO_LONG)
    groups = list(_grouped(tokens, query))
    if len(groups) > MAX_STATEMENTS:
        raise ToolError(f"The query has more than {MAX_STATEMENTS:,} statements, so nothing ran.")
    texts = [query[group[0].start : group[-1].end + 1] for group in groups]
    return [piece(text, dialect, _SPARE_NODES // len(texts)) for text in texts]


def piece(text: str, dialect: str, spare_nodes: int = _SPARE_NODES) -> Piece:
    try:
        return Piece(text, tuple(_tokenizer(dialect)(dialect).tokenize(text)), spare_nodes)
    except SqlglotError:
        return Piece(text, (), spare_nodes)


def parse(text: str, dialect: str, spare_nodes: int) -> exp.Expr:
    token = _parsing.set(True)
    try:
        language = Dialect.get_or_raise(dialect)
        tokens = language.tokenize(text)
        parser = language.parser(max_nodes=spare_nodes + _NODES_PER_TOKEN * len(tokens))
        trees = [tree for tree in parser.parse(tokens, text) if tree]
    except ParseError as error:
        found = error.errors[0] if error.errors else {}
        near = one_line(found.get("highlight") or "", 40)
        raise Unparsable(f"it cannot be parsed near `{near}` on line {found.get('line')}") from None
    except Exception:  # Also a RecursionError, or a fault in the parser: neither proves a read.
        raise Unparsable("it cannot be parsed") from None
    finally:
        _parsing.reset(token)
    if len(trees) != 1:
        raise Unparsable("it cannot be parsed as one statement")
    return trees[0]


def spliced(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Apply edits that do not overlap. Each is a start, an end and the replacement."""
    for start, end, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement + text[end:]
    return text


def as_read(node: exp.Expr, dialect: str) -> str:
    """A part of a write, as text for a query that only reads. Raises `SqlglotError`."""

    def text(part: exp.Expr) -> str:
        return part.sql(dialect, copy=False, comments=False, unsupported_level=ErrorLevel.RAISE)

    holder = exp.Paren(this=node.copy())  # So that the node itself can be replaced.
    if dialect == "postgres":  # A read-only transaction refuses FOR UPDATE.
        for select in holder.find_all(exp.Select):
            select.set("locks", None)
    elif dialect == "mysql":  # sqlglot would write REGEXP as REGEXP_LIKE, which MariaDB lacks.
        for match in reversed(list(holder.find_all(exp.RegexpLike))):
            if not match.args.get("flag"):
                match.replace(exp.var(f"(({text(match.this)}) REGEXP ({text(match.expression)}))"))
    return text(holder.this)


@cache
def _tokenizer(dialect: str) -> type[Tokenizer]:
    """Unlike sqlglot's own, it also tokenizes the text after EXPLAIN, CALL and the like."""
    base = Dialect.get_or_raise(dialect).tokenizer_class
    return type("Words", (base,), {"COMMANDS": set()})


def _grouped(tokens: Sequence[Token], query: str) -> Iterator[list[Token]]:
    """A semicolon ends a statement, unless it is in the body of a trigger or a routine."""
    group: list[Token] = []
    has_body, depth = False, 0
    for token in tokens:
        word = query[token.start : token.end + 1].upper()
        if token.token_type is TokenType.SEMICOLON and depth <= 0:
            if group:
                yield group
            group, has_body, depth = [], False, 0
            continue
        group.append(token)
        if len(group) <= 4 and word in _HAS_BODY and group[0].token_type is TokenType.CREATE:
            has_body = True
        elif has_body:
            depth += (word in ("BEGIN", "CASE")) - (word == "END")
    if group:
        yield group
