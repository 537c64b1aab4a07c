"""The files that a DuckDB statement names. The sandbox still confines any others."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from nbgate.tables import formats
from nbgate.tables.paths import as_stored
from nbgate.tables.quoting import literal, quoted
from nbgate.tools.sql.job import SHEET_READER
from nbgate.tools.sql.language.statements import Statement
from nbgate.tools.sql.language.syntax import Unparsable, parse, spliced

_TABLES = (formats.CSV, formats.RECORDS, formats.PARQUET, formats.ARROW, formats.WORKBOOK)
_BARE = re.compile(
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
    is_table: bool = False
    """Whether its rows are read, so that one of nbgate's readers may read them."""
    is_pattern: bool = False
    """Whether DuckDB may take it for a glob even if a file has that name."""

    @property
    def has_wildcard(self) -> bool:
        return bool(_GLOB.search(self.name))

    def path(self, cwd: str) -> str:
        """The file, or the folder in which a glob looks. A name is a glob if no file has it."""
        if self.written:
            return self.name
        stored = as_stored(self.name, cwd) if self.is_table else self.name
        is_file = self.is_table and os.path.isfile(os.path.join(cwd, os.path.expanduser(stored)))
        is_exact = is_file and not self.is_pattern
        if is_exact or not (glob := _GLOB.search(self.name)):
            return stored
        folder, slash, _ = self.name[: glob.start()].rpartition("/")
        return folder or slash or "."


def files_in(statement: Statement) -> list[NamedFile]:
    tree = statement.tree or _inner(statement)
    found = [*_targets(tree), *_tables(tree), *_arguments(tree)] if tree else []
    return [file for file in found if file.name and not _URL.match(file.name)]


def table_files(statement: Statement) -> list[str]:
    """The names of the files that stand as tables, as in `FROM 'a.csv'`."""
    tree = statement.tree or _inner(statement)
    if tree:
        found = [file.name for file in _tables(tree) if file.is_table]
    else:
        pairs = zip(statement.piece.words, statement.piece.tokens[1:], strict=False)
        texts = [
            t.text for w, t in pairs if w in ("FROM", "JOIN") and t.token_type is TokenType.STRING
        ]
        found = [text for text in texts if any(kind.is_suffix_of(text) for kind in _TABLES)]
    return [name for name in dict.fromkeys(found) if not _URL.match(name)]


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
                yield NamedFile(file.name, written=not tree.args.get("kind"))
                if tree.args.get("kind"):
                    yield NamedFile(file.name, is_table=True)
    elif isinstance(tree, exp.Attach) and isinstance(file := tree.this.unalias(), _TEXT):
        read_only = [option.sql().upper() for option in tree.expressions] == ["READ_ONLY"]
        if not file.name.startswith(":memory:"):
            yield NamedFile(file.name, written=not read_only)


def _tables(tree: exp.Expr) -> Iterator[NamedFile]:
    for summary in tree.find_all(exp.Summarize):
        if isinstance(summary.this, _TEXT):
            yield NamedFile(summary.this.name, is_table=True)
    for table in tree.find_all(exp.Table):
        if name := _table_file(table):
            yield NamedFile(name, is_table=True)
        elif _is_named(table) and len(table.parts) == 1 and _DATABASE.fullmatch(table.name):
            yield NamedFile(table.name)


def _is_named(table: exp.Table) -> bool:
    return isinstance(table.this, exp.Identifier)


def _table_file(table: exp.Table) -> str | None:
    """The name of the file that stands as this table, if one does."""
    name = ".".join(part.name for part in table.parts) if _is_named(table) else ""
    if len(table.parts) > 1:
        # Without quotes, `main.arrow` is a table. DuckDB takes only its own suffixes for a file's.
        return name if _BARE.fullmatch(name) else None
    return name if any(kind.is_suffix_of(name) for kind in _TABLES) else None


def with_file_aliases(statement: Statement, *, is_scratch: bool) -> str:
    """Its text, such that a view can stand in for each file that stands as a table.

    DuckDB calls `FROM 'a.csv'` by the name `a`, which a view named `a.csv` does not have. And
    without quotes, a.csv would be a schema and a table, as it still is unless the database
    `is_scratch`, with no schemas of its own.
    """
    text, tree = statement.text, statement.tree
    if tree is None:
        return text
    used = {(column.table or column.name).lower() for column in tree.find_all(exp.Column)}
    edits = []
    for table in tree.find_all(exp.Table):
        name = _table_file(table)
        if not name or not all("start" in part.meta for part in table.parts):
            continue
        start, end = table.parts[0].meta["start"], table.parts[-1].meta["end"] + 1
        spelt = text[start:end]
        if len(table.parts) > 1:
            if not is_scratch:
                continue
            spelt = literal(name)
        stem = name.rpartition("/")[2].partition(".")[0]
        if (
            stem.lower() in used
            and not table.alias
            and isinstance(table.parent, exp.From | exp.Join)
        ):
            spelt += f" AS {quoted(stem)}"
        edits.append((start, end, spelt))
    return spliced(text, edits)


def _arguments(tree: exp.Expr) -> Iterator[NamedFile]:
    for call in tree.find_all(exp.Func):
        reader = (call.name if isinstance(call, exp.Anonymous) else call.sql_name()).lower()
        given = list(call.iter_expressions()) if _READER.fullmatch(reader) else []
        if not given:
            continue
        listed = isinstance(given[0], exp.Array)
        has_options = listed or (len(given) > 1 and reader != SHEET_READER)
        for name in given[0].expressions if listed else given[:1]:
            if isinstance(name, _TEXT):
                file = NamedFile(name.name, is_table=True)
                yield file
                if has_options and file.has_wildcard:
                    yield replace(file, is_pattern=True)
