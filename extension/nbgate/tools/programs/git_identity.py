"""The user's name and address in git's settings, without starting git at every call."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from nbgate.policy.paths import stamp

_QUERY = ("config", "--global", "--includes", "--get-regexp", r"^(user\.(name|email)$|include)")

_known: tuple[list[object], list[str]] = [], []


def git_identity(root: Path, find_git: Callable[[], str | None]) -> str:
    """A settings file with those two alone. The rest of their settings can hold credentials."""
    lines = ["[include]", "path = /etc/gitconfig", "[user]"]
    for line in _settings(root, find_git):
        if line.startswith(("user.name ", "user.email ")):
            key, _, value = line.removeprefix("user.").partition(" ")
            escaped = value.replace("\\", "\\\\").replace('"', '\\"')
            lines.append(f'{key} = "{escaped}"')
    return "\n".join(lines) + "\n"


def _settings(root: Path, find_git: Callable[[], str | None]) -> list[str]:
    global _known
    now, (before, lines) = [_state(os.path.join(root, file)) for file in _files()], _known
    if not any(now):
        return []
    if now == before:
        return lines
    if (git := find_git()) is None:
        return []
    try:
        done = subprocess.run(
            [git, *_QUERY], cwd=root, stdin=subprocess.DEVNULL, capture_output=True, timeout=5
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    lines = os.fsdecode(done.stdout).split("\n")
    # What is included can depend on other files, the repository and its branch.
    if done.returncode in (0, 1) and not any(line.startswith("include") for line in lines):
        _known = now, lines
    return lines


def _files() -> list[str]:
    if "GIT_CONFIG_GLOBAL" in os.environ:
        return [os.environ["GIT_CONFIG_GLOBAL"]]
    home = os.path.expanduser("~")
    config = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    return [f"{home}/.gitconfig", f"{config}/git/config"]


def _state(file: str) -> object:
    try:
        # A file that changed just now has no stamp yet, and is then unlike anything.
        return file, stamp(os.stat(file)) or object()
    except OSError:
        return None
