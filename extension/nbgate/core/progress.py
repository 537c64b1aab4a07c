"""Show how far a call's slow work on files has got, and stop that work when it is cancelled.

The work counts with the functions of this module, which find the call's `Meter` in a context
variable and do nothing outside a call. Counting sends nothing: readers poll `Meter.text`.
"""

import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TypeVar

from nbgate.core.cancellation import Cancellation
from nbgate.core.collector import collecting_rarely
from nbgate.core.errors import ErrorCode, GateError

QUIET_SECONDS = 1.0
"""Work is shown once it has lasted this long. Steps that follow each other count as one."""

_GAP_SECONDS = 0.5
_MANY = 5_000
_Item = TypeVar("_Item")


class Interrupted(GateError):
    """The call was cancelled inside `interruptible`, which is before any file has changed."""

    def __init__(self, message: str = "It was interrupted before it changed the files.") -> None:
        super().__init__(ErrorCode.CANCELLED, message)


class Meter:
    """What one call is busy with. Its own thread writes it, and any thread may read it."""

    def __init__(self, cancellation: Cancellation) -> None:
        self.cancellation = cancellation
        self.step = ""
        self.counted = ""
        """What `done` and `total` count, such as `files checked`."""
        self.done = self.total = self.size = 0
        self.may_stop = False
        self.began = self.ended = 0.0
        self._until_done: ExitStack | None = None

    @property
    def text(self) -> str:
        """Such as `applying: 1,200 of 20,000 files written`. Empty unless the work is slow."""
        step, counted = self.step, self.counted
        if not step or time.monotonic() - self.began < QUIET_SECONDS:
            return ""
        if self.cancellation.cancelled:
            step = f"interrupted, but still {step}"
        facts = [f"{self.done:,} of {self.total:,} {counted}"] if counted and self.total > 1 else []
        if megabytes := self.size // 10**6:
            facts.append(f"{megabytes:,} MB")
        return f"{step}: {', '.join(facts)}" if facts else step

    @contextmanager
    def active(self) -> Iterator[None]:
        """Have this thread's work count here."""
        token = _current.set(self)
        try:
            with ExitStack() as self._until_done:
                yield
        finally:
            self._until_done = None
            _current.reset(token)

    def expect(self, total: int) -> None:
        """Prepare for work on this many files."""
        if total >= _MANY and (until_done := self._until_done):
            self._until_done = None
            until_done.enter_context(collecting_rarely())

    def check(self) -> None:
        if self.may_stop and self.cancellation.cancelled:
            raise Interrupted


_current: ContextVar[Meter] = ContextVar("meter")


def _meter() -> Meter:
    return _current.get(None) or Meter(Cancellation())


@contextmanager
def step(name: str) -> Iterator[None]:
    """Name the work in this block, such as `staging`. An enclosing step's name stays."""
    meter = _meter()
    if meter.step:
        yield
        return
    if time.monotonic() - meter.ended > _GAP_SECONDS:
        meter.began = time.monotonic()
    meter.step, meter.counted, meter.size = name, "", 0
    try:
        yield
    finally:
        meter.step, meter.ended = "", time.monotonic()


@contextmanager
def interruptible(may_stop: bool = True) -> Iterator[None]:
    """Let `each`, `advance` and `check` raise `Interrupted` in this block, or forbid that."""
    meter = _meter()
    before, meter.may_stop = meter.may_stop, may_stop
    try:
        yield
    finally:
        meter.may_stop = before


def each(items: Collection[_Item], counted: str) -> Iterator[_Item]:
    """Iterate, and count the items as `counted`, such as `files checked`."""
    meter, total = _meter(), len(items)
    meter.size = 0
    meter.expect(total)
    for done, item in enumerate(items):
        meter.check()
        meter.counted, meter.done, meter.total = counted, done, total
        yield item
    meter.counted, meter.size = "", 0


def checked(items: Iterable[_Item]) -> Iterator[_Item]:
    """As `each`, for work that is not worth a count of its own."""
    meter = _meter()
    for item in items:
        meter.check()
        yield item


def expect(total: int) -> None:
    """For work on files that does not go through `each`."""
    _meter().expect(total)


def advance(size: int) -> None:
    """Count bytes that have been read, copied or compared."""
    if meter := _current.get(None):
        meter.size += size
        meter.check()


def check() -> None:
    _meter().check()


def is_cancelled() -> bool:
    return _meter().cancellation.cancelled
