"""The policy in force for one caller at one moment."""

import copy
import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from nbgate.core.action import Action, ActionKind
from nbgate.core.arguments import invalid
from nbgate.core.call import Call, Caller
from nbgate.core.enums import Decision, Mode, Risk
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.governance import Governance, Grant, Reach
from nbgate.core.tool import ToolPolicy, ToolSpec
from nbgate.core.verdict import Verdict
from nbgate.policy.compiled import CompiledPolicy
from nbgate.policy.confining.bounds import Bounds, BoundsBuilder, Writes
from nbgate.policy.confining.bounds_cache import BoundsCache
from nbgate.policy.confining.guarded import query_for
from nbgate.policy.confining.roots import worktree_folders
from nbgate.policy.confining.search import Searches
from nbgate.policy.confining.visibility import Visibility
from nbgate.policy.credentials import Profile
from nbgate.policy.folder_renames import FolderRenames
from nbgate.policy.hidden_secrets import hidden_secrets
from nbgate.policy.judging.judge import Judge, is_held
from nbgate.policy.judging.matcher import Matcher
from nbgate.policy.judging.risks import RiskEdit
from nbgate.policy.language.document import FILE_NAME
from nbgate.policy.language.variables import expand
from nbgate.policy.layers.files import FileState
from nbgate.policy.layers.layer import PolicyLayer
from nbgate.policy.layers.stack import PolicyLayers
from nbgate.policy.paths import normal, within
from nbgate.policy.private import PrivateRule, files_below
from nbgate.policy.rules.rule import PlacedRule
from nbgate.policy.secrets import Secret
from nbgate.policy.skills import SkillFolder
from nbgate.policy.workspace import Workspace

_UNSET = ToolPolicy.model_construct()
_FILE_DATABASE = re.compile(r"\s*(sqlite|duckdb)", re.IGNORECASE)


