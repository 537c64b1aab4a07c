"""Classify each statement as read, write or ddl. Only what is known to be a read is one."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from nbgate.core.action import SqlClass
from nbgate.core.errors import ToolError
from nbgate.tools.sql.language.functions import SEQUENCES, with_effects
from nbgate.tools.sql.language.syntax import Piece, Unparsable, parse, piece, split

WRITES = (exp.Insert, exp.Update, exp.Delete, exp.Merge)

_READS = (exp.Query, exp.Values, exp.Describe, exp.Summarize, exp.Pivot)
_NOT_READS = (exp.Into, exp.Lock, exp.Command, exp.Copy, exp.Create, exp.Drop, exp.NextValueFor)
_DDL_VERBS = {"CREATE", "ALTER", "DROP", "TRUNCATE", "COMMENT", "GRANT", "REVOKE", "RENAME"}
_WRITE_VERBS = {"REPLACE", "VACUUM", "ANALYZE", "REINDEX", "REFRESH", "CHECKPOINT", "LOCK"}
_TRANSACTION_VERBS = {"BEGIN", "START", "COMMIT", "END", "ROLLBACK", "ABORT", "SAVEPOINT"}
# T-SQL and its relatives, and a dialect that sqlglot does not know, which may be one of those.
_WITHOUT_SEMICOLONS = ("tsql", "fabric", "")
_STARTS = {
    *_DDL_VERBS - {"COMMENT"},
    *_TRANSACTION_VERBS - {"END", "START"},
    *("INSERT", "UPDATE", "DELETE", "MERGE", "EXEC", "EXECUTE", "CALL", "DECLARE", "SET", "USE"),
    *("DENY", "BACKUP", "RESTORE", "DBCC", "KILL", "SHUTDOWN", "RECONFIGURE", "CHECKPOINT", "BULK"),
    *("WAITFOR", "WRITETEXT", "UPDATETEXT", "REVERT", "SETUSER", "SAVE", "DISABLE", "ENABLE"),
    *("IF", "WHILE", "GOTO", "RAISERROR", "PRINT", "RETURN", "OPEN", "CLOSE", "DEALLOCATE"),
}
_NAME = re.compile(r"[\w ]+|\.|\"[^\"\\]*\"|`[^`]*`")
_OPENS = re.compile(r"(BEGIN|START)( (DEFERRED|IMMEDIATE))?( (TRANSACTION|WORK))?")
_COMMITS = re.compile(r"(COMMIT|END)( (TRANSACTION|WORK))?")
_LISTING = re.compile(
    r"PRAGMA (\w+ \. )?(TABLE_(X?INFO|LIST)|INDEX_(X?INFO|LIST)|FOREIGN_KEY_LIST|DATABASE_LIST"
    r"|SHOW_TABLES(_EXPANDED)?)( \( [^()]+ \))?"
)
_FOLDER_OPTIONS = re.compile(
    r"PARTITION_BY|PER_THREAD_OUTPUT|FILE_SIZE_BYTES|\w+_PER_FILE|FILENAME_PATTERN|OVERWRITE\w*"
)
_EXPLAIN_OPTIONS = {"ANALYZE", "ANALYSE", "VERBOSE", "QUERY", "PLAN"}
# Between tokens, sqlglot skips these as comments, and a database may not. Nor does sqlglot
# decode a name that is spelt U&"...".
_FALSE_COMMENT = re.compile(r"\{#|/\*M?!")
_ESCAPED_NAME = re.compile(r'\bU&"', re.IGNORECASE)
_QUOTING = re.compile(r"[\\$#`\[]|/\*|--|//")


@dataclass(frozen=True)
class Statement:
    """One parsed statement, classed as read, write or ddl."""

    piece: Piece
    sql: SqlClass
    tree: exp.Expr | None = None
    note: str = ""
    certain: bool = True
    """False if it could do anything, such as a procedure's call."""

    @property
    def text(self) -> str:
        return self.piece.text

    @property
    def reads(self) -> bool:
        return self.sql is SqlClass.READ

    @property
    def may_commit(self) -> bool:
        """Whether it may end MySQL's transaction: all but reads and plain changes of rows may."""
        is_plain = isinstance(self.tree, (*WRITES, exp.Query)) or self.piece.verb == "REPLACE"
        return not self.reads and not (is_plain and self.certain and self.sql is SqlClass.WRITE)

    @property
    def exports(self) -> bool:
        """Whether all that it does is to copy rows to one file."""
        return self.certain and _copies_out(self.tree) and not _fills_folder(self.tree)

    @property
    def needs_no_transaction(self) -> bool:
        head = self.piece.words[:4]
        whole = self.sql is SqlClass.DDL and ("CONCURRENTLY" in head or "DATABASE" in head[:2])
        return whole or self.piece.verb in ("VACUUM", "PRAGMA", "CHECKPOINT")


