"""`git_commit`: commit files, inside the sandbox."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from pydantic import Field

from nbgate.core.action import Action, ActionKind
from nbgate.core.arguments import invalid
from nbgate.core.cancellation import Cancellation
from nbgate.core.enums import Decision, Effect, Risk
from nbgate.core.errors import GateError, ToolError
from nbgate.core.result import ResultDetails
from nbgate.core.tool import ExportForm, ToolTraits
from nbgate.sandbox import Confinement
from nbgate.tools.base import (
    Arguments,
    Builtin,
    Context,
    Outcome,
    PathText,
    Plan,
    PlanContext,
    Preview,
    Stale,
)
from nbgate.tools.commit import commit
from nbgate.tools.commit.git import Git
from nbgate.tools.commit.prepare import PreparedCommit, prepare
from nbgate.tools.commit.selection import Selection, select
from nbgate.tools.formatting import with_notes
from nbgate.tools.programs.access import ProgramAccess, ProgramArguments

MAX_PATHS = 1_000

_HIDDEN = "Files that policy hides, such as .env, are never committed."


class CommitArguments(Arguments):
    message: str = Field(pattern=r"\S")
    """The commit message."""
    paths: list[PathText] | None = Field(default=None, min_length=1, max_length=MAX_PATHS)
    """The files and folders to commit, new ones included. They are names, not patterns."""


class GitCommit(Builtin[CommitArguments]):
    """Make a git commit of `paths` as they are now, and leave other staged work alone. Without
    `paths`, commit every change to a tracked or staged file, but no untracked file."""

    name = "git_commit"
    kind = "write"
    risk = Risk.L1
    effect = Effect.NON_IDEMPOTENT
    main_argument = "message"
    traits = ToolTraits(starts_program=True, runs_alone=True, exported_as=ExportForm.COMMIT)
    model = CommitArguments

    def plan_with(self, arguments: CommitArguments, plan_context: PlanContext) -> Plan:
        if "\0" in arguments.message:
            raise invalid(["`message` holds a NUL character, which git does not take"])
        return _CommitPlan(arguments, plan_context)


class _CommitPlan(Plan):
    sees_draft = False

    def __init__(self, arguments: CommitArguments, plan_context: PlanContext) -> None:
        self._plan_context, self._message = plan_context, arguments.message
        self._reads = [_entry(plan_context, path) for path in arguments.paths or ()]
        self._previewed: PreparedCommit | None = None
        self._selection: Selection | None = None
        # With these words, a rule on `git commit` holds for this tool as it does for a shell.
        action = Action(
            kind=ActionKind.COMMAND, subject=GitCommit.name, risk=Risk.L1, words=("git", "commit")
        )
        self.actions = (action, *self._reads)
        self.summary = "Make a git commit"
        self._empty_selection = self._selection_if_empty()
        if self._empty_selection:
            self.actions = (action.model_copy(update={"risk": Risk.L0}), *self._reads)
            self.summary = "Nothing to commit"

    def warnings(self) -> tuple[str, ...]:
        try:
            return self._plan_context.sandbox().lacks
        except GateError as error:
            return (error.message,)

    def preview(self) -> Preview:
        if self._empty_selection:
            return Preview()
        with self._git(Cancellation(), writable=False) as (git, scratch):
            # What planning found a moment ago will do, since the run looks again.
            selection, self._selection = self._selection or self._select(git), None
            git.confinement = replace(git.confinement, cwd=selection.top)
            commit.check_ready(git, selection)
            # New objects go to the scratch folder, so that the repository stays as it is.
            (scratch / "objects" / "info").mkdir(parents=True)
            alternates = scratch / "objects" / "info" / "alternates"
            alternates.write_bytes(os.fsencode(selection.common / "objects"))
            git.set(GIT_OBJECT_DIRECTORY=str(scratch / "objects"))
            self._previewed = made = prepare(git, selection, scratch)
        what = f"On {made.branch}: {made.stat or 'no change'}. {', '.join(made.files)}"
        return Preview(made.diff, basis=made.basis, notes=(what, *_notes(selection)))

    def reconcile(self, since: datetime) -> bool | None:
        """By the commits that have been made since, on any branch."""
        try:
            with self._git(Cancellation(), writable=False) as (git, _):
                after = f"--since={int(since.timestamp()) - 1} +0000"
                messages = git.names("log", "--all", "-z", "--format=%B", after)
        except (ToolError, GateError):
            return None
        if any(message.split() == self._message.split() for message in messages):
            return True
        # A hook may have reworded it.
        return None if messages else False

    def run(self, context: Context) -> Outcome:
        if self._empty_selection:
            return _nothing(self._empty_selection)
        with self._git(context.cancellation, writable=True) as (git, scratch):
            selection = self._select(git)
            self._note_reads(context)
            commit.check_ready(git, selection)
            made = prepare(git, selection, scratch, self._previewed)
            if self._previewed and self._previewed.basis != made.basis:
                raise Stale
            if not made.stat:
                return _nothing(selection)
            commit.commit(git, selection, self._message)
            # With the commit made, the index must follow it even if the call is cancelled.
            git = Git(self._plan_context, git.confinement, Cancellation())
            notes = [*filter(None, [commit.update_real_index(git, selection)]), *_notes(selection)]
            tree, name = commit.last_commit(git)
            if not made.basis.endswith(tree):
                notes.append("A hook changed what was committed. See `git show`.")
        text = "\n".join([f"Committed on {made.branch}: {name}", made.stat, *made.files])
        return Outcome(
            with_notes(text, notes),
            value=name.split()[0],
            diff=made.diff,
            details=ResultDetails(committed=made.names),
        )

    def _note_reads(self, context: Context) -> None:
        """In a folder, a change to any file would make another commit."""
        for path in [action.subject for action in self._reads] or self._plan_context.policy.folders:
            if os.path.isdir(path):
                context.reads.tree(path)
            else:
                context.reads.file(path)

    def _selection_if_empty(self) -> Selection | None:
        """Look in a read-only sandbox, so that nobody is asked about a commit of nothing."""
        plan_context = self._plan_context
        verdict = plan_context.policy.judge(plan_context.call, plan_context.spec, self.actions)
        ruled = verdict.decision is not Decision.ALLOW and verdict.rule is not None
        if ruled or verdict.risk is not Risk.L1 or plan_context.policy.sandbox.backend == "none":
            return None
        if any(finding.decision is not Decision.ALLOW for finding in verdict.findings[1:]):
            return None
        try:
            with self._git(Cancellation(), writable=False) as (git, _):
                self._selection = selection = self._select(git)
        except (ToolError, GateError):
            return None  # It comes up again once the call has been judged.
        return None if selection.taken or selection.dropped else selection

    def _select(self, git: Git) -> Selection:
        plan_context = self._plan_context
        visible = plan_context.policy.visible(plan_context.call, plan_context.spec, self._reads)
        return select(git, [action.subject for action in self._reads] or None, visible)

    @contextmanager
    def _git(self, cancellation: Cancellation, *, writable: bool) -> Iterator[tuple[Git, Path]]:
        given = ProgramAccess(self._plan_context, ProgramArguments()).confine(self._reads)
        with tempfile.TemporaryDirectory(prefix="git-", dir=self._plan_context.cache) as name:
            scratch = Path(name).resolve()
            confinement = given if writable else _read_only(given)
            confinement = replace(confinement, writable=(*confinement.writable, scratch))
            confinement = replace(confinement, traced=())
            yield Git(self._plan_context, confinement, cancellation), scratch


def _entry(plan_context: PlanContext, path: str) -> Action:
    """Git stores a link itself, so the last part of a path is not followed."""
    action = plan_context.policy.reading(path)
    if not os.path.islink(action.written or ""):
        return action
    folder, name = os.path.split(action.written or "")
    around = plan_context.policy.reading(folder)
    return around.model_copy(
        update={"subject": os.path.join(around.subject, name), "written": action.written}
    )


def _read_only(given: Confinement) -> Confinement:
    readable = (*given.readable, *given.writable, *given.read_only)
    return replace(given, readable=readable, writable=(), read_only=(), pinned=(), cache=None)


def _notes(selection: Selection) -> list[str]:
    return [_HIDDEN] if selection.hidden else []


def _nothing(selection: Selection) -> Outcome:
    text = "There is nothing to commit. A new file is committed only if `paths` names it."
    return Outcome(with_notes(text, _notes(selection)), details=ResultDetails(committed=()))
