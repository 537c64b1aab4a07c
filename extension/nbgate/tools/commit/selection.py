"""Find the repository, and the changed files that a call means."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nbgate.core.errors import ToolError
from nbgate.tools.commit.git import Git, output_of
from nbgate.tools.formatting import short

_UNFINISHED = {"MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}


@dataclass(frozen=True)
class Selection:
    """Names are relative to `top`."""

    top: Path
    own: Path
    """The git folder of this worktree."""
    common: Path
    """The git folder that holds the objects."""
    taken: tuple[str, ...]
    """To be committed as they are on disk, or as deleted if they are gone."""
    dropped: tuple[str, ...]
    """To be committed as deleted though they are on disk, as after `git rm --cached`."""
    hidden: tuple[str, ...]


def select(git: Git, paths: Sequence[str] | None, visible: Callable[[str, str], bool]) -> Selection:
    """`paths` are absolute. From here on, `git` works at the top of the repository."""
    top, own, common = _folders(git)
    git.confinement = replace(git.confinement, cwd=top)
    for marker, what in _UNFINISHED.items():
        if (own / marker).exists():
            raise ToolError(f"A {what} is in progress, which the user must finish or abort first.")
    names = [_relative(path, top) for path in paths or ()]
    specs = [f":(literal){name}" if name != "." else name for name in names]
    untracked = f"--untracked-files={'all' if paths else 'no'}"
    query = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty", untracked)
    entries = [(entry[:2], entry[3:]) for entry in git.names(*query, "--", *specs)]
    if conflict := next((n for state, n in entries if "U" in state or state in ("AA", "DD")), None):
        raise ToolError(f"{short(conflict)} has a conflict, which must be resolved first.")
    # A repository inside this one is listed as a folder, and is not this one's content.
    changed = dict.fromkeys(name for _, name in entries if not name.endswith("/"))
    for name, spec in zip(names, specs, strict=True):
        if name not in changed and not (top / name).is_dir():
            _check_known(git, top, name, spec, list(changed))
    hidden = {name for name in changed if not visible(str(top / name), str(top / name))}
    dropped = {name for state, name in entries if state == "D "} - hidden
    taken = tuple(name for name in changed if name not in hidden and name not in dropped)
    return Selection(top, own, common, taken, tuple(sorted(dropped)), tuple(sorted(hidden)))


def _folders(git: Git) -> tuple[Path, Path, Path]:
    found = git.attempt("rev-parse", "--show-toplevel", "--absolute-git-dir", "--git-common-dir")
    lines = os.fsdecode(found.stdout).removesuffix("\n").split("\n")
    if found.exit_code or len(lines) != 3:
        raise ToolError(
            "The current folder is in no git repository that the sandbox can use, so nothing was "
            "committed. The user can make one with `git init` in the workspace.\n"
            + output_of(found)
        )
    top, own, common = ((git.confinement.cwd / line).resolve() for line in lines)
    return top, own, common


def _relative(path: str, top: Path) -> str:
    if not Path(path).is_relative_to(top):
        raise ToolError(f"{short(path)} is outside the repository, so nothing was committed.")
    return str(Path(path).relative_to(top))


def _check_known(git: Git, top: Path, name: str, spec: str, changed: list[str]) -> None:
    """A path with no change is accepted only if git tracks it."""
    if any(each.startswith(f"{name}/") for each in changed) or git.text("ls-files", "--", spec):
        return
    why = "is ignored by git" if os.path.lexists(top / name) else "does not exist"
    raise ToolError(f"{short(name)} {why}, so nothing was committed. Paths are not patterns.")
