"""Run a function tool in this process, once the gate has allowed it."""

import asyncio
import inspect
import json
import traceback
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from nbgate.client.connection import Connection
from nbgate.client.functions import Function
from nbgate.core.errors import ErrorCode, GateError, GateUnreachable, ToolError
from nbgate.core.events import RunFunction
from nbgate.core.protocol import FunctionDone, PutArtifact
from nbgate.core.result import MAX_TEXT
from nbgate.core.task_thread import TaskThread
from nbgate.core.text import shortened

MAX_ARTIFACT_BYTES = 256 * 2**20
_MAX_RECORDED_VALUE = 2**20
DECLINED = FunctionDone(
    text="Cancelled, and nothing ran. The call was interrupted.", error=ErrorCode.CANCELLED
)


@dataclass(frozen=True)
class FunctionOutput:
    """Returned by a function that supplies its own result text. `value` is recorded for replay."""

    text: str
    value: object


class ToolContext:
    """The `ctx` argument of a function tool."""

    def __init__(self, connection: Connection, idempotency_key: str) -> None:
        self.idempotency_key = idempotency_key
        """The same on every attempt at this call, for services that deduplicate requests."""
        self._connection = connection
        self._cancelled = False

    @property
    def cancelled(self) -> bool:
        """Whether the call was cancelled. A long function should check this and return."""
        try:
            # While a function runs, the only message that the gate sends is a cancellation.
            self._cancelled = self._cancelled or self._connection.receive(0) is not None
        except (GateUnreachable, ValueError):
            self._cancelled = True
        return self._cancelled

    def put_artifact(
        self, name: str, data: bytes | str, mime: str = "application/octet-stream"
    ) -> None:
        """Keep bytes with the call. They are listed in `Result.artifacts`."""
        raw = data.encode() if isinstance(data, str) else bytes(data)
        if len(raw) > MAX_ARTIFACT_BYTES:
            raise ToolError(f"The artifact {name} is over {MAX_ARTIFACT_BYTES // 2**20} MiB.")
        self._connection.send(PutArtifact(name=name, mime=mime, data=raw))


class FunctionExecution:
    """Runs one call of a function tool, and reports its result or failure to the gate."""

    def __init__(
        self,
        function: Function,
        event: RunFunction,
        connection: Connection,
        show_traceback: Callable[[str], None],
    ) -> None:
        self._function = function
        self._arguments = event.arguments
        self._connection = connection
        self._context = ToolContext(connection, event.idempotency_key)
        self._show_traceback = show_traceback
        self._on_thread = False
        self._keeps_value = event.keeps_value
        self._files = ExitStack()
        self.value: Any = None

    def run(self) -> None:
        with self._reporting():
            value = self._call()
            self.value = _await_on_thread(value) if inspect.isawaitable(value) else value

    def close(self) -> None:
        """Call this once the call has ended."""
        self._files.close()

    def decline(self) -> None:
        self._connection.send(DECLINED)

    async def arun(self) -> None:
        with self._reporting():
            if inspect.iscoroutinefunction(self._function.body):
                value = self._call()
            else:
                self._on_thread = True
                value = await asyncio.to_thread(self._call)
            self.value = await value if inspect.isawaitable(value) else value

    def _call(self) -> Any:
        try:
            bound = self._function.bind(self._arguments, self._context)
        except GateError as error:
            raise _BindError(error.message) from None
        return self._function.body(*bound.args, **bound.kwargs)

    def _with_value_file(self, done: FunctionDone) -> FunctionDone:
        if not (done.has_value and self._keeps_value):
            return done
        from nbgate.values import caller_side

        file = caller_side.pack_returned(self.value)
        if file is None:
            return done
        return done.model_copy(update={"value_file": self._files.enter_context(closing(file)).path})

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        name = self._function.spec.name
        try:
            yield
            done = self._with_value_file(_success(self.value))
        except _BindError as error:
            done = _failure(str(error), ErrorCode.INVALID_ARGUMENTS)
        except ToolError as error:
            done = _failure(str(error) or f"{name} failed.", ErrorCode.TOOL_FAILED)
        except (Exception, SystemExit) as error:
            self._show_traceback(_user_traceback(error))
            text = f"{name} failed with an unexpected error. The user has been shown the details."
            done = _failure(text, ErrorCode.TOOL_FAILED)
        except BaseException:
            self._context._cancelled = True
            text = f"{name} was interrupted as it ran, and may have done part of its work."
            if self._on_thread:
                text = f"The caller stopped waiting for {name}, whose thread cannot be stopped."
            code = ErrorCode.INTERRUPTED if self._on_thread else ErrorCode.CANCELLED
            self._connection.send(_failure(text, code))
            raise
        self._connection.send(done)


class _BindError(Exception):
    """The arguments fit the schema, but not the function."""


def _failure(text: str, code: ErrorCode) -> FunctionDone:
    return FunctionDone(text=bounded(text), error=code, truncated=len(text) > MAX_TEXT)


def _success(value: object) -> FunctionDone:
    if isinstance(value, FunctionOutput):
        return _success(value.text).model_copy(update={"value": _success(value.value).value})
    text, recorded = "", None
    with suppress(TypeError, ValueError, RecursionError):
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
        recorded = json.loads(text.encode()) if len(text) <= _MAX_RECORDED_VALUE else None
    if value is None:
        text = "Done."
    elif isinstance(value, str) or not text:
        text = str(value)
    # JSON turns a tuple into a list, and a key into text.
    has_value = value is not None and (recorded is None or recorded != value)
    return FunctionDone(
        text=bounded(text), truncated=len(text) > MAX_TEXT, value=recorded, has_value=has_value
    )


def bounded(text: str) -> str:
    """The text as it is sent to the gate: cut to the limit, with no lone surrogates."""
    return shortened(text, MAX_TEXT).encode(errors="replace").decode()


def _user_traceback(error: BaseException) -> str:
    """Format the traceback without nbgate's own frames."""
    report = traceback.TracebackException.from_exception(error)
    ours = [n for n, frame in enumerate(report.stack) if frame.filename == __file__]
    del report.stack[: ours[-1] + 1]
    return "".join(report.format())


def _await_on_thread(awaitable: Awaitable[Any]) -> Any:
    async def wait() -> Any:
        return await awaitable

    return TaskThread(wait(), "nbgate-function").result()
