"""What a gate keeps from call to call about each workspace's private data."""

import hashlib
import os
import secrets
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from nbgate.changes.files.view import WorkspaceView
from nbgate.gate.privacy.indexer import Indexer
from nbgate.gate.privacy.lineage import PrivateLineage
from nbgate.journal.file_history import FileHistory
from nbgate.journal.files import private_folder
from nbgate.masking.expression_flow import Scope, merged
from nbgate.masking.flow import Flow
from nbgate.policy import Policy
from nbgate.policy.private import PrivateRule, files_below
from nbgate.tools.sql.source import database_files

_MAX_WORKSPACES = 16
_MAX_CALLERS = 256
_SALT_BYTES = 32


@dataclass
class PrivateData:
    """One workspace's private values, and the files that were made from them."""

    rules: tuple[PrivateRule, ...]
    lineage: PrivateLineage
    salt: bytes
    indexer: Indexer = field(default_factory=Indexer)
    exposed_callers: set[str] = field(default_factory=set)
    """Those whose `python` variables may hold private values."""
    public: frozenset[str] = frozenset()
    """The other columns of the private files, as they were before any call wrote to them."""
    computed: dict[str, Flow] = field(default_factory=dict)
    """Columns that calls have made from private ones, in lower case. It is replaced to change."""
    lock: threading.Lock = field(default_factory=threading.Lock)
    """Held to change `computed` or a scope."""
    _scopes: dict[str, Scope] = field(default_factory=dict)

    def scope_of(self, caller: str) -> Scope:
        """What its `python` variables have to do with the private columns."""
        scope = self._scopes[caller] = self._scopes.pop(caller, Scope())
        if len(self._scopes) > _MAX_CALLERS:
            del self._scopes[next(iter(self._scopes))]
        return scope

    def origins(self) -> dict[str, str]:
        """The columns that calls have computed, each with the private one that it is from."""
        return {name: flow.column for name, flow in self.computed.items() if flow.column}

    def note_computed(self, columns: dict[str, Flow]) -> None:
        with self.lock:
            self.computed = merged(self.computed, columns)

    @cached_property
    def digest(self) -> str:
        tables = [rule.table.model_dump_json() for rule in self.rules]
        return hashlib.sha256(ascii(tables).encode()).hexdigest()[:16]

    def files(self, policy: Policy, view: WorkspaceView) -> dict[str, frozenset[PrivateRule]]:
        """The files that the rules name, by resolved path."""
        found = defaultdict(set)
        for rule in self.rules:
            databases = database_files(policy) if rule.table.source else ()
            paths = [path for name, path in databases if name in rule.sources]
            for path in (*paths, *policy.private_files(rule)):
                found[os.path.realpath(path)].add(rule)
            for path in _in_draft(rule, view):
                found[view.resolve(path)].add(rule)
        return {path: frozenset(rules) for path, rules in found.items()}


def _in_draft(rule: PrivateRule, view: WorkspaceView) -> Iterator[str]:
    """The rule's files that a draft has made or changed."""
    for pattern in rule.patterns if view.tree else ():
        for located in files_below(view.tree + pattern.anchor):
            if pattern.covers(path := located.removeprefix(view.tree)):
                yield path


class PrivateDataCache:
    """Finds the `PrivateData` for a policy. It is thread-safe."""

    def __init__(self, store: Path, history: FileHistory) -> None:
        self._store, self._history = store, history
        self._kept: dict[Path, PrivateData] = {}
        self._lock = threading.Lock()

    def of(self, policy: Policy) -> PrivateData:
        with self._lock:
            data = self._kept.pop(policy.root, None)
            if data is None or data.rules != policy.private:
                lineage = PrivateLineage(policy.private, self._history, str(policy.root))
                data = PrivateData(policy.private, lineage, self._salt)
            self._kept[policy.root] = data
            if len(self._kept) > _MAX_WORKSPACES:
                del self._kept[next(iter(self._kept))]
            return data

    @cached_property
    def _salt(self) -> bytes:
        """Kept in the store, so that placeholders are the same after a restart."""
        salt, file = secrets.token_bytes(_SALT_BYTES), self._store / "placeholder.key"
        with suppress(OSError):
            if not file.exists():
                temporary = private_folder(self._store) / f".placeholder-{os.getpid()}"
                temporary.write_bytes(salt)
                # Of two gates that start together, the first to link its file wins.
                with suppress(FileExistsError):
                    os.link(temporary, file)
                temporary.unlink()
            salt = file.read_bytes()[:_SALT_BYTES] or salt
        return salt
