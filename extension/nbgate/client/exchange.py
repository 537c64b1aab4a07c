"""One call as its caller lives it: send it, show its events, and return its result."""

import asyncio
import sys
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from types import TracebackType
from typing import TYPE_CHECKING

from nbgate.client.execution import Execution
from nbgate.client.functions import Function
from nbgate.client.link import link
from nbgate.client.presenter import Surface
from nbgate.client.scope import current_run
from nbgate.core import events, protocol
from nbgate.core.arguments import invalid, parse_arguments
from nbgate.core.errors import ErrorCode, GateError, GateUnreachable
from nbgate.core.model import JsonObject
from nbgate.core.result import Result
from nbgate.core.text import one_line
from nbgate.core.tool import TAKES_VALUES
from nbgate.gate.interpreter import caller_at

if TYPE_CHECKING:
    from nbgate.values.parcel import Parcel

# An awaiting cell sees an interrupt only when its loop wakes.
_TICK = 0.1
_WIND_DOWN_SECONDS = 3
_MAX_HELD = 100


@dataclass(frozen=True)
class Order:
    """A call as it was given, with nothing checked yet."""

    tool: str
    arguments: object
    call_id: str | None = None
    trace_id: str | None = None
    agent: str | None = None
    display: bool = True
    inputs: Mapping[str, object] | None = None
    outputs: Sequence[str] | None = None
    function: Function | None = None
    """What this one call is judged as and runs, in place of a registered tool."""
    own: bool = False
    run_id: str | None = None
    batch: tuple[str, int] | None = None
    withdrawn: bool = False


class Hooks:
    """Lets a batch follow one of its calls."""

    def sent(self) -> None:
        """The call has its place in the cell."""

    def execute(self, execution: Execution) -> None:
        execution.run()

    def ended(self, result: Result) -> None:
        """Also when the call was interrupted, and so returns nothing."""


def invoke(order: Order, surface: Surface, hooks: Hooks | None = None) -> Result:
    claim, hooks = _Claim(order), hooks or Hooks()
    while not claim.take():
        time.sleep(_TICK)
    with closing(claim), _Exchange(order, surface, claim, hooks) as exchange:
        while exchange.result is None:
            if execution := exchange.take(exchange.connection.receive(_TICK)):
                hooks.execute(execution)
        return exchange.result


async def ainvoke(order: Order, surface: Surface, hooks: Hooks | None = None) -> Result:
    claim = _Claim(order)
    while not claim.take():
        await asyncio.sleep(_TICK)
    with closing(claim), _Exchange(order, surface, claim, hooks or Hooks()) as exchange:
        while exchange.result is None:
            if execution := exchange.take(await exchange.connection.areceive(_TICK)):
                await execution.arun()
        return exchange.result


class _Claim:
    """A call's function, whose spec the gate keeps under its name until the call is judged."""

    def __init__(self, order: Order) -> None:
        self._link = link()
        # As it is now: the name may be given to another function while the card is open.
        self.function = order.function or self._link.functions.get(str(order.tool))
        self._held = False

    def take(self) -> bool:
        self._held = self.function is not None and self._link.claim(self.function.spec)
        return self._held or self.function is None

    def close(self) -> None:
        if self._held and self.function:
            self._held = False
            self._link.release(self.function.spec)


def _main_threads_interrupt() -> object:
    """The interrupt that the main thread is handling, as seen from another thread.

    Only the main thread gets the signal, and a pool then keeps it waiting for its other threads.
    """
    main = threading.main_thread()
    if threading.current_thread() is main:
        return None
    handled: object = sys._current_exceptions().get(main.ident or 0)
    error = handled[1] if isinstance(handled, tuple) else handled  # A tuple before Python 3.12.
    return error if isinstance(error, KeyboardInterrupt) else None


def _pack(order: Order) -> "Parcel | None":
    if order.tool not in TAKES_VALUES:
        if order.inputs or order.outputs:
            raise invalid([f"only {' and '.join(sorted(TAKES_VALUES))} take inputs or outputs"])
        return None
    from nbgate.values.parcel import Parcel

    return Parcel(order.inputs or {}, order.outputs or ())


def _request(order: Order, surface: Surface) -> tuple[protocol.Invoke, "Parcel | None"]:
    arguments: JsonObject = {}
    unreadable = parcel = None
    tool, caller = one_line(str(order.tool), protocol.MAX_ID), None
    names = {"call_id": order.call_id, "trace_id": order.trace_id, "agent": order.agent}
    unfit = [key for key, value in names.items() if value is not None and not _is_name(value)]
    try:
        caller = surface.caller()
        if unfit:
            raise invalid(
                f"{key} must be 1 to {protocol.MAX_ID} printable characters" for key in unfit
            )
        if order.function is None and not order.own and link().is_an_agents(tool):
            message = f"{tool} is a guarded agent's tool, which only that agent can call."
            raise GateError(ErrorCode.NOT_EXECUTABLE, f"{message} Nothing ran.")
        arguments = parse_arguments(order.arguments)
        parcel = _pack(replace(order, tool=tool))
    except GateError as error:
        unreadable = error.message
    request = protocol.Invoke(
        caller=caller or caller_at("/", link().id),
        route=surface.route(),
        tool=tool,
        handover=parcel.handover if parcel else None,
        arguments=arguments,
        unreadable=unreadable,
        run_id=order.run_id or current_run(surface),
        batch=order.batch,
        withdrawn=order.withdrawn,
        own=order.own,
        **{key: value for key, value in names.items() if key not in unfit},
    )
    return request, parcel


