"""What a client and a gate say to each other on their socket.

A frame is a four-byte big-endian length and that many bytes of JSON. A connection opens with a
`Hello`, whose shape never changes, and then carries one request at a time. An `Invoke` is answered
with the call's events, a query with one `Reply`, and what cannot be served with a last `Refusal`.
"""

import struct
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from nbgate.core.arguments import MAX_BYTES, MAX_VALUES
from nbgate.core.call import Caller, Handover, Route
from nbgate.core.chat import ChatQuery
from nbgate.core.confirmation import Answer
from nbgate.core.enums import Mode
from nbgate.core.errors import ErrorCode, GateUnreachable
from nbgate.core.events import Event
from nbgate.core.model import Frozen, JsonObject
from nbgate.core.run import MAX_BATCH, RunSettings
from nbgate.core.tool import ToolSpec

VERSION = 3
SOCKET_VARIABLE = "NBGATE_SOCKET"
TOKEN_VARIABLE = "NBGATE_TOKEN"

HEADER = struct.Struct("!I")
MAX_FRAME = 16 * MAX_BYTES
"""Room for the largest arguments and an edit of them, with every character escaped."""
MAX_FRAME_VALUES = 2 * MAX_VALUES
MAX_ID = 200


class Hello(Frozen):
    """The first message of a connection: the client's protocol version and its token."""

    protocol: int
    token: str


class Attach(Frozen):
    """Opens a connection that lasts as long as the caller, and carries its `Register` messages."""

    type: Literal["attach"] = "attach"
    caller_id: str


class Register(Frozen):
    """Adds one of the caller's functions as a tool."""

    type: Literal["register"] = "register"
    spec: ToolSpec


class Briefed(Handover):
    """For `python`, as an agent's loop calls it. The worker always answers in `outputs_file`."""

    brief_file: str
    """Values that the worker reads in place of the inputs. Unlike those, replay ignores them."""
    namespace: str = Field(min_length=1)
    """Names the variables that the code runs with, which are apart from all others."""
    conversation: str = ""
    """When this changes, the namespace starts empty."""
    cells: tuple[str, ...] = ()
    """Ids of the executions of cells that lead up to the call. What any other did is taken back."""
    given: tuple[str, ...] = ()
    """The variables that the brief sets."""


class KernelVariables(Handover):
    """For `list_variables` and `use_variables`. It carries no values."""

    variables: dict[str, str]
    """The type and shape of each, by name."""


class Invoke(Frozen):
    """Starts a call."""

    type: Literal["invoke"] = "invoke"
    caller: Caller
    route: Route
    tool: str
    arguments: JsonObject
    unreadable: str | None = None
    """Why the arguments could not be sent. The call is journaled and fails with this text."""
    run_id: str
    call_id: str | None = None
    trace_id: str | None = None
    agent: str | None = None
    handover: Briefed | KernelVariables | Handover | None = None
    spec: ToolSpec | None = None
    """The spec of the caller's function. It takes precedence over any other tool of that name."""
    batch: tuple[str, int] | None = None
    """Its batch, and its index there."""
    from_model: bool = False
    """Whether a model has made the call, and will read its result's text."""
    withdrawn: bool = False
    """The batch was interrupted before this call's turn. It is only journaled."""
    own: bool = False
    """Whether this is the user's `undo`, `apply` or `review`. A model cannot set it."""


class Cancel(Frozen):
    """Cancels the call that is open on this connection."""

    type: Literal["cancel"] = "cancel"
    reason: str


class PromptAnswer(Frozen):
    """An answer that was typed at a text prompt."""

    type: Literal["prompt_answer"] = "prompt_answer"
    token: str
    answer: Answer


class PutArtifact(Frozen):
    """Stores bytes with the result of the function that the caller is running."""

    type: Literal["put_artifact"] = "put_artifact"
    name: str
    mime: str
    data: bytes


class FunctionDone(Frozen):
    """The caller's reply to `RunFunction`."""

    type: Literal["function_done"] = "function_done"
    text: str
    error: ErrorCode | None = None
    truncated: bool = False
    value: Any = None
    """The return value, if JSON can hold it, for a repeat of the call."""
    has_value: bool = False
    """Whether `value` is not the return value as it was."""
    value_file: str | None = None
    """A file of `nbgate.values` that has it, if the gate asked for one and it can be moved."""


class ListTools(Frozen):
    """Lists the tools that the caller can use."""

    type: Literal["list_tools"] = "list_tools"
    caller: Caller
    run_id: str | None = None
    """Leaves out what this run may not call."""
    connect: bool = True
    """Whether to start MCP servers, or to list only the tools that are known already."""
    wanted: str | None = None
    """The one tool that matters. No server but its own is started."""


class ListTroubles(Frozen):
    """Why a server's tools or a skill were missing from the last list."""

    type: Literal["list_troubles"] = "list_troubles"
    caller: Caller


class ListPending(Frozen):
    """Lists the confirmations that wait for an answer."""

    type: Literal["list_pending"] = "list_pending"


