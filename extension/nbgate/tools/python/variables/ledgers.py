"""The namespaces of one caller's worker."""

import threading
from collections.abc import Iterable

from nbgate.core.call import Handover
from nbgate.core.protocol import Briefed
from nbgate.tools.base import SnapshotWriter
from nbgate.tools.python.variables.ledger import Ledger
from nbgate.tools.python.variables.module_reads import ModuleReads
from nbgate.tools.python.variables.temporary_files import TemporaryFiles

MAX_NAMESPACES = 32
"""For conversations and agents. The caller's own calls have one more, named by the empty string."""

_LARGE_BLOB = 2**20
_MAX_BLOBS = 2_000


def namespace_of(handover: Handover) -> str:
    return handover.namespace if isinstance(handover, Briefed) else ""


class Ledgers:
    """A ledger for each namespace. They outlast a worker, since a replay may wait for the next."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ledgers: dict[str, Ledger] = {}
        self._blobs: dict[str, None] = {}
        self.modules = ModuleReads()
        self.temporary = TemporaryFiles()

    def of(self, handover: Handover) -> Ledger:
        """The ledger of a call's namespace, taken to the call's cell."""
        name = namespace_of(handover)
        with self._lock:
            ledger = self._ledgers.pop(name) if name in self._ledgers else Ledger()
            self._ledgers[name] = ledger
            for idle in list(filter(None, self._ledgers))[:-MAX_NAMESPACES]:
                del self._ledgers[idle]
        if isinstance(handover, Briefed):
            ledger.enter(handover)
        return ledger

    def names(self) -> tuple[str, ...]:
        with self._lock:
            return tuple(self._ledgers)

    def lose_worker(self) -> None:
        self.modules = ModuleReads()
        self.temporary.lose_worker()
        with self._lock:
            for ledger in self._ledgers.values():
                ledger.lose_worker()

    def remember(self, blobs: Iterable[str]) -> None:
        """Note blobs that the worker has sent, and need not send again."""
        self._blobs = dict.fromkeys([*blobs, *self._blobs][:_MAX_BLOBS])

    def stored(self, keeper: SnapshotWriter) -> tuple[str, ...]:
        """The large ones among those that are still in the store."""
        self._blobs = {
            blob: None for blob in self._blobs if (keeper.renew(blob) or 0) >= _LARGE_BLOB
        }
        return tuple(self._blobs)
