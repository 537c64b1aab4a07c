"""One line of the doctor's report."""

from nbgate.core.model import Frozen, TextEnum


class Health(TextEnum):
    """How a check came out."""

    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


class Check(Frozen):
    """The result of one of `doctor`'s checks."""

    name: str
    health: Health
    detail: str
    """What was found and, if it is not ok, what to do about it."""
