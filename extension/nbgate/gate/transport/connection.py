"""One client's socket connection, from its handshake to its end."""

import asyncio
import json
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from pydantic import ValidationError
from pydantic_core import from_json

from nbgate.core import protocol
from nbgate.core.arguments import MAX_FIELDS
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.events import AnswerRefused
from nbgate.core.json_limits import is_crowded
from nbgate.core.model import Frozen
from nbgate.gate.call.job import Job
from nbgate.gate.gate import Gate
from nbgate.gate.transport import queries
from nbgate.gate.transport.event_relay import EventRelay, FrameWriter

_MAX_HELLO = 4_096
_GONE = (asyncio.IncompleteReadError, ConnectionError)
_TOO_MANY_FIELDS = (
    f"more than {MAX_FIELDS:,} of its fields are unknown or wrong. Install the same version of "
    "nbgate for the server and the kernel"
)
_PROMPT = {"route": "prompt", "by": ""}


class ClientConnection:
    """Authenticates a client, then serves its calls and queries."""

    def __init__(
        self, gate: Gate, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, detaches: bool
    ) -> None:
        self._detaches = detaches
        self._gate = gate
        self._reader = reader
        self._writer = writer

    async def serve(self, identify: Callable[[str], str | None]) -> None:
        try:
            await self._serve(await self._shake_hands(identify))
        except _GONE:
            pass
        except GateError as error:
            self._refuse(error)
        except Exception:
            self._gate.services.log.exception("Internal error on a client connection")
            self._refuse(
                GateError(ErrorCode.INTERNAL, "nbgate had an internal error. See its log.")
            )
        finally:
            self._writer.close()

    async def _shake_hands(self, identify: Callable[[str], str | None]) -> str:
        try:
            hello = protocol.Hello.model_validate_json(await self._frame(_MAX_HELLO))
        except ValidationError:
            raise _malformed("it did not open with a hello") from None
        if hello.protocol != protocol.VERSION:
            raise GateError(
                ErrorCode.CONFLICT,
                f"The server's nbgate speaks protocol {protocol.VERSION}, and this kernel's speaks "
                f"{hello.protocol}. Install the same version of nbgate in both environments.",
            )
        kernel = identify(hello.token)
        if kernel is None:
            message = "The gate does not know this kernel's credential. Restart the kernel."
            raise GateError(ErrorCode.PERMISSION_DENIED, message)
        return kernel

    async def _serve(self, kernel: str) -> None:
        """Serve one request after another, and pass on what is said about the latest call."""
        job: Job | None = None
        relay: EventRelay | None = None
        outlet = FrameWriter(self._writer)
        try:
            while True:
                message = await self._receive()
                if isinstance(message, protocol.Invoke):
                    if job is not None and not job.feed.finished:
                        raise _malformed("a call came before the last one had ended")
                    if relay is not None:
                        relay.cancel()
                    job = self._gate.submit(message, kernel)
                    relay = EventRelay(job.feed, outlet, self._gate.services.log)
                elif isinstance(message, protocol.Attach):
                    await self._serve_registrations(message.caller_id)
                elif isinstance(message, protocol.Query):
                    value = await _off_loop(queries.answer, self._gate, message)
                    await self._send(protocol.Reply(value=value))
                elif job is not None:
                    await self._forward_to_job(job, message)
        finally:
            outlet.close()
            if job is not None and relay is not None:
                relay.cancel()
                job.abandon("The kernel or script that made the call went away.")

    async def _serve_registrations(self, caller_id: str) -> None:
        try:
            await self._send(protocol.Reply())
            while isinstance(message := await self._receive(), protocol.Register):
                self._gate.services.catalog.register(caller_id, message.spec)
                await self._send(protocol.Reply())
        except _GONE:
            if self._detaches:
                await _off_loop(self._gate.detach, caller_id)
            raise

    async def _forward_to_job(self, job: Job, message: protocol.FromClient) -> None:
        if isinstance(message, protocol.Cancel):
            job.cancel(message.reason)
        elif isinstance(message, protocol.PromptAnswer):
            await _off_loop(self._answer, job, message)
        elif isinstance(message, protocol.FunctionDone | protocol.PutArtifact):
            job.replies.put(message)

    def _answer(self, job: Job, message: protocol.PromptAnswer) -> None:
        confirmation_id = job.prompts.get(message.token)
        if confirmation_id is None:
            return  # It was settled while the person typed, and the feed says how.
        try:
            self._gate.answer(confirmation_id, message.answer.model_copy(update=_PROMPT))
        except GateError as error:
            if error.code is not ErrorCode.CONFLICT:
                job.feed.put(AnswerRefused(message=error.message))

    async def _frame(self, limit: int) -> bytes:
        (size,) = protocol.HEADER.unpack(await self._reader.readexactly(protocol.HEADER.size))
        if size > limit:
            raise _malformed(f"a frame of {size:,} bytes is over the limit of {limit:,}")
        return await self._reader.readexactly(size)

    async def _receive(self) -> protocol.FromClient:
        frame = await self._frame(protocol.MAX_FRAME)
        _check_size(frame)
        try:
            return protocol.from_client().validate_json(frame)
        except ValidationError as error:
            if error.error_count() > MAX_FIELDS:
                raise _malformed(_TOO_MANY_FIELDS) from None
            first = error.errors(include_input=False)[0]
            raise _malformed(f"{json.dumps(first['loc'])}: {first['msg']}") from None

    async def _send(self, message: Frozen) -> None:
        self._writer.write(protocol.frame(message))
        await self._writer.drain()

    def _refuse(self, error: GateError) -> None:
        self._writer.write(protocol.frame(protocol.Refusal(code=error.code, message=error.message)))


async def _off_loop(work: Callable[..., object], *arguments: object) -> object:
    """Not `asyncio.to_thread`, whose few workers slow queries could all take up."""
    outcome: Future[object] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work(*arguments))
            except Exception as error:
                outcome.set_exception(error)

    threading.Thread(target=run, name="nbgate-query", daemon=True).start()
    return await asyncio.wrap_future(outcome)


def _check_size(frame: bytes) -> None:
    """Validation holds the GIL, and takes seconds to complain of a million fields."""
    if is_crowded(frame, protocol.MAX_FRAME_VALUES):
        raise _malformed(
            f"it holds more than {protocol.MAX_FRAME_VALUES:,} values. Send fewer calls in a "
            "batch, or pass the data as a file"
        )
    with suppress(ValueError):  # Validation says where.
        fields = from_json(frame) if frame.count(b":") > MAX_FIELDS else None
        if isinstance(fields, dict) and len(fields) > MAX_FIELDS:
            raise _malformed(_TOO_MANY_FIELDS)


def _malformed(why: str) -> GateError:
    return GateError(ErrorCode.INVALID_ARGUMENTS, f"The gate cannot read the request: {why}.")
