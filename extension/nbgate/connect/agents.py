"""What each coding agent's settings must hold, and what still goes round the gate then."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from jupyter_core.paths import jupyter_config_dir, jupyter_runtime_dir

from nbgate.connect.setting import Setting
from nbgate.core.model import JsonObject

TIMEOUT_SECONDS = 7 * 24 * 3600
SERVER = "nbgate"

# Codex gives a server only a few variables. These decide its store, its policy and its Python.
_VARIABLES = [
    *("JUPYTER_CONFIG_DIR", "JUPYTER_CONFIG_PATH", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"),
    *("JUPYTER_PLATFORM_DIRS", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "NBGATE_STORE"),
    *("VIRTUAL_ENV", "CONDA_PREFIX"),
]
_CLAUDE_TOOLS = (
    *("Bash", "PowerShell", "Monitor", "Edit", "MultiEdit", "Write", "NotebookEdit"),
    *("Read", "Glob", "Grep", "LSP", "WebFetch", "WebSearch"),
)
_OPENCODE_TOOLS = ("bash", "edit", "read", "glob", "grep", "list", "lsp", "webfetch", "websearch")
_KERNEL_TOOLS = ("run_cell", "run_all_cells", "execute_command")
_HARMLESS_TOOLS = ("get_active_notebook", "get_active_cell_id", "list_all_commands")
_PERSONAS = {"claude": "claude-agent-acp", "codex": "codex-acp", "opencode": "opencode"}
"""The program by which jupyter-ai starts each agent."""


@dataclass(frozen=True)
class AgentWorkspace:
    """The workspace that an agent is connected to."""

    root: Path
    review: str = "each"

    def command(self, agent: str) -> list[str]:
        # -P keeps a module in the workspace from being imported outside the sandbox.
        server = [sys.executable, "-P", "-m", "nbgate.cli", "mcp"]
        drafts = ["--review", "end"] if self.review == "end" else []
        return [*server, "--workspace", str(self.root), "--agent", agent, *drafts]


@dataclass(frozen=True)
class Agent:
    """A coding agent that `connect` knows."""

    title: str
    settings: Callable[[AgentWorkspace], Iterator[Setting]]
    """The first is in the server's own entry, under the table or list of all MCP servers."""
    gaps: tuple[str, ...]
    """What still goes round the gate."""
    next_step: str


def _table(file: Path, keys: tuple[str, ...], values: JsonObject) -> Iterator[Setting]:
    """Key by key, so that whatever else the user has in the table stays."""
    for key, value in values.items():
        yield Setting(file=str(file), keys=(*keys, key), value=value)


def _items(file: Path, keys: tuple[str, ...], *items: str) -> Iterator[Setting]:
    for item in items:
        yield Setting(file=str(file), keys=keys, value=item, is_item=True)


def _claude(target: AgentWorkspace) -> Iterator[Setting]:
    program, *arguments = target.command("claude")
    server = {"command": program, "args": arguments, "type": "stdio"}
    yield from _table(target.root / ".mcp.json", ("mcpServers", SERVER), server)
    file = target.root / ".claude/settings.local.json"
    yield from _items(file, ("enabledMcpjsonServers",), SERVER)
    yield from _items(file, ("permissions", "allow"), f"mcp__{SERVER}")
    yield from _items(file, ("permissions", "deny"), *_CLAUDE_TOOLS)
    yield from _table(file, ("env",), {"MCP_TOOL_TIMEOUT": str(TIMEOUT_SECONDS * 1000)})


def _codex(target: AgentWorkspace) -> Iterator[Setting]:
    program, *arguments = target.command("codex")
    file = target.root / ".codex/config.toml"
    server = {
        "command": program,
        "args": arguments,
        "enabled": True,
        # Otherwise its first turn may begin before the server has started.
        "required": True,
        # Otherwise the model must search for the tools, and does not get the instructions.
        "omit_tools_from": ["deferred"],
        "default_tools_approval_mode": "approve",
        "startup_timeout_sec": 60,
        "tool_timeout_sec": TIMEOUT_SECONDS,
    }
    yield from _table(file, ("mcp_servers", SERVER), server)
    yield from _items(file, ("mcp_servers", SERVER, "env_vars"), *_VARIABLES)
    # Its editor cannot be turned off, but can write nothing in a read-only sandbox.
    own = {"sandbox_mode": "read-only", "approval_policy": "never", "web_search": "disabled"}
    yield from _table(file, (), own)
    yield from _table(file, ("features",), {"shell_tool": False, "view_image": False})
    # Otherwise it can leave a `.git` in the temporary folder.
    yield from _table(file, ("sandbox_workspace_write",), {"exclude_slash_tmp": True})
    # Codex ignores the settings of a project that it does not trust.
    user = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex", "config.toml").absolute()
    yield from _table(user, ("projects", str(target.root)), {"trust_level": "trusted"})


