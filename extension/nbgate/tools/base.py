"""The contract between the pipeline and a tool.

The pipeline validates the arguments, asks the tool for a plan and judges the plan's actions. If
they are not denied it previews the plan, asks a person if it must, and runs that same plan.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import IO, Annotated, Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from nbgate.changes.capture.layers import Layers
from nbgate.changes.change_set import ChangeSet
from nbgate.changes.change_store import ChangeStore
from nbgate.changes.files.view import WorkspaceView
from nbgate.changes.reads.recorder import ReadRecorder
from nbgate.core.action import Action
from nbgate.core.arguments import field_problems, invalid
from nbgate.core.call import Call, Handover
from nbgate.core.cancellation import Cancellation
from nbgate.core.enums import Effect, Risk, Stream
from nbgate.core.errors import ErrorCode
from nbgate.core.exhibit import Exhibit
from nbgate.core.model import JsonObject
from nbgate.core.reads import ReadSet
from nbgate.core.result import NO_DETAILS, Change, ResultDetails
from nbgate.core.snapshot import TemporarySnapshot, VariableSnapshot
from nbgate.core.tool import NO_TRAITS, ToolSpec, ToolTraits
from nbgate.core.verdict import RuleRef
from nbgate.policy import Policy
from nbgate.policy.paths import within
from nbgate.sandbox import Sandbox, Sandboxes
from nbgate.sandbox.writes import OnWrite
from nbgate.tools.caller_resources import CallerResources
from nbgate.tools.open_notebooks import OpenNotebooks

PathText = Annotated[str, Field(min_length=1, max_length=4096)]


@dataclass(frozen=True)
class PlanContext:
    """What a tool knows when it plans a call."""

    call: Call
    spec: ToolSpec
    policy: Policy
    sandboxes: Sandboxes
    cache: Path
    """A private folder for this workspace, which lasts between calls. It may not exist yet."""
    change_set: ChangeSet
    """Where the call's changes to files go. The pipeline judges and applies what is left staged."""
    change_store: ChangeStore
    layers: Layers
    caller_resources: CallerResources = field(default_factory=CallerResources)
    handover: Handover = field(default_factory=Handover)
    open_notebooks: OpenNotebooks = field(default_factory=OpenNotebooks)

    @property
    def view(self) -> WorkspaceView:
        """Find workspace files through this, so that the call sees its run's draft."""
        return self.change_set.view

    def sandbox(self) -> Sandbox:
        """The backend that policy names. Raises `GateError` if it does not work here."""
        return self.sandboxes.get(self.policy.sandbox.backend)


@dataclass(frozen=True)
class Permission:
    """The answer to an action that came up while a plan ran."""

    granted: bool
    reason: str
    """Whole sentences, for a model."""
    rules: tuple[RuleRef, ...] = ()
    """Every rule that matched."""


class PausedPaths(NamedTuple):
    """Where a program's writes wait for the gate."""

    all: tuple[str, ...] = ()
    direct: tuple[str, ...] = ()
    """The paths that the call is approved to write directly."""
    untracked: tuple[str, ...] = ()
    """The paths where every write is allowed, and no undo copy is kept."""

    def is_direct(self, path: str) -> bool:
        return any(within(path, place) for place in self.direct)

    def tracks(self, path: str) -> bool:
        is_paused = any(within(path, place) for place in self.all)
        return is_paused and not any(within(path, place) for place in self.untracked)


class NotKept(Exception):
    """Data cannot be stored for a replay. The message is a clause that says why."""


class SnapshotWriter(Protocol):
    """Stores what the replay of a call needs besides its record, as blobs named by SHA-256."""

    inputs: str
    """A digest of the values that the call was given."""

    def room(self) -> int:
        """How many bytes the call may add."""

    def scratch(self) -> IO[bytes]:
        """A nameless file on the store's disk."""

    def renew(self, digest: str) -> int | None:
        """The size of a blob, if it is stored."""

    def reads(self) -> ReadSet:
        """The call's read set so far, with the digests that let a rewritten file match."""

    def put(self, file: int, start: int, size: int) -> str:
        """Store a part of a file, and return its digest. Raises `NotKept`."""

    def keep_variables(self, variables: VariableSnapshot) -> None: ...

    def keep_temporary(self, files: TemporarySnapshot) -> None: ...