def statements(
    query: str, dialect: str, *, scratch: bool = False, one_at_a_time: bool = True
) -> list[Statement]:
    """Split and classify a query. With `scratch`, CREATE TEMP ... AS a read counts as a read.

    `one_at_a_time` says that the driver refuses a text in which the database finds two statements.
    """
    pieces = _without_transaction(split(query, dialect))
    if not pieces:
        raise ToolError("The query holds no statement, so nothing ran.")
    if dialect == "postgres":
        _refuse_streams(pieces)
    found = [classify(each, dialect, scratch=scratch) for each in pieces]
    if one_at_a_time:
        return found
    return [
        _opaque(each.piece, "the database may end it at a semicolon inside it")
        if ";" in each.text and _QUOTING.search(each.text)
        else each
        for each in found
    ]


def classify(statement: Piece, dialect: str, *, scratch: bool = False) -> Statement:
    if _hides_something(statement):
        return _opaque(statement, "the database may read a part of it differently")
    found = _by_shape(statement, dialect, scratch)
    if found.reads and (word := _second_statement(statement, dialect)):
        return _opaque(statement, f"the database may start another statement at {word}")
    names = with_effects(statement)
    if not names or not found.certain:
        return found
    sql = SqlClass.WRITE if found.reads else found.sql
    certain = all(name in SEQUENCES for name in names) and not _copies_out(found.tree)
    return replace(found, sql=sql, note=f"{names[0]} has side effects", certain=certain)


def _by_shape(statement: Piece, dialect: str, scratch: bool) -> Statement:
    verb = statement.verb
    if verb == "SHOW":
        return _shown(statement, dialect)
    if verb == "PRAGMA" and _LISTING.fullmatch(" ".join(statement.words)):
        return Statement(statement, SqlClass.READ)
    if verb == "EXPLAIN" and (inner := _explained(statement, dialect)):
        return replace(_by_shape(inner, dialect, False), piece=statement, tree=None)
    try:
        tree = parse(statement.text, dialect, statement.spare_nodes)
    except Unparsable as why:
        if verb in _DDL_VERBS:
            return Statement(statement, SqlClass.DDL)
        return _opaque(statement, str(why))
    makes_table = isinstance(tree, exp.Create) or tree.find(exp.Into)
    if makes_table and any(isinstance(cte.this, WRITES) for cte in tree.find_all(exp.CTE)):
        return _opaque(statement, "it both makes a table and changes rows")
    if verb in _DDL_VERBS:
        sql = SqlClass.READ if scratch and _is_scratch(tree) else SqlClass.DDL
        return Statement(statement, sql, tree)
    return _by_tree(statement, tree, dialect)


def _by_tree(statement: Piece, tree: exp.Expr, dialect: str) -> Statement:
    if isinstance(tree, _READS):
        if tree.find(exp.Into):
            return Statement(statement, SqlClass.DDL, tree, "SELECT INTO makes a table")
        if tree.find(*WRITES):
            return Statement(statement, SqlClass.WRITE, tree, "a part of it changes rows")
        if tree.find(exp.Lock):
            return Statement(statement, SqlClass.WRITE, tree, "it locks rows")
        if _only_reads(tree):
            return Statement(statement, SqlClass.READ, tree)
    # On a server, COPY reaches that machine's files and programs.
    copies = dialect == "duckdb" and _copies_named_file(tree)
    if copies and _fills_folder(tree):
        note = "it fills a folder, and can replace or delete the files in it"
        return Statement(statement, SqlClass.WRITE, tree, note)
    if copies or isinstance(tree, WRITES) or statement.verb in _WRITE_VERBS:
        return Statement(statement, SqlClass.WRITE, tree)
    note = f"{statement.verb} is not known to be a read"
    return replace(_opaque(statement, note), tree=tree)


