"""What became of a call."""

from typing import Any, Literal

from pydantic import Field

from nbgate.core.enums import Decider
from nbgate.core.errors import ErrorCode
from nbgate.core.lifecycle import Status
from nbgate.core.model import Frozen, JsonObject, TextEnum

MAX_TEXT = 30_000
"""The most characters of a tool's output that a model is given at once."""

NO_OUTPUT = "(no output)"


class ChangeKind(TextEnum):
    ADDED = "added"
    MODIFIED = "modified"
    DELETED = "deleted"


class Change(Frozen):
    path: str
    """Relative to the workspace, or absolute if outside it."""
    kind: ChangeKind


class Artifact(Frozen):
    """Bytes that a call left in the store."""

    sha256: str
    name: str
    mime: str
    size: int
    path: str
    """The file that holds them, on the gate's machine."""


class Result(Frozen):
    """The outcome of a call. Give `text` to the model, whatever the status."""

    call_id: str
    trace_id: str
    tool: str
    status: Status
    text: str
    error_code: ErrorCode | None = None
    decider: Decider | None = None
    reason: str = ""
    arguments: JsonObject = Field(default_factory=dict)
    stdout: str = ""
    stderr: str = ""
    exit_code: int | None = None
    timeout: bool = False
    truncated: bool = False
    duration_ms: float = 0.0
    value: Any = None
    changes: list[Change] = Field(default_factory=list)
    diff: str = ""
    artifacts: list[Artifact] = Field(default_factory=list)
    trust: Literal["trusted", "untrusted"] = "trusted"
    replayed: bool = False

    @property
    def ok(self) -> bool:
        return self.status is Status.OK

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Result {self.status}: {self.tool}, call {self.call_id}>"
