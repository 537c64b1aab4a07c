"""Run one model turn's calls, and give exactly one result for each, in order."""

import asyncio
import contextvars
import queue
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from nbgate.client import exchange
from nbgate.client.call_request import CallRequest, request_of
from nbgate.client.exchange import Hooks
from nbgate.client.execution import FunctionExecution
from nbgate.client.link import link
from nbgate.client.presenter import Surface
from nbgate.core.errors import ErrorCode, GateError, GateUnreachable
from nbgate.core.lifecycle import Status
from nbgate.core.protocol import OpenBatch
from nbgate.core.result import Result
from nbgate.core.run import MAX_BATCH, BatchPlan, Group

_TICK = 0.1
_WIND_DOWN_SECONDS = 4
_FORM = "Each call is (tool, arguments), or (tool, arguments, call_id)."


_CallerQueue = queue.SimpleQueue[tuple[FunctionExecution, threading.Event] | None]
"""Functions for the caller's thread to run, each with its done event. None means a call ended."""


def parse_calls(
    calls: Sequence[Any], run_id: str, agent: str | None, *, is_for_model: bool = False
) -> list[CallRequest]:
    """Convert call tuples to requests. A malformed one raises, before anything runs."""
    if isinstance(calls, str | bytes | Mapping):
        raise TypeError(f"A batch is a list of calls. {_FORM}")
    call_requests = []
    for call in calls:
        if not isinstance(call, tuple | list) or not 1 <= len(call) <= 3:
            raise TypeError(f"{_FORM} This one is {call!r:.200}. Nothing ran.")
        arguments, call_id = (*call[1:], None, None)[:2]
        call_requests.append(
            CallRequest(
                call[0], arguments, call_id, agent=agent, run_id=run_id, is_for_model=is_for_model
            )
        )
    if len(call_requests) > MAX_BATCH:
        raise ValueError(f"A batch has at most {MAX_BATCH:,} calls. Nothing ran.")
    return call_requests


class _Call(Hooks):
    def __init__(self, call_request: CallRequest) -> None:
        self.call_request = call_request
        self.result: Result | None = None
        self.error: BaseException | None = None
        self.is_sent = threading.Event()
        self.caller_queue: _CallerQueue | None = None
        """If set, the function is queued here to run on the caller's own thread."""
        self._cancel: Callable[[str], None] | None = None
        self._withdrawn = threading.Event()

    def sent(self, cancel: Callable[[str], None]) -> None:
        self._cancel = cancel
        self.is_sent.set()

    def withdraw(self) -> None:
        """Cancel the call from any thread, even while its own thread is busy."""
        self._withdrawn.set()
        if self._cancel and self.result is None:
            with suppress(GateUnreachable, ValueError):
                self._cancel("The call was interrupted.")

    def execute(self, execution: FunctionExecution) -> None:
        if self._withdrawn.is_set():
            execution.decline()
        elif self.caller_queue is None:
            execution.run()
        else:
            self.caller_queue.put((execution, done := threading.Event()))
            while not done.wait(_TICK):
                if self._withdrawn.is_set() and not done.is_set():
                    return execution.decline()
        return None

    def ended(self, result: Result) -> None:
        self.result = result


class Batch:
    """Runs one turn's calls in the groups that the gate plans, concurrently where it allows.

    On an interrupt, the exception gets a `results` attribute. Calls that never ran are `cancelled`.
    """

    def __init__(self, call_requests: Sequence[CallRequest], surface: Surface) -> None:
        self._surface = surface
        self._call_requests = call_requests
        self._calls: list[_Call] = []
        self._threads: list[threading.Thread] = []

    def run(self) -> list[Result]:
        try:
            for group, calls in self._groups():
                if len(calls) == 1:
                    exchange.invoke(calls[0].call_request, self._surface, calls[0])
                else:
                    self._run_on_threads(calls, group.concurrent)
        except KeyboardInterrupt as interrupt:
            self._withdraw(interrupt)
            raise
        return self._results()

    async def arun(self) -> list[Result]:
        try:
            for _, calls in self._groups():
                async with asyncio.TaskGroup() as tasks:
                    for call in calls:
                        tasks.create_task(exchange.ainvoke(call.call_request, self._surface, call))
        except (KeyboardInterrupt, asyncio.CancelledError) as interrupt:
            self._withdraw(interrupt)
            raise
        except BaseExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return self._results()

    def _groups(self) -> Iterator[tuple[Group, list[_Call]]]:
        if not self._call_requests:
            return
        requests = [request_of(call_request, self._surface) for call_request in self._call_requests]
        shared = requests[0].model_dump(include={"caller", "route", "run_id", "agent"})
        calls = tuple((each.tool, each.arguments, each.unreadable) for each in requests)
        try:
            plan = link().query(OpenBatch(**shared, calls=calls), BatchPlan)
        except GateError:
            # Each call then fails for the same cause, and says so in its result.
            plan = BatchPlan(batch_id="", groups=(Group(size=1, concurrent=False),) * len(calls))
        numbered = enumerate(self._call_requests)
        self._calls = [
            _Call(replace(call_request, batch=(plan.batch_id, n))) for n, call_request in numbered
        ]
        start = 0
        for group in plan.groups:
            yield group, self._calls[start : start + group.size]
            start += group.size

    def _run_on_threads(self, calls: list[_Call], concurrent: bool) -> None:
        caller_queue = _CallerQueue()

        def work(call: _Call) -> None:
            try:
                exchange.invoke(call.call_request, self._surface, call)
            except BaseException as error:
                call.error = error
            finally:
                call.is_sent.set()
                caller_queue.put(None)

        for call in calls:
            call.caller_queue = None if concurrent else caller_queue
            inside = contextvars.copy_context().run
            self._threads.append(threading.Thread(target=inside, args=(work, call), daemon=True))
            self._threads[-1].start()
            call.is_sent.wait()
        running = len(calls)
        while running:
            with suppress(queue.Empty):
                if (handed := caller_queue.get(timeout=_TICK)) is None:
                    running -= 1
                    continue
                try:
                    handed[0].run()
                finally:
                    handed[1].set()
        if error := next((call.error for call in calls if call.error), None):
            raise error

    def _withdraw(self, interrupt: BaseException) -> None:
        exchange.hide_traceback(interrupt)
        # Cancel in reverse order, since the end of one call lets the next begin.
        for call in reversed(self._calls):
            call.withdraw()
        deadline = time.monotonic() + _WIND_DOWN_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        with suppress(GateUnreachable):
            for call in (call for call in self._calls if not call.is_sent.is_set()):
                exchange.invoke(replace(call.call_request, withdrawn=True), self._surface, call)
        interrupt.results = self._results()  # type: ignore[attr-defined]

    def _results(self) -> list[Result]:
        calls = self._calls or map(_Call, self._call_requests)
        return [call.result or _lost(call) for call in calls]


def _lost(call: _Call) -> Result:
    was_sent = call.is_sent.is_set()
    return Result(
        call_id=call.call_request.call_id or "",
        trace_id="",
        tool=str(call.call_request.tool),
        status=Status.UNKNOWN if was_sent else Status.CANCELLED,
        error_code=ErrorCode.INTERRUPTED if was_sent else ErrorCode.CANCELLED,
        text=f"It was interrupted, and {'may still be running' if was_sent else 'nothing ran'}.",
    )
