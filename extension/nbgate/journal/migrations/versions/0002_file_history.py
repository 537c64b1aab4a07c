"""Add what each call read and wrote, and the indexes by which the history is searched."""

import json
import os

import sqlalchemy as sa
from alembic import op

from nbgate.journal import code_search, combinations
from nbgate.journal.call_changes import path_key

revision = "0002"
down_revision = "0001"

_Serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_PAGE = 500


def upgrade() -> None:
    op.create_table(
        "read_sets",
        sa.Column("call_key", sa.Text, primary_key=True),
        sa.Column("reads", sa.Text, nullable=False),
        sa.Column("computed_columns", sa.Text, nullable=False),
    )
    op.create_table(
        "file_writes",
        sa.Column("seq", _Serial, primary_key=True),
        sa.Column("call_key", sa.Text, nullable=False),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("tainted", sa.Boolean, nullable=False),
        sa.Column("version", sa.Text, nullable=False),
    )
    op.create_index("file_writes_by_call", "file_writes", ["call_key"])
    op.create_index("file_writes_by_path", "file_writes", ["path", "seq"])
    op.create_index("file_writes_by_taint", "file_writes", ["tainted"])
    op.create_table(
        "call_links",
        sa.Column("call_key", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("earlier_key", sa.Text, nullable=False),
    )
    op.create_index("call_links_by_call", "call_links", ["call_key"])
    op.create_index("call_links_by_earlier", "call_links", ["earlier_key"])
    call_changes = op.create_table(
        "call_changes",
        sa.Column("call_key", sa.Text, nullable=False),
        sa.Column("call_seq", sa.BigInteger, nullable=False),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("user", sa.Text),
    )
    _index_earlier_changes(call_changes)
    op.create_index("call_changes_by_call", "call_changes", ["call_key"])
    op.create_index("call_changes_by_seq", "call_changes", ["call_seq"])
    op.create_index("call_changes_by_path", "call_changes", ["path", "call_seq"])
    for column in ("tool", "notebook", "decider"):
        op.create_index(f"calls_by_{column}", "calls", [column, "seq"])
    code_search.create_index(op.get_bind())
    combinations.create_table(op.get_bind())


def _index_earlier_changes(call_changes: sa.Table) -> None:
    connection, last = op.get_bind(), 0
    query = sa.text(
        'SELECT seq, key, workspace, "user", CAST(result AS text) AS result FROM calls '
        f"WHERE seq > :last AND effects_started ORDER BY seq LIMIT {_PAGE}"
    )
    while calls := connection.execute(query, {"last": last}).all():
        last = calls[-1].seq
        rows = [
            {
                "call_key": call.key,
                "call_seq": call.seq,
                "path": path_key(os.path.join(call.workspace, path)),
                "kind": kind,
                "user": call.user,
            }
            for call in calls
            for path, kind in _changes(call.result)
        ]
        if rows:
            connection.execute(call_changes.insert(), rows)


def _changes(result: str | None) -> list[tuple[str, str]]:
    """None for a replay, or for a row that is malformed, which must not stop the upgrade."""
    try:
        fields = json.loads(result or "")
        changes = [] if fields["replayed"] else fields["changes"]
        found = [(str(change["path"]), str(change["kind"])) for change in changes]
    except (ValueError, TypeError, KeyError):
        return []
    return [pair for pair in found if "\0" not in "".join(pair)]
