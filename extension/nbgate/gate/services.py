"""The parts that every call of one gate shares."""

import logging
from collections.abc import Callable
from pathlib import Path

from nbgate.core.call import Caller
from nbgate.core.errors import GateError
from nbgate.core.record import Record
from nbgate.gate.catalog import Catalog
from nbgate.gate.confirmations import Confirmations
from nbgate.gate.job import Jobs
from nbgate.gate.plugins import Plugins
from nbgate.gate.settings import NbGate
from nbgate.journal import Journal
from nbgate.policy import FileChange, Places, Policies, Policy
from nbgate.sandbox import Sandboxes
from nbgate.tools.residents import Residents

_SQLITE_SUFFIXES = ("", "-wal", "-shm", "-journal")


class Services:
    def __init__(self, settings: NbGate, log: logging.Logger, private: tuple[Path, ...]) -> None:
        self.log = log
        self.folder = settings.folder
        # Beside the store's folder and not in it, since the sandbox must never see the store.
        self.caches = settings.folder.with_name("nbgate-cache")
        self.journal = Journal(settings.folder, settings.url)
        database = self.journal.database.file
        files = [Path(f"{database}{suffix}") for suffix in _SQLITE_SUFFIXES] if database else []
        places = Places.standard(settings.folder, self.caches, *files, *private)
        self.policies = Policies(places, self._audit_file)
        self.sandboxes = Sandboxes()
        self.residents = Residents()
        self.catalog = Catalog(self)
        self.plugins = Plugins(settings.plugins, log)
        self.confirmations = Confirmations(self.journal.confirmations)
        self.jobs = Jobs()
        self.observers: list[Callable[[Record], None]] = []
        """Each is told of every finished call, on that call's thread."""
        self.pages: str | None = None
        """The path under which a Jupyter server serves each card."""

    def policy(self, caller: Caller) -> Policy:
        return self.policies.load(caller, self.journal.governance.snapshot())

    def close(self) -> None:
        self.residents.release(None)
        self.policies.close()
        self.sandboxes.close()
        self.journal.close()

    def _audit_file(self, change: FileChange) -> None:
        if change.problem:
            self.log.warning("%s", change.problem)
        try:
            self.journal.governance.note_file(change.file, change.sha256, change.problem)
        except GateError as error:
            self.log.error("A change to %s was not audited. %s", change.file, error)
