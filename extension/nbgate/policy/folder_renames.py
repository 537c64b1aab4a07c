"""How policy sees the paths in a renamed folder, without a verdict on each of them."""

from collections.abc import Hashable, Sequence
from functools import cached_property

from nbgate.core.action import ActionKind
from nbgate.core.governance import Grant
from nbgate.policy.compiled import CompiledPolicy
from nbgate.policy.workspace import Workspace


class FolderRenames:
    """Tells which paths in a folder share a verdict, and which the folder's own does not cover."""

    def __init__(
        self, compiled: CompiledPolicy, workspace: Workspace, grants: Sequence[Grant]
    ) -> None:
        self._rules, self._private = compiled.index.paths, compiled.private
        self._workspace, self._grants = workspace, grants

    def group_of(self, path: str, after: str | None) -> Hashable | None:
        """A key for a path and its new type, which are as for `Policy.changing`.

        Like changes in one folder get the same verdict if they have the same key. A path with the
        key None must be judged by itself.
        """
        workspace = self._workspace
        names = workspace.names(path, path)
        if path in self._granted or workspace.guards_by_name(path, names, after):
            return None
        return after, workspace.contains(path), *self._rules[ActionKind.WRITE].matches(names)

    def is_guarded(self, source: str, target: str, inner: str) -> bool:
        """Whether a verdict on renaming the folder `source` falls short for one path in it.

        That is so if the path would leave a protection behind, or if writing it at either place
        meets a guard that the folder does not. `inner` starts with a slash.
        """
        old, new = source + inner, target + inner
        guards, read, write = self._guards, ActionKind.READ, ActionKind.WRITE
        return bool(
            guards(read, old) - guards(read, new)
            or guards(write, old) - guards(write, source)
            or guards(write, new) - guards(write, target)
            or self._has_built_in_guard(old) != self._has_built_in_guard(new)
        )

    @cached_property
    def _granted(self) -> set[str]:
        subjects = (grant.permit.subject for grant in self._grants)
        return {path for each in subjects for path in (each, each.partition(": ")[2])}

    def _guards(self, kind: ActionKind, path: str) -> set[object]:
        names = self._workspace.names(path, path)
        found: set[object] = {*self._rules[kind].guarding(names.every)}
        if kind is ActionKind.READ:
            found |= {rule.describe() for rule in self._private if rule.covers(path)}
            found |= {self._workspace.protects(kind, names)} - {None}
        return found

    def _has_built_in_guard(self, path: str) -> bool:
        return self._workspace.guards_by_name(path, self._workspace.names(path, path), "file")
