"""What a program that is paused at a write waits to hear."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum


class Operation(StrEnum):
    CREATE = "create"
    """A new file, pipe or socket."""
    MAKE_FOLDER = "make_folder"
    MAKE_LINK = "make_link"
    CHANGE = "change"
    """The content of an existing file is about to become writable, or to get a second name."""
    MODE = "mode"
    DATE = "date"
    METADATA = "metadata"
    """Its group or extended attributes."""
    REMOVE = "remove"
    MOVE = "move"
    EXCHANGE = "exchange"


@dataclass(frozen=True)
class Write:
    """Paths are resolved, but for their last part. At least one lies in a paused place."""

    operation: Operation
    path: str
    target: str | None = None
    """Where a move or an exchange leads."""
    mode: int = 0
    """For `CREATE` and `MODE`, the permission bits that were asked for."""
    exclusive: bool = False
    """For `CREATE`, whether it would have failed had the name been taken."""
    locked: bool = False
    """For `CHANGE`, whether the program locks the file, as a database engine does."""
    appends: bool = False
    """For `CHANGE`, whether the file is open for appending."""


class WriteReply(StrEnum):
    GO = "go"
    REFUSE = "refuse"
    """The call fails with `EACCES`."""
    PRETEND = "pretend"
    """The call succeeds and does nothing. Only for `MODE`, `DATE`, `METADATA` and `MOVE`."""


OnWrite = Callable[[Write], WriteReply]
"""Called on a thread of its own, for one write at a time. It may take hours."""
