"""The record of the rows that one call changes on a database server, in the call's folder."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, ValidationError

from nbgate.changes.entries import Entry, Node
from nbgate.changes.files.disk import write_whole
from nbgate.changes.store import manifest
from nbgate.core.diff import Fact
from nbgate.core.model import Frozen, JsonObject

ROWS = "rows.json"
AS_PATH = "rows on a server"
"""Stands for all of a call's rows among its paths, in the marks of what has been undone."""


def _node(value: Any) -> Node | None:
    try:
        return value if isinstance(value, Node) else manifest.decode_node(value)
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError("it is no node") from error


_StoredNode = Annotated[Node, PlainValidator(_node), PlainSerializer(manifest.encode_node)]


class KeptTable(Frozen):
    """One table's changed rows. Both versions are among the call's contents."""

    name: str
    facts: tuple[Fact, ...]
    is_dropped: bool = False
    before: _StoredNode | None = None
    after: _StoredNode | None = None
    """None if no row changes, or if it is not known which."""
    details: JsonObject = {}  # noqa: RUF012
    """Only `tools.sql.rows` reads these, here and below."""


class KeptRows(Frozen):
    """Either what a card proposes, or what was sent to be committed."""

    source: str
    tables: tuple[KeptTable, ...]
    is_proposal: bool
    obstacle: str
    """Why it cannot be undone. Empty if it can."""
    details: JsonObject

    @property
    def entries(self) -> list[Entry]:
        """Its tables as if they were files, for all that goes by contents alone."""
        return [
            Entry(f"{table.name} on {self.source}", table.before, table.after)
            for table in self.tables
            if table.before and table.after
        ]


def read(home: Path) -> KeptRows | None:
    try:
        return KeptRows.model_validate_json((home / ROWS).read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise OSError(0, f"the record {home / ROWS} is damaged, or from a newer nbgate") from None


def write(home: Path, rows: KeptRows) -> None:
    write_whole(home / ROWS, rows.model_dump_json(ensure_ascii=True))
