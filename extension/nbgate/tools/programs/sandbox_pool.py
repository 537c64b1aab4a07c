"""Sandboxes that wait for the next command, since making one takes longer than most commands do."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from nbgate.changes.capture.layers import Layers, OverlayView, SpentViews
from nbgate.core.errors import GateError, ToolError
from nbgate.sandbox import Confinement, Process, Sandbox, request
from nbgate.sandbox.writes import OnWrite, Reply, Write, WriteReply
from nbgate.tools.base import PlanContext
from nbgate.tools.network.proxy import Proxy
from nbgate.tools.programs.spares import Spares
from nbgate.tools.programs.staging import store_errors_as_tool_errors
from nbgate.tools.programs.tracking import Tracking

MAX_SPARES = 8
IDLE_SECONDS = 120


@dataclass(frozen=True)
class SandboxSpec:
    """All that a sandbox is made from. A call reuses a spare only if their specs are equal."""

    sandbox: Sandbox
    tracking: Tracking
    confinement: Confinement
    layers: Layers
    mount_identities: list[object]

    @classmethod
    def of(
        cls,
        plan_context: PlanContext,
        sandbox: Sandbox,
        tracking: Tracking,
        confinement: Confinement,
    ) -> "SandboxSpec":
        mount_identities = request.mount_identities(confinement, tracking.paused.all)
        return cls(sandbox, tracking, confinement, plan_context.layers, mount_identities)

    def view(self) -> OverlayView:
        with store_errors_as_tool_errors():
            return self.layers.view(map(Path, self.tracking.staged))


class SpareSandbox:
    """A sandbox that is already started and waits for a command."""

    def __init__(self, spec: SandboxSpec) -> None:
        self.proxy = Proxy()
        self.view = spec.view()
        self._on_write: OnWrite | None = None
        try:
            self.process = spec.sandbox.stand_by(
                spec.tracking.around(spec.confinement, self.view),
                self.proxy.on_connection,
                self._judge,
            )
        except BaseException:
            self.view.remove()
            raise

    @property
    def is_ready(self) -> bool:
        try:
            self.process.settled()
        except GateError:
            return False
        return self.process.stands_by and all(map(Path.is_dir, self.view.layers.values()))

    @contextmanager
    def running(self, argv: Sequence[str], on_write: OnWrite) -> Iterator[Process]:
        """Whatever ends the block, the program's tree is then dead."""
        self._on_write = on_write
        try:
            self.process.run(argv)
            yield self.process
        except BaseException:
            self.process.kill()
            raise
        finally:
            self.process.wait()
            self._on_write = None

    def close(self) -> None:
        self.process.close()
        self.view.remove()

    def _judge(self, write: Write) -> Reply:
        on_write = self._on_write
        return on_write(write) if on_write else WriteReply.REFUSE


class SandboxPool:
    """One gate's pool of spare sandboxes. Implements `CallerResource`."""

    def __init__(self) -> None:
        self._spares = Spares[SpareSandbox](MAX_SPARES, IDLE_SECONDS)
        self._spent = SpentViews()

    @contextmanager
    def lend(self, spec: SandboxSpec) -> Iterator[SpareSandbox]:
        """Lend a sandbox to a call. Afterwards it is reused with a new view, or replaced."""
        spare = self._spares.take(spec) or SpareSandbox(spec)
        try:
            yield spare
        except BaseException:
            spare.close()
            raise
        if self._renew(spare, spec):
            self._spares.keep(spec).set_result(spare)
            return
        spare.close()
        mount_identities = request.mount_identities(spec.confinement, spec.tracking.paused.all)
        spec = replace(spec, mount_identities=mount_identities)
        made = self._spares.keep(spec)
        try:
            threading.Thread(target=_make, args=(spec, made), daemon=True).start()
        except RuntimeError:
            made.set_result(None)

    def close(self) -> None:
        self._spares.close()
        self._spent.remove()

    def _renew(self, spare: SpareSandbox, spec: SandboxSpec) -> bool:
        """Give the sandbox a new view. An overlay caches name lookups, so a view serves one
        program.
        """
        if not spare.process.stands_by:
            return False
        if spare.view.layers:
            try:
                used, spare.view = spare.view, spec.view()
            except ToolError:
                return False
            spare.process.suspend(spare.view.layers)
            self._spent.add(used)
        return True


def _make(spec: SandboxSpec, future: Future[SpareSandbox | None]) -> None:
    """If it fails, the next call makes its own, and reports the cause."""
    spare = None
    try:
        with suppress(GateError, ToolError):
            spare = SpareSandbox(spec)
    finally:
        future.set_result(spare)
