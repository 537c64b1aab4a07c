"""Turn judged statements into the steps that an engine runs."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from nbgate.tools.sql.job import SqlStep
from nbgate.tools.sql.language.files import files_in, table_files, with_file_aliases
from nbgate.tools.sql.language.listing import in_sqlite, listed_name
from nbgate.tools.sql.language.reader_calls import as_insert, reader_calls
from nbgate.tools.sql.language.statements import WRITES, Statement
from nbgate.tools.sql.language.syntax import Piece, piece


def step_of(statement: Statement) -> SqlStep:
    tree, reads = statement.tree, statement.reads
    selects = isinstance(tree, exp.Query | exp.Values) and not tree.find(exp.Into)
    returns = isinstance(tree, WRITES) and bool(tree.args.get("returning"))
    # What cannot be parsed may still be a query, with a result of any size.
    words = statement.piece.words
    unparsed = tree is None and words[:1] == ["SELECT"] and "INTO" not in words
    gives_rows = selects or returns or unparsed
    return SqlStep(
        text=statement.text,
        reads=reads,
        selects=selects,
        gives_rows=gives_rows,
        may_commit=statement.may_commit,
        is_certain=statement.certain,
    )


def plain_steps(statements: Sequence[Statement], dialect: str) -> list[SqlStep]:
    """For SQLite or a server."""
    steps = []
    for statement in statements:
        name = listed_name(statement, dialect)
        if name is not None and dialect == "sqlite":
            steps.append(SqlStep(in_sqlite(name)))
        else:
            steps.append(replace(step_of(statement), lists=name))
    return steps


def duck_steps(statements: Sequence[Statement], *, is_scratch: bool) -> list[SqlStep]:
    """For DuckDB, with the files that nbgate's readers are to read."""
    is_in_memory = is_scratch and all(each.piece.verb != "ATTACH" for each in statements)
    steps = []
    for statement in statements:
        text = as_insert(statement) or with_file_aliases(statement, is_scratch=is_scratch)
        words = statement.piece if text == statement.text else piece(text, "duckdb")
        names_filename = _names_filename(statement)
        files = files_in(statement)
        if names_filename and any(file.is_table and file.has_wildcard for file in files):
            words = _with_one_filename(words)
        is_stored = not is_in_memory and _defines(words)
        step = replace(
            step_of(statement),
            text=words.text,
            files=tuple(table_files(statement)),
            calls=() if is_stored else tuple(reader_calls(words)),
            names_filename=names_filename,
            writes_files=not statement.certain or any(file.written for file in files),
        )
        steps.append(step)
    return steps


def _defines(words: Piece) -> bool:
    """Whether it stores a view or a macro, which must still work when this call is over."""
    head = [word for word in words.words[:4] if word not in ("OR", "REPLACE", "RECURSIVE")]
    return head[:1] == ["CREATE"] and head[1:2] in (["VIEW"], ["MACRO"], ["FUNCTION"])


def _names_filename(statement: Statement) -> bool:
    columns = statement.tree.find_all(exp.Column) if statement.tree else ()
    return any(
        column.name.lower() == "filename"
        and not (isinstance(column.parent, exp.EQ) and _is_option(column.parent))
        for column in columns
    )


def _is_option(node: exp.Expr) -> bool:
    return isinstance(node.parent, exp.Func) and isinstance(node.parent.parent, exp.Table)


def _with_one_filename(words: Piece) -> Piece:
    """DuckDB leaves `filename` out of `*`. A view cannot, so `*, filename` would have it twice."""
    said, text = words.words, words.text
    for place in reversed(range(len(said) - 3)):
        listed = said[place + 1 : place + 4]
        is_both = listed in (["*", ",", "FILENAME"], ["FILENAME", ",", "*"])
        ends = said[place + 4 : place + 5] in ([], [","], [")"], ["FROM"])
        if said[place] == "SELECT" and is_both and ends:
            end = words.tokens[place + 1 + listed.index("*")].end + 1
            text = f"{text[:end]} EXCLUDE (filename){text[end:]}"
    return words if text == words.text else piece(text, "duckdb")
