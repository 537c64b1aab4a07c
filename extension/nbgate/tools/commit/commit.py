"""Make a commit from the index that was prepared, and bring the real index up to it."""

from nbgate.core.errors import ToolError
from nbgate.core.text import one_line
from nbgate.tools.commit.git import Git, nul_separated, output_of
from nbgate.tools.commit.selection import Selection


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
    _skip_hidden_files(git, selection)
    done = git.attempt("commit", "--quiet", "--cleanup=whitespace", "-F-", given=message.encode())
    if done.exit_code:
        raise ToolError(
            f"git or one of its hooks refused, so nothing was committed.\n{output_of(done)}"
        )


def last_commit(git: Git) -> tuple[str, str]:
    """Its tree, and its short name and subject."""
    tree, _, name = git.text("log", "-1", "--no-show-signature", "--format=%T %h %s").partition(" ")
    return tree, one_line(name, 200)


def update_real_index(git: Git, selection: Selection) -> str | None:
    """Bring the user's index up to date with the commit. Returns a note if that fails."""
    git.set(GIT_INDEX_FILE=str(selection.own / "index"))
    # A hook may have added files of its own.
    made = git.names("diff-tree", "-r", "-z", "--root", "--no-commit-id", "--name-only", "HEAD")
    names = nul_separated(dict.fromkeys((*selection.taken, *selection.dropped, *made)))
    reset = ("reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul")
    done = git.attempt("--literal-pathspecs", *reset, given=names)
    if done.exit_code:
        return f"The index lags behind. Run `git reset -- FILES` on these files. {output_of(done)}"
    return None


def _skip_hidden_files(git: Git, selection: Selection) -> None:
    """To a hook that runs `git add -u`, what the sandbox hides would look changed or deleted."""
    places = [path for path in git.confinement.hidden if path.is_relative_to(selection.top)]
    if places and (names := git.names("--literal-pathspecs", "ls-files", "-z", *map(str, places))):
        git.text("update-index", "-z", "--skip-worktree", "--stdin", given=nul_separated(names))
