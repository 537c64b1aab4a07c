"""A worker's views of the workspace: a new one for each call, which shows the latest files."""

from itertools import chain

from nbgate.changes.layers import Spent, View
from nbgate.changes.lingering import Lingering
from nbgate.sandbox import Process
from nbgate.tools.base import Scene
from nbgate.tools.programs.tracking import Tracking
from nbgate.tools.programs.viewing import preparing, stage


class Views:
    """Between calls the worker is stopped, so that nothing of it writes unwatched."""

    def __init__(self, scene: Scene, tracking: Tracking) -> None:
        self._tracking = tracking
        with preparing():
            self.current = tracking.view(scene)
        self._last = View({})
        """Found empty as its call ended, but a thread could write it until the worker stopped."""
        self._lingering = Lingering()
        self._spent = Spent()
        self._is_resting = False

    def begin(self, scene: Scene, process: Process) -> None:
        with preparing():
            self.current.begin(scene.draft.key)
        if self._is_resting:
            self._is_resting = False
            process.wake()

    def end(self, scene: Scene, process: Process) -> tuple[str, ...]:
        """Stage what the call wrote. Returns the real files that the worker could still write."""
        if not (self._tracking.staged or self._tracking.paused.all):
            return ()
        following = self._tracking.view(scene)
        process.rest(following.layers)
        self._is_resting = True
        used, earlier = self.current, self._last
        self.current, self._last = following, used
        if used.is_empty and earlier.is_empty and not (self._lingering or scene.draft.earlier):
            self._spent.add(earlier)
            return ()
        self._last = View({})
        try:
            return process.settled()
        finally:
            self._collect(scene, earlier, used)

    def salvage(self, scene: Scene) -> None:
        """For a worker that has died."""
        self._collect(scene, self._last, self.current)

    def close(self) -> None:
        self._spent.remove()
        self._lingering.close()
        self._last.remove()
        self.current.remove()

    def _collect(self, scene: Scene, earlier: View, used: View) -> None:
        found = chain(earlier.changes(), self._lingering.changes(), used.changes())
        stage(scene, used, found, still=False)
        self._lingering.forget_closed()
        self._lingering.retire(earlier)
        self._lingering.retire(used)