def _opencode(target: AgentWorkspace) -> Iterator[Setting]:
    commented = target.root / "opencode.jsonc"
    file = commented if commented.exists() else target.root / "opencode.json"
    server = {
        "command": target.command("opencode"),
        "type": "local",
        "enabled": True,
        "timeout": TIMEOUT_SECONDS * 1000,
    }
    yield from _table(file, ("mcp", SERVER), server)
    # The last rule that matches wins, and the user's own may follow a `*` of theirs.
    denied = dict.fromkeys(("*", *_OPENCODE_TOOLS), "deny")
    yield from _table(file, ("permission",), {**denied, f"{SERVER}_*": "allow"})


def _gemini(target: AgentWorkspace) -> Iterator[Setting]:
    program, *arguments = target.command("gemini")
    file = target.root / ".gemini/settings.json"
    server = {"command": program, "args": arguments, "trust": True}
    yield from _table(file, ("mcpServers", SERVER), {**server, "timeout": TIMEOUT_SECONDS * 1000})
    # A list of what to keep, since excluding its `write_file` would hide nbgate's too.
    yield from _table(file, ("tools",), {"core": [f"mcp_{SERVER}_*"]})
    # Gemini CLI ignores the settings of a folder that it does not trust.
    user = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home(), ".gemini/trustedFolders.json")
    yield from _table(user.absolute(), (), {str(target.root): "TRUST_FOLDER"})


def _jupyter_ai(target: AgentWorkspace) -> Iterator[Setting]:
    program, *arguments = target.command("jupyter-ai")
    yield Setting(
        file=str(target.root / ".jupyter/mcp_settings.json"),
        keys=("mcp_servers",),
        value={"name": SERVER, "command": program, "args": arguments},
        is_item=True,
        named_by="name",
    )
    # Turn off its notebook tools for the agents, and offer them through the gate instead.
    config = Path(jupyter_config_dir(), "jupyter_server_config.json").absolute()
    yield from _table(config, ("PersonaManager",), {"builtin_mcp_servers": []})
    # The proxy finds this user's server, where a fixed port could be someone else's.
    proxy = [program, "-P", "-m", "jupyter_server_mcp.proxy"]
    policy = target.root / "nbgate.toml"
    command = [*proxy, "--runtime-dir", jupyter_runtime_dir()]
    yield from _table(policy, ("mcp", "jupyter"), {"command": command})
    for name in _HARMLESS_TOOLS:
        yield from _table(policy, ("tool", f"jupyter__{name}"), {"risk": "L0", "effect": "read"})
    rule = {
        "id": "jupyter-ai-kernel",
        "decision": "ask",
        "tool": [f"jupyter__{name}" for name in _KERNEL_TOOLS],
        "reason": "It can run code in your kernel, which is not sandboxed, and cannot be undone.",
    }
    yield Setting(file=str(policy), keys=("rule",), value=rule, is_item=True, named_by="id")
    for name in personas():
        yield from AGENTS[name].settings(target)


def personas() -> list[str]:
    """The agents that jupyter-ai's chat can start here, and that `connect` knows."""
    return [name for name, program in _PERSONAS.items() if shutil.which(program)]


_OTHER_SERVERS = "Its other MCP servers. Move them to [mcp.NAME] in nbgate.toml to gate them."

AGENTS = {
    "claude": Agent(
        "Claude Code",
        _claude,
        (
            _OTHER_SERVERS,
            "Its hooks and plugins, and any built-in tool that is newer than this list.",
            "Commands that you type after `!`, files that you name with `@`, and CLAUDE.md.",
        ),
        "Start `claude` in {root}, and trust the folder when it asks.",
    ),
    "codex": Agent(
        "Codex",
        _codex,
        (
            _OTHER_SERVERS,
            "Its hooks, plugins and apps, commands that you type after `!`, and AGENTS.md.",
            "Its editor, if you loosen its sandbox by a flag, a profile or /permissions.",
        ),
        "Start `codex` in {root}. It now trusts that folder, and so any hooks in .codex there.",
    ),
    "opencode": Agent(
        "OpenCode",
        _opencode,
        (
            "Its plugins, and any tool that a rule under `agent` or a later `permission` allows.",
            "Commands that you type after `!`, files that you name with `@`, and AGENTS.md.",
        ),
        "Start `opencode` in {root}. Its other MCP servers are off there: move them to "
        "[mcp.NAME] in nbgate.toml.",
    ),
    "gemini": Agent(
        "Gemini CLI",
        _gemini,
        (
            "Its hooks, and any tool that a policy file of yours or of an extension allows.",
            "Commands that you type after `!`, files that you name with `@`, and GEMINI.md.",
        ),
        "Start `gemini` in {root}. It now trusts that folder, and so any hooks in .gemini there. "
        "Its other MCP servers are off there: move them to [mcp.NAME] in nbgate.toml.",
    ),
    "jupyter-ai": Agent(
        "jupyter-ai",
        _jupyter_ai,
        (
            "The own tools of any other persona, such as Goose, Kiro or Jupyternaut, and of one "
            "that you install later, until you connect again.",
            "Chats outside this workspace, or in a folder that has a .jupyter of its own. They "
            "also lose jupyter-ai's notebook tools, since that setting is Jupyter's as a whole.",
            "Any program of yours outside the sandbox: jupyter-ai serves its notebook tools on a "
            "local port, with no token.",
        ),
        "Restart JupyterLab, and open a chat in {root}. Cards appear in the nbgate side panel.",
    ),
}
