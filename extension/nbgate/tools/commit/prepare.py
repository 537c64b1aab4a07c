"""Build a commit in an index of its own, which leaves the user's staged work as it is."""

from dataclasses import dataclass
from pathlib import Path

from nbgate.core.errors import ToolError
from nbgate.texts.diff import CUT, MAX_CHARACTERS, MAX_LINES
from nbgate.tools.commit.git import Git, nul_separated
from nbgate.tools.commit.messages import file_lines, recordable
from nbgate.tools.commit.selection import Selection
from nbgate.tools.formatting import short

_DIFF = ("--no-ext-diff", "--no-textconv", "--no-color", "--find-renames")


@dataclass(frozen=True)
class PreparedCommit:
    """The tree that a commit would have, and how it differs from the last commit."""

    basis: str
    """The branch, its last commit, and the tree that would follow."""
    branch: str
    stat: str
    """Empty if there is nothing to commit."""
    files: tuple[str, ...]
    """A line for each file, as shown."""
    names: tuple[str, ...] | None
    diff: str


def prepare(
    git: Git, selection: Selection, scratch: Path, seen: PreparedCommit | None = None
) -> PreparedCommit:
    """From here on, `git` uses an index in `scratch`. Gives `seen` back if nothing differs."""
    index = str(scratch / "index")
    # The copy knows which files are unchanged, so that git need not read them all again.
    git.program("cp", "-p", str(selection.own / "index"), index)
    git.set(GIT_INDEX_FILE=index)
    head = git.attempt("rev-parse", "--verify", "--quiet", "HEAD").stdout.decode().strip()
    base = head or git.text("hash-object", "-t", "tree", "--stdin")
    git.text("read-tree", "--reset", base)
    _check_filters(git, selection)
    update = ("update-index", "-z", "--add", "--remove", "--replace")
    git.text(*update, "--stdin", given=nul_separated(selection.taken))
    if selection.dropped:
        git.text(*update, "--force-remove", "--stdin", given=nul_separated(selection.dropped))
    branch = git.text("branch", "--show-current") or "a detached HEAD"
    tree = git.text("write-tree")
    basis = f"{branch} {base} {tree}"
    if seen and seen.basis == basis:
        return seen
    compare = ("diff-tree", "-r", *_DIFF, base, tree)
    names = git.names(*compare, "--no-renames", "--name-status", "-z")
    files = file_lines(list(zip(names[::2], names[1::2], strict=True)))
    stat = git.text(*compare, "--shortstat").strip()
    return PreparedCommit(basis, branch, stat, files, recordable(names[1::2]), _diff(git, compare))


def _diff(git: Git, compare: tuple[str, ...]) -> str:
    found = git.attempt(*compare, "--patch", limit=MAX_CHARACTERS)
    lines = found.stdout.decode(errors="replace").removesuffix("\n").split("\n")
    text = "".join(f"{line}\n" for line in lines[:MAX_LINES])
    return f"{text}{CUT}.\n" if found.cut or lines[MAX_LINES:] else text


def _check_filters(git: Git, selection: Selection) -> None:
    """With no filter set up, git would commit the large file itself, and say nothing."""
    given = nul_separated(selection.taken)
    found = git.text("check-attr", "-z", "--stdin", "filter", given=given).split("\0")
    large = [name for name, kind in zip(found[::3], found[2::3], strict=False) if kind == "lfs"]
    if large and git.attempt("config", "--get-regexp", r"^filter\.lfs\.").exit_code:
        raise ToolError(
            f"{short(large[0])} belongs in Git LFS, and the sandbox does not see the user's global "
            "settings. Nothing was committed. The user can run `git lfs install --local`."
        )
