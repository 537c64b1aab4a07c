"""Find a workspace's policy, change store and cache folder."""

import hashlib
import logging
import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from nbgate.changes.change_store import ChangeStore
from nbgate.core.call import Caller
from nbgate.journal import Journal
from nbgate.policy import FileChange, Places, Policies, Policy


@lru_cache(maxsize=256)
def _place(top: Path, prefix: str, workspace: str | Path) -> Path:
    return top / (prefix + hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16])


class Workspaces:
    """Looks up what a gate keeps for each workspace."""

    def __init__(
        self, folder: Path, journal: Journal, log: logging.Logger, private: tuple[Path, ...]
    ) -> None:
        """`folder` is the store's. It is hidden from tools, as are the paths in `private`."""
        self.folder, self._journal, self._log = folder, journal, log
        self.logins = folder / "logins"
        """Where OAuth tokens for MCP servers are kept."""
        # Beside the store's folder and not in it, since the sandbox must never see the store.
        self.caches = folder.with_name("nbgate-cache")
        # Made now, or a first worker would be restarted to hide it once it exists.
        with suppress(OSError):
            self.caches.mkdir(mode=0o700, parents=True, exist_ok=True)
        files = self._journal.database.backend.files
        places = Places.standard(folder, self.caches, *files, *private)
        self.policies = Policies(places, self._audit_file)

    def policy(self, caller: Caller) -> Policy:
        return self.policies.load(caller, self._journal.governance.snapshot())

    def change_store(self, policy: Policy, workspace: str | None = None) -> ChangeStore:
        limits = policy.changes
        root = workspace or str(policy.root)
        return ChangeStore(
            self.changes_of(root),
            budget=limits.undo_mb * 2**20,
            keep_seconds=limits.keep_days * 86_400,
            unapplied_budget=limits.unapplied_mb * 2**20,
            root=root,
            is_guarded=policy.folder_renames.is_guarded,
        )

    def changes_of(self, workspace: str | Path) -> Path:
        return _place(self.folder, "changes/", workspace)

    def cache_of(self, workspace: str | Path, server: str | None = None) -> Path:
        """The cache folder of a workspace's programs, or of one of its MCP servers."""
        if server is None:
            return _place(self.caches, "", workspace)
        return _place(self.caches, "mcp-", f"{workspace}\0{server}")

    def _audit_file(self, change: FileChange) -> None:
        if change.problem:
            self._log.warning("%s", change.problem)
        note = self._journal.governance.note_file
        self._journal.backlog.attempt(lambda: note(change.file, change.sha256, change.problem))
