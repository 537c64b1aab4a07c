"""A call as a stream of events. The cell, SSE and the terminal are renderings of it."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from nbgate.core.confirmation import Confirmation
from nbgate.core.enums import Risk, Stream
from nbgate.core.exhibit import Exhibit
from nbgate.core.model import Frozen, JsonObject
from nbgate.core.result import Result
from nbgate.core.review import Opinion


class Notice(Frozen):
    """Something about the policy files that every cell should say."""

    type: Literal["notice"] = "notice"
    text: str
    severe: bool


class Decided(Frozen):
    """Policy has judged the call."""

    type: Literal["decided"] = "decided"
    summary: str
    risk: Risk


class NeedsConfirmation(Frozen):
    """The call waits for an answer."""

    type: Literal["needs_confirmation"] = "needs_confirmation"
    confirmation: Confirmation
    page: str | None
    """The path of the card's own page on the Jupyter server, if the cell is to show a card."""
    token: str | None
    """For a text prompt: it answers this confirmation alone, once."""


class Reviewed(Frozen):
    """The review of a confirmation has begun, got further or ended."""

    type: Literal["reviewed"] = "reviewed"
    confirmation_id: str
    opinion: Opinion


class Seen(Frozen):
    """A card has fetched the confirmation, so its display was not dropped on the way."""

    type: Literal["seen"] = "seen"


class AnswerRefused(Frozen):
    """The text prompt's answer was not valid, and the confirmation still waits."""

    type: Literal["answer_refused"] = "answer_refused"
    message: str


class Settled(Frozen):
    """A confirmation was answered, expired or was cancelled."""

    type: Literal["settled"] = "settled"
    confirmation: Confirmation


class Started(Frozen):
    """The tool has begun to run."""

    type: Literal["started"] = "started"


class Progress(Frozen):
    """How far slow work on files has got. It is repeated while that lasts, and is not kept."""

    type: Literal["progress"] = "progress"
    text: str
    """Empty once the work is over."""


class Output(Frozen):
    """A chunk of a program's output."""

    type: Literal["output"] = "output"
    stream: Stream
    data: bytes
    skipped: int = 0
    """How many bytes before these the reader missed by falling behind."""


class Shown(Frozen):
    """A plot or table to display."""

    type: Literal["shown"] = "shown"
    exhibit: Exhibit = Field(discriminator="kind")


class RunFunction(Frozen):
    """The call may go ahead, and its tool is a function in the caller's process."""

    type: Literal["run_function"] = "run_function"
    arguments: JsonObject
    idempotency_key: str
    probe: bool = False
    """Run its `reconcile` instead, about an earlier call with these arguments and this key."""
    keeps_value: bool = False
    """Whether the call can be replayed, so that its return value is needed in full."""


class Cancelling(Frozen):
    """The running function should stop if it can."""

    type: Literal["cancelling"] = "cancelling"


class Finished(Frozen):
    """The last event of a call: its result, and what only a person is shown."""

    type: Literal["finished"] = "finished"
    result: Result
    screen: str = ""
    """The head and tail of both streams as they came, with their colours."""
    own_text: str = ""
    """The result's text with its private values, if it has placeholders for them."""
    lines: int = 0
    """How many lines of output there were in all."""
    diff: str = ""
    """The result's diff as it may be saved in a notebook, with no row of a table."""
    ran_at: datetime | None = None
    """For a result from the journal, when the call really ran."""
    undo_hint: str = ""
    """How the person can undo the changes, or apply those that were not."""
    undo_key: str = ""
    """The call's key in the journal, if its changes can be undone."""
    notes: tuple[str, ...] = ()
    """What the person should know of a call even if it went well, such as a job that was killed."""


Event = (
    Notice
    | Decided
    | NeedsConfirmation
    | Reviewed
    | Seen
    | AnswerRefused
    | Settled
    | Started
    | Progress
    | Output
    | Shown
    | RunFunction
    | Cancelling
    | Finished
)
