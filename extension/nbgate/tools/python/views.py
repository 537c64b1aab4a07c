"""A worker's views of the workspace: a new one for each call, which shows the latest files."""

from collections.abc import Collection
from functools import partial
from itertools import chain

from nbgate.changes.capture.layers import OverlayView, SpentViews
from nbgate.changes.capture.open_files import OpenViewFiles
from nbgate.changes.capture.upper import Found
from nbgate.sandbox import Process
from nbgate.tools.base import PlanContext
from nbgate.tools.programs.same_data.check import has_same_data
from nbgate.tools.programs.staging import check_watched, stage, store_errors_as_tool_errors
from nbgate.tools.programs.tracking import Tracking


class WorkerViews:
    """Gives a worker a new overlay for each call, and stops it between calls."""

    def __init__(self, plan_context: PlanContext, tracking: Tracking) -> None:
        self._tracking = tracking
        with store_errors_as_tool_errors():
            self.current = tracking.view(plan_context)
        self._last = OverlayView({})
        """Found empty as its call ended, but a thread could write it until the worker stopped."""
        self._open_files = OpenViewFiles()
        self._spent = SpentViews()
        self._is_suspended = False

    def outdated(self, plan_context: PlanContext, connected: Collection[str]) -> list[str]:
        """Those of the worker's open databases whose copy is no longer like the real one."""
        self._open_files.base = plan_context.view
        return self._open_files.outdated(connected)

    def take_overtaken(self) -> list[str]:
        """The databases that the last call changed unseen by an earlier connection."""
        found, self._open_files.overtaken = self._open_files.overtaken, []
        return found

    def begin(self, plan_context: PlanContext, process: Process) -> None:
        with store_errors_as_tool_errors():
            self._open_files.base = plan_context.view
            self._open_files.refresh()
            self.current.begin(plan_context.change_set.key, plan_context.view)
        if self._is_suspended:
            self._is_suspended = False
            process.wake()

    def end(
        self, plan_context: PlanContext, process: Process, connected: Collection[str]
    ) -> tuple[str, ...]:
        """Stage what the call wrote. Returns the real files that the worker could still write.

        The worker still has the databases `connected` open.
        """
        if not (self._tracking.staged or self._tracking.paused.all):
            return ()
        following = self._tracking.view(plan_context)
        process.suspend(following.layers)
        self._is_suspended = True
        used, earlier = self.current, self._last
        self.current, self._last = following, used
        has_written = self._open_files or plan_context.change_set.direct.earlier
        if used.is_empty and earlier.is_empty and not has_written:
            self._spent.add(earlier)
            return ()
        self._last = OverlayView({})
        try:
            return process.settled()
        finally:
            self._collect(plan_context, earlier, used, connected)

    def salvage(self, plan_context: PlanContext) -> None:
        """For a worker that has died."""
        self._collect(plan_context, self._last, self.current, None)

    def close(self) -> None:
        self._spent.remove()
        self._open_files.close()
        self._last.remove()
        self.current.remove()

    def _collect(
        self,
        plan_context: PlanContext,
        earlier: OverlayView,
        used: OverlayView,
        connected: Collection[str] | None,
    ) -> None:
        open_files, same_data = self._open_files, partial(has_same_data, plan_context)

        def found() -> list[Found]:
            by_file = bool(open_files) or not earlier.is_empty  # The changes are merged by path.
            views = chain(*(view.changes(same_data, by_file=by_file) for view in (earlier, used)))
            return open_files.with_changes(views, connected)

        stage(plan_context, used, found, sources_frozen=False)
        watched = used.watched() | open_files.watched
        changed = [
            entry.path for entry in plan_context.change_set.staged if not entry.is_mtime_only
        ]
        open_files.forget_closed(connected or ())
        for view in (earlier, used):
            open_files.retire(view, connected or (), changed)
        check_watched(plan_context, watched)