@dataclass(frozen=True)
class PrivateColumns:
    """How `sql` treats the columns that `[[private]]` names in the data that it has read."""

    is_server: bool
    is_private: Callable[[str], bool]
    mask: Callable[[str, str], str]
    """From a column's name and a value to what the model gets."""
    mask_own: Callable[[str, str], str]
    """The same for a file's own value, which keeps the placeholder of its spelling in the file."""
    spare: Callable[[Iterable[str]], None]
    """Takes numbers that are totals, which are left even if they equal a private value."""
    learn: Callable[[str, Sequence[object]], None]
    """Takes a column's name and Arrow arrays, whose values are masked from then on."""
    spare_columns: Callable[[Iterable[str]], None]
    """Takes the names of a result's columns that are not made from a private one."""
    read_copy: bool
    """Whether the query read a file or a frame in which a private column may have any name."""
    note_computed: Callable[[Mapping[str, str]], None]
    """Takes the names that a query gave to private columns, or to values computed from them."""


class PrintedText(NamedTuple):
    """Text that a line of a call's code printed, or a table that it displayed."""

    line: int
    """0 for the value of the code's last expression."""
    text: str
    is_table: bool


class FormReply(NamedTuple):
    """What became of a form. With no values and no refusal, nobody answered it."""

    values: JsonObject | None = None
    is_declined: bool = False
    reason: str = ""


class Context(Protocol):
    """The gate's services for a running plan: output, artifacts, permissions and questions."""

    cancellation: Cancellation
    reads: ReadRecorder
    """Tell it whatever the call's result depends on, so that a replay can check that."""

    @property
    def keeper(self) -> SnapshotWriter | None:
        """None outside a named run, where no call is ever replayed."""

    def emit(self, stream: Stream, data: bytes) -> None:
        """Stream output. The pipeline bounds it, keeps it and puts it before `Outcome.text`."""

    def show(self, exhibit: Exhibit) -> None:
        """Put a plot or table before the person. A model gets the pictures, but no words."""

    def put_artifact(self, name: str, mime: str, data: bytes) -> None:
        """Keep bytes with the call's result. Raises `OSError`."""

    def conceal(self, secrets: Mapping[str, str]) -> None:
        """From now on in this call, put `${NAME}` in place of each of these values."""

    def mask(self, text: str) -> str:
        """`text` with its secrets masked, and the same lines.

        The pipeline masks all output. A tool does so itself before it cuts text, since half a
        secret would not be recognised.
        """

    def private_columns(self, source: str, *, is_server: bool) -> PrivateColumns | None:
        """Those of a database, and of the files that the call has read so far, if there are any."""

    def note_printed(self, pieces: Sequence[PrintedText], finished: bool) -> None:
        """Say where Python's output came from, and whether the code ran to its end."""

    def taint(self, source: str) -> None:
        """Say that this call's output is not to be trusted, though its tool's usually is."""

    def permit(self, action: Action) -> Permission:
        """Judge an action that has come up, and wait for a person if it asks. From any thread."""

    def watch(self, places: PausedPaths) -> OnWrite:
        """Judge a program's writes as they come, and keep what they replace."""

    def start_effects(self) -> None:
        """For a tracked plan: call this before it applies its own changes."""

    def clock(self) -> float:
        """A monotonic clock that pauses while a card waits. Measure timeouts with it."""

    def ask_text(self, question: str) -> str:
        """Wait for a person's answer. Without one, the call ends there."""

    def ask_form(self, who: str, message: str, schema: JsonObject) -> FormReply:
        """Wait for a person to fill in a server's form. The call goes on, whatever they do."""

    def ask_consent(self, action: str) -> None:
        """Wait for a person's approval. A rejection ends the call and its run."""

    def run_in_caller(self) -> "Outcome":
        """Have the caller run its own function, and wait for what it reports."""


@dataclass(frozen=True)
class Preview:
    """What a plan would do to files, as they are now."""

    diff: str = ""
    changes: tuple[Change, ...] = ()
    basis: str = ""
    """A digest of the diff's starting point, or of the scripts. An approval is bound to it."""
    notes: tuple[str, ...] = ()
    """What else it would do, such as how many rows it would touch."""


