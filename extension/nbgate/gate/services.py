"""The parts that every call of one gate shares."""

import hashlib
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from nbgate.changes.capture.layers import Layers
from nbgate.changes.change_set import ChangeSet
from nbgate.changes.change_store import ChangeStore
from nbgate.core.call import Call, Caller, Handover
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.record import Record
from nbgate.core.tool import ToolSpec
from nbgate.gate.approval.confirmations import Confirmations
from nbgate.gate.approval.inbox_urls import InboxUrls
from nbgate.gate.approval.webhook import Webhook
from nbgate.gate.call.job import Jobs
from nbgate.gate.call.observers import CallObservers
from nbgate.gate.registry.catalog import Catalog
from nbgate.gate.registry.http_resource_pool import HTTP_CALLER, HttpResourcePool
from nbgate.gate.registry.plugins import Plugins
from nbgate.gate.runs.registry import RunRegistry
from nbgate.gate.secret_masking import hide_store_secrets
from nbgate.gate.settings import NbGate
from nbgate.journal import Journal
from nbgate.policy import FileChange, Places, Policies, Policy
from nbgate.sandbox import Sandboxes
from nbgate.tools.base import PlanContext
from nbgate.tools.caller_resources import CallerResources


@lru_cache(maxsize=256)
def _place(top: Path, prefix: str, workspace: str | Path) -> Path:
    return top / (prefix + hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16])


class Services:
    def __init__(self, settings: NbGate, log: logging.Logger, private: tuple[Path, ...]) -> None:
        self.log = log
        self.folder = settings.folder
        # Beside the store's folder and not in it, since the sandbox must never see the store.
        self.caches = settings.folder.with_name("nbgate-cache")
        # Made now, or a first worker would be restarted to hide it once it exists.
        with suppress(OSError):
            self.caches.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.store_url = settings.url
        self.journal = Journal(settings.folder, self.store_url)
        hide_store_secrets(self.journal.database.backend.secrets)
        files = self.journal.database.backend.files
        places = Places.standard(settings.folder, self.caches, *files, *private)
        self.policies = Policies(places, self._audit_file)
        self.sandboxes = Sandboxes()
        presence = self.journal.presence
        self.layers = Layers(settings.folder / "layers", presence.name, presence.enter)
        self.residents = CallerResources()
        self.catalog = Catalog(self)
        self.plugins = Plugins(settings.plugins, log)
        self.confirmations = Confirmations(self.journal.confirmations)
        self.inboxes = InboxUrls(settings.folder / "inboxes", self.journal)
        self.webhook = Webhook(self)
        self.jobs = Jobs()
        self._lodging = HttpResourcePool(self.jobs)
        self.runs = RunRegistry(self)
        self.observers: list[Callable[[Record], None]] = []
        """Each is told of every finished call, a moment later."""
        self.announcer = CallObservers(log, self.observers)
        self.pages: str | None = None
        """The path under which a Jupyter server serves each card."""

    def policy(self, caller: Caller) -> Policy:
        return self.policies.load(caller, self.journal.governance.snapshot())

    def shelf(self, policy: Policy, workspace: str | None = None) -> ChangeStore:
        limits = policy.changes
        root = workspace or str(policy.root)
        return ChangeStore(
            self.changes_of(root),
            budget=limits.undo_mb * 2**20,
            keep_seconds=limits.keep_days * 86_400,
            unapplied_budget=limits.unapplied_mb * 2**20,
            root=root,
        )

    def changes_of(self, workspace: str | Path) -> Path:
        return _place(self.folder, "changes/", workspace)

    def cache_of(self, workspace: str | Path, server: str | None = None) -> Path:
        """That of a workspace's programs, or of one of its MCP servers."""
        if server is None:
            return _place(self.caches, "", workspace)
        return _place(self.caches, "mcp-", f"{workspace}\0{server}")

    def residents_of(self, caller: Caller, policy: Policy) -> CallerResources:
        return self._lodging.of(str(policy.root)) if caller.id == HTTP_CALLER else self.residents

    def scene(
        self,
        call: Call,
        spec: ToolSpec,
        policy: Policy,
        draft: ChangeSet | None = None,
        handover: Handover | None = None,
    ) -> PlanContext:
        """Without a `draft`, the call is not to run."""
        if draft is not None and not os.path.isdir(policy.root):
            raise GateError(
                ErrorCode.NOT_FOUND,
                f"Nothing ran, because the workspace {policy.root} no longer exists. Put it back, "
                "or start the kernel or script again in another folder.",
            )
        if draft is not None:
            draft.shelf.make_room()
        return PlanContext(
            call,
            spec,
            policy,
            self.sandboxes,
            self.cache_of(policy.root),
            draft or self.shelf(policy).draft("unused"),
            self.layers,
            self.residents_of(call.caller, policy),
            handover or Handover(),
        )

    def close(self) -> None:
        self.announcer.flush()
        self.residents.release(None)
        self._lodging.close()
        self.policies.close()
        self.sandboxes.close()
        self.layers.close()
        self.journal.close()

    def _audit_file(self, change: FileChange) -> None:
        if change.problem:
            self.log.warning("%s", change.problem)
        note = self.journal.governance.note_file
        self.journal.backlog.attempt(lambda: note(change.file, change.sha256, change.problem))
