"""Get one turn from a model, within a deadline, retrying after transient errors."""

import asyncio
import json
import queue
import random
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from urllib.parse import urlsplit

from nbgate.core.cancellation import Cancellation
from nbgate.core.model import JsonObject
from nbgate.core.task_thread import TaskThread
from nbgate.core.text import duration, one_line
from nbgate.llm.route import Api, ApiRoute, route_of
from nbgate.llm.turn import (
    Cause,
    Endpoint,
    ModelError,
    Progress,
    Reasoning,
    Retrying,
    Text,
    Turn,
    Waiting,
)

_TRANSIENT = (Cause.UNREACHABLE, Cause.RATE_LIMITED, Cause.UNAVAILABLE)
_FIRST_WAIT = 0.5
_TICK = 1
_MAX_WAIT = 20
_MAX_MESSAGE = 600

_OPTIONAL = frozenset({"stream_options", "tool_choice"})
"""Fields that the library adds, and that a request can do without if a server refuses them."""
_SDKS = {Api.ANTHROPIC: "anthropic", Api.GEMINI: "google"}
_NOT_INSTALLED = "Using a model needs the agents extra. Run: pip install 'nbgate[agents]'"

_needs_responses: set[tuple[str, str]] = set()
"""The URL and name of each model that has refused tools on Chat Completions."""

_Item = Progress | Turn | Exception


def complete(
    endpoint: Endpoint,
    messages: Sequence[JsonObject],
    *,
    tools: Sequence[JsonObject] = (),
    report: Callable[[Progress], None] = lambda _: None,
    timeout: float = 600,
    waits_while_streaming: bool = False,
    retries: int = 4,
    cancellation: Cancellation | None = None,
) -> Turn:
    """Wait for a whole turn, or raise `ModelError`. `timeout` covers all attempts together.

    With `waits_while_streaming`, the timeout restarts with each piece of text that arrives.
    `report` is called on this thread. An interrupt, like a cancellation, closes the connection.
    """
    deadline, items = time.monotonic() + timeout, queue.SimpleQueue[_Item]()
    job = _Job(endpoint, *_sendable(messages, tools), items.put, deadline, retries)
    cancellation = cancellation or Cancellation()
    with cancellation.calling(lambda: items.put(_cancelled(cancellation))):
        if cancellation.cancelled:
            raise _cancelled(cancellation)
        task = TaskThread(job.run(), "nbgate-model")
        try:
            while (left := deadline - time.monotonic()) > 0:
                try:
                    item = items.get(timeout=min(left, _TICK))
                except queue.Empty:
                    item = Waiting()
                if isinstance(item, Exception):
                    raise item
                if isinstance(item, Turn):
                    return item
                if waits_while_streaming and isinstance(item, Text | Reasoning):
                    deadline = job.deadline = time.monotonic() + timeout
                report(item)
        finally:
            task.cancel()
    how = "wrote nothing for" if waits_while_streaming else "did not finish within"
    raise job.named(ModelError(Cause.TIMEOUT, f"{how} {duration(timeout)}."))


def _cancelled(cancellation: Cancellation) -> ModelError:
    return ModelError(Cause.CANCELLED, cancellation.reason or "")


def preload(endpoint: Endpoint) -> None:
    """Import the libraries for an endpoint in the background, since that takes seconds."""
    with suppress(ValueError):
        _preload(_SDKS.get(route_of(endpoint).api, "openai"))


@cache
def _preload(sdk: str) -> None:
    def load() -> None:
        with suppress(ImportError):
            import_module("nbgate.llm.request")
            import_module(f"pydantic_ai.models.{sdk}")

    threading.Thread(target=load, name="nbgate-model-import", daemon=True).start()


def _sendable(
    messages: Sequence[JsonObject], tools: Sequence[JsonObject]
) -> tuple[list[JsonObject], list[JsonObject]]:
    """Copies with no lone surrogates, as from a file name, which would fail the request."""
    text = json.dumps([list(messages), list(tools)], ensure_ascii=False)
    copied_messages, copied_tools = json.loads(text.encode(errors="replace"))
    return copied_messages, copied_tools


class _Job:
    """One request with its retries. It is async, since only a task can be cancelled mid-read."""

    def __init__(
        self,
        endpoint: Endpoint,
        messages: list[JsonObject],
        tools: list[JsonObject],
        put: Callable[[_Item], None],
        deadline: float,
        retries: int,
    ) -> None:
        self._endpoint = endpoint
        self._key = endpoint.bare_key
        self._messages, self._tools = messages, tools
        self._put = put
        self.deadline = deadline
        self._retries = retries
        self._where = _redacted_url(endpoint.url)
        if not (self._key.isascii() and self._key.isprintable()):
            raise ModelError(Cause.REFUSED, "The model's key holds a character that no key has.")
        if find_spec("pydantic_ai") is None:
            raise ModelError(Cause.NOT_INSTALLED, _NOT_INSTALLED)

    def named(self, error: ModelError) -> ModelError:
        """Prefix the error with the model and its URL, and redact the key."""
        text = f"The model {self._endpoint.model} at {self._where} {error.message}"
        for secret in (self._key, urlsplit(self._endpoint.url).password):
            text = text.replace(secret, "[key]") if secret else text
        text = one_line(text, _MAX_MESSAGE)
        return ModelError(error.cause, text, error.retry_after, error.refused_fields)

    async def run(self) -> None:
        try:
            self._put(await self._with_retries())
        except ModelError as error:
            self._put(self.named(error))
        except ImportError as error:
            message = f"{_NOT_INSTALLED} ({one_line(str(error), 200)})"
            self._put(ModelError(Cause.NOT_INSTALLED, message))
        except Exception as error:
            failure = f"could not be asked: {type(error).__name__}: {error}"
            self._put(self.named(ModelError(Cause.UNREACHABLE, failure)))

    async def _with_retries(self) -> Turn:
        from nbgate.llm import request

        endpoint, failures = self._endpoint, 0
        omitted: set[str] = set()
        while True:
            route = self._route()
            try:
                return await request.attempt(
                    endpoint, route, self._messages, self._tools, omitted, self._put
                )
            except ModelError as error:
                if refused := (error.refused_fields & _OPTIONAL).difference(endpoint.extra_params):
                    omitted |= refused
                    continue
                if route.api is Api.CHAT and _points_to_responses(error):
                    _needs_responses.add((endpoint.url, endpoint.model))
                    continue
                seconds = self._wait_after(error, failures)
                self._put(Retrying(reason=self.named(error).message, seconds=seconds))
            failures += 1
            await asyncio.sleep(seconds)

    def _route(self) -> ApiRoute:
        route = route_of(self._endpoint)
        is_moved = (self._endpoint.url, self._endpoint.model) in _needs_responses
        return route.through_responses() if is_moved and route.api is Api.CHAT else route

    def _wait_after(self, error: ModelError, failures: int) -> float:
        """Return the delay before a retry. Raises `error` if it is permanent or time is up."""
        seconds = error.retry_after
        if seconds is None:
            seconds = min(_MAX_WAIT, _FIRST_WAIT * 2**failures) * random.uniform(0.75, 1)
        late = time.monotonic() + seconds >= self.deadline
        if error.cause not in _TRANSIENT or failures >= self._retries or late:
            raise error
        return seconds


def _points_to_responses(error: ModelError) -> bool:
    """Whether OpenAI's error says that this model takes tools only on the Responses API."""
    return error.cause is Cause.REFUSED and "v1/responses" in error.message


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