def _shown(statement: Piece, dialect: str) -> Statement:
    """sqlglot takes all that follows a SHOW that it does not know for one string."""
    words, tokens = statement.words, statement.tokens
    is_known = all(_NAME.fullmatch(word) for word in words)
    if not is_known and dialect == "duckdb" and len(tokens) > 1:
        inner = piece(statement.text[tokens[1].start :], dialect, statement.spare_nodes)
        is_known = inner.verb != "SHOW" and _by_shape(inner, dialect, False).reads
    elif not is_known:
        with suppress(Unparsable):
            tree = parse(statement.text, dialect, statement.spare_nodes)
            is_known = isinstance(tree, exp.Show) and not tree.find(*WRITES, *_NOT_READS)
    if is_known:
        return Statement(statement, SqlClass.READ)
    return _opaque(statement, "not all of it can be parsed as one SHOW")


def _second_statement(statement: Piece, dialect: str) -> str | None:
    """The word at which a server that needs no semicolon would start one."""
    words = statement.words
    if dialect == "snowflake":
        return "->>" if "->>" in words else None
    if dialect not in _WITHOUT_SEMICOLONS:
        return None
    return next((word for word in words[1:] if word.partition(" ")[0] in _STARTS), None)


def _refuse_streams(pieces: list[Piece]) -> None:
    for each in pieces:
        ends = set(pairwise(each.words)) if each.verb == "COPY" else set()
        if ends & {(way, end) for way in ("TO", "FROM") for end in ("STDOUT", "STDIN")}:
            raise ToolError(
                "COPY has no STDIN or STDOUT here, so nothing ran. To get rows, use SELECT, with "
                "`into` for a file. To load a file, use INSERT INTO t SELECT * FROM 'file.csv'."
            )


def _opaque(statement: Piece, note: str) -> Statement:
    return Statement(statement, SqlClass.WRITE, None, note, certain=False)


def _only_reads(tree: exp.Expr) -> bool:
    return isinstance(tree, _READS) and not tree.find(*WRITES, *_NOT_READS)


def _copies_out(tree: exp.Expr | None) -> bool:
    return isinstance(tree, exp.Copy) and not tree.args.get("kind")


def _fills_folder(tree: exp.Expr | None) -> bool:
    options = (tree.args.get("params") if tree else None) or ()
    return any(_FOLDER_OPTIONS.fullmatch(option.name.upper()) for option in options)


def _copies_named_file(tree: exp.Expr) -> bool:
    files = tree.args.get("files") or []
    named = len(files) == 1 and isinstance(files[0], exp.Literal | exp.RawString)
    return isinstance(tree, exp.Copy) and named and not tree.find(*WRITES)


def _is_scratch(tree: exp.Expr) -> bool:
    return (
        isinstance(tree, exp.Create)
        and tree.kind in ("TABLE", "VIEW")
        and tree.find(exp.TemporaryProperty) is not None
        and tree.expression is not None
        and _only_reads(tree.expression)
    )


def _explained(statement: Piece, dialect: str) -> Piece | None:
    """What follows EXPLAIN and its options. With ANALYZE, that runs."""
    words, at = statement.words, 1
    if words[1:2] == ["("] and ")" in words and words[2] not in ("SELECT", "WITH", "FROM", "("):
        at = words.index(")") + 1
    while at < len(words) and words[at] in _EXPLAIN_OPTIONS:
        at += 1
    if at == len(words) or words[at] == "EXPLAIN":
        return None
    return piece(statement.text[statement.tokens[at].start :], dialect, statement.spare_nodes)


def _hides_something(statement: Piece) -> bool:
    text, tokens = statement.text, statement.tokens
    gaps = (text[a.end + 1 : b.start] for a, b in pairwise(tokens))
    names = (t for t in tokens if t.token_type is TokenType.IDENTIFIER)
    return any(map(_FALSE_COMMENT.search, gaps)) or any(
        _ESCAPED_NAME.match(text, max(name.start - 2, 0)) for name in names
    )


def _without_transaction(pieces: list[Piece]) -> list[Piece]:
    """A call is one transaction, so BEGIN and COMMIT around all of it add nothing."""
    if pieces and _COMMITS.fullmatch(" ".join(pieces[-1].words)):
        pieces = pieces[1:-1] if _OPENS.fullmatch(" ".join(pieces[0].words)) else pieces[:-1]
    for each in pieces:
        if each.verb in _TRANSACTION_VERBS or each.words[:2] == ["PREPARE", "TRANSACTION"]:
            raise ToolError(
                f"{each.verb} cannot be used here, so nothing ran. Each call is one transaction, "
                "which is committed if all its statements succeed and rolled back otherwise."
            )
    return pieces
