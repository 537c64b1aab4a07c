"""List the names that a program may not create. Mounts can mask only paths that exist."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from nbgate.core.action import ActionKind
from nbgate.core.enums import Decision, Risk
from nbgate.policy import protection
from nbgate.policy.compiled import CompiledPolicy
from nbgate.policy.confining.roots import Roots
from nbgate.policy.confining.visibility import Visibility
from nbgate.policy.paths import moved, within
from nbgate.policy.rules.patterns import PathPattern
from nbgate.policy.rules.rule import PlacedRule
from nbgate.policy.secret_files import SECRET_NAME

_ITSELF, _ALL = r"\Z", ""
_DOTTED = r"\.[^/]*\Z"
_GIT = "it is protected: it decides which programs git runs."


class ForbiddenName(NamedTuple):
    """Names that must not be created. The fields are those of the sandbox's `ForbiddenPattern`."""

    folder: str
    pattern: str
    why: str
    lead: str = ""
    spared: tuple[str, ...] = ()
    spares_folders: bool = False
    spares_new_repositories: bool = False


class ForbiddenNameRules:
    """Derives the forbidden names from the protected paths and the deny and ask rules.

    The result does not depend on which files exist, so it stays the same from call to call.
    """

    def __init__(self, compiled: CompiledPolicy, visibility: Visibility, roots: Roots) -> None:
        self._compiled, self._visibility, self._roots = compiled, visibility, roots
        self._workspace = workspace = visibility.workspace
        self._writable = (*workspace.folders, *roots.writable)
        self._links = (*workspace.aliases, *roots.writable_links)

    def all(self) -> tuple[ForbiddenName, ...]:
        from_rules = () if self._visibility.writes_are_judged else self._from_rules()
        placed = (*self._protected(), *self._git(), *from_rules)
        found = {each for forbidden in placed for each in self._with_aliases(forbidden)}
        return (
            *_BY_NAME,
            *sorted(forbidden for forbidden in found if self._is_writable(forbidden.folder)),
        )

    def _protected(self) -> Iterator[ForbiddenName]:
        workspace, guarded = self._workspace, self._compiled.protection
        for path, why in guarded.hidden.items():
            yield ForbiddenName(path, _ITSELF, f"it is protected: {why}.")
        for glob in guarded.hidden_globs:
            yield ForbiddenName(
                glob.anchor, _pattern(glob), "it is protected: the policy hides it."
            )
        for path in self._compiled.files:
            yield ForbiddenName(path, _ITSELF, "it is protected: it is a policy file.")
        for path in workspace.python:
            if not any(within(path, folder) for folder in self._roots.installed):
                yield ForbiddenName(path, _ITSELF, "it is part of the kernel's Python environment.")
        if workspace.contains(workspace.home):
            why = "the home folder's dot-files are not part of the workspace. Name it in `write`."
            named = [p for p in self._roots.writable if p.startswith(f"{workspace.home}/.")]
            yield ForbiddenName(workspace.home, _DOTTED, why, spared=tuple(named))

    def _git(self) -> Iterator[ForbiddenName]:
        own = os.path.join(self._workspace.root, ".git")
        if os.path.lexists(own):
            yield ForbiddenName(own, _ITSELF, _GIT, spares_folders=True)
        else:
            yield ForbiddenName(own, _ITSELF, f"{_GIT} The user can run `git init` here.")
        for folder in (own, *self._roots.git):
            yield from (
                ForbiddenName(path, _ITSELF, _GIT) for path in protection.git_controls(folder)
            )
            yield ForbiddenName(f"{folder}/modules", protection.SUBMODULE_CONTROL, _GIT)

    def _from_rules(self) -> Iterator[ForbiddenName]:
        matcher, kind = self._visibility.matcher, ActionKind.WRITE
        for placed, glob in matcher.index.paths[kind].guards:
            inside, outside = (matcher.holds_for_path(placed, r) for r in (Risk.L1, Risk.L2))
            if inside or outside:
                spared = self._visibility.answered(kind, placed)
                spared += () if inside else self._workspace.folders
                yield ForbiddenName(glob.anchor, _pattern(glob), _by_rule(placed), spared=spared)

    def _with_aliases(self, forbidden: ForbiddenName) -> Iterator[ForbiddenName]:
        yield forbidden
        for link, target in self._links:
            if within(forbidden.folder, link):
                yield forbidden._replace(folder=moved(forbidden.folder, link, target))
            elif within(link, forbidden.folder):
                yield forbidden._replace(
                    folder=target, lead=link[len(forbidden.folder) :].lstrip("/")
                )

    def _is_writable(self, folder: str) -> bool:
        return any(within(folder, root) or within(root, folder) for root in self._writable)


def _pattern(glob: PathPattern) -> str:
    return _ALL if glob.glob.tail is None else f"(?=(?s:.))(?:{glob.glob.tail.pattern})"


def _by_rule(placed: PlacedRule) -> str:
    ref = placed.rule.ref
    if ref.decision is Decision.ASK:
        return f"the rule `{ref.id}` asks first. Call again with that path in `write`."
    return " ".join(f"the rule `{ref.id}` denies it. {ref.reason}".split())


def _by_name(pattern: str, why: str, *, spares_folders: bool = False) -> ForbiddenName:
    """Forbid a name anywhere but in installed packages and newly created repositories.

    Those often contain such files, and the search for files to mask skips them too.
    """
    anywhere = rf"(?is)(?!.*/(?:node_modules|site-packages)/)(?:.*/)?{pattern}\Z"
    return ForbiddenName(
        "/", anywhere, why, spares_folders=spares_folders, spares_new_repositories=True
    )


_BY_NAME = (
    _by_name(protection.POLICY_NAME, "it is protected: it is a policy file."),
    _by_name(SECRET_NAME, "it is protected: it holds secrets.", spares_folders=True),
    _by_name(protection.GIT_CONTROL_NAME, _GIT),
)
