"""Wait for a server, for as long as the call has not been cancelled."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from nbgate.core.cancellation import Cancellation
from nbgate.core.errors import ErrorCode, GateError

_TICK = 0.1


def wait_until_done(
    future: Future[Any],
    stop: Cancellation,
    clock: Callable[[], float] = time.monotonic,
    deadline: float = float("inf"),
    meanwhile: Callable[[], None] = lambda: None,
) -> bool:
    """Wait for a future, and say whether it was done before a cancellation or the deadline.

    `meanwhile` is called at every tick of the wait.
    """
    if future.done():
        return True
    woken = threading.Event()
    future.add_done_callback(lambda _: woken.set())
    with stop.calling(woken.set):
        while clock() < deadline and not woken.wait(_TICK):
            meanwhile()
    return future.done()


def cancelled(stop: Cancellation) -> GateError:
    return GateError(ErrorCode.CANCELLED, f"Cancelled, and nothing ran. {stop.reason}")


def check_cancelled(stop: Cancellation) -> None:
    if stop.reason:
        raise cancelled(stop)
