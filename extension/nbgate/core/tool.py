"""What a tool says of itself, and what policy may say of it."""

from pydantic import Field

from nbgate.core.enums import Effect, Risk
from nbgate.core.model import Frozen, JsonObject, TextEnum

TOOL_NAME = r"^[A-Za-z_][A-Za-z0-9_.-]{0,127}$"

RESERVED_NAMES = frozenset(
    {"read_file", "list_files", "search", "write_file", "edit_file", "shell", "python", "sql"}
    | {"fetch", "git_commit", "read_artifact", "ask_user", "ask_auth", "finish"}
)
"""Kept for built-in tools, so that a rule on one of these names always means the same thing."""
TAKES_VALUES = frozenset({"python", "sql"})
"""The tools that take `inputs` or give Python values back."""

_KINDS = {
    **dict.fromkeys(("read_file", "list_files", "search", "read_artifact"), "read"),
    **dict.fromkeys(("write_file", "edit_file", "git_commit"), "write"),
    **dict.fromkeys(("shell", "python"), "execute"),
    **dict.fromkeys(("ask_user", "ask_auth", "finish"), "ask"),
    "sql": "sql",
    "fetch": "network",
}


class ToolSource(TextEnum):
    BUILTIN = "builtin"
    FUNCTION = "function"
    MCP = "mcp"
    SKILL = "skill"


class ToolSpec(Frozen):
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

    @property
    def group(self) -> str:
        return (
            self.kind
            or (_KINDS.get(self.name) if self.source is ToolSource.BUILTIN else None)
            or self.source
        )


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
