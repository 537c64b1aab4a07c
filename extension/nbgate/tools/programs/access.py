"""Turn what policy allows a call into what its sandbox is given."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from pydantic import Field

from nbgate.changes.files.safe_open import LinkInTheWay, opened_folder
from nbgate.core.action import Action, ActionKind, Loss
from nbgate.core.enums import Risk
from nbgate.core.errors import ToolError
from nbgate.policy.paths import lineage, resolve
from nbgate.policy.secret_files import secrets_at
from nbgate.sandbox import Confinement, ForbiddenPattern
from nbgate.tools.base import Arguments, PathText, PlanContext, Stale
from nbgate.tools.formatting import short
from nbgate.tools.network.permissions import NetworkPermissions
from nbgate.tools.programs.environment import environment, find_program
from nbgate.tools.programs.settings import UserSettings, user_settings
from nbgate.tools.programs.tracking import UNTRACKED, Tracking

MAX_SECONDS = 30 * 24 * 3600
MAX_PATHS = 200


class ProgramArguments(Arguments):
    """The arguments that `shell` and `python` share."""

    timeout: float | None = Field(default=None, gt=0, le=MAX_SECONDS)
    """Seconds after which it is stopped. By default, the limit that policy sets."""
    read: list[PathText] | None = Field(default=None, max_length=MAX_PATHS)
    """Files or folders outside the workspace that it needs to read, and credential files in it."""
    write: list[PathText] | None = Field(default=None, max_length=MAX_PATHS)
    """Files or folders that it must write directly: those outside the workspace, and those in
    which other programs must see its files as they come. End a folder with /."""
    credentials: list[str] | None = Field(default=None, max_length=MAX_PATHS)
    """The names of the user's credential profiles that it needs. The user is asked first."""


