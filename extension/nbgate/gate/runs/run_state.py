"""What a gate knows of a run while it lasts."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from nbgate.changes.entries import Node
from nbgate.changes.files.view import DISK, WorkspaceView
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.review import Opinion
from nbgate.core.run import RunSettings
from nbgate.core.tool import ToolSpec
from nbgate.gate.runs.loop_detection import LoopDetector
from nbgate.gate.runs.rejections import Rejections
from nbgate.gate.runs.run_draft import RunDraft
from nbgate.policy import Policy

if TYPE_CHECKING:
    from nbgate.gate.runs.history import RunHistory

_MAX_BATCHES = 64
_MAX_REMEMBERED = 50_000


@dataclass
class RunTurn:
    """A call's number in its run, and the call before it if the two are sent together."""

    step: int
    occurrence: int
    batch: "BatchState | None" = None
    previous: "RunTurn | None" = None
    asked: bool = False
    done: bool = False


@dataclass
class BatchState:
    """The calls that a model made in one turn, and the policy that they all run under."""

    policy: Policy
    turns: list[RunTurn] = field(default_factory=list)
    finished: bool = False
    interrupted: bool = False


class ActiveRun:
    """The in-memory state of one run: its settings, counters, history and taint."""

    def __init__(self, run_id: str, holder: str, settings: RunSettings | None = None) -> None:
        """Without settings, it is the unnamed run of a cell, a script or a client."""
        self.run_id, self.holder = run_id, holder
        self.explicit = settings is not None
        self.settings = settings or RunSettings()
        self.history: RunHistory | None = None
        self.draft: RunDraft | None = None
        """Set if its changes are reviewed at its end."""
        self.over: str | None = None
        """Why it takes no more calls."""
        self.loops = LoopDetector()
        self.rejections = Rejections()
        self.vetoes: dict[str, tuple[str, Opinion]] = {}
        """For each proposal that the reviewer rejected, the call's key and its opinion."""
        self.files: dict[str, Node] = {}
        """Each file as the run last read it."""
        self.sources: dict[str, datetime] = {}
        """Where it has taken untrusted text from, and when it first did."""
        self.batches: dict[str, BatchState] = {}
        self._lock = threading.Lock()
        self._steps = 0
        self._occurrences: Counter[str] = Counter()
        self._waiting, self._seconds, self._since = 0, 0.0, time.monotonic()

    @property
    def view(self) -> WorkspaceView:
        """The files as the run's calls see them. Raises `GateError`."""
        try:
            return self.draft.draft.view if self.draft else DISK
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
            raise GateError(
                ErrorCode.STORE_UNAVAILABLE,
                f"Nothing ran, because the run's draft cannot be shown ({cause}). Its steps are "
                "kept, and the user can apply or discard them with `%tool review`.",
            ) from None

    def take_turn(self, digest: str, batch: BatchState | None = None) -> RunTurn:
        with self._lock:
            self._steps += 1
            if len(self.files) > _MAX_REMEMBERED:
                self.files.clear()
            if self.settings.name is None:
                return RunTurn(self._steps, 0, batch)
            self._occurrences[digest] += 1
            return RunTurn(self._steps, self._occurrences[digest] - 1, batch)

    def add_batch(self, batch_id: str, batch: BatchState) -> None:
        with self._lock:
            self.batches[batch_id] = batch
            self._drop_old_batches()

    def end(self) -> None:
        """It is kept to refuse late calls, so it lets go of what only further steps would need."""
        with self._lock:
            self.over, self.history = self.over or "This run has ended.", None
            self.loops, self.files = LoopDetector(), {}
            self._drop_old_batches()

    def _drop_old_batches(self) -> None:
        ended = [name for name, old in self.batches.items() if all(t.done for t in old.turns)]
        for name in ended + list(self.batches)[:-_MAX_BATCHES]:
            self.batches.pop(name, None)

    def offers(self, spec: ToolSpec) -> bool:
        tools, kinds = self.settings.tools, self.settings.kinds
        if spec.traits.ends_run:
            return True
        if spec.group == "network" and not self.settings.network:
            return False
        is_open = tools is None and kinds is None
        return is_open or spec.name in (tools or ()) or spec.group in (kinds or ())

    def taint(self, source: str) -> None:
        self.sources.setdefault(source, datetime.now(UTC))

    @property
    def seconds(self) -> float:
        """Since it was entered, less the time in which a person was being waited for."""
        return self._seconds + (0 if self._waiting else time.monotonic() - self._since)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._count_waiting(1)
        try:
            yield
        finally:
            self._count_waiting(-1)

    def _count_waiting(self, more: int) -> None:
        with self._lock:
            self._seconds, self._since = self.seconds, time.monotonic()
            self._waiting += more
