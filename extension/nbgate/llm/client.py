"""Get one turn from a model, within a deadline, trying again where that may help."""

import asyncio
import json
import queue
import random
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from urllib.parse import urlsplit

from nbgate.core.cancellation import Cancellation
from nbgate.core.model import JsonObject
from nbgate.core.text import one_line
from nbgate.llm.turn import Cause, Endpoint, ModelError, Progress, Retrying, Turn

_TRANSIENT = (Cause.UNREACHABLE, Cause.RATE_LIMITED, Cause.UNAVAILABLE)
_FIRST_WAIT = 0.5
_MAX_WAIT = 20
_MAX_MESSAGE = 600

_Item = Progress | Turn | Exception


def complete(
    endpoint: Endpoint,
    messages: Sequence[JsonObject],
    *,
    tools: Sequence[JsonObject] = (),
    report: Callable[[Progress], None] = lambda _: None,
    timeout: float = 600,
    retries: int = 4,
    cancellation: Cancellation | None = None,
) -> Turn:
    """Wait for a whole turn, or raise `ModelError`. `timeout` covers all attempts together.

    `report` is called on this thread. An interrupt, like a cancellation, closes the connection.
    """
    deadline, items = time.monotonic() + timeout, queue.SimpleQueue[_Item]()
    job = _Job(endpoint, _body(endpoint, messages, tools), items.put, deadline, retries)
    cancellation = cancellation or Cancellation()
    with cancellation.calling(lambda: items.put(_cancelled(cancellation))):
        if cancellation.cancelled:
            raise _cancelled(cancellation)
        stop = job.start()
        try:
            while (left := deadline - time.monotonic()) > 0:
                try:
                    item = items.get(timeout=min(left, threading.TIMEOUT_MAX))
                except queue.Empty:
                    break
                if isinstance(item, Exception):
                    raise item
                if isinstance(item, Turn):
                    return item
                report(item)
        finally:
            stop()
    raise job.named(ModelError(Cause.TIMEOUT, f"did not finish within {timeout:g} seconds."))


def _cancelled(cancellation: Cancellation) -> ModelError:
    return ModelError(Cause.CANCELLED, cancellation.reason or "")


def _body(
    endpoint: Endpoint, messages: Sequence[JsonObject], tools: Sequence[JsonObject]
) -> JsonObject:
    body = {"stream": True, "stream_options": {"include_usage": True}, **endpoint.extra_params}
    body |= {"model": endpoint.model, "messages": list(messages)}
    body |= {"tools": list(tools)} if tools else {}
    if not body["stream"]:
        del body["stream_options"]
    # Round-trip to replace lone surrogates, as from a file name, which would fail the request.
    copy: JsonObject = json.loads(json.dumps(body, ensure_ascii=False).encode(errors="replace"))
    return copy


class _Job:
    """One request, on its own thread and loop, since only a task can be cancelled mid-read."""

    def __init__(
        self,
        endpoint: Endpoint,
        body: JsonObject,
        put: Callable[[_Item], None],
        deadline: float,
        retries: int,
    ) -> None:
        self._endpoint = endpoint
        self._key = endpoint.bare_key
        self._body = body
        self._put = put
        self._deadline = deadline
        self._retries = retries
        self._where = _redacted_url(endpoint.url)
        if not (self._key.isascii() and self._key.isprintable()):
            raise ModelError(Cause.REFUSED, "The model's key holds a character that no key has.")
        if find_spec("openai") is None:
            message = "Using a model needs the agents extra. Run: pip install 'nbgate[agents]'"
            raise ModelError(Cause.NOT_INSTALLED, message)

    def start(self) -> Callable[[], None]:
        """Start the request, and return a function that cancels it."""
        loop = asyncio.new_event_loop()
        task = loop.create_task(self._work())

        def run() -> None:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([task]))

        def stop() -> None:
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(task.cancel)

        threading.Thread(target=run, name="nbgate-model", daemon=True).start()
        return stop

    def named(self, error: ModelError) -> ModelError:
        text = f"The model {self._endpoint.model} at {self._where} {error.message}"
        for secret in (self._key, urlsplit(self._endpoint.url).password):
            text = text.replace(secret, "[key]") if secret else text
        text = one_line(text, _MAX_MESSAGE)
        return ModelError(error.cause, text, error.retry_after, error.refused_fields)

    async def _work(self) -> None:
        try:
            self._put(await self._with_retries())
        except ModelError as error:
            self._put(self.named(error))
        except Exception as error:
            failure = f"could not be asked: {type(error).__name__}: {error}"
            self._put(self.named(ModelError(Cause.UNREACHABLE, failure)))

    async def _with_retries(self) -> Turn:
        from nbgate.llm import request

        failures = 0
        async with request.connect(self._endpoint, self._key) as client:
            while True:
                try:
                    return await request.attempt(client, self._body, bool(self._key), self._put)
                except ModelError as error:
                    # Some servers reject the request for token usage, so retry without it.
                    if "stream_options" in error.refused_fields:
                        del self._body["stream_options"]
                        continue
                    seconds = self._wait_after(error, failures)
                    self._put(Retrying(reason=self.named(error).message, seconds=seconds))
                failures += 1
                await asyncio.sleep(seconds)

    def _wait_after(self, error: ModelError, failures: int) -> float:
        """Return the delay before a retry. Raises `error` if it is permanent or time is up."""
        seconds = error.retry_after
        if seconds is None:
            seconds = min(_MAX_WAIT, _FIRST_WAIT * 2**failures) * random.uniform(0.75, 1)
        late = time.monotonic() + seconds >= self._deadline
        if error.cause not in _TRANSIENT or failures >= self._retries or late:
            raise error
        return seconds


def _redacted_url(url: str) -> str:
    """The URL without any password or query, which may hold a key."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    message = (
        "The model's URL must be an http:// or https:// address, as http://127.0.0.1:11434/v1."
    )
    raise ModelError(Cause.UNREACHABLE, message)
