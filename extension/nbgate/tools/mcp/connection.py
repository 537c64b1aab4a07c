"""A connection to a server, with its own thread and event loop. Any thread may use it."""

import asyncio
import math
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from nbgate.core.model import JsonObject
from nbgate.sandbox import Sandboxes
from nbgate.tools.mcp.failures import CutOff, Failure, NotSent, explained
from nbgate.tools.mcp.launch import Launch, ServerConfinement
from nbgate.tools.mcp.program import Program
from nbgate.tools.mcp.sdk import Elicit
from nbgate.tools.network.proxy import Proxy

if TYPE_CHECKING:
    from nbgate.tools.mcp.session import Job, Session

Listing = Future[list[JsonObject]]

# Not every server announces a change, so a list is read again when it is this old.
_LOCAL_LIST_SECONDS = 1
_REMOTE_LIST_SECONDS = 60
_PROBE_SECONDS = 5
_LAST_REPLIES_SECONDS = 0.25
_CLOSING_SECONDS = 3


class McpConnection:
    """One connection to an MCP server, from its start until it ends."""

    def __init__(
        self, launch: Launch, confinement: ServerConfinement, sandboxes: Sandboxes, startup: float
    ) -> None:
        self.launch, self.confinement = launch, confinement
        self.proxy = Proxy()
        self.gone = False
        """Whether it takes no more requests."""
        self.listed = False
        """Whether the server has ever listed its tools."""
        self._sandboxes, self._startup = sandboxes, startup
        self._lock = threading.RLock()
        self._end_reason: str | None = None
        self._loop = asyncio.new_event_loop()
        self._jobs: asyncio.Queue[Job] = asyncio.Queue()
        self._stopping = asyncio.Event()
        self._program: Program | None = None
        self._sent: dict[Future[Any], bool] = {}
        """Each open request, and whether it has been sent."""
        self._fresh_until = math.inf
        self._list(startup)
        self._thread = threading.Thread(target=self._run_thread, name="nbgate-mcp", daemon=True)
        self._thread.start()

    def tools(self, *, fresh: bool = True) -> Listing:
        """The cached tool list. It is requested again if invalidated or, with `fresh`, old."""
        with self._lock:
            # A server that is busy with a call may not answer before that is over.
            is_old = fresh and not self._sent and time.monotonic() >= self._fresh_until
            if self._listing.done() and (self.gone or self._expired or is_old):
                self._list(_PROBE_SECONDS if self._needs_probe and self._program else self._startup)
            return self._listing

    def call(self, name: str, arguments: JsonObject, elicit: Elicit) -> Future[JsonObject]:
        """Cancel the future to cancel the call."""
        if not self.launch.url:
            self._fresh_until = -math.inf  # The call may change the tools, and asking costs little.
        return self._request(lambda session: session.call(name, arguments, elicit))

    def require_probe(self) -> None:
        """A call went unanswered, so the server must show that it is alive before the next."""
        self._needs_probe = True
        self._expire()

    def end(self, why: str) -> None:
        with self._lock:
            if self._end_reason is not None:
                return
            self.gone, self._end_reason = True, why
            for future, sent in list(self._sent.items()):
                _fail(future, CutOff(why) if sent else NotSent(why))
            self._call_soon(self._stopping.set)

    def wait(self) -> None:
        """Wait a short while for an ended server to go."""
        self._thread.join(_CLOSING_SECONDS)

    def _expire(self) -> None:
        self._expired = True

    def _list(self, seconds: float) -> None:
        self._expired = self._needs_probe = False
        listing: Listing = self._request(self._read_list)
        self._listing = listing
        self._call_soon(self._set_listing_timeout, listing, seconds)

    def _set_listing_timeout(self, listing: Listing, seconds: float) -> None:
        timer = self._loop.call_later(seconds, self._time_out_listing, listing, seconds)
        listing.add_done_callback(lambda _: self._call_soon(timer.cancel))

    async def _read_list(self, session: "Session") -> list[JsonObject]:
        try:
            tools = await session.tools()
        except Failure as failure:
            self._listing_failed(str(failure))
            raise
        lasts = _REMOTE_LIST_SECONDS if self.launch.url else _LOCAL_LIST_SECONDS
        self.listed, self._fresh_until = True, time.monotonic() + lasts
        return tools

    def _time_out_listing(self, listing: Listing, seconds: float) -> None:
        if not listing.done():
            why = f"did not list its tools within {seconds:g} s"
            why += self._program.log_summary() if self._program else "."
            self._listing_failed(why)
            _fail(listing, NotSent(why))

    def _listing_failed(self, why: str) -> None:
        """A server that may only be busy with a call is left to finish it."""
        with self._lock:
            self._expire()
            if self._sent.keys() <= {self._listing}:
                self.end(why)

    def _request(self, work: Callable[["Session"], Awaitable[Any]]) -> Future[Any]:
        future: Future[Any] = Future()

        async def job(session: "Session") -> None:
            import anyio

            with self._lock:
                if self.gone or future not in self._sent:
                    return
                self._sent[future] = True
            # Cancel a scope, not the task, so that the SDK can still notify the server.
            with anyio.CancelScope() as scope, suppress(InvalidStateError):
                future.add_done_callback(lambda _: self._call_soon(scope.cancel))
                try:
                    future.set_result(await work(session))
                except Exception as error:
                    _fail(future, error if isinstance(error, Failure) else CutOff(explained(error)))

        with self._lock:
            self._sent[future] = False
            future.add_done_callback(self._forget)
            if self._end_reason is not None:
                future.set_exception(NotSent(self._end_reason))
            self._call_soon(self._jobs.put_nowait, job)
        return future

    def _forget(self, future: Future[Any]) -> None:
        with self._lock:
            del self._sent[future]

    def _call_soon(self, callback: Callable[..., object], *arguments: object) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(callback, *arguments)

    def _run_thread(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                self._start_program()
                runner.run(self._serve())
        except Exception as error:
            self.end(explained(error))
        finally:
            self.end("was stopped.")
            if self._program is not None:
                self._program.close()

    def _start_program(self) -> None:
        if self.launch.argv:
            sandbox = self._sandboxes.get(self.launch.backend or "none")
            network = self.proxy.on_connection if self.launch.backend else None
            confinement = self.confinement.sandbox
            self._program = Program(sandbox, self.launch.argv, confinement, network, self._exited)

    def _exited(self, why: str) -> None:
        """Wait briefly for replies that the server wrote before it exited."""
        with self._lock:
            self.gone = True
            awaited = [future for future, sent in self._sent.items() if sent]
        wait(awaited, _LAST_REPLIES_SECONDS)
        self.end(why)

    async def _serve(self) -> None:
        # The import takes a second, in which the program can start, or fail and say so.
        import anyio

        from nbgate.tools.mcp.session import Session

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(Session(self.launch, self._expire).serve, self._program, self._jobs)
            await self._stopping.wait()
            tasks.cancel_scope.cancel()


def _fail(future: Future[Any], failure: Failure) -> None:
    with suppress(InvalidStateError):
        future.set_exception(failure)
