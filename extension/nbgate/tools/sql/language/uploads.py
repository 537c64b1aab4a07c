"""Find the workspace files and the `inputs` that a server's statement reads as tables."""

import hashlib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from nbgate.tables.formats import format_by_name
from nbgate.tables.quoting import literal, quoted
from nbgate.tools.sql.language.statements import Statement, classify
from nbgate.tools.sql.language.syntax import piece, spliced

_SOURCES = (exp.From, exp.Join)


@dataclass(frozen=True)
class Upload:
    """A local table that is sent to the server inside the statements that read it."""

    marker: str
    """A placeholder for it in their text, which `expanded` replaces with its rows."""
    name: str
    is_file: bool

    @property
    def query(self) -> str:
        """The DuckDB query that reads all of it."""
        return f"FROM {literal(self.name) if self.is_file else quoted(self.name)}"


def with_markers(
    statements: Sequence[Statement], dialect: str, inputs: Collection[str]
) -> tuple[list[Statement], list[Upload]]:
    """The same statements, with a marker in place of each local table."""
    # No text can hold its own digest, so a marker is never part of a string or another name.
    digest = hashlib.sha256("\0".join(each.text for each in statements).encode()).hexdigest()
    uploads: dict[tuple[str, bool], Upload] = {}
    marked = []
    for statement in statements:
        text, edits = statement.text, []
        for table in statement.tree.find_all(exp.Table) if statement.tree else ():
            if (found := _local(table, text, inputs)) is None:
                continue
            marker = f"nbgate_{digest[:24]}_{len(uploads)}_"
            upload = uploads.setdefault(found, Upload(marker, *found))
            start, end = table.this.meta["start"], table.this.meta["end"] + 1
            stem = exp.to_identifier(upload.name.rpartition("/")[2].partition(".")[0])
            alias = stem.sql(dialect) if upload.is_file else text[start:end]
            edits.append((start, end, upload.marker + ("" if table.alias else f" AS {alias}")))
        if edits:
            text = spliced(text, edits)
            again = classify(piece(text, dialect, statement.piece.spare_nodes), dialect)
            statement = replace(statement, piece=again.piece, tree=again.tree)
        marked.append(statement)
    return marked, list(uploads.values())


def expanded(text: str, tables: Mapping[str, str]) -> str:
    """With each marker replaced by its subquery. What is put in is not searched again."""
    return re.sub("|".join(tables), lambda marker: tables[marker[0]], text) if tables else text


def _local(table: exp.Table, text: str, inputs: Collection[str]) -> tuple[str, bool] | None:
    name = table.this
    is_read = isinstance(table.parent, _SOURCES) or table.arg_key == "using"
    if not (is_read and isinstance(name, exp.Identifier) and "start" in name.meta) or table.db:
        return None
    if text[name.meta["start"]] == "'":
        return (name.name, True) if format_by_name(name.name) else None
    is_cte = any(cte.alias == name.name for cte in table.root().find_all(exp.CTE))
    return (name.name, False) if name.name in inputs and not is_cte else None