class Policy:
    """Judges calls and computes sandbox bounds for one caller.

    Load a new one for each call, since it caches how symlinks resolve.
    """

    def __init__(
        self,
        compiled: CompiledPolicy,
        caller: Caller,
        stored: Governance,
        broken: Sequence[FileState],
        searches: Searches,
        bounds_cache: BoundsCache[Bounds],
    ) -> None:
        self._searches, self._bounds_cache = searches, bounds_cache
        self._compiled, self._stored = compiled, stored
        self._stack = stack = compiled.stack
        self._workspace = Workspace(compiled, caller)
        self.root: Path = compiled.root_path
        self.cwd, self.home = caller.cwd, compiled.home
        self.files: tuple[str, ...] = compiled.files
        self.max_mode: Mode = stack.limits.max_mode
        self.mode, self.mode_source = stack.mode, stack.mode_source
        self.problems: tuple[str, ...] = tuple(map(_problem, broken))
        self.refusal: str | None = next((_problem(s) for s in broken if s.good is None), None)
        """Set when a file is broken and has no earlier valid version. No call may run then."""

        settings = stack.settings
        self.approval, self.sandbox = settings.approval, settings.sandbox
        self.workspace, self.credentials = settings.workspace, settings.credentials
        self.changes, self.private = settings.changes, compiled.private
        self.source, self.mcp = settings.source, settings.mcp
        self.model, self.reviewer = settings.model, settings.reviewer

        self._switch = stored.modes.get(caller.mode_key)
        if self._switch and not stack.limits.locked("mode"):
            self.mode = min(self._switch, self.max_mode, key=lambda mode: mode.rank)
            capped = self.mode is not self._switch
            self.mode_source = "the operator's max_mode" if capped else "%tool mode"

    @property
    def layers(self) -> tuple[PolicyLayers, Sequence[PolicyLayer]]:
        """The files that were found, and all layers that are in force, presets included."""
        return self._compiled.layers, self._stack.files

    @property
    def rules(self) -> Sequence[PlacedRule]:
        """Those that are in force."""
        return self._stack.rules

    @property
    def grants(self) -> Sequence[Grant]:
        return self._stored.grants

    def with_grants(self, grants: Sequence[Grant]) -> "Policy":
        """A copy with the same rules and version, other grants, and symlinks resolved afresh."""
        other = copy.copy(self)
        other.version = self.version
        other._stored = self._stored.model_copy(update={"grants": tuple(grants)})
        own = self._workspace
        other._workspace = Workspace(self._compiled, own.caller, own.resolver)
        return other

    def resolving_with(self, resolver: Callable[[str], str]) -> "Policy":
        """A copy that follows the symlinks of a draft, in the paths that a call names."""
        other = copy.copy(self)
        other._workspace = Workspace(self._compiled, self._workspace.caller, resolver)
        return other

    @cached_property
    def untrusted_model_file(self) -> str | None:
        """The workspace's file, if it has a `[model]` that is ignored for want of trust."""
        layers = self._compiled.layers
        layer = None if layers.trusted else layers.workspace
        return layer.file if layer and any(key[0] == "model" for key in layer.settings) else None

    @property
    def notices(self) -> tuple[str, ...]:
        """Warnings about settings that are ignored, each with the reason."""
        found = list(self._stack.notices)
        limits = self._stack.limits
        if self._switch not in (None, self.mode) and (why := limits.mode_refusal(self._switch)):
            found.append(f"The switch to {self._switch} mode is ignored: {why}.")
        for marker in self._compiled.layers.foreign:
            folder = os.path.dirname(marker)
            found.append(
                f"{marker} belongs to another user, so the workspace is {self.root}. To work in "
                f'all of that folder, set workspace.shared_roots = ["{folder}"] in your own '
                f"{self._compiled.user_folder}/{FILE_NAME}."
            )
        for path in self._workspace.too_wide:
            found.append(f"The include {path} is ignored: it holds the whole home folder.")
        for path, target in self._workspace.moved:
            found.append(
                f"The include {path} is ignored: it has come to lead to {target}. If you meant "
                "that, add that folder to `include` as well."
            )
        return tuple(found)

    @property
    def skills(self) -> Sequence[SkillFolder]:
        return self._workspace.skills

    @cached_property
    def examples(self) -> int:
        """How many examples were checked when the files in force were read."""
        tables = [table for layer in self._stack.files for table in layer.document.rule]
        return sum(len(table.match) + len(table.not_match) for table in tables)

    @cached_property
    def secrets(self) -> Mapping[str, str]:
        """The values to redact: those of each `${NAME}` in use, and of each credentials profile."""
        found = {name: os.environ[name] for name in self._stack.variables if os.environ.get(name)}
        for profile in self._compiled.profiles.values():
            found |= profile.secrets()
        return found

    @property
    def hidden_secrets(self) -> tuple[Secret, ...]:
        """The secrets in hidden files, as those are now."""
        return hidden_secrets(self._compiled, self._workspace, self._searches)

    def private_files(self, rule: PrivateRule) -> Iterator[str]:
        """The files that the `paths` of a `[[private]]` table name now."""
        for pattern in rule.patterns:
            query = query_for(self._workspace, pattern.anchor, pattern, None)
            tops = self._searches.recent(query) if pattern.glob.tail else [pattern.anchor]
            for top in tops:
                yield from files_below(top)

    @cached_property
    def version(self) -> str:
        """A short hash of everything that affects verdicts."""
        digest = self._compiled.digest(self._stored)
        parts = digest, self._workspace.folders, self.mode.value, self.refusal
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]

    def tool(self, name: str) -> ToolPolicy:
        """A tool's merged settings. Stored edits override all but a trusted workspace file."""
        merged, edit = self._stack.settings.tool.get(name), self._stored.tools.get(name)
        if merged is None and edit is None:
            return _UNSET
        values = {} if merged is None else merged.model_dump(exclude_none=True)
        layers, limits = self._compiled.layers, self._stack.limits
        later = layers.workspace.settings if layers.workspace and layers.trusted else {}
        for key, value in (edit or _UNSET).model_dump(exclude_none=True).items():
            if ("tool", name, key) not in later and not limits.locked("tool", name, key):
                values[key] = value
        return ToolPolicy.model_construct(**values)

    def spec(self, spec: ToolSpec) -> ToolSpec:
        """`spec` with the risk, effect, taint and description that policy gives it."""
        tool = self.tool(spec.name)
        if tool is _UNSET:
            return spec
        edits = tool.model_dump(include={"effect", "untrusted", "description"}, exclude_none=True)
        return spec.model_copy(update={**edits, "risk": self._risk_edit(spec).edited})

    def check_mode(self, mode: Mode) -> None:
        """Raise if the operator forbids a switch to `mode`."""
        if mode is not self._stack.mode and (why := self._stack.limits.mode_refusal(mode)):
            message = f"The mode cannot be switched to {mode}: {why}. It stays {self.mode}."
            raise GateError(ErrorCode.PERMISSION_DENIED, message)

    def check_edit(self, name: str, edit: ToolPolicy, spec: ToolSpec | None = None) -> None:
        """Raise if the operator forbids this edit. A tool with no `spec` counts as L2."""
        limits = self._stack.limits
        for key in edit.model_dump(exclude_none=True):
            if limits.locked("tool", name, key):
                message = f"The operator has locked `{key}` for the tool {name}."
                raise GateError(ErrorCode.PERMISSION_DENIED, message)
        old = self._stack.operator_risks.get(name) or (spec.risk if spec else Risk.L2)
        if edit.risk and not limits.allows_edit(old, edit.risk):
            raise GateError(
                ErrorCode.PERMISSION_DENIED,
                f"The risk of {name} cannot go from {old} to {edit.risk}: that would allow more "
                f"than {self.max_mode} mode does, which is the operator's limit.",
            )

    def reading(self, path: str) -> Action:
        return self._workspace.action(ActionKind.READ, path)

    def program_reading(self, path: str) -> Action:
        """As `reading`, but a person may lend a program a credentials file in the workspace."""
        return self._workspace.lending(path)

    def writing(self, path: str) -> Action:
        return self._workspace.action(ActionKind.WRITE, path)

    def changing(self, path: str, after: str | None, *, fresh: bool = False) -> Action:
        """The action for a change that a program made. `after` is the new type, such as `link`."""
        return self._workspace.change(path, after, fresh)

    @property
    def folder_renames(self) -> FolderRenames:
        return FolderRenames(self._compiled, self._workspace, self.grants)

    def relinking(self, link: str) -> list[Action]:
        """The write actions for guarded paths below `link`, whose meaning changes with the link."""
        guards = self._compiled.index.paths[ActionKind.WRITE].guards
        below = ((p.anchor, p.glob.tail is None) for _, p in guards if within(p.anchor, link))
        note = "a link above it changes"
        return [
            self.changing(anchor, None).model_copy(update={"certain": is_whole, "note": note})
            for anchor, is_whole in dict.fromkeys(below)
            if anchor != link or not is_whole
        ]

    def in_workspace(self, path: str) -> bool:
        """Whether a resolved path is in the workspace."""
        return self._workspace.contains(path)

    @property
    def folders(self) -> tuple[str, ...]:
        """The workspace's folders, plus the common git folder if it is a linked worktree."""
        return (*self._workspace.folders, *worktree_folders(self._workspace.root)[1:])

    @property
    def always_writable(self) -> tuple[str, ...]:
        return tuple(map(os.path.realpath, self._compiled.writable))

    @property
    def environment(self) -> tuple[str, ...]:
        """The folders of the kernel's Python environment."""
        return self._workspace.python

    def connecting(self, host: str, lent: Sequence[str] = ()) -> Action:
        """The action for connecting to a canonical `host`. `lent` names the call's credentials."""
        source = next((name for name in lent if host in self.profile(name).hosts), None)
        return Action(kind=ActionKind.HOST, subject=host, risk=Risk.L2, source=source)

    def borrowing(self, name: str) -> Action:
        extent = self.profile(name).extent
        return Action(kind=ActionKind.CREDENTIALS, subject=name, risk=Risk.L2, note=extent)

    def profile(self, name: str) -> Profile:
        if name in self._compiled.profiles:
            return self._compiled.profiles[name]
        known = ", ".join(sorted(self._compiled.profiles))
        way = (
            f"choose from {known}"
            if known
            else "the user can add [credentials.NAME] to nbgate.toml"
        )
        raise invalid([f"`credentials`: there is no profile {name[:60]!r}", way])

    def naming(self, call: Call, spec: ToolSpec, action: Action) -> Decision | None:
        """The strictest decision among the rules that name the action's host specifically."""
        return self._matcher(call, spec).naming(action)

    def display(self, path: str | Path) -> str:
        """A short name for a path, which also works as an argument from the caller's folder."""
        return self._workspace.display(normal(os.path.join(self._workspace.caller.cwd, path)))

    def from_root(self, path: str) -> str:
        """A name for an absolute path that reads the same wherever the caller is."""
        return self._workspace.from_root(path)

    def judge(self, call: Call, spec: ToolSpec, actions: Sequence[Action]) -> Verdict:
        """Decide whether a call is allowed, denied or needs approval.

        `spec` is the tool's own, before policy edits. With no actions, the call itself is the
        action.
        """
        return self.judge_of(call, spec).verdict(actions)

    def judge_of(self, call: Call, spec: ToolSpec) -> Judge:
        """For several verdicts on the same actions, at one moment."""
        approvable = self.tool(spec.name).approvable is not False
        matcher, limits = self._matcher(call, spec), self._stack.limits
        unconfined = self.sandbox.backend == "none" and self._starts_program(call, spec)
        grants = self._stored.grants
        return Judge(spec, matcher, self.mode, limits, grants, approvable, self.refusal, unconfined)

    def depends_on_loss(self, call: Call) -> bool:
        """Whether a rule or a grant needs to know if the call's changes lose anything."""
        grants = (grant for grant in self.grants if grant.permit.reach is Reach.LOSSLESS)
        return any(rule.applies_to(call) for rule in self._compiled.rules_on_loss) or any(
            is_held(grant, call, self._workspace.root) for grant in grants
        )

    def visible(
        self, call: Call, spec: ToolSpec, approved: Sequence[Action]
    ) -> Callable[[str, str], bool]:
        """A predicate on (written, resolved) path: may a directory walk show or enter it?"""
        return Visibility(self._matcher(call, spec), approved).visible

    def hiding(
        self, call: Call, spec: ToolSpec, approved: Sequence[Action]
    ) -> Callable[[str], bool]:
        """A predicate on a resolved path: does a rule or a protection block reading it?"""
        visibility = Visibility(self._matcher(call, spec), approved)
        return lambda path: visibility.blocks(ActionKind.READ, self._workspace.names(path, path))

    def bounds(
        self,
        call: Call,
        spec: ToolSpec,
        approved: Sequence[Action],
        widen: Sequence[Action],
        *,
        installing: bool = False,
        writes: Writes = Writes.DIRECT,
    ) -> Bounds:
        """Compute the filesystem access of the call's sandbox.

        Only the actions in `widen` add credentials files or paths outside the workspace. With
        `installing`, the kernel's Python environment is writable.
        """
        # An install's writes are not judged one by one, so the sandbox must enforce the rules.
        judged = writes is Writes.JUDGED and not installing
        visibility = Visibility(self._matcher(call, spec), approved, writes_are_judged=judged)
        read_only = self.mode is Mode.READONLY and not judged
        sealed = writes is Writes.ON_REQUEST

        def compute() -> Bounds:
            return BoundsBuilder(
                self._compiled, self._searches, visibility, widen, installing, read_only, sealed
            ).bounds()

        named = tuple(visibility.approved)
        if installing or any(action.kind is not ActionKind.READ for action in (*named, *widen)):
            return compute()
        matcher, caller = visibility.matcher, call.caller
        guards = (placed for paths in matcher.index.paths.values() for placed, _ in paths.guards)
        applying, aliases = tuple(map(matcher.applies, guards)), tuple(self._workspace.aliases)
        places = caller.cwd, caller.pythons, self.folders, *self._workspace.outside_skills
        risks = matcher.edit.spec.risk, matcher.edit.operators, matcher.edit.edited
        key = self.version, writes, applying, risks, aliases, places, named, *widen
        return self._bounds_cache.get(key, compute)

    def _starts_program(self, call: Call, spec: ToolSpec) -> bool:
        """Whether the call runs a program. SQL for a database server runs in the gate itself."""
        traits = spec.traits
        source = self.source.get(str(call.arguments.get("source"))) if traits.takes_source else None
        if source is not None:
            with suppress(GateError):
                return _FILE_DATABASE.match(expand(source.url)) is not None
        return traits.starts_program

    def _matcher(self, call: Call, spec: ToolSpec) -> Matcher:
        return Matcher(self._compiled, self._workspace, call, self._risk_edit(spec))

    def _risk_edit(self, spec: ToolSpec) -> RiskEdit:
        operators = self._stack.operator_risks.get(spec.name)
        return RiskEdit.of(spec, operators, self.tool(spec.name).risk, self._stack.limits)


def _problem(state: FileState) -> str:
    if state.good is None:
        return f"{state.problem} No call runs until the file is mended."
    return f"{state.problem} The last good version stays in force."
