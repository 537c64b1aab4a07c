"""One line of the doctor's report."""

from nbgate.core.model import Frozen, TextEnum


class Health(TextEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


class Check(Frozen):
    name: str
    health: Health
    detail: str
    """What was found and, if it is not ok, what to do about it."""
