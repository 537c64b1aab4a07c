"""The life of a call, as one transition table."""

from nbgate.core.model import TextEnum


class Status(TextEnum):
    """Where a call is in its lifecycle."""

    RECEIVED = "received"
    WAITING = "waiting"
    RUNNING = "running"
    OK = "ok"
    ERROR = "error"
    DENIED = "denied"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"

    @property
    def final(self) -> bool:
        return self not in _NEXT


_REFUSED = {Status.ERROR, Status.DENIED, Status.CANCELLED}

_NEXT: dict[Status, set[Status]] = {
    # Only a call that ran, or is replayed as if it did, can be `ok`. One that waited can expire.
    Status.RECEIVED: {Status.WAITING, Status.RUNNING, Status.UNKNOWN, *_REFUSED},
    # A call waits again after an edit, or when its file changed under the card. It is `unknown`
    # if its gate died while it waited in mid-run.
    Status.WAITING: {Status.WAITING, Status.RUNNING, Status.EXPIRED, Status.UNKNOWN, *_REFUSED},
    # A running tool can ask a question, and starts over if its file changed before the write.
    Status.RUNNING: {Status.WAITING, Status.RUNNING, Status.OK, Status.UNKNOWN, *_REFUSED},
}


def advance(current: Status, following: Status) -> Status:
    """Return `following`, or raise if no call may go there from `current`."""
    if following not in _NEXT.get(current, ()):
        raise RuntimeError(f"a call cannot go from {current} to {following}")
    return following
