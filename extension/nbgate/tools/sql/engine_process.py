"""The sandboxed process that runs DuckDB and SQLite, from the gate's side."""

import os
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from nbgate.core.cancellation import Cancellation
from nbgate.core.errors import GateError
from nbgate.policy.paths import within
from nbgate.sandbox import Confinement, Sandbox
from nbgate.sandbox.writes import OnWrite
from nbgate.tools.base import PlanContext
from nbgate.tools.programs.collect import Collected, collect
from nbgate.tools.programs.sandbox_pool import SandboxSpec
from nbgate.tools.programs.spares import Spares
from nbgate.tools.programs.tracking import UNTRACKED
from nbgate.tools.python.inside.channel import encoded
from nbgate.tools.sql.engines.worker import EngineRequest
from nbgate.values.files import nameless

MAX_WARM = 3
"""For each caller. A source needs a sandbox of its own, and so does a draft."""
IDLE_SECONDS = 600

_MAX_REPORT = 64 * 2**20


class EngineProcess:
    """Runs one job at a time, each on a new connection."""

    def __init__(
        self,
        sandbox: Sandbox,
        argv: Sequence[str],
        confinement: Confinement,
        on_write: OnWrite | None = None,
    ) -> None:
        self.is_clean = False
        """Whether its last job ended by itself, and left nothing that a later one could find."""
        self._channel, theirs = socket.socketpair()
        with theirs:
            try:
                passed = [theirs.fileno()]
                self.process = sandbox.start(argv, confinement, pass_fds=passed, on_write=on_write)
            except BaseException:
                self._channel.close()
                raise
        self._home = _names_in(self.process.scratch.home)

    @property
    def is_ready(self) -> bool:
        return not self.process.has_ended

    def run(
        self, request: EngineRequest, files: Mapping[str, int], cancellation: Cancellation
    ) -> Collected:
        """`files` has the descriptors `inputs` and `output`, if the job has those."""
        self.is_clean = False
        # In a file, so that a long request cannot hold up the gate.
        with open(nameless(), "w+b") as file, suppress(ConnectionError):
            file.write(request.to_json().encode())
            file.seek(0)
            given = {"request": file.fileno(), **files}
            socket.send_fds(self._channel, [encoded({"files": list(given)})], [*given.values()])
        ended = collect(self.process, cancellation, request.job.seconds, _MAX_REPORT, one_line=True)
        self.is_clean = ended.exit_code is None and not ended.stopped and not self._has_littered()
        return ended

    def close(self) -> None:
        self.process.close()
        self._channel.close()

    def _has_littered(self) -> bool:
        """It empties its `TMPDIR` itself, but a sandbox also has a home, `/tmp` and `/dev/shm`."""
        scratch, trace = self.process.scratch, self.process.reads
        uses = trace.temporary() if trace else []
        if uses is None or any(use.writes and not within(use.path, scratch.tmp) for use in uses):
            return True
        return _names_in(scratch.home) != self._home  # The trace leaves out its dot-files.


@contextmanager
def warm(
    plan_context: PlanContext, argv: Sequence[str], confinement: Confinement
) -> Iterator[EngineProcess]:
    """For a job that only reads: an earlier call's process, if its sandbox is just what is needed.

    So a change of policy, a new hidden file or a replaced database each lead to a new one.
    """
    sandbox, caller = plan_context.sandbox(), plan_context.call.caller.id
    spares = plan_context.caller_resources.get(caller, "sql engines", _new_spares)
    spec = argv, SandboxSpec.of(plan_context, sandbox, UNTRACKED, replace(confinement, staged={}))
    engine = spares.take(spec)
    if engine and confinement.staged:
        try:
            # An overlay caches what it has looked up, so each call gets a new one.
            engine.process.suspend(confinement.staged)
            engine.process.wake()
        except GateError:
            engine.close()
            engine = None
    engine = engine or EngineProcess(sandbox, argv, confinement)
    engine.is_clean = False
    try:
        yield engine
    finally:
        if engine.is_clean:
            if engine.process.reads:
                engine.process.reads.clear()  # A preview's reads belong to no call.
            spares.keep(spec).set_result(engine)
        else:
            engine.close()


def _names_in(folder: str) -> set[str] | None:
    with suppress(OSError):
        return set(os.listdir(folder))
    return None


def _new_spares() -> Spares[EngineProcess]:
    return Spares(MAX_WARM, IDLE_SECONDS)
