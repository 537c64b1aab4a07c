"""LRU pool of workers for HTTP callers, whose exit cannot be detected."""

import os
import threading
from collections import OrderedDict

from nbgate.gate.call.job import Jobs
from nbgate.tools.caller_resources import CallerResources

HTTP_CALLER = "http"
MAX_WORKSPACES = 32


class HttpResourcePool:
    """One `CallerResources` for each workspace that HTTP callers use."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._lock = threading.Lock()
        self._workspaces: OrderedDict[str, CallerResources] = OrderedDict()

    def of(self, workspace: str) -> CallerResources:
        """A workspace's resources.

        Adding one evicts deleted workspaces and the least recently used.
        """
        with self._lock:
            is_new = workspace not in self._workspaces
            leaving = [self._workspaces.pop(name) for name in self._surplus()] if is_new else []
            resources = self._workspaces.setdefault(workspace, CallerResources())
            self._workspaces.move_to_end(workspace)
        for old in leaving:
            old.release(None)
        return resources

    def close(self) -> None:
        with self._lock:
            leaving, self._workspaces = self._workspaces, OrderedDict()
        for resources in leaving.values():
            resources.release(None)

    def _surplus(self) -> list[str]:
        jobs = self._jobs.where(lambda job: job.request.caller.id == HTTP_CALLER)
        busy = {job.request.caller.start for job in jobs}
        idle = [name for name in self._workspaces if name not in busy]
        deleted = [name for name in idle if not os.path.isdir(name)]
        excess = len(self._workspaces) - len(deleted) + 1 - MAX_WORKSPACES
        return deleted + [name for name in idle if name not in deleted][: max(excess, 0)]