@dataclass(frozen=True)
class Outcome:
    """How a plan that ran came out."""

    text: str
    error: ErrorCode | None = None
    exit_code: int | None = None
    truncated: bool = False
    value: Any = None
    changes: tuple[Change, ...] = ()
    diff: str = ""
    """With `changes`, for a tool that makes no change set."""
    notes: tuple[str, ...] = ()
    """What a person who is asked about its changes should know."""
    wants: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The paths that the sandbox refused, by the argument that would request them."""
    details: ResultDetails = NO_DETAILS
    had_no_effect: bool = False
    """Whether it failed before it began, or was cancelled and surely rolled back."""


class Stale(Exception):
    """A file or a row is no longer as it was planned for, and nothing was changed. Plan again.

    Any message says how the call ends if that keeps happening.
    """


class Plan(ABC):
    """One call, ready to be judged. Making a plan reads no file's content and changes nothing."""

    actions: tuple[Action, ...]
    summary: str
    """What will happen, as the card's headline: `Write data/clean.csv`."""
    tracked: bool = False
    """Whether all its changes to files go through its change set."""
    sees_draft: bool = True
    """False if it works on the real files or the world, where its run's draft does not show."""
    only_reads: bool = False
    """Whether this call is known to have no effect, though its tool can have one."""
    is_brief: bool = False
    """Whether it always ends quickly and streams nothing, so that one journal write will do."""
    as_written: tuple[Action, ...] = ()
    """The actions that its text shows. Rules that allow them all cover its ordinary changes."""
    aftermath: str = ""
    """What to tell the model if the call ran but its changes are not applied."""
    tracking_note: str = ""
    """For `explain`: when its changes are judged, if they are not among its actions."""

    def warnings(self) -> tuple[str, ...]:
        """What a person should know before approving, such as that there is no sandbox."""
        return ()

    def preview(self) -> Preview:
        """Work out the effect. Raise `ToolError` or `GateError` if the call is bound to fail."""
        return Preview()

    def stage(self) -> bool:
        """For a tool that `edits_file`: stage the new content now. False if the call will fail."""
        return True

    def scripts(self) -> ReadSet:
        """The files of code that the call names. An answer about it holds for their contents."""
        return frozenset()

    def reconcile(self, since: datetime) -> bool | None:
        """Whether the same call, started at `since` and cut off, took effect. None if unknown."""
        return None

    @abstractmethod
    def run(self, context: Context) -> Outcome:
        """Do what was previewed. Raise `ToolError` or `GateError` to fail, or `Stale`."""


class Tool(Protocol):
    """What the pipeline needs of a tool, whether built in, a function or from an MCP server."""

    spec: ToolSpec

    def validate(self, arguments: JsonObject) -> None:
        """Raise a `GateError` that names the fields at fault."""

    def plan(self, plan_context: PlanContext) -> Plan: ...


class Arguments(BaseModel):
    """A built-in tool's arguments. Docstrings on the fields become the schema's descriptions."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", strict=True, use_attribute_docstrings=True
    )


A = TypeVar("A", bound=Arguments)


class Builtin(ABC, Generic[A]):
    """A tool whose arguments are a model. Its docstring is what a language model is told."""

    name: ClassVar[str]
    kind: ClassVar[str | None] = None
    risk: ClassVar[Risk]
    effect: ClassVar[Effect]
    main_argument: ClassVar[str | None]
    untrusted: ClassVar[bool] = False
    parallel_safe: ClassVar[bool | None] = None
    traits: ClassVar[ToolTraits] = NO_TRAITS
    model: type[A]

    def __init__(self) -> None:
        self.spec = ToolSpec(
            name=self.name,
            description=" ".join((self.__doc__ or "").split()),
            input_schema=self.model.model_json_schema(),
            risk=self.risk,
            effect=self.effect,
            main_argument=self.main_argument,
            untrusted=self.untrusted,
            kind=self.kind,
            parallel_safe=self.parallel_safe,
            traits=self.traits,
        )

    def validate(self, arguments: JsonObject) -> None:
        try:
            self.model.model_validate(arguments)
        except ValidationError as error:
            raise invalid(field_problems(error)) from None

    def plan(self, plan_context: PlanContext) -> Plan:
        return self.plan_with(self.model.model_validate(plan_context.call.arguments), plan_context)

    @abstractmethod
    def plan_with(self, arguments: A, plan_context: PlanContext) -> Plan: ...
