"""Choose how a program's writes are caught: on a copy-on-write view, or by pausing it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nbgate.changes.capture.layers import OverlayView
from nbgate.changes.drafts.draft import Draft
from nbgate.core.errors import GateError
from nbgate.policy import Writes
from nbgate.policy.paths import within
from nbgate.sandbox import Confinement
from nbgate.tools.base import PausedPaths, PlanContext

READ_ONLY = (
    "The workspace was read-only for this call, because this sandbox cannot stage changes. To "
    "change files, name them or their folder in `write`."
)
_STAGED = (
    "It would run on a copy-on-write view. The files that it changes are judged after the run, "
    "and may still ask or be denied."
)
_PAUSED = (
    "It would be paused at each write. The files that it changes are judged then, and may still "
    "ask or be denied."
)
_NOWHERE = PausedPaths()


@dataclass(frozen=True)
class Tracking:
    """Which folders of a call are staged on an overlay, and in which its writes are paused."""

    writes: Writes
    staged: tuple[str, ...] = ()
    paused: PausedPaths = _NOWHERE

    @classmethod
    def of(
        cls, plan_context: PlanContext, asked: Sequence[str] = (), untracked: Sequence[str] = ()
    ) -> "Tracking":
        """`asked` and `untracked` are the resolved paths that the call writes directly."""
        policy = plan_context.policy
        try:
            sandbox = plan_context.sandbox()
        except GateError:
            return cls(Writes.JUDGED)  # It comes up again once the call has been judged.
        if not sandbox.confined:
            return cls(Writes.DIRECT)
        folders, direct = _outermost(policy.folders), (*asked, *policy.always_writable)
        staged = tuple(
            folder
            for folder in folders
            if policy.changes.method == "auto"
            and not any(within(folder, path) for path in asked)
            and sandbox.can_stage(Path(folder), plan_context.layers.folder)
        )
        inside = [p for p in (*asked, *untracked) if any(within(p, folder) for folder in folders)]
        if not sandbox.pauses:
            return (
                cls(Writes.JUDGED, staged)
                if staged == folders and not inside
                else _READ_ONLY_UNLESS_ASKED
            )
        paused = (*(folder for folder in folders if folder not in staged), *direct, *inside)
        return cls(Writes.JUDGED, staged, PausedPaths(_outermost(paused), direct, tuple(untracked)))

    @property
    def is_whole(self) -> bool:
        """Whether every write is caught, so that the program can run before anybody is asked."""
        return self.writes is not Writes.DIRECT

    @property
    def tracking_note(self) -> str:
        if self.staged:
            return _STAGED
        return _PAUSED if self.writes is Writes.JUDGED and self.paused.all else ""

    def keeps(self, path: str) -> bool:
        """Whether a write there can be undone."""
        return any(within(path, place) for place in (*self.staged, *self.paused.all))

    def shows(self, draft: Draft | None) -> bool:
        """Whether the program's writes to a draft's folders all go into it."""
        return draft is None or set(draft.owner.folders) <= set(self.staged)

    def serves(self, needed: "Tracking") -> bool:
        """Whether a sandbox that was started this way will do for a call that needs another."""
        same = (self.writes, self.staged) == (needed.writes, needed.staged)
        own = self.paused.all
        return same and all(any(within(p, place) for place in own) for p in needed.paused.all)

    def view(self, plan_context: PlanContext) -> OverlayView:
        return plan_context.layers.view(map(Path, self.staged), plan_context.view)

    def around(self, confinement: Confinement, view: OverlayView) -> Confinement:
        return replace(confinement, staged=view.layers, paused=tuple(map(Path, self.paused.all)))


_READ_ONLY_UNLESS_ASKED = Tracking(Writes.ON_REQUEST)
UNTRACKED = Tracking(Writes.DIRECT)


def _outermost(paths: Iterable[str]) -> tuple[str, ...]:
    known = sorted(set(paths))
    return tuple(p for p in known if not any(p != other and within(p, other) for other in known))
