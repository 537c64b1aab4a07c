"""Tool edits, mode switches, trust and grants. Each change is audited in its own transaction."""

from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_jsonable_python

from nbgate.core.enums import Mode
from nbgate.core.governance import Governance, Grant
from nbgate.core.record import AuditKind
from nbgate.core.tool import ToolPolicy
from nbgate.journal import audit
from nbgate.journal.database import Database
from nbgate.journal.prepared import Prepared
from nbgate.journal.tables import counters, governance

_OURS = counters.c.name == "governance"
_COUNTER = Prepared(sa.select(counters.c.value).where(counters.c.name == sa.bindparam("name")))
_AUDIT_KINDS = {
    "tool": AuditKind.POLICY,
    "file": AuditKind.POLICY,
    "mode": AuditKind.MODE,
    "trust": AuditKind.TRUST,
    "grant": AuditKind.GRANT,
}


class GovernanceStore:
    """Read and change these settings.

    None removes one, and `by` names the interface that was used.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._snapshot: tuple[sa.Connection, Governance] | None = None
        """Cached per connection, since a new one may open another file with the same revision."""

    def snapshot(self) -> Governance:
        """Everything as it is now. While nothing changes, this costs one small read."""
        with self._database.read() as connection:
            (revision,) = _COUNTER.run(connection, {"name": "governance"})
            known = self._snapshot
            if known is not None and known[0] is connection and known[1].revision == revision:
                return known[1]
            entries: dict[str, dict[str, Any]] = defaultdict(dict)
            for kind, name, value in connection.execute(governance.select()):
                entries[kind][name] = value
        fields = {
            "revision": revision,
            "tools": entries["tool"],
            "modes": entries["mode"],
            "trusted": entries["trust"],
            "grants": sorted(entries["grant"].values(), key=lambda grant: grant["created_at"]),
        }
        snapshot = Governance.model_validate(fields, extra="ignore")
        self._snapshot = connection, snapshot
        return snapshot

    def set_tool(self, name: str, policy: ToolPolicy | None, by: str) -> None:
        self._set("tool", name, policy and policy.model_dump(exclude_none=True), by)

    def set_mode(self, key: str, mode: Mode | None, by: str) -> None:
        self._set("mode", key, mode, by)

    def set_trust(self, file: str, sha256: str | None, by: str) -> None:
        self._set("trust", file, sha256, by)

    def set_grant(self, grant_id: str, grant: Grant | None, by: str) -> None:
        self._set("grant", grant_id, grant, by)

    def note_file(self, file: str, sha256: str | None, problem: str | None) -> None:
        """Audit a policy file's change once, however many gates see it."""
        state = {"sha256": sha256, "problem": problem} if sha256 or problem else None
        self._set("file", file, state, "file")

    def _set(self, kind: str, name: str, value: object, by: str) -> None:
        after = to_jsonable_python(value)
        entry = (governance.c.kind == kind) & (governance.c.name == name)
        with self._database.write() as connection:
            before = connection.scalar(sa.select(governance.c.value).where(entry))
            if before == after:
                return
            connection.execute(governance.delete().where(entry))
            if after is not None:
                connection.execute(governance.insert().values(kind=kind, name=name, value=after))
            connection.execute(counters.update().where(_OURS).values(value=counters.c.value + 1))
            change = {"what": kind, "name": name, "before": before, "after": after, "by": by}
            audit.append(connection, _AUDIT_KINDS[kind], change)
