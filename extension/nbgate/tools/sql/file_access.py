"""The files that a call in the sandbox touches: as actions, and as the sandbox that it gets."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from nbgate.changes.files.databases import with_sidecars
from nbgate.changes.files.holders import Holders
from nbgate.changes.files.safe_open import opened_folder
from nbgate.core.action import Action, ActionKind, SqlClass
from nbgate.core.enums import Decision, Risk
from nbgate.core.errors import ToolError
from nbgate.policy import Writes
from nbgate.policy.paths import lineage, within
from nbgate.sandbox import Confinement
from nbgate.tools.base import PausedPaths, PlanContext, Stale
from nbgate.tools.formatting import short
from nbgate.tools.programs.access import MAX_PATHS, ProgramAccess, ProgramArguments
from nbgate.tools.programs.tracking import UNTRACKED, Tracking
from nbgate.tools.sql.language.files import NamedFile
from nbgate.tools.sql.source import FileSource, database_files

MAX_NEIGHBOURS = 1_000
"""Entries beside a written file outside the workspace. Hiding each one costs a mount."""


class FileAccess:
    """The files that a query reads and writes, and the sandbox that allows just those."""

    def __init__(
        self,
        plan_context: PlanContext,
        source: FileSource,
        files: Sequence[NamedFile],
        changes: bool,
    ) -> None:
        """`changes` says whether the statements change the database itself."""
        policy, self._plan_context, self._source, self._changes = (
            plan_context.policy,
            plan_context,
            source,
            changes,
        )
        cwd = plan_context.call.caller.cwd
        self.reads = list({policy.reading(f.path(cwd)): 0 for f in files if not f.written})
        self.writes = list({policy.writing(f.path(cwd)): 0 for f in files if f.written})
        own = [policy.reading(source.path)] if source.path else []
        own += [policy.writing(source.path)] if source.path and changes else []
        self.database = own[0].subject if own else None
        # Policy named this file, and the statements carry the risk. Rules on its path still hold.
        self._own = [action.model_copy(update={"risk": Risk.L0, "note": ""}) for action in own]
        self.actions: tuple[Action, ...] = (*self._own, *self.reads, *self.writes)
        self.targets = [a.subject for a in self.actions if a.kind is ActionKind.WRITE]
        self.folders = sorted({os.path.dirname(target) for target in self.targets})
        self.risk, self.tracking = self._choose_tracking() if self.targets else (Risk.L2, UNTRACKED)
        """The risk of the writing statements before they run, and how their files are tracked."""

    def _choose_tracking(self) -> tuple[Risk, Tracking]:
        """Stage the writes if possible, since pausing at a write would not show its rows."""
        plan_context, tracking = self._plan_context, Tracking.of(self._plan_context)
        # A copy could not take the place of a database that is in use, but its locks can be shared.
        is_real = self.database and not plan_context.change_set.is_drafted(self.database)
        is_shared = self._changes and is_real and Holders().of(self.database or "")
        is_plain = not is_shared and all(map(plan_context.policy.in_workspace, self.targets))
        if is_plain and all(any(within(t, f) for f in tracking.staged) for t in self.targets):
            return Risk.L0, tracking
        folders = tuple(self.folders)
        if not all(map(Tracking.of(plan_context, folders).keeps, folders)):
            return Risk.L3, UNTRACKED
        direct = Tracking(Writes.DIRECT, paused=PausedPaths(folders, folders))
        return Risk.L1 if is_plain else Risk.L2, direct

    def check(self) -> None:
        locate = self._plan_context.view.locate
        if self.database and not self._changes and not os.path.isfile(locate(self.database)):
            name = short(self._plan_context.policy.display(self.database))
            raise ToolError(
                f"The database of {self._source.name} should be the file {name}, which does not "
                "exist. A relative path in its url starts from the workspace."
            )
        for actions, writing in ((self.reads, False), (self.writes, True)):
            guarded = self._guarded(writing=writing) if actions else {}
            if path := next((a.subject for a in actions if a.subject in guarded), None):
                raise ToolError(
                    f"{short(self._plan_context.policy.display(path))} "
                    "is the database of a source that "
                    f'policy has rules on, so nothing ran. Use source="{guarded[path]}".'
                )

    def may_look(self) -> bool:
        """Whether policy lets the files be read before anybody has approved the call."""
        plan_context = self._plan_context
        visible = plan_context.policy.visible(plan_context.call, plan_context.spec, [])
        reads = [action for action in self.actions if action.kind is ActionKind.READ]
        guarded = [a for a in reads if not visible(a.written or a.subject, a.subject)]
        if not guarded:
            return True
        return (
            plan_context.policy.judge(plan_context.call, plan_context.spec, guarded).decision
            is Decision.ALLOW
        )

    def confine(self, *, writing: bool) -> Confinement:
        """Unless it is staged, nothing is writable but the folders of the files that it writes."""
        resolve = self._plan_context.view.resolve
        if any(resolve(action.subject) != action.subject for action in self.actions):
            raise Stale
        own = with_sidecars(self.database) if self.database else []
        beyond = [a.written or a.subject for a in self.reads if a.risk is not Risk.L0]
        beyond += [path for path in own if os.path.isfile(path) and not os.path.islink(path)]
        if len(beyond) + len(self.writes) >= MAX_PATHS:
            raise ToolError(f"The query names over {MAX_PATHS} files. Use a glob for a folder.")
        if writing and self.tracking.staged:
            return self._given(beyond, [], staged=True)
        plain, targets = self._given(beyond, []), self.targets
        if not (targets and writing):
            return _narrowed(plain, [])
        folders = list(map(Path, self.folders))
        for folder in folders:
            self._make(str(folder))
        opened = _narrowed(self._given(beyond, [f"{folder}/" for folder in folders]), folders)
        kept = {Path(file) for target in targets for file in with_sidecars(target)}
        for folder in folders:
            if _access(plain, folder) != "writable" and _access(opened, folder) == "writable":
                opened = _with_neighbours_protected(opened, plain, folder, kept | set(folders))
        return opened

    def hints(self, error: str) -> list[str]:
        if "Permission denied" in error:
            return ["Policy hides some files from the sandbox, and a glob cannot skip them."]
        if "Read-only file system" in error:
            return ["Only a file that a statement names can be written, as in COPY TO 'a.csv'."]
        return []

    def _make(self, folder: str) -> None:
        try:
            if self.tracking.keeps(folder):
                self._plan_context.change_set.remember(
                    p for p in lineage(folder) if not os.path.lexists(p)
                )
            with opened_folder(folder, create=True):
                pass
        except OSError as error:
            raise ToolError(f"Cannot make {folder}: {error.strerror}. Nothing ran.") from None

    def _given(self, read: list[str], write: list[str], *, staged: bool = False) -> Confinement:
        asked = ProgramArguments(read=read, write=write)
        access = ProgramAccess(self._plan_context, asked, tracked=staged)
        given = replace(access.confine(self.actions), cache=None, gpu=False)
        hidden = _existing(self._guarded(writing=False))
        kept = _existing(self._guarded(writing=True)) - hidden if write or staged else set()
        return replace(
            given,
            hidden=(*given.hidden, *(p for p in hidden if _access(given, p) != "hidden")),
            read_only=(*given.read_only, *(p for p in kept if _access(given, p) == "writable")),
        )

    def _guarded(self, *, writing: bool) -> dict[str, str]:
        """The name of each other source that has rules, by path. DuckDB could bypass those."""
        plan_context = self._plan_context
        found: dict[str, str] = {}
        for name, path in database_files(plan_context.policy):
            action = Action(
                kind=ActionKind.SQL,
                subject=path,
                risk=Risk.L2 if writing else Risk.L0,
                source=name,
                sql=SqlClass.WRITE if writing else SqlClass.READ,
                certain=not writing,
            )
            verdict = plan_context.policy.judge(plan_context.call, plan_context.spec, [action])
            if path != self.database and verdict.rule and verdict.decision is not Decision.ALLOW:
                found |= dict.fromkeys(with_sidecars(path), name)
        return found


def _existing(paths: Iterable[str]) -> set[Path]:
    return {Path(path) for path in paths if os.path.isfile(path)}


def _access(given: Confinement, path: Path) -> str | None:
    groups = ("readable", "writable", "read_only", "hidden")
    places = {root: group for group in groups for root in getattr(given, group)}
    return next((places[each] for each in (path, *path.parents) if each in places), None)


def _narrowed(given: Confinement, folders: Sequence[Path]) -> Confinement:
    def inside(path: Path) -> bool:
        return any(map(path.is_relative_to, folders))

    around = [path for path in (*given.writable, *given.read_only) if not inside(path)]
    opened = [folder for folder in folders if _access(given, folder) == "writable"]
    return replace(
        given,
        readable=(*given.readable, *around),
        writable=tuple(dict.fromkeys((*opened, *filter(inside, given.writable)))),
        read_only=tuple(filter(inside, given.read_only)),
        pinned=tuple(filter(inside, given.pinned)),
    )


def _with_neighbours_protected(
    opened: Confinement, plain: Confinement, folder: Path, kept: set[Path]
) -> Confinement:
    """An engine makes files beside the one that it writes. The others there gain no access."""
    others = [path for path in _entries(folder) if path not in kept]
    if len(others) > MAX_NEIGHBOURS:
        raise ToolError(
            f"Cannot write in {folder}: it is outside the workspace, and has over "
            f"{MAX_NEIGHBOURS:,} other entries to hide. Give the file a folder of its own."
        )
    shown = (*plain.readable, *plain.writable)
    nested = [path for path in shown if path.is_relative_to(folder) and path != folder]
    visible = [path for path in others if _access(plain, path) not in (None, "hidden")]
    read_only = {*opened.read_only, *visible, *nested} - kept
    return replace(
        opened,
        read_only=tuple(sorted(read_only)),
        hidden=tuple(sorted({*opened.hidden, *others} - read_only)),
    )


def _entries(folder: Path) -> Iterator[Path]:
    try:
        with os.scandir(folder) as entries:
            yield from (Path(entry.path) for entry in entries if not entry.is_symlink())
    except OSError as error:
        raise ToolError(f"Cannot look into {folder}: {error.strerror}. Nothing ran.") from None