class ProgramAccess:
    """What a call asks for up front, with `read`, `write` and `credentials`."""

    def __init__(
        self,
        plan_context: PlanContext,
        arguments: ProgramArguments,
        *,
        installing: bool = False,
        tracked: bool = False,
    ) -> None:
        """With `installing`, the kernel's environment is writable. An L3 action must say so."""
        policy, self._plan_context = plan_context.policy, plan_context
        writes = {policy.writing(path): path for path in arguments.write or ()}
        self.tracking = UNTRACKED
        if tracked:
            # A draft takes these as it takes any other write to the workspace.
            is_drafted = plan_context.change_set.is_drafted
            writes = {one: path for one, path in writes.items() if not is_drafted(one.subject)}
            environment = policy.environment if installing else ()
            self.tracking = Tracking.of(
                plan_context, [action.subject for action in writes], environment
            )
            writes = {self._with_undo_risk(action): path for action, path in writes.items()}
        self.writes = writes
        self._paths = (*map(policy.program_reading, arguments.read or ()), *self.writes)
        names = tuple(dict.fromkeys(arguments.credentials or ()))
        self._profiles = list(map(policy.profile, names))
        self.actions: tuple[Action, ...] = (*self._paths, *map(policy.borrowing, names))
        self._installing = installing

    def before_running(self, actions: Iterable[Action]) -> tuple[Action, ...]:
        """What a call's text does, as it is judged before the call runs.

        Where writes are judged as they happen, the text matters only to rules.
        """
        if not self.tracking.is_whole:
            return tuple(
                a if a.kind is ActionKind.READ else self._with_undo_risk(a) for a in actions
            )
        paths = (ActionKind.READ, ActionKind.WRITE)
        return tuple(
            action
            if action.risk is Risk.L3 and action.kind not in paths
            else action.model_copy(
                update={
                    "risk": Risk.L0,
                    "note": "" if action.certain else action.note,
                    "loss": Loss.JUDGED_LATER,
                }
            )
            for action in actions
            if action.certain or action.kind not in paths
        )

    def _with_undo_risk(self, action: Action) -> Action:
        if action.risk is Risk.L3 or self.tracking.keeps(action.subject):
            return action
        note = action.note if not action.certain else "what it changes cannot be undone"
        return action.model_copy(update={"risk": Risk.L3, "note": note})

    @cached_property
    def lent(self) -> NetworkPermissions:
        """The credential profiles that the call is given, and the secrets to mask in its output."""
        secrets = {name: value for p in self._profiles for name, value in p.secrets().items()}
        # Elsewhere a weak password is masked only where it is assigned. This program can print it.
        lent = (secret for a in self._paths if a.lends for secret in secrets_at(a.subject))
        for number, secret in enumerate(secret for secret in lent if secret.is_weak):
            secrets[f"{secret.name}.{number}" if secret.name in secrets else secret.name] = (
                secret.value
            )
        if self._installing:
            secrets |= self._settings.secrets
        return NetworkPermissions(
            self._plan_context, tuple(profile.name for profile in self._profiles), secrets
        )

    @cached_property
    def _settings(self) -> UserSettings:
        return user_settings(self._plan_context, self._installing)

    def warnings(self) -> tuple[str, ...]:
        return tuple(
            f"The credentials {profile.name} lack {', '.join(absent)}, which Jupyter cannot find."
            for profile in self._profiles
            if (absent := profile.absent())
        )

    def confine(self, others: Sequence[Action]) -> Confinement:
        """The sandbox for a call that has passed. Its `others` actions do not widen it."""
        plan_context, settings = self._plan_context, self._plan_context.policy.sandbox
        if any(plan_context.view.resolve(a.subject) != a.subject for a in self._paths):
            raise Stale
        uv = find_program("uv", plan_context.policy.root) if self._installing else None
        needed = map(plan_context.policy.reading, filter(None, (*self._settings.files, uv)))
        approved, widen = [*others, *self.actions], [*self.actions, *needed]
        bounds = plan_context.policy.bounds(
            plan_context.call,
            plan_context.spec,
            approved,
            widen,
            installing=self._installing,
            writes=self.tracking.writes,
        )
        redirected = {action.subject for action in others if action.kind is ActionKind.WRITE}
        for action, given in self.writes.items():
            path = Path(action.subject)
            is_given = path in bounds.writable or action.subject in self.tracking.paused.direct
            if is_given and not os.path.lexists(path):
                is_file = bool(path.suffix) or action.subject in redirected
                self._make(action.subject, is_file=is_file and not given.endswith("/"))
        env = environment(plan_context, self._installing, widened=bool(self.actions))
        lent = {name: value for p in self._profiles for name, value in p.variables().items()}
        return Confinement(
            cwd=Path(resolve(plan_context.call.caller.cwd)),
            env=self._settings.variables | env.variables | lent,
            readable=(*bounds.readable, env.support),
            writable=bounds.writable,
            read_only=bounds.read_only,
            hidden=bounds.hidden,
            pinned=bounds.pinned,
            barred=tuple(ForbiddenPattern(*each) for each in bounds.barred),
            traced=(*bounds.readable, *bounds.writable),
            untraced=(*map(Path, plan_context.policy.environment), env.support),
            links=bounds.links,
            cache=env.cache,
            gpu=settings.gpu,
            memory_mb=settings.memory_mb,
        )

    def _make(self, path: str, *, is_file: bool) -> None:
        """A sandbox can be given only what exists, and its parent folder was not asked for."""
        try:
            if self.tracking.keeps(path):
                self._plan_context.change_set.remember(
                    p for p in lineage(path) if not os.path.lexists(p)
                )
            parent, name = os.path.split(path)
            with opened_folder(parent if is_file else path, create=True) as folder:
                if is_file:
                    os.close(os.open(name, os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder))
            if is_file and self.tracking.keeps(path):
                self._plan_context.change_set.direct.note_made(path)
        except (FileExistsError, LinkInTheWay):
            raise Stale from None
        except OSError as error:
            name = short(self._plan_context.policy.display(path))
            raise ToolError(f"Cannot make {name}: {error.strerror}. Nothing ran.") from None
