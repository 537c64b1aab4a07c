"""Load the policy for a caller from the files as they are now."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from nbgate.core.call import Caller
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.governance import Governance, TrustReport
from nbgate.policy.compiled import CompiledPolicy
from nbgate.policy.confining.bounds import Bounds
from nbgate.policy.confining.bounds_cache import BoundsCache
from nbgate.policy.confining.search import Searches
from nbgate.policy.language.document import FILE_NAME
from nbgate.policy.language.variables import expand
from nbgate.policy.layers.files import FileChange, FileState, PolicyFiles, read_state
from nbgate.policy.layers.limits import Limits
from nbgate.policy.layers.stack import MergedLayers, PolicyLayers, needs_trust
from nbgate.policy.layers.watcher import Watcher
from nbgate.policy.locations import OPERATOR_VARIABLE, Places, Root, find_root
from nbgate.policy.paths import joined, lineage, within
from nbgate.policy.policy import Policy

_MAX_WORKSPACES = 256


@dataclass(frozen=True)
class _CachedWorkspace:
    """What is cached for one workspace until one of its policy files changes."""

    compiled: CompiledPolicy
    bounds: BoundsCache[Bounds]


class Policies:
    """Loads a `Policy` for each call, and owns the caches and the watcher thread behind it.

    It is thread-safe. `on_change` may be called from any thread, with no lock held.
    """

    def __init__(self, places: Places, on_change: Callable[[FileChange], None]) -> None:
        self._places = places
        self._home = os.path.realpath(places.home)
        self._user = _file_in(os.path.realpath(places.user))
        operators = (_file_in(os.path.realpath(folder)) for folder in reversed(places.operator))
        self._operators = tuple(dict.fromkeys(operators))
        self._named = places.named and _file_in(os.path.realpath(places.named))
        self._files = PolicyFiles(self._home, on_change)
        self._watcher = Watcher(self._files)
        self._compiled: dict[str, _CachedWorkspace] = {}
        self._targets: dict[str, str] = {}
        self._searches = Searches()

    def load(self, caller: Caller, stored: Governance) -> Policy:
        """Return the policy in force for `caller`.

        A broken file does not raise: see `Policy.problems` and `Policy.refusal`.
        """
        layers, broken = self._gather(self._root_of(caller, stored), stored, self._files.current)
        cached = self._compiled.get(layers.root)
        if cached is None or cached.compiled.layers != layers:
            self._evict()
            cached = _CachedWorkspace(
                CompiledPolicy(layers, self._places, self._targets), BoundsCache()
            )
            self._compiled[layers.root] = cached
            self._watcher.start()
        return Policy(cached.compiled, caller, stored, broken, self._searches, cached.bounds)

    def candidate(self, file: Path, caller: Caller, stored: Governance) -> Policy:
        """Return the policy that would hold if `file` were the trusted workspace file.

        If `file` is the user's or an operator's file, it keeps that role. Nothing is cached.
        """
        root = self._root_of(caller, stored)
        path = os.path.normpath(os.path.join(caller.cwd, file))
        state = read_state(FileState(path), self._home)
        if not state.exists:
            state = FileState(path, problem=f"{path}:1: there is no such file.")
        own = (f for f in (*self._operators, self._user) if _is_same(f, path))
        place = next(own, _file_in(root.folder))

        def current(name: str) -> FileState:
            return state if name == place else self._files.current(name)

        layers, broken = self._gather(root, stored, current)
        if place == _file_in(root.folder):
            layers = replace(layers, trusted=True)
        compiled = CompiledPolicy(layers, self._places, dict(self._targets))
        return Policy(compiled, caller, stored, broken, self._searches, BoundsCache())

    def trust_report(self, caller: Caller, stored: Governance) -> TrustReport | None:
        """What trusting the workspace's file would change, or None if it has no file."""
        root = self._root_of(caller, stored)
        layers, broken = self._gather(root, stored, self._files.current)
        for state in broken:
            if state.file == _file_in(root.folder):
                raise GateError(ErrorCode.POLICY_INVALID, f"{state.problem} Mend it first.")
        if layers.workspace is None:
            return None
        mode = MergedLayers(replace(layers, workspace=None, above=())).mode
        return TrustReport(
            file=layers.workspace.file,
            sha256=layers.workspace.sha256,
            trusted=layers.trusted,
            loosens=tuple(needs_trust(layers.workspace, mode)),
        )

    def close(self) -> None:
        self._watcher.close()
        self._searches.close()

    def _root_of(self, caller: Caller, stored: Governance) -> Root:
        if caller.rooted:
            return Root(os.path.realpath(caller.start))
        return find_root(caller.start, lambda folder: self._is_shared(folder, stored))

    def _is_shared(self, folder: str, stored: Governance) -> bool:
        """Whether the user or the operator names the folder, or the user has trusted its file."""
        operators = tuple(filter(None, (self._files.current(f).good for f in self._operators)))
        user, is_trusted = self._files.current(self._user).good, _file_in(folder) in stored.trusted
        if Limits.of(operators).locked("workspace", "shared_roots"):
            user, is_trusted = None, False
        layers = filter(None, (*operators, user))
        named = (path for layer in layers for path in layer.document.workspace.shared_roots)
        roots = (os.path.realpath(joined("/", expand(path), self._home)) for path in named)
        return is_trusted or folder in roots

    def _evict(self) -> None:
        for root in [root for root in list(self._compiled) if not os.path.isdir(root)]:
            self._compiled.pop(root, None)
            self._searches.forget_within(root)
        if len(self._compiled) >= _MAX_WORKSPACES:
            self._compiled.clear()

    def _gather(
        self, root: Root, stored: Governance, current: Callable[[str], FileState]
    ) -> tuple[PolicyLayers, list[FileState]]:
        operators = [self._broken_if_missing(current(file)) for file in self._operators]
        user = self._unless_taken(self._user, self._operators, current)
        taken = (*self._operators, self._user)
        folders = dict.fromkeys((*lineage(root.folder), *map(os.path.dirname, root.foreign)))
        own, *above = [self._unless_taken(_file_in(f), taken, current) for f in folders]
        layers = PolicyLayers(
            root=root.folder,
            foreign=tuple(path for path in root.foreign if not within(path, root.folder))[:1],
            operators=tuple(state.good for state in operators if state.good),
            user=user.good,
            workspace=own.good,
            trusted=own.good is not None and stored.trusted.get(own.file) == own.good.sha256,
            above=tuple(state.good for state in above if state.good),
        )
        return layers, [state for state in (*operators, user, own, *above) if state.problem]

    def _broken_if_missing(self, state: FileState) -> FileState:
        """Treat a missing operator file as broken, so that a failed mount cannot lift limits."""
        if state.exists or state.file != self._named:
            return state
        problem = f"{state.file}:1: there is no such file, though {OPERATOR_VARIABLE} names it."
        return FileState(state.file, problem=problem)

    @staticmethod
    def _unless_taken(
        file: str, taken: tuple[str, ...], current: Callable[[str], FileState]
    ) -> FileState:
        """Use a file as one layer only, even if the workspace is Jupyter's config folder."""
        return FileState(file) if file in taken else current(file)


def _file_in(folder: str) -> str:
    return f"{folder.rstrip('/')}/{FILE_NAME}"


def _is_same(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)