def request_of(order: Order, surface: Surface) -> protocol.Invoke:
    """What would be sent, bar any values."""
    request, parcel = _request(order, surface)
    if parcel:
        parcel.close()
    return request


def _is_name(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= protocol.MAX_ID and value.isprintable()


class _Exchange:
    def __init__(self, order: Order, surface: Surface, claim: _Claim, hooks: Hooks) -> None:
        request, self._parcel = _request(order, surface)
        self._claim = claim
        self._interrupt = _main_threads_interrupt()
        self.connection = link().open(request)
        self._over = False
        self._presenter = surface.presenter(request.tool, order.display, self._cancel)
        self._asked: events.NeedsConfirmation | None = None
        self._execution: Execution | None = None
        self.result: Result | None = None
        self._hooks = hooks
        hooks.sent()

    def __enter__(self) -> "_Exchange":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        try:
            if self.result is None and not isinstance(error, GateUnreachable | GateError):
                self._wind_down()
        finally:
            self._presenter.close()
            self._over = True
            # A function may have kept its `ctx`, which uses the connection.
            if self.result is not None and self._execution is None:
                link().keep(self.connection)
            else:
                self.connection.close()
            if self._parcel:
                self._parcel.close()
        if isinstance(error, GateError):
            raise GateUnreachable(error.message) from None

    def take(self, message: protocol.FromGate | None) -> Execution | None:
        """Act on a message. If the gate says to run the function, that is the caller's to do."""
        if isinstance(message, events.Finished) and self._parcel:
            message = message.model_copy(update={"result": self._parcel.unpack(message.result)})
        if isinstance(message, events.Event):
            self._presenter.show(message)
        self._presenter.tick()
        if (interrupt := _main_threads_interrupt()) and interrupt is not self._interrupt:
            self._interrupt = interrupt
            self._cancel("The call was interrupted.")
        if isinstance(message, events.NeedsConfirmation) and message.token:
            self._asked = message
            self._prompt(message, None)
        if isinstance(message, events.AnswerRefused) and self._asked:
            self._prompt(self._asked, message.message)
        if isinstance(message, events.RunFunction):
            return self._prepare(message)
        if isinstance(message, events.Finished):
            value = {"value": self._execution.value} if self._execution else {}
            self.result = message.result.model_copy(update=value)
            self._hooks.ended(self.result)
        return None

    def _prepare(self, order: events.RunFunction) -> Execution | None:
        if order.probe and (probe := self._claim.function and self._claim.function.probe()):
            return Execution(probe, order, self.connection, self._presenter.show_traceback)
        self._claim.close()
        if self._claim.function is None or order.probe:
            text = "The tool was registered only after the call began. Nothing ran: call it again."
            self.connection.send(protocol.FunctionDone(text=text, error=ErrorCode.UNKNOWN_TOOL))
            return None
        show = self._presenter.show_traceback
        self._execution = Execution(self._claim.function, order, self.connection, show)
        return self._execution

    def _prompt(self, asked: events.NeedsConfirmation, problem: str | None) -> None:
        # A program that asks in mid-run goes on printing, which must not garble the prompt.
        held: deque[protocol.FromGate] = deque(maxlen=_MAX_HELD)

        def is_over() -> bool:
            return bool(held) and isinstance(held[-1], events.Settled | events.Finished)

        def settled() -> bool:
            while not is_over() and (message := self.connection.receive(0)) is not None:
                held.append(message)
            return is_over()

        answer = self._presenter.prompt(asked.confirmation, problem, settled)
        if answer is not None:
            self.connection.send(protocol.PromptAnswer(token=asked.token or "", answer=answer))
        elif not is_over():
            self._cancel("The user gave no answer.")
        for message in held:
            self.take(message)

    def _cancel(self, reason: str) -> None:
        if not self._over:
            self.connection.send(protocol.Cancel(reason=reason))

    def _wind_down(self) -> None:
        """After an interrupt: stop the call, and show how far it got."""
        self._cancel("The call was interrupted.")
        deadline = time.monotonic() + _WIND_DOWN_SECONDS
        with suppress(GateUnreachable, GateError, ValueError):
            while time.monotonic() < deadline:
                message = self.connection.receive(_TICK)
                if isinstance(message, events.RunFunction):
                    text = "Cancelled, and nothing ran. The call was interrupted."
                    self.connection.send(
                        protocol.FunctionDone(text=text, error=ErrorCode.CANCELLED)
                    )
                elif isinstance(message, events.Output | events.Settled | events.Finished):
                    self._presenter.show(message)
                if isinstance(message, events.Finished):
                    self._hooks.ended(message.result)
                    return
