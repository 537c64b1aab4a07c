"""The caller's side of one call: send it, show its events, and return its result."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from types import TracebackType

from nbgate.client.call_request import CallRequest, prepare
from nbgate.client.execution import DECLINED, FunctionExecution
from nbgate.client.kernel_variables import VariableAccess
from nbgate.client.link import link
from nbgate.client.presenter import Surface
from nbgate.core import events, protocol
from nbgate.core.errors import ErrorCode, GateError, GateUnreachable
from nbgate.core.result import Result

# An awaiting cell notices an interrupt only when its event loop wakes.
_TICK = 0.1
_WIND_DOWN_SECONDS = 3
_MAX_HELD = 100


class Hooks:
    """Callbacks through which a batch tracks one of its calls."""

    def sent(self, cancel: Callable[[str], None]) -> None:
        """Called once the call is sent and displayed. Any thread may then call `cancel`."""

    def execute(self, execution: FunctionExecution) -> None:
        execution.run()

    def ended(self, result: Result) -> None:
        """Called with the result, even if the call was interrupted and so returns nothing."""


def invoke(call_request: CallRequest, surface: Surface, hooks: Hooks | None = None) -> Result:
    hooks = hooks or Hooks()
    with _Exchange(call_request, surface, hooks) as exchange:
        while exchange.result is None:
            if execution := exchange.take(exchange.connection.receive(_TICK)):
                hooks.execute(execution)
        return exchange.result


async def ainvoke(
    call_request: CallRequest, surface: Surface, hooks: Hooks | None = None
) -> Result:
    with _Exchange(call_request, surface, hooks or Hooks()) as exchange:
        while exchange.result is None:
            if execution := exchange.take(await exchange.connection.areceive(_TICK)):
                await execution.arun()
        return exchange.result


def hide_traceback(interrupt: BaseException) -> None:
    """Have IPython show one line, since the frames of a wait for the gate tell a user nothing."""
    interrupt._render_traceback_ = _interrupted  # type: ignore[attr-defined]


def _interrupted() -> list[str]:
    return ["Interrupted."]


def _main_threads_interrupt() -> object:
    """From another thread, get the `KeyboardInterrupt` that the main thread is handling, if any.

    Only the main thread gets the signal, and a thread pool then makes it wait for the others.
    """
    main = threading.main_thread()
    if threading.current_thread() is main:
        return None
    handled: object = sys._current_exceptions().get(main.ident or 0)
    error = handled[1] if isinstance(handled, tuple) else handled  # A tuple before Python 3.12.
    return error if isinstance(error, KeyboardInterrupt) else None


class _Exchange:
    def __init__(self, call_request: CallRequest, surface: Surface, hooks: Hooks) -> None:
        # Look it up now, since the name may be registered again while the call awaits approval.
        registered = None if call_request.own else link().functions.get(str(call_request.tool))
        self._function = call_request.function or registered
        if call_request.function:
            link().agent_tools.add(call_request.function.spec.name)
        self._needs_value = call_request.pack is not None or not call_request.is_for_model
        self._variables = None if self._function else VariableAccess(call_request)
        if self._variables:
            call_request = self._variables.request()
        request, self._values = prepare(replace(call_request, function=self._function), surface)
        self._is_interrupted = False
        self._interrupt = _main_threads_interrupt()
        self.connection = link().open(request)
        self._over = False
        self._presenter = surface.presenter(request.tool, call_request.display, self._cancel)
        self._asked: events.NeedsConfirmation | None = None
        self._execution: FunctionExecution | None = None
        self.result: Result | None = None
        self._hooks = hooks
        hooks.sent(self._cancel)

    def __enter__(self) -> "_Exchange":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if isinstance(error, KeyboardInterrupt):
            hide_traceback(error)
        try:
            if self.result is None and not isinstance(error, GateUnreachable | GateError):
                self._wind_down()
        finally:
            self._presenter.close()
            self._over = True
            # A function may have kept its `ctx`, which uses the connection.
            if self.result is not None and self._execution is None:
                link().release(self.connection)
            else:
                self.connection.close()
            if self._values:
                self._values.close()
            if self._execution:
                self._execution.close()
        if isinstance(error, GateError):
            raise GateUnreachable(error.message) from None

    def take(self, message: protocol.FromGate | None) -> FunctionExecution | None:
        """Handle a message. Returns something only if the caller must now run its function."""
        if isinstance(message, events.Finished):
            message = message.model_copy(update={"result": self._with_value(message.result)})
        if isinstance(message, events.Event):
            self._presenter.show(message)
        self._presenter.tick()
        self._cancel_if_interrupted()
        if isinstance(message, events.NeedsConfirmation) and message.token:
            self._asked = message
            self._prompt(message, None)
        if isinstance(message, events.AnswerRefused) and self._asked:
            self._prompt(self._asked, message.message)
        if isinstance(message, events.RunFunction):
            return self._prepare(message)
        if isinstance(message, events.Finished):
            value = {"value": self._execution.value} if self._execution else {}
            result = message.result.model_copy(update=value)
            self.result = self._variables.finish(result) if self._variables else result
            self._hooks.ended(self.result)
        return None

    def _with_value(self, result: Result) -> Result:
        if self._values:
            is_needless = result.replayed and not self._needs_value
            return result if is_needless else self._values.unpack(result)
        if result.details.has_value and self._needs_value and self._execution is None:
            from nbgate.values import caller_side

            return caller_side.unpack_returned(result)
        return result

    def _cancel_if_interrupted(self) -> bool:
        """Cancel the call if the main thread was interrupted since it began, and say if so."""
        if (interrupt := _main_threads_interrupt()) and interrupt is not self._interrupt:
            self._interrupt, self._is_interrupted = interrupt, True
            self._cancel("The call was interrupted.")
        return self._is_interrupted

    def _prepare(self, event: events.RunFunction) -> FunctionExecution | None:
        if event.probe and (probe := self._function and self._function.probe()):
            return FunctionExecution(probe, event, self.connection, self._presenter.show_traceback)
        if self._function is None or event.probe:
            text = "The tool was registered only after the call began. Nothing ran: call it again."
            self.connection.send(protocol.FunctionDone(text=text, error=ErrorCode.UNKNOWN_TOOL))
            return None
        show = self._presenter.show_traceback
        self._execution = FunctionExecution(self._function, event, self.connection, show)
        return self._execution

    def _prompt(self, asked: events.NeedsConfirmation, problem: str | None) -> None:
        # Buffer events during the prompt, so that a running program's output cannot garble it.
        held: deque[protocol.FromGate] = deque(maxlen=_MAX_HELD)

        def is_over() -> bool:
            return bool(held) and isinstance(held[-1], events.Settled | events.Finished)

        def settled() -> bool:
            while not is_over() and (message := self.connection.receive(0)) is not None:
                held.append(message)
            return is_over() or self._cancel_if_interrupted()

        answer = self._presenter.prompt(asked.confirmation, problem, settled)
        if self._cancel_if_interrupted():
            pass  # A pool thread stays blocked in `input`, so ignore an answer typed after that.
        elif answer is not None:
            self.connection.send(protocol.PromptAnswer(token=asked.token or "", answer=answer))
        elif not is_over():
            self._cancel("The user gave no answer.")
        for message in held:
            self.take(message)

    def _cancel(self, reason: str) -> None:
        if not self._over:
            self.connection.send(protocol.Cancel(reason=reason))

    def _wind_down(self) -> None:
        """After an interrupt: stop the call, and show how far it got.

        Work on files is awaited, to say how it left them. A second interrupt ends that wait.
        """
        self._cancel("The call was interrupted.")
        deadline = time.monotonic() + _WIND_DOWN_SECONDS
        with suppress(GateUnreachable, GateError, ValueError):
            while time.monotonic() < deadline:
                message = self.connection.receive(_TICK)
                if isinstance(message, events.RunFunction):
                    self.connection.send(DECLINED)
                elif isinstance(message, events.Progress):
                    self._presenter.show(message)
                    deadline = time.monotonic() + _WIND_DOWN_SECONDS
                elif isinstance(message, events.Output | events.Settled | events.Finished):
                    self._presenter.show(message)
                if isinstance(message, events.Finished):
                    self._hooks.ended(message.result)
                    return