class FindInbox(Frozen):
    """Returns the inbox's path on the gate's server, its URL on another server, or nothing."""

    type: Literal["find_inbox"] = "find_inbox"


class ListCalls(Frozen):
    """Lists the latest calls."""

    type: Literal["list_calls"] = "list_calls"
    caller: Caller | None
    """Whose workspace to list, or None for all."""
    limit: int = Field(ge=0, lt=2**63)


class Doctor(Frozen):
    """Runs the health checks."""

    type: Literal["doctor"] = "doctor"
    caller: Caller


class Explain(Frozen):
    """Judges a call without running it, and returns an `Explanation`."""

    type: Literal["explain"] = "explain"
    caller: Caller
    run_id: str
    tool: str
    arguments: JsonObject


class UseMode(Frozen):
    """Reports the caller's mode, after any switch."""

    type: Literal["mode"] = "mode"
    caller: Caller
    switch_to: Mode | None = None
    reset: bool = False


class ListGrants(Frozen):
    """Lists the workspace's grants, after revoking any that are named."""

    type: Literal["list_grants"] = "list_grants"
    caller: Caller
    revoke: tuple[str, ...] = ()


class Trust(Frozen):
    """Reports on the workspace's policy file, after any change of trust."""

    type: Literal["trust"] = "trust"
    caller: Caller
    accept: str | None = None
    """The SHA-256 of the content that the user was shown."""
    revoke: bool = False


class OpenRun(Frozen):
    """Returns the run's id."""

    type: Literal["open_run"] = "open_run"
    caller: Caller
    settings: RunSettings


class CloseRun(Frozen):
    """Ends a run that `OpenRun` began."""

    type: Literal["close_run"] = "close_run"
    run_id: str


class OpenBatch(Frozen):
    """Numbers a batch's steps, and returns a `BatchPlan`."""

    type: Literal["open_batch"] = "open_batch"
    caller: Caller
    route: Route
    run_id: str
    agent: str | None
    calls: tuple[tuple[str, JsonObject, str | None], ...] = Field(max_length=MAX_BATCH)
    """The tool, the arguments, and why those could not be sent."""


class HasDraft(Frozen):
    """Asks whether a run's draft has changes that wait for a review."""

    type: Literal["has_draft"] = "has_draft"
    run_id: str


class Forget(Frozen):
    """Keeps a call from being replayed, so that it is made afresh."""

    type: Literal["forget"] = "forget"
    call_id: str


class AboutRun(Frozen):
    """The base of the queries that select one run."""

    caller: Caller
    name: str | None = None
    run_id: str | None = None
    """The run that the caller has open. With neither, the workspace's latest is meant."""


class ShowRun(AboutRun):
    """Returns a `Timeline`."""

    type: Literal["show_run"] = "show_run"


class ExportRun(AboutRun):
    """Returns an `Export`."""

    type: Literal["export_run"] = "export_run"
    folder: str
    """Where the notebook is to be."""
    reads: bool = False
    """Whether to include the code, queries and commands that changed nothing."""


class Overrule(Frozen):
    """Sets aside the reviewer's rejection of a call, and returns an `Overruling`."""

    type: Literal["overrule"] = "overrule"
    caller: Caller
    call_id: str


class Why(Frozen):
    """Ask how a file came to be. The answer is a `FileLineage`."""

    type: Literal["why"] = "why"
    caller: Caller
    path: str


class Reply(Frozen):
    """The gate's answer to a query."""

    type: Literal["reply"] = "reply"
    value: Any = None


class Refusal(Frozen):
    """Its shape never changes, so that a client of any version can read why it was refused."""

    type: Literal["refusal"] = "refusal"
    code: ErrorCode
    message: str


Query = (
    ListTools
    | ListTroubles
    | ChatQuery
    | OpenRun
    | CloseRun
    | HasDraft
    | OpenBatch
    | Forget
    | ShowRun
    | ExportRun
    | Why
    | Overrule
    | ListPending
    | FindInbox
    | ListCalls
    | Doctor
    | Explain
    | UseMode
    | ListGrants
    | Trust
)
FromClient = Attach | Register | Invoke | Cancel | PromptAnswer | PutArtifact | FunctionDone | Query
FromGate = Event | Reply | Refusal


def frame(message: Frozen) -> bytes:
    body = message.model_dump_json().encode()
    return HEADER.pack(len(body)) + body


def read_from_gate(body: bytes) -> FromGate:
    try:
        return from_gate().validate_json(body)
    except ValidationError as error:
        raise GateUnreachable(
            "The gate sent a message that this nbgate cannot read. Install the same version of "
            "nbgate for the server and the kernel."
        ) from error


@cache
def from_client() -> TypeAdapter[FromClient]:
    return TypeAdapter(Annotated[FromClient, Field(discriminator="type")])


@cache
def from_gate() -> TypeAdapter[FromGate]:
    return TypeAdapter(Annotated[FromGate, Field(discriminator="type")])
