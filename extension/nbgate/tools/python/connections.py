"""Tell the model which of its database connections were closed, and that it must reconnect."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from nbgate.tools.formatting import listed
from nbgate.tools.python.messages import WorkerDone


class ClosedConnections:
    """Remembers which connections one worker has closed, and words that for the model."""

    def __init__(self) -> None:
        self._ever: dict[str, None] = {}

    def after(self, done: WorkerDone | None, name: Callable[[Path], str]) -> str:
        if done is None:
            return ""

        def names(paths: Iterable[str]) -> str:
            return listed([name(Path(path)) for path in dict.fromkeys(paths)])

        said = []
        if outdated := [path for path in done.closed if path in done.outdated]:
            said.append(
                f"The connection to {names(outdated)} was closed before the code ran, because the "
                "database has changed since it was opened."
            )
        if others := done.closed[len(outdated) :]:
            said.append(f"The connection to {names(others)} was closed when the call ended.")
        if done.rolled_back:
            said.append(f"What was not committed to {names(done.rolled_back)} was rolled back.")
        # Libraries word this error differently, but every message contains "closed".
        if not said and self._ever and "closed" in (done.failure or "").lower():
            said.append(f"Earlier calls closed the connections to {names(self._ever)}.")
        self._ever |= dict.fromkeys(done.closed)
        return " ".join([*said, "Reconnect to use it again."]) if said else ""


def overtaken(databases: Collection[str], name: Callable[[Path], str]) -> str:
    """Warn of databases that a call changed while an earlier connection had its own copy open."""
    if not databases:
        return ""
    return (
        f"A connection to {listed([name(Path(path)) for path in databases])} from an earlier "
        "call did NOT see this call's change. If the code read through it afterwards, read again."
    )
