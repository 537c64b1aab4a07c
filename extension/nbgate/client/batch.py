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
from nbgate.client.execution import Execution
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


def orders_of(calls: Sequence[Any], run_id: str, agent: str | None) -> list[CallRequest]:
    """A mistake in the form is the program's, so it raises before anything runs."""
    if isinstance(calls, str | bytes | Mapping):
        raise TypeError(f"A batch is a list of calls. {_FORM}")
    orders = []
    for call in calls:
        if not isinstance(call, tuple | list) or not 1 <= len(call) <= 3:
            raise TypeError(f"{_FORM} This one is {call!r:.200}. Nothing ran.")
        arguments, call_id = (*call[1:], None, None)[:2]
        orders.append(CallRequest(call[0], arguments, call_id, agent=agent, run_id=run_id))
    if len(orders) > MAX_BATCH:
        raise ValueError(f"A batch has at most {MAX_BATCH:,} calls. Nothing ran.")
    return orders


class _Call(Hooks):
    def __init__(self, order: CallRequest) -> None:
        self.order = order
        self.result: Result | None = None
        self.error: BaseException | None = None
        self.is_sent = threading.Event()
        self.home: queue.SimpleQueue[tuple[Execution, threading.Event] | None] | None = None
        """Where its function goes to be run on the caller's own thread."""
        self._cancel: Callable[[str], None] | None = None
        self._withdrawn = threading.Event()

    def sent(self, cancel: Callable[[str], None]) -> None:
        self._cancel = cancel
        self.is_sent.set()

    def withdraw(self) -> None:
        """Its own thread may be busy with its function, or be waiting for the caller's."""
        self._withdrawn.set()
        if self._cancel and self.result is None:
            with suppress(GateUnreachable, ValueError):
                self._cancel("The call was interrupted.")

    def execute(self, execution: Execution) -> None:
        if self._withdrawn.is_set():
            execution.decline()
        elif self.home is None:
            execution.run()
        else:
            self.home.put((execution, done := threading.Event()))
            while not done.wait(_TICK):
                if self._withdrawn.is_set() and not done.is_set():
                    return execution.decline()
        return None

    def ended(self, result: Result) -> None:
        self.result = result


class Batch:
    """If it is interrupted, the exception has the `results`. What never ran is `cancelled`."""

    def __init__(self, orders: Sequence[CallRequest], surface: Surface) -> None:
        self._surface = surface
        self._orders = orders
        self._calls: list[_Call] = []
        self._threads: list[threading.Thread] = []

    def run(self) -> list[Result]:
        try:
            for group, calls in self._groups():
                if len(calls) == 1:
                    exchange.invoke(calls[0].order, self._surface, calls[0])
                else:
                    self._together(calls, group.concurrent)
        except KeyboardInterrupt as interrupt:
            self._withdraw(interrupt)
            raise
        return self._results()

    async def arun(self) -> list[Result]:
        try:
            for _, calls in self._groups():
                async with asyncio.TaskGroup() as tasks:
                    for call in calls:
                        tasks.create_task(exchange.ainvoke(call.order, self._surface, call))
        except (KeyboardInterrupt, asyncio.CancelledError) as interrupt:
            self._withdraw(interrupt)
            raise
        except BaseExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return self._results()

    def _groups(self) -> Iterator[tuple[Group, list[_Call]]]:
        if not self._orders:
            return
        requests = [request_of(order, self._surface) for order in self._orders]
        shared = requests[0].model_dump(include={"caller", "route", "run_id", "agent"})
        calls = tuple((each.tool, each.arguments, each.unreadable) for each in requests)
        try:
            plan = link().query(OpenBatch(**shared, calls=calls), BatchPlan)
        except GateError:
            # Each call then fails for the same cause, and says so in its result.
            plan = BatchPlan(batch_id="", groups=(Group(size=1, concurrent=False),) * len(calls))
        numbered = enumerate(self._orders)
        self._calls = [_Call(replace(order, batch=(plan.batch_id, n))) for n, order in numbered]
        start = 0
        for group in plan.groups:
            yield group, self._calls[start : start + group.size]
            start += group.size

    def _together(self, calls: list[_Call], concurrent: bool) -> None:
        home: queue.SimpleQueue[tuple[Execution, threading.Event] | None] = queue.SimpleQueue()

        def work(call: _Call) -> None:
            try:
                exchange.invoke(call.order, self._surface, call)
            except BaseException as error:
                call.error = error
            finally:
                call.is_sent.set()
                home.put(None)

        for call in calls:
            call.home = None if concurrent else home
            inside = contextvars.copy_context().run
            self._threads.append(threading.Thread(target=inside, args=(work, call), daemon=True))
            self._threads[-1].start()
            call.is_sent.wait()
        running = len(calls)
        while running:
            with suppress(queue.Empty):
                if (handed := home.get(timeout=_TICK)) is None:
                    running -= 1
                    continue
                try:
                    handed[0].run()
                finally:
                    handed[1].set()
        if error := next((call.error for call in calls if call.error), None):
            raise error

    def _withdraw(self, interrupt: BaseException) -> None:
        # The last first, since the end of one lets the next begin.
        for call in reversed(self._calls):
            call.withdraw()
        deadline = time.monotonic() + _WIND_DOWN_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        with suppress(GateUnreachable):
            for call in (call for call in self._calls if not call.is_sent.is_set()):
                exchange.invoke(replace(call.order, withdrawn=True), self._surface, call)
        interrupt.results = self._results()  # type: ignore[attr-defined]

    def _results(self) -> list[Result]:
        calls = self._calls or map(_Call, self._orders)
        return [call.result or _lost(call) for call in calls]


def _lost(call: _Call) -> Result:
    was_sent = call.is_sent.is_set()
    return Result(
        call_id=call.order.call_id or "",
        trace_id="",
        tool=str(call.order.tool),
        status=Status.UNKNOWN if was_sent else Status.CANCELLED,
        error_code=ErrorCode.INTERRUPTED if was_sent else ErrorCode.CANCELLED,
        text=f"It was interrupted, and {'may still be running' if was_sent else 'nothing ran'}.",
    )
