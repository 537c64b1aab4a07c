"""The tables as they are now. A test compares them with the migrations.

In a team's store each also has a column `user`, which is a part of every unique key. So no table
has a foreign key, and no statement names a key in ON CONFLICT or gives a serial column a value.
"""

import sqlalchemy as sa

metadata = sa.MetaData()

_Serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_Json = sa.JSON(none_as_null=True)

counters = sa.Table(
    "counters",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.BigInteger, nullable=False),
)

calls = sa.Table(
    "calls",
    metadata,
    sa.Column("seq", _Serial, primary_key=True),
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("call_id", sa.Text, nullable=False),
    sa.Column("run_id", sa.Text, nullable=False),
    sa.Column("trace_id", sa.Text, nullable=False),
    sa.Column("tool", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("decider", sa.Text),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("rule", sa.Text),
    sa.Column("risk_level", sa.Text),
    sa.Column("summary", sa.Text, nullable=False),
    sa.Column("created_at", sa.Text, nullable=False),
    sa.Column("ended_at", sa.Double),
    sa.Column("duration_ms", sa.Float),
    sa.Column("workspace", sa.Text, nullable=False),
    sa.Column("agent", sa.Text),
    sa.Column("run_name", sa.Text),
    sa.Column("notebook", sa.Text),
    sa.Column("answered_by", sa.Text),
    sa.Column("gate", sa.Text, nullable=False),
    sa.Column("route", sa.Text, nullable=False),
    sa.Column("request_digest", sa.Text, nullable=False),
    sa.Column("tainted", sa.Boolean, nullable=False),
    sa.Column("effects_started", sa.Boolean, nullable=False),
    sa.Column("connected", sa.Boolean, nullable=False),
    sa.Column("policy_version", sa.Text, nullable=False),
    sa.Column("inputs", _Json, nullable=False, server_default="[]"),
    sa.Column("arguments", _Json, nullable=False),
    sa.Column("caller", _Json, nullable=False),
    sa.Column("place", _Json),
    sa.Column("spec", _Json),
    sa.Column("verdict", _Json),
    sa.Column("result", _Json),
    sa.Column("user", sa.Text),
    sa.Index("calls_by_key", "key", unique=True),
    sa.Index("calls_by_id", "call_id", "run_id", unique=True),
    sa.Index("calls_by_workspace", "workspace", "seq"),
    sa.Index("calls_by_status", "status"),
    sa.Index("calls_by_run", "run_id", "seq"),
    sa.Index("calls_by_run_name", "run_name", "seq"),
    sa.Index("calls_by_tool", "tool", "seq"),
    sa.Index("calls_by_notebook", "notebook", "seq"),
    sa.Index("calls_by_decider", "decider", "seq"),
    sa.Index(
        "calls_to_search",
        *("seq", "created_at", "status", "decider", "tool"),
        *("notebook", "run_name", "run_id", "user"),
    ),
)

# A named run has a row for each time that it was entered. `holder` is set while its lease lasts.
runs = sa.Table(
    "runs",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("stopped", sa.Text),
    sa.Column("tainted", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("refused", _Json, nullable=False, server_default="[]"),
    sa.Column("name", sa.Text),
    sa.Column("workspace", sa.Text),
    sa.Column("settings", _Json),
    sa.Column("opened_at", sa.Text),
    sa.Column("gate", sa.Text),
    sa.Column("holder", sa.Text),
    sa.Column("pruned_at", sa.Text),
    sa.Index("runs_by_name", "name", "workspace"),
)

confirmations = sa.Table(
    "confirmations",
    metadata,
    sa.Column("seq", _Serial, primary_key=True),
    sa.Column("confirmation_id", sa.Text, nullable=False),
    sa.Column("call_key", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("deadline", sa.Double, nullable=False),
    sa.Column("settled_at", sa.Double),
    sa.Column("ending", sa.Text, nullable=False),
    sa.Column("answer", _Json),
    sa.Column("body", _Json, nullable=False),
    sa.Index("confirmations_by_id", "confirmation_id", unique=True),
    sa.Index("confirmations_by_call", "call_key"),
    sa.Index("confirmations_by_state", "state"),
)

# Which calls left which artifact. Several can leave the same bytes.
artifacts = sa.Table(
    "artifacts",
    metadata,
    sa.Column("call_key", sa.Text, nullable=False),
    sa.Column("sha256", sa.Text, nullable=False),
    sa.Column("untrusted", sa.Boolean, nullable=False),
    sa.Index("artifacts_by_call", "call_key"),
    sa.Index("artifacts_by_sha256", "sha256"),
)

reviews = sa.Table(
    "reviews",
    metadata,
    sa.Column("seq", _Serial, primary_key=True),
    sa.Column("confirmation_id", sa.Text, nullable=False),
    sa.Column("call_key", sa.Text, nullable=False),
    sa.Column("series", sa.Text, nullable=False),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("repeatable", sa.Boolean, nullable=False),
    sa.Column("overruled_until", sa.Double),
    sa.Column("spent_by", sa.Text),
    sa.Column("opinion", _Json, nullable=False),
    sa.Column("transcript", _Json),
    sa.Index("reviews_by_id", "confirmation_id", unique=True),
    sa.Index("reviews_by_call", "call_key"),
    sa.Index("reviews_by_series", "series", "seq"),
    sa.Index("reviews_by_fingerprint", "fingerprint"),
)

turns = sa.Table(
    "turns",
    metadata,
    sa.Column("seq", _Serial, primary_key=True),
    sa.Column("run_id", sa.Text, nullable=False),
    sa.Column("whole", sa.Text, nullable=False),
    sa.Column("outline", sa.Text, nullable=False),
    sa.Column("said_at", sa.Text, nullable=False),
    sa.Column("turn", _Json, nullable=False),
    sa.Index("turns_by_outline", "outline"),
)

# The file that lists a call's variables and value. In a row from 0.1.0, the file that holds them.
snapshots = sa.Table(
    "snapshots",
    metadata,
    sa.Column("call_key", sa.Text, primary_key=True),
    sa.Column("sha256", sa.Text, nullable=False),
)

# What a call read, if it changed files or belongs to a named run, and the columns of its files
# that may be computed from private ones. `journal.file_history` has the formats.
read_sets = sa.Table(
    "read_sets",
    metadata,
    sa.Column("call_key", sa.Text, primary_key=True),
    sa.Column("reads", sa.Text, nullable=False),
    sa.Column("computed_columns", sa.Text, nullable=False),
)

# One row for each file that a call wrote or removed. `journal.file_history` has the formats.
file_writes = sa.Table(
    "file_writes",
    metadata,
    sa.Column("seq", _Serial, primary_key=True),
    sa.Column("call_key", sa.Text, nullable=False),
    sa.Column("path", sa.Text, nullable=False),
    sa.Column("tainted", sa.Boolean, nullable=False),
    sa.Column("version", sa.Text, nullable=False),
    sa.Index("file_writes_by_call", "call_key"),
    sa.Index("file_writes_by_path", "path", "seq"),
    sa.Index("file_writes_by_taint", "tainted"),
)

# One row for each path, or table on a server, that a call changed. `call_seq` is the call's `seq`.
call_changes = sa.Table(
    "call_changes",
    metadata,
    sa.Column("call_key", sa.Text, nullable=False),
    sa.Column("call_seq", sa.BigInteger, nullable=False),
    sa.Column("path", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("user", sa.Text),
    sa.Index("call_changes_by_call", "call_key"),
    sa.Index("call_changes_by_seq", "call_seq"),
    sa.Index("call_changes_by_path", "path", "call_seq"),
)

# The call `call_key` undid, applied or overruled the call `earlier_key`.
call_links = sa.Table(
    "call_links",
    metadata,
    sa.Column("call_key", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("earlier_key", sa.Text, nullable=False),
    sa.Index("call_links_by_call", "call_key"),
    sa.Index("call_links_by_earlier", "earlier_key"),
)

# Tool edits, mode switches, trusted files, grants, and the policy files as last audited.
governance = sa.Table(
    "governance",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", _Json, nullable=False),
)

# The live gates, where they may be on several hosts. `backend` is PostgreSQL's process for one.
gates = sa.Table(
    "gates",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("seen", sa.Double, nullable=False),
    sa.Column("backend", sa.Integer),
)

audit = sa.Table(
    "audit",
    metadata,
    sa.Column("seq", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("at", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("data", sa.Text, nullable=False),
    sa.Column("previous", sa.Text, nullable=False),
    sa.Column("hash", sa.Text, nullable=False),
)

audit_head = sa.Table(
    "audit_head",
    metadata,
    sa.Column("chain", sa.Text, primary_key=True),
    sa.Column("seq", sa.BigInteger, nullable=False),
    sa.Column("hash", sa.Text, nullable=False),
)
