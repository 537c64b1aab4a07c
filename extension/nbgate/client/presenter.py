"""The interfaces through which the client shows calls, in a notebook or a terminal."""

from collections.abc import Callable
from typing import Protocol

from nbgate.core.call import Caller, Route
from nbgate.core.confirmation import Answer, Confirmation
from nbgate.core.events import Event


class Presenter(Protocol):
    """Shows one call."""

    def show(self, event: Event) -> None: ...

    def tick(self) -> None:
        """Called at least ten times a second while the call lasts."""

    def show_traceback(self, text: str) -> None:
        """Show a traceback to the user. The model is told only that the tool failed."""

    def prompt(
        self, confirmation: Confirmation, problem: str | None, settled: Callable[[], bool]
    ) -> Answer | None:
        """Ask by text. None cancels. `problem` is why the last answer was refused."""

    def close(self) -> None:
        """The call is over, whether or not it finished."""


class Surface(Protocol):
    """Where calls are made and shown: a notebook or a terminal."""

    def caller(self) -> Caller: ...

    def run_id(self) -> str: ...

    def route(self) -> Route: ...

    def presenter(self, tool: str, display: bool, cancel: Callable[[str], None]) -> Presenter: ...
