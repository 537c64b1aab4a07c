"""A call, and who makes it."""

import hashlib
import json
import operator
import secrets

from pydantic import Field

from nbgate.core.model import Frozen, JsonObject, TextEnum


def new_id() -> str:
    """A random name, short enough to type after `jupyter nbgate approve`."""
    return secrets.token_hex(8)


def json_digest(value: object) -> str:
    """The SHA-256 of a value as JSON, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def digest_of(tool: str, arguments: JsonObject, unreadable: str | None) -> str:
    """Identify a request by its content. `unreadable` stands for arguments that did not parse."""
    return json_digest([tool, arguments, unreadable])


class Route(TextEnum):
    """How a person can be reached about a call."""

    CARD = "card"
    PROMPT = "prompt"
    HTTP = "http"
    MCP = "mcp"
    NOBODY = "nobody"


class Interpreter(Frozen):
    """The caller's Python, which need not be the gate's. All paths are absolute."""

    executable: str
    prefixes: tuple[str, ...]
    """`sys.prefix`, then `sys.base_prefix` if it differs."""
    import_paths: tuple[str, ...]
    """`sys.path`, and the sources of packages that are installed in editable mode."""
    is_too_old: bool = Field(False, exclude_if=operator.not_)
    """Whether it is older than the worker of the `python` tool allows. A kernel's never is."""


class Caller(Frozen):
    """The kernel, script or HTTP client that makes a call, with its folder at that moment."""

    id: str
    """The same for the life of a process, and new after a restart."""
    start: str
    """The folder it started in, from which the workspace is found."""
    rooted: bool = False
    """Whether `start` is the workspace itself, whatever lies above it."""
    cwd: str
    interpreter: Interpreter
    nbgate_python: Interpreter | None = Field(None, exclude_if=operator.not_)
    """Set if `interpreter` is a project's, which may lack the libraries that read tables."""
    notebook: str | None = None
    script: str | None = None
    """With no `notebook`, the script or unattended notebook that it runs. It is only shown."""
    cell: str | None = None
    """The id of the notebook's cell that is running, if the front end has told the kernel."""

    @property
    def table_python(self) -> Interpreter:
        """The Python that runs `sql` and the diffs."""
        return self.nbgate_python or self.interpreter

    @property
    def worker_python(self) -> Interpreter:
        """The Python that runs the `python` tool."""
        return self.table_python if self.interpreter.is_too_old else self.interpreter

    @property
    def pythons(self) -> tuple[Interpreter, ...]:
        return (self.interpreter, self.nbgate_python) if self.nbgate_python else (self.interpreter,)

    @property
    def mode_key(self) -> str:
        """What a switch of mode is tied to: the notebook, or else this process."""
        return self.notebook or self.id


class Handover(Frozen):
    """Python values that go with a call or come back from it, in files that the caller holds."""

    inputs: dict[str, str] = Field(default_factory=dict)
    """A short description of each, by name."""
    outputs: tuple[str, ...] = ()
    inputs_file: str | None = None
    outputs_file: str | None = None
    """Empty until the tool fills it. It is there for every call of a tool that takes values."""


class Call(Frozen):
    """A request to run one tool with these arguments, as policy and tools see it."""

    call_id: str
    run_id: str
    trace_id: str
    tool: str
    arguments: JsonObject
    caller: Caller
    agent: str | None = None
    tainted: bool = False
    """Whether the run has read text from a tool marked untrusted."""
