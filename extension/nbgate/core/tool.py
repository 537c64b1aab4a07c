"""A tool's description of itself, and the settings by which policy overrides it."""

from typing import Self

from pydantic import Field, model_validator

from nbgate.core.enums import Effect, Risk
from nbgate.core.model import Frozen, JsonObject, TextEnum

TOOL_NAME = r"^[A-Za-z_][A-Za-z0-9_.-]{0,127}$"


class ToolSource(TextEnum):
    """Where a tool is defined."""

    BUILTIN = "builtin"
    FUNCTION = "function"
    MCP = "mcp"
    SKILL = "skill"


class ExportForm(TextEnum):
    """The kind of cell that repeats a call in an exported notebook."""

    COMMAND = "command"
    CODE = "code"
    QUERY = "query"
    WRITE = "write"
    EDIT = "edit"
    COMMIT = "commit"


class ToolTraits(Frozen):
    """What the gate must know about a built-in tool beyond its risk and effect."""

    starts_program: bool = False
    """It starts a process, and so needs a sandbox."""
    takes_source: bool = False
    """Its `source` argument names a database. For one on a server, no process is started."""
    runs_code: bool = False
    """It runs arbitrary code, so only running a call shows whether that changes anything."""
    keeps_variables: bool = False
    """Its variables last between one caller's calls. A replay restores them."""
    runs_alone: bool = False
    """In a batch, it is not planned until the calls before it have ended."""
    reads_file: bool = False
    """It shows the model the file that its first action reads."""
    edits_file: bool = False
    """It writes the file of its last action, unless that has changed since the run read it."""
    asks_person: bool = False
    """Its result is a person's answer, which a replay reuses."""
    ends_run: bool = False
    """It is offered in every run, is accepted beyond the run's budgets, and is never replayed."""
    exported_as: ExportForm | None = None
    """None if an exported notebook cannot repeat it."""


NO_TRAITS = ToolTraits.model_construct()


class ToolSpec(Frozen):
    """A tool's name, schema and behaviour. Each call's record holds a copy."""

    name: str = Field(pattern=TOOL_NAME)
    description: str
    input_schema: JsonObject
    risk: Risk
    """The risk of an ordinary call. One action of a call can be riskier."""
    effect: Effect
    source: ToolSource = ToolSource.BUILTIN
    main_argument: str | None = None
    """The argument that the body of `%%tool invoke` fills."""
    untrusted: bool = False
    kind: str | None = Field(None, min_length=1, max_length=200)
    """The group by which a run can be limited to it. By default, its source."""
    parallel_safe: bool | None = None
    """Whether it may run beside its neighbours in a batch. By default, if it changes nothing."""
    reconciles: bool = False
    """Whether its caller can tell if a call that was cut off took effect."""
    revision: str | None = None
    """A digest of a tool that someone else can redefine. Approvals and grants are bound to it."""
    traits: ToolTraits = NO_TRAITS

    @model_validator(mode="after")
    def _check_traits(self) -> Self:
        # A caller sends its functions' specs, and `ends_run` would lift the run's limits.
        if self.source is not ToolSource.BUILTIN and self.traits != NO_TRAITS:
            raise ValueError("only a built-in tool has traits")
        return self

    @property
    def group(self) -> str:
        return self.kind or self.source


class ToolPolicy(Frozen):
    """A `[tool.NAME]` table, or an edit made over HTTP. None leaves a setting as it is."""

    risk: Risk | None = None
    effect: Effect | None = None
    editable: bool | None = None
    """Whether a person may change the arguments on the card."""
    approvable: bool | None = None
    """If false, a call that would ask is denied."""
    untrusted: bool | None = None
    """Whether the tool's output taints the run."""
    required: tuple[str, ...] | None = None
    """Arguments to ask of the person when they are missing."""
    prompt: str | None = None
    description: str | None = None
