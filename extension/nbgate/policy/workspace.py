"""The workspace during one call: which paths are in it, and their aliases through symlinks."""

import os
from collections.abc import Callable
from functools import cached_property

from nbgate.core.action import Action, ActionKind
from nbgate.core.arguments import invalid
from nbgate.core.call import Caller
from nbgate.core.enums import Risk
from nbgate.policy.autorun import autorun
from nbgate.policy.compiled import CompiledPolicy
from nbgate.policy.imports import import_hazard
from nbgate.policy.links import Link
from nbgate.policy.paths import MAX_LENGTH, joined, lineage, moved, normal, resolve, within
from nbgate.policy.protection import python_folders
from nbgate.policy.rules.index import PathNames
from nbgate.policy.skills import SkillFolder, skill_folders

_IN_LINKED_FOLDER = ("__init__.py", "personas/a.py", "hooks/a")


class Workspace:
    """Resolves and classifies paths for one call: inside or outside, protected, and how risky."""

    def __init__(
        self, compiled: CompiledPolicy, caller: Caller, resolver: Callable[[str], str] = resolve
    ) -> None:
        """`resolver` follows the symlinks in a path that a call names."""
        self.resolver = resolver
        self.root, self.home = compiled.root, compiled.home
        self.caller = caller
        self._compiled = compiled
        self._dotted = self.home.rstrip("/") + "/."
        includes = [(path, os.path.realpath(path)) for path in compiled.includes]
        known = compiled.targets.values()
        self.moved = [link for link in includes if link[1] not in known]
        """Includes whose target has changed.

        They are ignored, as a program can repoint a symlink.
        """
        self.includes: list[Link] = [
            link for link in includes if link[1] in known and not within(self.home, link[1])
        ]
        self.too_wide = [path for path, target in includes if within(self.home, target)]
        """Includes whose target contains the whole home folder. They are ignored too."""
        self.folders = (self.root, *(target for _, target in self.includes))

    @cached_property
    def python(self) -> tuple[str, ...]:
        each = (python_folders(python, self.root, self.home) for python in self.caller.pythons)
        return tuple(dict.fromkeys(folder for folders in each for folder in folders))

    @cached_property
    def skills(self) -> list[SkillFolder]:
        return list(skill_folders(self._compiled.skill_places, self.contains, self.home))

    @cached_property
    def outside_skills(self) -> list[SkillFolder]:
        """The skills outside the workspace that may be read as if they were inside it."""
        places = (place for place in self._compiled.skill_places if not self.contains(place))
        found = skill_folders(places, self.contains, self.home)
        return [each for each in found if not (each.refusal or self.contains(each.resolved))]

    @cached_property
    def _server_files(self) -> dict[str, str]:
        named = self._compiled.server_files.items()
        return {os.path.realpath(path): server for path, server in named}

    @cached_property
    def _links(self) -> list[Link]:
        return self._compiled.link_finder.links()

    @property
    def aliases(self) -> list[Link]:
        """The symlinks that give a guarded path a second name."""
        return [*self.includes, *self._links]

    def contains(self, path: str) -> bool:
        """Whether a resolved path is part of the workspace."""
        dotted = path.startswith(self._dotted)
        for folder in self.folders:
            if within(path, folder) and (not dotted or folder.startswith(self._dotted)):
                return True
        return False

    def names(self, resolved: str, *written: str) -> PathNames:
        if not self.includes and not self._links and written == (resolved,):
            return PathNames(written, written)
        real = (resolved, *_aliases(resolved, self.includes))
        every = dict.fromkeys((*real, *written, *_aliases(resolved, self._links)))
        return PathNames(real, tuple(every))

    def protects(self, kind: ActionKind, names: PathNames, by_name: bool = True) -> str | None:
        """Why a path is protected from being read or written, if it is."""
        protection = self._compiled.protection
        why = protection.hides(names.every, by_name)
        if why is None and kind is ActionKind.WRITE:
            return protection.write_protects(names.every, self.python, by_name)
        return why

    def ordinary_risk(self, kind: ActionKind, path: str) -> Risk:
        if not self.contains(path):
            skills = self.outside_skills if kind is ActionKind.READ else ()
            return Risk.L0 if any(within(path, each.resolved) for each in skills) else Risk.L2
        return Risk.L0 if kind is ActionKind.READ else Risk.L1

    def action(self, kind: ActionKind, path: str) -> Action:
        if len(path) > MAX_LENGTH or "\0" in path:
            raise invalid([f"a path can have at most {MAX_LENGTH:,} characters, and no NUL byte"])
        written = joined(self.caller.cwd, path, self.home)
        resolved = self.resolver(written)
        risk = self.ordinary_risk(kind, resolved)
        note = self._outside_note(normal(written)) if risk is Risk.L2 else ""
        if kind is ActionKind.WRITE and (
            why := self._hazard(resolved) or self._autorun(normal(written), fresh=False)
        ):
            risk, note = Risk.L3, why
        return Action(kind=kind, subject=resolved, written=normal(written), risk=risk, note=note)

    def change(self, path: str, after: str | None, fresh: bool) -> Action:
        """The write action for a change made at `path` itself. A symlink there is not followed."""
        kind = ActionKind.WRITE
        risk = self.ordinary_risk(kind, path)
        note = "it is outside the workspace" if risk is Risk.L2 else ""
        why = self._hazard(path, fresh) if after in ("file", "link") else None
        if after == "link":
            # A link can stand for a whole folder of such files.
            inside = (f"{path}/{name}" for name in _IN_LINKED_FOLDER)
            why = why or next(filter(None, (self._hazard(name, fresh) for name in inside)), None)
        if why:
            risk, note = Risk.L3, why
        return Action(kind=kind, subject=path, written=path, risk=risk, note=note, fresh=fresh)

    def guards_by_name(self, path: str, names: PathNames, after: str | None) -> bool:
        """Whether a change that leaves a file, a folder or nothing meets a built-in guard."""
        is_hazard = after == "file" and self._hazard(path) is not None
        return is_hazard or self.protects(ActionKind.WRITE, names) is not None

    def lending(self, path: str) -> Action:
        """The action for a program's request to read `path`, which may be a credentials file."""
        action = self.action(ActionKind.READ, path)
        names = self.names(action.subject, action.written or action.subject)
        is_lendable = (
            self.contains(action.subject)
            and os.path.isfile(action.subject)
            and self.protects(ActionKind.READ, names)
            and not self.protects(ActionKind.READ, names, by_name=False)
        )
        lent = {"lends": True, "risk": Risk.L2, "note": "it holds secrets"}
        return action.model_copy(update=lent) if is_lendable else action

    def _hazard(self, path: str, fresh: bool = False) -> str | None:
        """Why a file at `path` would automatically run outside the sandbox, or None."""
        if server := self._server_files.get(path):
            return f"the MCP server {server} is started with it, unsandboxed"
        return import_hazard(path, self.caller, self.root) or self._autorun(path, fresh)

    def _autorun(self, path: str, fresh: bool) -> str | None:
        """A new clone or package brings its own settings, which count only if it is opened."""
        found = autorun(path, self.root)
        if found is None:
            return None
        in_use = within(os.path.realpath(self.caller.cwd), found.folder)
        return found.why if not fresh or in_use or found.folder in (self.root, self.home) else None

    def _outside_note(self, written: str) -> str:
        inside = [path for path in lineage(written) if self.contains(path)]
        link = next((path for path in inside[::-1] if not self.contains(resolve(path))), None)
        if link is None or link in self._compiled.includes:
            return "it is outside the workspace"
        name = os.path.relpath(link, self.root)
        return f'the link leads out of the workspace; [workspace] include = ["{name}"] brings it in'

    def display(self, path: str) -> str:
        """Shorten an absolute, normalised path: relative to the caller's folder, or under `~`."""
        cwd = self.caller.cwd
        if not within(path, self.root):
            inside = (name for name in _aliases(path, self.includes) if within(name, self.root))
            path = next(inside, path)
        if not within(path, cwd):
            # The OS resolves `..` from the real working directory, not from a symlink to it.
            cwd = os.path.realpath(cwd)
        if within(path, cwd) and cwd != "/":
            short = path[len(cwd) + 1 :] or "."
            return f"./{short}" if short.startswith("~") else short
        if within(path, self.root) and within(cwd, self.root) and self.root != "/":
            return os.path.relpath(path, cwd)
        return moved(path, self.home, "~") if within(path, self.home) and self.home != "/" else path

    def from_root(self, path: str) -> str:
        """Shorten an absolute, normalised path for a person: from the root, or under `~`."""
        inside: str | None = path
        if not within(path, self.root):
            names = _aliases(path, self.includes)
            inside = next((name for name in names if within(name, self.root)), None)
        if inside is None or self.root == "/":
            return self.display(path) if not within(path, self.caller.cwd) else path
        short = inside[len(self.root) + 1 :] or "."
        return f"./{short}" if short.startswith("~") else short


def _aliases(resolved: str, links: list[Link]) -> list[str]:
    return [moved(resolved, target, link) for link, target in links if within(resolved, target)]
