"""One running worker, from the gate's side."""

import os
import socket
from collections.abc import Sequence
from contextlib import suppress

from nbgate.policy.confining.bounds import Bounds
from nbgate.sandbox import Confinement, Sandbox
from nbgate.sandbox.writes import OnWrite, Reply, Write, WriteReply
from nbgate.tools.base import PlanContext
from nbgate.tools.network.proxy import Proxy
from nbgate.tools.programs.tracking import Tracking
from nbgate.tools.python.connections import ClosedConnections
from nbgate.tools.python.messages import Replies, WorkerDone, program
from nbgate.tools.python.rights import WorkerRights
from nbgate.tools.python.views import WorkerViews


class Worker:
    """A sandboxed Python process, with its channel, proxy and views of the workspace."""

    def __init__(
        self,
        plan_context: PlanContext,
        sandbox: Sandbox,
        confinement: Confinement,
        rights: WorkerRights,
        tracking: Tracking,
    ) -> None:
        self.confinement = confinement
        self.tracking = tracking
        self.views = WorkerViews(plan_context, tracking)
        self.on_write: OnWrite | None = None
        """The running call's handler for paused writes."""
        self.rights = rights
        self.fit_for: Bounds | None = None
        """The confinement that its rights were last found to match."""
        self.why_unfit = ""
        """Set once it must run no more code."""
        self.connections = ClosedConnections()
        self.proxy = Proxy()
        self.replies = Replies()
        self.last: WorkerDone | None = None
        """How it ended its last call, which tells what variables it has."""
        boot, sources = program()
        self.channel, theirs = socket.socketpair()
        # With -P, a json.py in the current folder cannot stand in for the worker's own imports.
        argv = [rights.python, "-P", "-c", boot, str(len(sources))]
        try:
            with theirs:
                self.process = sandbox.start(
                    argv,
                    tracking.around(confinement, self.views.current),
                    pass_fds=[theirs.fileno()],
                    on_connection=self.proxy.on_connection,
                    on_write=self._judge,
                )
        except BaseException:
            self.channel.close()
            self.views.close()
            raise
        self.channel.setblocking(False)
        for descriptor in (self.process.stdout, self.process.stderr):
            os.set_blocking(descriptor, False)
        self._unsent: list[tuple[memoryview, Sequence[int]]] = [(memoryview(sources), ())]

    @property
    def has_ended(self) -> bool:
        return self.process.has_ended

    def post(self, data: bytes, descriptors: Sequence[int]) -> None:
        self._unsent.append((memoryview(data), descriptors))

    def send_some(self) -> bool:
        """Send what fits, for a worker that does not read must not hold up the gate.

        Returns whether any is left.
        """
        with suppress(BlockingIOError):
            while self._unsent:
                data, descriptors = self._unsent[0]
                try:
                    sent = (
                        socket.send_fds(self.channel, [data], descriptors)
                        if descriptors
                        else self.channel.send(data)
                    )
                except ConnectionError:
                    sent = len(data)
                self._unsent[:1] = [(data[sent:], ())] if sent < len(data) else []
        return bool(self._unsent)

    def close(self) -> None:
        self.proxy.close()
        self.process.close()
        self.channel.close()
        self.views.close()

    def _judge(self, write: Write) -> Reply:
        on_write = self.on_write
        return on_write(write) if on_write else WriteReply.REFUSE
