"""One call's exchange with its worker about variables."""

import os
import secrets
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from nbgate.changes.reads.recorder import ReadRecorder
from nbgate.core.call import Handover
from nbgate.core.model import JsonObject
from nbgate.core.protocol import Briefed
from nbgate.core.reads import ReadKind, ReadSet
from nbgate.tools.base import SnapshotWriter
from nbgate.tools.python.messages import WorkerDone
from nbgate.tools.python.variables.instructions import packed
from nbgate.tools.python.variables.ledger import StepSource
from nbgate.tools.python.variables.ledgers import Ledgers, namespace_of
from nbgate.tools.python.variables.report import read_report
from nbgate.tools.python.variables.saving import saved
from nbgate.tools.python.variables.temporary_follower import TemporaryFollower
from nbgate.values.files import nameless


class VariableTracker:
    """Hands a worker its pending instructions, and takes in its report. Close it afterwards."""

    def __init__(self, ledgers: Ledgers, handover: Handover, keeper: SnapshotWriter | None) -> None:
        """Raises `OSError` if the variables of replayed calls cannot be handed over."""
        self._ledgers, self._handover, self._keeper = ledgers, handover, keeper
        self._ledger = ledgers.of(handover)
        self._stack = ExitStack()
        self._pending = self._ledger.take_pending()
        try:
            self._instructions, blobs = packed(self._pending, self._temporary)
        except OSError:
            self.close()
            raise
        self._room, self._stored = 0, tuple[str, ...]()
        self.files = {"report": self._report_file()} | ({"blobs": blobs.fileno()} if blobs else {})

    def request(self) -> JsonObject:
        """Its fields of the `WorkerRequest`."""
        handover = self._handover
        return {
            "inputs": () if isinstance(handover, Briefed) else tuple(handover.inputs),
            "namespace": namespace_of(handover),
            "namespaces": self._ledgers.names(),
            "instructions": self._instructions,
            "room": self._room,
            "stored": self._stored,
        }

    def possible_reads(self) -> ReadSet:
        """What any of the variables came from, since only the report tells which were used."""
        return self._ledger.inherited_reads(None) | self._ledgers.temporary.reads()

    def finish(
        self,
        done: WorkerDone | None,
        code: str,
        cwd: str,
        reads: ReadRecorder,
        temporary: TemporaryFollower,
    ) -> None:
        """Call this once the call's changes are staged, since what it wrote itself is no read."""
        if done is not None and not done.has_caught_up:
            return
        self._pending = []
        keeper, handover, file = self._keeper, self._handover, self.files["report"]
        report = read_report(file) if done else None
        passed = self._ledger.inherited_reads(report) | temporary.reads
        reads.possible = frozenset()
        reads.inherit(passed)
        with_digests = keeper.reads() if keeper else None
        own = reads.own()
        of_modules = self._ledgers.modules.use(report.modules if report else {}, own, passed)
        reads.inherit(of_modules)
        # Only a named run takes the time to hash inputs.
        unhashed = secrets.token_hex(16) if handover.inputs else ""
        inputs = keeper.inputs if keeper else unhashed
        source = StepSource(
            code,
            cwd,
            inputs,
            takes_inputs=not isinstance(handover, Briefed),
            is_repeatable=all(read.kind is not ReadKind.OUTSIDE for read in own),
            reads=(with_digests or own | passed) | of_modules,
            files=tuple(temporary.origins),
        )
        temporary.record(self._ledger.origin_of(report, source), source.reads)
        step = self._ledger.record(report, source)
        if keeper and step and report and report.saved:
            step = saved(step, report.saved, keeper, file, self._stored, self._room)
            self._ledgers.remember(step.blobs)
            keeper.keep_variables(step)

    def close(self) -> None:
        self._ledger.put_back(self._pending)
        self._pending = []
        with suppress(OSError):
            self._stack.close()

    def _report_file(self) -> int:
        """On the store's disk if it is to hold pickles, which would otherwise take up memory."""
        with suppress(OSError):
            if keeper := self._keeper:
                file = self._stack.enter_context(keeper.scratch())
                self._room, self._stored = keeper.room(), self._ledgers.stored(keeper)
                return file.fileno()
        self._stack.callback(os.close, descriptor := nameless())
        return descriptor

    def _temporary(self, folder: Path) -> IO[bytes]:
        return self._stack.enter_context(tempfile.TemporaryFile(prefix=".draft-", dir=folder))
