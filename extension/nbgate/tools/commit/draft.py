"""Build a commit in an index of its own, which leaves the user's staged work as it is."""

from dataclasses import dataclass
from pathlib import Path

from nbgate.core.errors import ToolError
from nbgate.core.text import one_line
from nbgate.texts.diff import CUT, MAX_CHARACTERS, MAX_LINES
from nbgate.tools.commit.git import Git, listed, said
from nbgate.tools.commit.selection import Selection
from nbgate.tools.wording import short

_DIFF = ("--no-ext-diff", "--no-textconv", "--no-color", "--find-renames")
_MAX_LISTED = 200


@dataclass(frozen=True)
class Draft:
    basis: str
    """The branch, its last commit, and the tree that would follow."""
    branch: str
    stat: str
    """Empty if there is nothing to commit."""
    files: tuple[str, ...]
    diff: str


def draft(git: Git, selection: Selection, scratch: Path, seen: Draft | None = None) -> Draft:
    """From here on, `git` uses the draft's index. Gives `seen` back if the commit is that one."""
    index = str(scratch / "index")
    # The copy knows which files are unchanged, so that git need not read them all again.
    git.program("cp", "-p", str(selection.own / "index"), index)
    git.set(GIT_INDEX_FILE=index)
    head = git.attempt("rev-parse", "--verify", "--quiet", "HEAD").stdout.decode().strip()
    base = head or git.text("hash-object", "-t", "tree", "--stdin")
    git.text("read-tree", "--reset", base)
    _check_filters(git, selection)
    update = ("update-index", "-z", "--add", "--remove", "--replace")
    git.text(*update, "--stdin", given=listed(selection.taken))
    if selection.dropped:
        git.text(*update, "--force-remove", "--stdin", given=listed(selection.dropped))
    branch = git.text("branch", "--show-current") or "a detached HEAD"
    tree = git.text("write-tree")
    basis = f"{branch} {base} {tree}"
    if seen and seen.basis == basis:
        return seen
    compare = ("diff-tree", "-r", *_DIFF, base, tree)
    names = git.names(*compare, "--no-renames", "--name-status", "-z")
    files = [f"{state} {short(name)}" for state, name in zip(names[::2], names[1::2], strict=True)]
    if more := len(files[_MAX_LISTED:]):
        files[_MAX_LISTED:] = [f"and {more:,} more"]
    stat = git.text(*compare, "--shortstat").strip()
    return Draft(basis, branch, stat, tuple(files), _diff(git, compare))


def check_ready(git: Git, selection: Selection) -> None:
    if git.attempt("var", "GIT_COMMITTER_IDENT").exit_code:
        raise ToolError(
            "git does not know who the user is, so nothing was committed. They can say so with "
            '`git config --global user.name "Their Name"` and the same for user.email.'
        )
    if (lock := selection.own / "index.lock").exists():
        raise ToolError(
            f"Another git process holds {lock}, so nothing was committed. Try again shortly. If "
            "none is running, the user can delete that file."
        )


def commit(git: Git, selection: Selection, message: str) -> None:
    _shield(git, selection)
    done = git.attempt("commit", "--quiet", "--cleanup=whitespace", "-F-", given=message.encode())
    if done.exit_code:
        raise ToolError(f"git or one of its hooks refused, so nothing was committed.\n{said(done)}")


def last_commit(git: Git) -> tuple[str, str]:
    """Its tree, and its short name and subject."""
    tree, _, name = git.text("log", "-1", "--no-show-signature", "--format=%T %h %s").partition(" ")
    return tree, one_line(name, 200)


def catch_up(git: Git, selection: Selection) -> str | None:
    """Have the real index take in the commit. Returns a note if that fails."""
    git.set(GIT_INDEX_FILE=str(selection.own / "index"))
    # A hook may have added files of its own.
    made = git.names("diff-tree", "-r", "-z", "--root", "--no-commit-id", "--name-only", "HEAD")
    names = listed(dict.fromkeys((*selection.taken, *selection.dropped, *made)))
    reset = ("reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul")
    done = git.attempt("--literal-pathspecs", *reset, given=names)
    if done.exit_code:
        return f"The index lags behind. Run `git reset -- FILES` on these files. {said(done)}"
    return None


def _diff(git: Git, compare: tuple[str, ...]) -> str:
    found = git.attempt(*compare, "--patch", limit=MAX_CHARACTERS)
    lines = found.stdout.decode(errors="replace").removesuffix("\n").split("\n")
    text = "".join(f"{line}\n" for line in lines[:MAX_LINES])
    return f"{text}{CUT}.\n" if found.cut or lines[MAX_LINES:] else text


def _check_filters(git: Git, selection: Selection) -> None:
    """With no filter set up, git would commit the large file itself, and say nothing."""
    given = listed(selection.taken)
    found = git.text("check-attr", "-z", "--stdin", "filter", given=given).split("\0")
    large = [name for name, kind in zip(found[::3], found[2::3], strict=False) if kind == "lfs"]
    if large and git.attempt("config", "--get-regexp", r"^filter\.lfs\.").exit_code:
        raise ToolError(
            f"{short(large[0])} belongs in Git LFS, and the sandbox does not see the user's global "
            "settings. Nothing was committed. The user can run `git lfs install --local`."
        )


def _shield(git: Git, selection: Selection) -> None:
    """To a hook that runs `git add -u`, what the sandbox hides would look changed or deleted."""
    places = [path for path in git.confinement.hidden if path.is_relative_to(selection.top)]
    if places and (names := git.names("--literal-pathspecs", "ls-files", "-z", *map(str, places))):
        git.text("update-index", "-z", "--skip-worktree", "--stdin", given=listed(names))
