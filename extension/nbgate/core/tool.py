"""What a tool says of itself, and what policy may say of it."""

from pydantic import Field

from nbgate.core.model import Frozen, JsonObject, Word
from nbgate.core.words import Effect, Risk

TOOL_NAME = r"^[A-Za-z_][A-Za-z0-9_.-]{0,127}$"

RESERVED_NAMES = frozenset(
    {"read_file", "list_files", "search", "write_file", "edit_file", "shell", "python", "sql"}
    | {"fetch", "git_commit", "read_artifact", "ask_user", "ask_auth", "finish"}
)
"""Kept for built-in tools, so that a rule on one of these names always means the same thing."""
TAKES_VALUES = frozenset({"python", "sql"})
"""The tools that take `inputs` or give Python values back."""


class Source(Word):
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
    source: Source = Source.BUILTIN
    main_argument: str | None = None
    """The argument that the body of `%%tool invoke` fills."""
    untrusted: bool = False
    revision: str | None = None
    """A digest of a tool that someone else can redefine. Approvals and grants are bound to it."""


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
