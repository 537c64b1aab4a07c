"""What `%%agent` asks of the gate, besides its calls."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from nbgate.core.call import Caller
from nbgate.core.model import Frozen, JsonObject


class GetModel(Frozen):
    """Returns `[model]`, with its variables filled in."""

    type: Literal["get_model"] = "get_model"
    caller: Caller


class FindOverruled(Frozen):
    """Returns, by id, what a model is told of each of these calls whose rejection was overruled."""

    type: Literal["find_overruled"] = "find_overruled"
    call_ids: tuple[str, ...]


class _InRun(Frozen):
    caller: Caller
    run_id: str


class JoinRun(_InRun):
    """Returns the run's `RunSettings` as they were, and then makes `intent` its intent."""

    type: Literal["join_run"] = "join_run"
    intent: str | None
    after: tuple[str, ...] = ()
    """The runs of the conversation's earlier cells, which this one goes on from."""


class TurnKey(Frozen):
    """Identifies one request to the model, so that a replay can find the recorded reply."""

    whole: str
    """A digest of the whole request to the model."""
    outline: str
    """The same without the output of the calls that ran, nbgate's prompt and its own tools."""


class RecallTurn(_InRun):
    """Returns `Recalled`."""

    type: Literal["recall_turn"] = "recall_turn"
    key: TurnKey


class Recalled(Frozen):
    """The model's recorded reply for a `TurnKey`, if there is one."""

    turn: JsonObject | None = None
    said_at: datetime | None = None
    over: str | None = None
    """Why the run takes no more calls."""


class KeepTurn(_InRun):
    """Records the model's reply, for a later replay."""

    type: Literal["keep_turn"] = "keep_turn"
    key: TurnKey
    turn: JsonObject = Field(repr=False)


class Correction(Frozen):
    """The reason with which the user rejected a draft, and the message that told the model."""

    reason: str
    message: str


class RecallCorrections(_InRun):
    """Returns each `Correction` that a request has had in this named run, oldest first."""

    type: Literal["recall_corrections"] = "recall_corrections"
    request: str
    """A digest of the user's request."""


class KeepCorrection(_InRun):
    """Records a correction, for when the same request is made again."""

    type: Literal["keep_correction"] = "keep_correction"
    request: str
    correction: Correction = Field(repr=False)


ChatQuery = (
    GetModel | FindOverruled | JoinRun | RecallTurn | KeepTurn | RecallCorrections | KeepCorrection
)
