"""A caller's servers, each started when it is needed and again after it has gone."""

import threading
import time
from collections.abc import Callable, Container
from contextlib import suppress
from pathlib import Path

from nbgate.core.cancellation import Cancellation
from nbgate.core.model import JsonObject
from nbgate.policy.language.settings import McpSettings
from nbgate.tools.base import PlanContext
from nbgate.tools.mcp.cancellable_wait import cancelled, wait_until_done
from nbgate.tools.mcp.connection import Listing, McpConnection
from nbgate.tools.mcp.failures import Failure, NotSent
from nbgate.tools.mcp.launch import confinement_of, launch_of
from nbgate.tools.mcp.specs import OfferedTools, offer_of

_CACHED_FAILURE_SECONDS = 2


class McpServer:
    """One configured MCP server. It connects on demand, and again after a failure."""

    def __init__(self, name: str, logins: Path, on_offer: Callable[[OfferedTools], None]) -> None:
        """`on_offer` is told whenever the server has listed its tools anew."""
        self.name = name
        self.call_lock = threading.Lock()
        """A sandboxed server takes one call at a time, so that a connection has one owner."""
        self.offer = OfferedTools()
        self.problem: str | None = None
        """Why it had no tools to offer when it was last asked."""
        self._logins, self._on_offer = logins, on_offer
        self._lock = threading.Lock()
        self._connection: McpConnection | None = None
        self._offer_source: tuple[list[JsonObject], McpSettings] | None = None
        self._slow = False
        """Whether it was too slow for a listing. No listing waits for it until it answers."""
        self._cached_failure: tuple[Failure | None, float] = (None, 0.0)
        self._closed = False

    def ready(
        self, plan_context: PlanContext, stop: Cancellation, *, exact: bool = False
    ) -> McpConnection:
        """Wait until `offer` is up to date. With `exact`, the sandbox must be that of this call."""
        (failure, until), self._cached_failure = self._cached_failure, (None, 0.0)
        if failure is not None and time.monotonic() < until:
            raise failure
        connection = self._connect(plan_context, exact)
        was_up = connection.listed
        try:
            self._await_offer(connection, plan_context, stop)
        except Failure:
            if not (was_up and connection.gone):
                raise
            connection = self._connect(plan_context, exact)
            self._await_offer(connection, plan_context, stop)
        return connection

    def look_ahead(self, plan_context: PlanContext) -> None:
        """As `ready`, for a caller that needs a schema to build its call.

        If this fails, so does the call that follows at once: it was built without the schema, and
        should not wait for a second start.
        """
        self._cached_failure = (None, 0.0)
        try:
            self.ready(plan_context, Cancellation())
        except Failure as failure:
            self._cached_failure = (failure, time.monotonic() + _CACHED_FAILURE_SECONDS)
            raise

    @property
    def starting(self) -> bool:
        return self._connection is not None and not (
            self._connection.listed or self._connection.gone
        )

    def begin(self, plan_context: PlanContext) -> None:
        """Start it if need be, without waiting."""
        self.update_offer(plan_context, None)
        try:
            self._connect(plan_context, exact=False).tools()
        except Failure as failure:
            self._note(failure)

    def update_offer(self, plan_context: PlanContext, deadline: float | None) -> None:
        """Bring `offer` and `problem` up to date, if that can be done in time. Starts nothing."""
        connection = self._connection
        if connection is None or (connection.gone and connection.listed):
            return  # Its tools still stand, since the next call starts it again.
        listing = connection.tools(fresh=deadline is not None)
        if deadline is not None and not self._slow:
            self._slow = not wait_until_done(listing, Cancellation(), deadline=deadline)
        if listing.done():
            with suppress(Failure):
                self._take(listing, plan_context)
        elif not (connection.listed or (self._slow and self.problem)):
            self._note(NotSent("is still starting."))

    def close(self) -> McpConnection | None:
        with self._lock:
            self._closed = True
            if self._connection is not None:
                self._connection.end("was stopped.")
            return self._connection

    def _connect(self, plan_context: PlanContext, exact: bool) -> McpConnection:
        with self._lock:
            if self._closed:
                raise NotSent("was stopped.")
            old = self._connection
            try:
                launch = launch_of(self.name, plan_context, self._logins)
            except Failure:
                self._connection = None
                if old is not None:
                    old.end("was stopped, since its settings changed.")
                raise
            kept = old if old is not None and not old.gone and old.launch == launch else None
            if kept is not None and not (exact and launch.backend):
                return kept
            confinement = confinement_of(launch, plan_context)
            if kept is not None and kept.confinement == confinement:
                return kept
            if old is not None and not old.gone:
                old.end("was stopped, since its settings changed.")
            startup = plan_context.policy.mcp[self.name].startup_seconds
            self._connection = McpConnection(launch, confinement, plan_context.sandboxes, startup)
            return self._connection

    def _await_offer(
        self, connection: McpConnection, plan_context: PlanContext, stop: Cancellation
    ) -> None:
        listing = connection.tools()
        if not wait_until_done(listing, stop):
            raise cancelled(stop)
        self._take(listing, plan_context)

    def _take(self, listing: Listing, plan_context: PlanContext) -> None:
        try:
            listed = listing.result()
        except Failure as failure:
            self._note(failure)
            raise
        basis = listed, plan_context.policy.mcp[self.name]
        with self._lock:
            if basis != self._offer_source:
                self.offer = offer_of(self.name, basis[1], listed)
                self._on_offer(self.offer)
            self._offer_source, self.problem, self._slow = basis, None, False

    def _note(self, failure: Failure) -> None:
        with self._lock:
            self.offer, self._offer_source = OfferedTools(), None
            self.problem = f"The MCP server {self.name} {failure}"


class McpServers:
    """One caller's servers, kept as a `CallerResource` so that they stop when the caller ends."""

    def __init__(self, logins: Path) -> None:
        """`logins` is the folder of OAuth tokens."""
        self._logins = logins
        self._lock = threading.Lock()
        self._servers: dict[tuple[str, str], McpServer] = {}

    def get(self, root: str, name: str, on_offer: Callable[[OfferedTools], None]) -> McpServer:
        with self._lock:
            if (root, name) not in self._servers:
                self._servers[root, name] = McpServer(name, self._logins, on_offer)
            return self._servers[root, name]

    def keep_only(self, root: str, names: Container[str]) -> None:
        """Stop a workspace's servers that its policy no longer has."""
        with self._lock:
            keys = [key for key in self._servers if key[0] == root and key[1] not in names]
            leaving = [self._servers.pop(key) for key in keys]
        for server in leaving:
            server.close()

    def close(self) -> None:
        with self._lock:
            servers, self._servers = self._servers, {}
        for connection in filter(None, [server.close() for server in servers.values()]):
            connection.wait()
