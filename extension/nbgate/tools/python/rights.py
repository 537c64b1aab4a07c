"""What a worker may do, and whether that is still what a call should have.

A sandbox is fixed when it starts, and a restart costs the variables. So rights are compared by
their effect: a path that was within reach anyway, or that is gone, is no difference.
"""

import os
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain
from pathlib import Path
from typing import Self

from nbgate.policy.confining.bounds import Bounds
from nbgate.policy.secret_files import may_be_secret
from nbgate.sandbox import Confinement
from nbgate.sandbox.system import system
from nbgate.tools.base import PlanContext

Identity = tuple[int, int] | None


class PathAccess(IntEnum):
    """How a sandbox may use a path."""

    NONE = 0
    READ = 1
    WRITE = 2


@dataclass(frozen=True)
class WorkerRights:
    """The paths and credentials that a worker's sandbox was started with."""

    python: str
    settings: tuple[object, ...]
    credentials: Mapping[str, Mapping[str, str]]
    """The variables of each profile that is lent."""
    gpu: bool
    paths: Mapping[Path, PathAccess]
    links: Mapping[Path, Path]
    barred: tuple[tuple[object, ...], ...]
    identities: Mapping[Path, Identity]
    """The device and inode of each mounted path, since a mount follows the inode, not the name."""

    @classmethod
    def of(
        cls, plan_context: PlanContext, bounds: Bounds | Confinement, credentials: Sequence[str]
    ) -> Self:
        policy, settings = plan_context.policy, plan_context.policy.sandbox
        own = str(plan_context.cache.resolve()) if isinstance(bounds, Confinement) else None
        readable = [path for path in bounds.readable if str(path.parent) != own]
        passed_on = {name: os.environ.get(name) for name in settings.env}
        held = (*readable, *bounds.writable, *filter(_is_secret_file, bounds.hidden))
        return cls(
            python=plan_context.call.caller.worker_python.executable,
            settings=(settings.backend, settings.gpu, settings.memory_mb, passed_on),
            credentials={name: policy.profile(name).variables() for name in credentials},
            gpu=settings.gpu,
            paths={
                **dict.fromkeys((*readable, *bounds.read_only), PathAccess.READ),
                **dict.fromkeys(bounds.writable, PathAccess.WRITE),
                **dict.fromkeys(bounds.hidden, PathAccess.NONE),
            },
            links=bounds.links,
            barred=bounds.barred,
            identities={path: _identity(path) for path in held},
        )

    def unfit_for(self, needed: Self, name: Callable[[Path], str]) -> str | None:
        """Why a worker with these rights cannot serve a call that should have `needed`."""
        return next(self._reasons_to_restart(needed, name), None)

    def _reasons_to_restart(self, needed: Self, name: Callable[[Path], str]) -> Iterator[str]:
        if self.python != needed.python or self.settings != needed.settings:
            yield "the sandbox's settings have changed"
        for profile in self.credentials.keys() - needed.credentials.keys():
            yield f"it must give back the credentials {profile}"
        for profile, variables in needed.credentials.items():
            if self.credentials.get(profile) != variables:
                yield f"it must be given the credentials {profile}"
        for path in sorted({path for path, _ in self.paths.items() ^ needed.paths.items()}):
            if change := self._change_at(path, needed):
                yield change.format(name(path))
        for link, target in needed.links.items():
            if self.links.get(link) != target:
                yield f"it must be given the link {name(link)}"
        if self.barred != needed.barred:
            yield "the paths that it may create have changed"
        for path, identity in needed.identities.items():
            is_same = self.identities.get(path, identity) == identity
            if not is_same and (self.paths[path] or self.access(path.parent)):
                yield f"{name(path)} has been replaced"

    def _change_at(self, path: Path, needed: Self) -> str | None:
        before, now = self.access(path), needed.access(path)
        may_be_created = PathAccess.WRITE in (self.paths.get(path), needed.paths.get(path))
        if before is now or not (may_be_created or os.path.lexists(path)):
            return None
        if now > before:
            return (
                "it must be allowed to write to {}"
                if now is PathAccess.WRITE
                else "it must be allowed to read {}"
            )
        return "it may no longer write to {}" if now else "it may no longer read {}"

    def access(self, path: Path) -> PathAccess:
        for each in chain([path], path.parents):
            if each in self.paths:
                return self.paths[each]
            if str(each) in system(self.gpu).readable:
                return PathAccess.READ
        return PathAccess.NONE


def _is_secret_file(path: Path) -> bool:
    """Other hidden dot-files, such as a shell's history, are replaced all day long."""
    if path.name.startswith(".") and not may_be_secret(str(path)):
        return False
    try:
        return stat.S_ISREG(os.stat(path).st_mode)
    except OSError:
        return False


def _identity(path: Path) -> Identity:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino
