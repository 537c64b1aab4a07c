"""Add what each call read, and an index of the files that it wrote."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_Serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "read_sets",
        sa.Column("call_key", sa.Text, primary_key=True),
        sa.Column("reads", sa.Text, nullable=False),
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
