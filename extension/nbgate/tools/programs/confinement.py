"""Turn what policy allows a call into what its sandbox is given."""

import os
from collections.abc import Sequence
from pathlib import Path

from nbgate.changes.opening import opened_folder
from nbgate.changes.replacing import Changed, replace_file
from nbgate.core.action import Action, ActionKind
from nbgate.core.errors import ToolError
from nbgate.sandbox import Confinement
from nbgate.tools.base import Scene, Stale
from nbgate.tools.programs.environment import environment
from nbgate.tools.wording import short


class Widening:
    """The further paths that a call asks for up front, with `read` and `write`."""

    def __init__(self, scene: Scene, read: Sequence[str], write: Sequence[str]) -> None:
        self._scene = scene
        self._writes = {scene.policy.writing(path): path for path in write}
        self.actions: tuple[Action, ...] = (*map(scene.policy.reading, read), *self._writes)

    def confine(self, others: Sequence[Action]) -> Confinement:
        """The sandbox for a call that has passed. Its `others` actions do not widen it."""
        scene, settings = self._scene, self._scene.policy.sandbox
        if any(os.path.realpath(action.subject) != action.subject for action in self.actions):
            raise Stale
        bounds = scene.policy.bounds(scene.call, scene.spec, [*others, *self.actions], self.actions)
        redirected = {action.subject for action in others if action.kind is ActionKind.WRITE}
        for action, given in self._writes.items():
            path = Path(action.subject)
            if path in bounds.writable and not os.path.lexists(path):
                is_file = bool(path.suffix) or action.subject in redirected
                self._make(action.subject, is_file=is_file and not given.endswith("/"))
        env = environment(scene)
        return Confinement(
            cwd=Path(scene.call.caller.cwd).resolve(),
            env=env.variables,
            readable=(*bounds.readable, env.support),
            writable=bounds.writable,
            read_only=bounds.read_only,
            hidden=bounds.hidden,
            pinned=bounds.pinned,
            links=bounds.links,
            cache=scene.cache / "programs",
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
