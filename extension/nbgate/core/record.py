"""The journal's records, and the gate's reports on its tools and policy."""

from datetime import datetime

from pydantic import Field

from nbgate.core.call import Call, Caller, Route
from nbgate.core.enums import Decider, Decision, Effect, Mode, Risk
from nbgate.core.lifecycle import Status
from nbgate.core.model import Frozen, JsonObject, TextEnum
from nbgate.core.result import NO_DETAILS, Result, ResultDetails
from nbgate.core.run import RunPosition
from nbgate.core.tool import NO_TRAITS, ToolSource, ToolSpec, ToolTraits
from nbgate.core.verdict import Verdict


class LogRow(Frozen):
    """The fields of a call that a listing shows."""

    call_id: str
    run_id: str
    trace_id: str
    tool: str
    arguments: JsonObject = Field(default_factory=dict)
    summary: str = ""
    status: Status = Status.RECEIVED
    decider: Decider | None = None
    reason: str = ""
    rule: str | None = None
    risk_level: Risk | None = None
    created_at: datetime
    duration_ms: float | None = None
    workspace: str = ""
    agent: str | None = None
    run_name: str | None = None
    place: RunPosition | None = None
    answered_by: str | None = None
    """The route by which the answer came."""
    user: str | None = None
    """Whose call it is, in a team's store. The database fills it in."""


class Record(LogRow):
    """One call in full."""

    key: str
    """Unique in the store, whereas a `call_id` is unique only in its run."""
    gate: str
    route: Route
    caller: Caller
    request_digest: str = ""
    """Of the tool and arguments as first sent, to tell a true repeat from a reused id."""
    tainted: bool = False
    effects_started: bool = False
    connected: bool = False
    """Whether its program was allowed to connect to a host."""
    policy_version: str = ""
    inputs: tuple[str, ...] = ()
    """The names of the values that were handed in."""
    spec: ToolSpec | None = None
    verdict: Verdict | None = None
    result: Result | None = None

    @property
    def traits(self) -> ToolTraits:
        """Those of its tool. A call that ended before its tool was found has none."""
        return self.spec.traits if self.spec else NO_TRAITS

    @property
    def details(self) -> ResultDetails:
        """Those of its result, or the defaults if it has none."""
        return self.result.details if self.result else NO_DETAILS

    @property
    def call(self) -> Call:
        return Call.model_validate(self, from_attributes=True)


class CallSummary(Frozen):
    """As much of a record as it takes to match a call against it."""

    seq: int
    key: str
    run_id: str
    tool: str
    request_digest: str
    status: Status
    decider: Decider | None
    answered_by: str | None
    effects_started: bool
    created_at: datetime
    ended_at: float | None
    duration_ms: float | None
    place: RunPosition

    @property
    def slot(self) -> tuple[str, int]:
        return self.request_digest, self.place.occurrence


class RunState(Frozen):
    """What the journal keeps about a run besides its calls."""

    stopped: str | None = None
    """Why the run takes no more calls."""
    tainted: bool = False
    refused: tuple[str, ...] = ()
    """The hosts and the like that a person has refused, and is not asked about again."""


class AuditKind(TextEnum):
    """The kinds of event in the audit log."""

    DENIAL = "denial"
    ANSWER = "answer"
    POLICY = "policy"
    MODE = "mode"
    TRUST = "trust"
    GRANT = "grant"
    PRUNE = "prune"
    OVERRULE = "overrule"


class ToolInfo(Frozen):
    """A tool as policy sees it."""

    name: str
    description: str
    input_schema: JsonObject
    main_argument: str | None
    risk_level: Risk
    effect: Effect
    kind: str
    decision: Decision
    """For an ordinary call. Rules on paths, commands and arguments can differ."""
    builtin: bool
    executable: bool
    source: ToolSource | None
    editable: bool
    approvable: bool
    untrusted: bool
    required: tuple[str, ...]
    prompt: str | None


class Explanation(Frozen):
    """How policy would judge a call, and why."""

    tool: str
    arguments: JsonObject
    summary: str
    verdict: Verdict
    notices: tuple[str, ...]


class ModeReport(Frozen):
    """A caller's mode, the laxest that it may switch to, and where the mode was set."""

    mode: Mode
    max_mode: Mode
    source: str
    problems: tuple[str, ...]
    """What is wrong with the policy files."""
