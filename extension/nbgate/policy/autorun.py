"""Recognise the files that make another program start code, unasked and outside the sandbox."""

import re
from itertools import chain
from typing import NamedTuple

_KINDS = {
    "a coding agent": (
        r"\.(?:claude|codex|gemini|qwen|opencode|cursor|continue|windsurf|kiro|roo|amazonq)/.+",
        r"\.?opencode\.jsonc?|\.claude\.json|\.aider\.conf\.ya?ml|\.?crush\.json",
        r"\.github/hooks/.+|\.clinerules/hooks/.+|\.config/(?:opencode|goose)/.+",
        r"\.jupyter/personas/.+",
    ),
    "an MCP client": (
        r"\.?mcp\.json|mcp[_-](?:settings|config)\.json|claude_desktop_config\.json",
    ),
    "an editor": (
        r"\.(?:vscode|idea|zed|helix|devcontainer)/.+|\.devcontainer\.json",
        r"[^/]+\.(?:code-workspace|sublime-project)",
        r"\.(?:exrc|vimrc|nvimrc|nvim\.lua|lazy\.lua|dir-locals(?:-2)?\.el)",
    ),
    "a git hook manager": (
        r"\.pre-commit-config\.ya?ml|prek\.toml|\.overcommit\.yml|\.(?:husky|githooks|lefthook)/.+",
        r"\.?lefthook(?:-local)?\.(?:ya?ml|toml|jsonc?)",
        r"\.(?:huskyrc|lintstagedrc|simple-git-hooks)(?:\.\w+)?|lint-staged\.config\.\w+",
    ),
    "R": (r"\.Rprofile",),
    "a shell": (r"\.?mise(?:\.local)?\.toml",),
}
_PATTERNS = {
    program: re.compile(rf"(?<![^/])(?:{'|'.join(names)})\Z", re.IGNORECASE | re.DOTALL)
    for program, names in _KINDS.items()
}
# One search from each slash rules out most paths, at a tenth of the cost of those.
_ANY = re.compile(rf"/(?is:{'|'.join(chain(*_KINDS.values()))})\Z")


class Autorun(NamedTuple):
    """A file that another program acts on by itself."""

    why: str
    folder: str
    """Where that program must be started for the file to count."""


def autorun(path: str, root: str) -> Autorun | None:
    # The workspace may itself lie in such a folder, as an agent's git worktree does.
    start = len(root) + 1 if path.startswith(f"{root}/") else 0
    if not _ANY.search(f"/{path[start:]}"):
        return None
    for program, pattern in _PATTERNS.items():
        if found := pattern.search(path, start):
            why = f"{program} can start code from it unasked, outside the sandbox"
            return Autorun(why, path[: found.start() - 1] or "/")
    return None
