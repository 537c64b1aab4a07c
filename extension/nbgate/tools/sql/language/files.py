"""The files that a DuckDB statement names. The sandbox has the last word on any others."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from nbgate.tools.sql.language.statements import Statement
from nbgate.tools.sql.language.syntax import Unparsable, parse

_CSV = re.compile(r".*\.(csv|tsv)(\.gz)?", re.IGNORECASE | re.DOTALL)
_DATA = re.compile(
    r".*\.(csv|tsv|parquet|json|jsonl|ndjson)(\.gz|\.zst)?", re.IGNORECASE | re.DOTALL
)
_DATABASE = re.compile(r".+\.(duckdb|d?db)", re.IGNORECASE | re.DOTALL)
_READER = re.compile(r"read_\w+|parquet_\w+|sniff_csv|glob")
_URL = re.compile(r"\w+://")
_GLOB = re.compile(r"[*?\[]")
_TEXT = (exp.Literal, exp.RawString)


@dataclass(frozen=True)
class NamedFile:
    """A file that a statement reads or writes."""

    name: str
    """As the statement gives it, which can be a glob."""
    written: bool = False
    csv: bool = False
    reader: str | None = None
    """The function that it is given to, unless it stands as a table."""
    options: bool = False
    """Whether the statement says how to read it."""

    @property
    def path(self) -> str:
        """The file, or the folder in which a glob looks."""
        if self.written or not (glob := _GLOB.search(self.name)):
            return self.name
        folder, slash, _ = self.name[: glob.start()].rpartition("/")
        return folder or slash or "."


def files_in(statement: Statement) -> list[NamedFile]:
    tree = statement.tree or _inner(statement)
    found = [*_targets(tree), *_tables(tree), *_arguments(tree)] if tree else []
    return [file for file in found if file.name and not _URL.match(file.name)]


def _inner(statement: Statement) -> exp.Expr | None:
    words, tokens = statement.piece.words, statement.piece.tokens
    start = next((n for n, word in enumerate(words) if word in ("SELECT", "WITH", "FROM")), None)
    if statement.piece.verb not in ("EXPLAIN", "SHOW") or start is None:
        return None
    try:
        return parse(statement.text[tokens[start].start :], "duckdb", statement.piece.spare_nodes)
    except Unparsable:
        return None


def _targets(tree: exp.Expr) -> Iterator[NamedFile]:
    if isinstance(tree, exp.Copy):
        for file in tree.args.get("files") or ():
            if isinstance(file, _TEXT):
                yield NamedFile(file.name, written=not tree.args.get("kind"), options=True)
    elif isinstance(tree, exp.Attach) and isinstance(file := tree.this.unalias(), _TEXT):
        read_only = [option.sql().upper() for option in tree.expressions] == ["READ_ONLY"]
        if not file.name.startswith(":memory:"):
            yield NamedFile(file.name, written=not read_only)


def _tables(tree: exp.Expr) -> Iterator[NamedFile]:
    for summary in tree.find_all(exp.Summarize):
        if isinstance(summary.this, _TEXT):
            yield NamedFile(summary.this.name, csv=bool(_CSV.fullmatch(summary.this.name)))
    for table in tree.find_all(exp.Table):
        if isinstance(table.this, exp.Identifier):
            name = ".".join(part.name for part in table.parts)
            if _DATA.fullmatch(name) or (len(table.parts) == 1 and _DATABASE.fullmatch(name)):
                # Without quotes, a.csv is a schema and a table, for which no view can stand in.
                bare = len(table.parts) > 1
                csv = bool(_CSV.fullmatch(name))
                yield NamedFile(name, csv=csv, reader="FROM" if bare else None, options=bare)


def _arguments(tree: exp.Expr) -> Iterator[NamedFile]:
    for call in tree.find_all(exp.Func):
        reader = (call.name if isinstance(call, exp.Anonymous) else call.sql_name()).lower()
        given = list(call.iter_expressions()) if _READER.fullmatch(reader) else []
        if not given:
            continue
        listed = isinstance(given[0], exp.Array)
        for name in given[0].expressions if listed else given[:1]:
            if isinstance(name, _TEXT):
                csv = reader in ("read_csv", "read_csv_auto")
                yield NamedFile(name.name, False, csv, reader, listed or len(given) > 1)
