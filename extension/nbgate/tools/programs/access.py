"""Turn what policy allows a call into what its sandbox is given."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from pydantic import Field

from nbgate.changes.opening import opened_folder
from nbgate.changes.replacing import Changed, replace_file
from nbgate.core.action import Action, ActionKind
from nbgate.core.errors import ToolError
from nbgate.sandbox import Bar, Confinement
from nbgate.tools.base import Arguments, Scene, Stale
from nbgate.tools.files.target import PathText
from nbgate.tools.network.lent import Lent
from nbgate.tools.programs.environment import environment, find_program
from nbgate.tools.programs.settings import Settings, user_settings
from nbgate.tools.wording import short

MAX_SECONDS = 30 * 24 * 3600
MAX_PATHS = 200


class ProgramArguments(Arguments):
    timeout: float | None = Field(default=None, gt=0, le=MAX_SECONDS)
    """Seconds after which it is stopped. By default, the limit that policy sets."""
    read: list[PathText] | None = Field(default=None, max_length=MAX_PATHS)
    """Files or folders outside the workspace that it needs to read."""
    write: list[PathText] | None = Field(default=None, max_length=MAX_PATHS)
    """Files or folders outside the workspace that it needs to change. End a folder with /."""
    credentials: list[str] | None = Field(default=None, max_length=MAX_PATHS)
    """The names of the user's credential profiles that it needs. The user is asked first."""


class ProgramAccess:
    """What a call asks for up front, with `read`, `write` and `credentials`."""

    def __init__(
        self, scene: Scene, arguments: ProgramArguments, *, installing: bool = False
    ) -> None:
        """With `installing`, the kernel's environment is writable. An L3 action must say so."""
        policy, self._scene = scene.policy, scene
        self._writes = {policy.writing(path): path for path in arguments.write or ()}
        self._paths = (*map(policy.reading, arguments.read or ()), *self._writes)
        names = tuple(dict.fromkeys(arguments.credentials or ()))
        self._profiles = list(map(policy.profile, names))
        self.actions: tuple[Action, ...] = (*self._paths, *map(policy.borrowing, names))
        self._installing = installing

    @cached_property
    def lent(self) -> Lent:
        secrets = {name: value for p in self._profiles for name, value in p.secrets().items()}
        if self._installing:
            secrets |= self._settings.secrets
        return Lent(self._scene, tuple(profile.name for profile in self._profiles), secrets)

    @cached_property
    def _settings(self) -> Settings:
        return user_settings(self._scene, self._installing)

    def warnings(self) -> tuple[str, ...]:
        return tuple(
            f"The credentials {profile.name} lack {', '.join(absent)}, which Jupyter cannot find."
            for profile in self._profiles
            if (absent := profile.absent())
        )

    def confine(self, others: Sequence[Action]) -> Confinement:
        """The sandbox for a call that has passed. Its `others` actions do not widen it."""
        scene, settings = self._scene, self._scene.policy.sandbox
        if any(os.path.realpath(action.subject) != action.subject for action in self._paths):
            raise Stale
        uv = find_program("uv", scene.policy.root) if self._installing else None
        needed = map(scene.policy.reading, filter(None, (*self._settings.files, uv)))
        approved, widen = [*others, *self.actions], [*self.actions, *needed]
        bounds = scene.policy.bounds(
            scene.call, scene.spec, approved, widen, installing=self._installing
        )
        redirected = {action.subject for action in others if action.kind is ActionKind.WRITE}
        for action, given in self._writes.items():
            path = Path(action.subject)
            if path in bounds.writable and not os.path.lexists(path):
                is_file = bool(path.suffix) or action.subject in redirected
                self._make(action.subject, is_file=is_file and not given.endswith("/"))
        env = environment(scene, self._installing, widened=bool(self.actions))
        lent = {name: value for p in self._profiles for name, value in p.variables().items()}
        return Confinement(
            cwd=Path(scene.call.caller.cwd).resolve(),
            env=self._settings.variables | env.variables | lent,
            readable=(*bounds.readable, env.support),
            writable=bounds.writable,
            read_only=bounds.read_only,
            hidden=bounds.hidden,
            pinned=bounds.pinned,
            barred=tuple(Bar(*each) for each in bounds.barred),
            links=bounds.links,
            cache=env.cache,
            gpu=settings.gpu,
            memory_mb=settings.memory_mb,
        )

    def _make(self, path: str, *, is_file: bool) -> None:
        """A sandbox can be given only what exists, and its parent folder was not asked for."""
        try:
            if is_file:
                replace_file(path, b"", None)
            else:
                with opened_folder(path, create=True):
                    pass
        except Changed:
            raise Stale from None
        except OSError as error:
            name = short(self._scene.policy.display(path))
            raise ToolError(f"Cannot make {name}: {error.strerror}. Nothing ran.") from None
