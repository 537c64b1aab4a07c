"""Open, find and close the runs of one gate."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Collection

from nbgate.core.call import Caller, new_id
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.run import ReviewTime, RunSettings
from nbgate.core.text import one_line
from nbgate.gate.runs.drafts import Drafts
from nbgate.gate.runs.history import RunHistory
from nbgate.gate.runs.run_draft import RunDraft
from nbgate.gate.runs.run_state import ActiveRun
from nbgate.gate.secret_masking import Scrubber
from nbgate.gate.workspaces import Workspaces
from nbgate.journal import Journal
from nbgate.journal.runs import Lease
from nbgate.tools.notebooks.live_edit import KeptSplices
from nbgate.tools.open_notebooks import OpenNotebooks

_MAX_IDLE = 500
_OPENED = "-run-"


def _unopened(run_id: str, holder: str) -> ActiveRun:
    """The state for a run id that is not open here.

    A run that an earlier gate opened is refused, since its limits and history are gone.
    """
    if not run_id.startswith(holder + _OPENED):
        return ActiveRun(run_id, holder)
    run = ActiveRun(run_id, holder, RunSettings())
    run.over = "This run is no longer open, as after a restart of the gate. Enter it again."
    return run


class RunRegistry:
    """Keeps the state of open runs, and of the most recently used unnamed and closed ones."""

    def __init__(
        self,
        journal: Journal,
        workspaces: Workspaces,
        drafts: Drafts,
        notebooks: OpenNotebooks,
        end_calls: Callable[[Collection[str], str], None],
    ) -> None:
        """`end_calls` cancels the calls of the given runs, with a reason, and waits for them."""
        self._journal, self._workspaces, self._end_calls = journal, workspaces, end_calls
        self._drafts, self._notebooks = drafts, notebooks
        self._lock = threading.Lock()
        self._open: dict[str, ActiveRun] = {}
        self._others: OrderedDict[str, ActiveRun] = OrderedDict()

    def get(self, run_id: str, holder: str) -> ActiveRun:
        """The run with this id. An id that was never opened gets an unnamed run."""
        with self._lock:
            run = self._open.get(run_id) or self._others.get(run_id) or _unopened(run_id, holder)
            if run_id not in self._open:
                self._keep(run)
            return run

    def open(self, caller: Caller, settings: RunSettings) -> str:
        workspaces, name = self._workspaces, settings.name
        journal, policy = self._journal, workspaces.policy(caller)
        run = ActiveRun(f"{caller.id}{_OPENED}{new_id()}", caller.id, settings)
        journal.presence.enter()
        lease, workspace = Lease(journal.presence.name, caller.id), str(policy.root)
        stored = Scrubber.of(policy).clean(settings)
        with self._lock:
            self._open[run.run_id] = run
        try:
            if journal.runs.open(run.run_id, stored, workspace, lease, self._is_live):
                message = f"The run {one_line(name or '', 80)} is open in another kernel or script."
                raise GateError(ErrorCode.CONFLICT, f"{message} End it there, or use another name.")
            if settings.review is ReviewTime.END:
                run.draft = self._drafts.start(run.run_id, name, caller, policy)
            if name is not None:
                earlier = journal.runs.since_start(name, workspace)[:-1]
                self._let_settle(earlier)
                calls = [x for x in journal.calls.summaries(name, workspace) if x.run_id in earlier]
                change_store = workspaces.change_store(policy)
                if run.draft:
                    self._drafts.enter_again(run.draft, earlier, change_store)
                cell_edits = KeptSplices(workspaces.cache_of(policy.root))
                run.history = RunHistory(
                    calls,
                    journal,
                    policy,
                    change_store,
                    lambda: run.view,
                    cell_edits,
                    self._notebooks,
                )
                if earlier and journal.runs.settings(earlier[-1]).intent != stored.intent:
                    run.history.has_diverged = True
        except BaseException:
            self.close(run.run_id)
            raise
        return run.run_id

    def close(self, run_id: str) -> None:
        with self._lock:
            if (run := self._open.pop(run_id, None)) is None:
                return
            run.end()
            self._keep(run)
        if run.draft:
            run.draft.close()
        journal = self._journal
        journal.backlog.attempt(lambda: journal.runs.close(run_id))

    def open_session(self, caller: Caller) -> str:
        """Open a run with a draft for an MCP client. It has no limits, and outlasts `finish`."""
        run = ActiveRun(f"{caller.id}-0", caller.id)
        run.draft = self._drafts.start(run.run_id, None, caller, self._workspaces.policy(caller))
        with self._lock:
            self._open[run.run_id] = run
        return run.run_id

    def open_draft(self, run_id: str) -> RunDraft | None:
        """The draft of a run that is open in this gate, if it has one."""
        run = self._open.get(run_id)
        return run.draft if run else None

    def park_drafts(self) -> None:
        """Close the runs that have one, as the gate closes."""
        for run_id in [run.run_id for run in list(self._open.values()) if run.draft]:
            self.close(run_id)

    def release(self, holder: str) -> None:
        """Close the runs of a caller that has gone."""
        for run in [run for run in list(self._open.values()) if run.holder == holder]:
            self.close(run.run_id)

    def _keep(self, run: ActiveRun) -> None:
        self._others[run.run_id] = run
        self._others.move_to_end(run.run_id)
        if len(self._others) > _MAX_IDLE:
            self._others.popitem(last=False)

    def _is_live(self, lease: Lease) -> bool:
        presence = self._journal.presence
        if lease.gate != presence.name:
            return presence.is_alive(lease.gate)
        return any(run.holder == lease.holder for run in list(self._open.values()))

    def _let_settle(self, earlier: list[str]) -> None:
        """End the calls that earlier passes left running, so that replay sees how they ended."""
        for run_id in earlier:
            if run_id in self._open:
                self.close(run_id)
        self._end_calls(earlier, "Its run was entered again.")
