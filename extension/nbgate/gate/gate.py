"""The gate's public face, used by the socket server, the HTTP handlers and the command line."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from nbgate.core.call import Caller, Route
from nbgate.core.confirmation import Answer, Confirmation, State
from nbgate.core.draft import REVIEW, DraftInfo
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.events import Finished
from nbgate.core.lifecycle import Status
from nbgate.core.protocol import Invoke
from nbgate.core.record import LogRow, Record
from nbgate.core.result import Result
from nbgate.core.run import RunSettings
from nbgate.core.text import one_line
from nbgate.gate.admin.governance import GovernanceService
from nbgate.gate.call import outcomes
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.job import Job
from nbgate.gate.caller_python import caller_at
from nbgate.gate.pipeline.draft_reviews import DraftReviews
from nbgate.gate.pipeline.duplicate_calls import recorded_result
from nbgate.gate.pipeline.orphaned_calls import recover
from nbgate.gate.pipeline.runner import Pipeline
from nbgate.gate.retention.scheduler import Retention
from nbgate.gate.secret_masking import Scrubber
from nbgate.gate.services import Services
from nbgate.gate.settings import NbGate
from nbgate.gate.writes.apply import Apply
from nbgate.gate.writes.undo_cells import UndoWithCells
from nbgate.policy import Policy

if TYPE_CHECKING:
    from nbgate.gate.admin.api import Admin

_CLOSING_SECONDS = 5


class Gate:
    """Starts and cancels calls, takes answers, and looks up past calls."""

    def __init__(
        self,
        settings: NbGate,
        log: logging.Logger,
        *,
        root: Path | None = None,
        private: tuple[Path, ...] = (),
    ) -> None:
        """`root` is the folder that this gate serves over HTTP. `private` is hidden from tools."""
        services = self.services = Services(settings, log, private)
        self.governor = GovernanceService(services.journal, services.workspaces, services.catalog)
        self.retention = Retention(self.services, settings.retention_days)
        self.journal, self.logger = services.journal, log
        self._root = root

    @cached_property
    def admin(self) -> "Admin":
        """Imported on first use, since a gate that only runs calls should start quickly."""
        from nbgate.gate.admin.api import Admin

        return Admin(self.services, self.governor)

    def policy(self, caller: Caller) -> Policy:
        return self.services.policy(caller)

    def serve_cards_at(self, path: str) -> None:
        """Name the URL path under which a Jupyter server serves each confirmation's card."""
        self.services.pages = path

    def publish_inbox(self, server_url: str) -> None:
        """Tell the other gates of this store where a person can answer. Raises `OSError`."""
        self.services.inboxes.publish(server_url)

    def observe(self, observer: Callable[[Record], None]) -> None:
        """Have `observer` called with each finished call's record, shortly after it ends."""
        self.services.observers.append(observer)

    def find_job(self, call_id: str, run_id: str) -> Job | None:
        """The call, if it is in progress in this gate."""
        return self.services.jobs.find(call_id, run_id)

    def acknowledge(self, confirmation_id: str) -> None:
        """Tell the waiting call that its card has reached a browser."""
        self.services.confirmations.acknowledge(confirmation_id)

    def is_pending(self, confirmation_id: str) -> bool:
        return self.services.confirmations.get(confirmation_id).state is State.PENDING

    def submit(self, request: Invoke, kernel: str | None = None) -> Job:
        """Start a call. Its events end with `Finished`, unless the gate closes while it waits."""
        job = Job(request, self.services.runs.get(request.run_id, request.caller.id), kernel)
        self.services.jobs.start(job, lambda: self._work(job))
        return job

    def check_executable(self, caller: Caller, tool: str) -> None:
        """Raise if a tool is known, but is not this caller's to run."""
        catalog, declared = self.services.catalog, self.services.journal.governance.snapshot().tools
        known = tool in declared or tool in catalog.everything()
        if known and not catalog.may_offer(caller, tool):
            message = f"{tool} is a function in a kernel, and can be called only from that kernel."
            raise GateError(ErrorCode.NOT_EXECUTABLE, message)

    def recover(self) -> None:
        root = self._root
        recover(self.services, lambda r: bool(root and Path(r.caller.start).is_relative_to(root)))

    def pending(self) -> list[Confirmation]:
        self.recover()
        return self.services.journal.confirmations.pending()

    def drafts(self) -> list[DraftInfo]:
        """Those that have not been reviewed, in any workspace."""
        self.recover()
        return self.services.drafts.listed()

    def inbox(self) -> str:
        if self.services.pages is not None:
            return self.services.pages.removesuffix("confirmations/")
        server = self.services.inboxes.server_url(running=True)
        return f"{server}nbgate/" if server else ""

    def confirmation(self, confirmation_id: str) -> Confirmation:
        self.recover()
        return self.services.confirmations.get(confirmation_id)

    def answer(self, confirmation_id: str, answer: Answer) -> Confirmation:
        confirmation = self.confirmation(confirmation_id)
        policy = self.services.policy(caller_at(confirmation.workspace, "answer"))
        return self.services.confirmations.answer(confirmation, answer, Scrubber.of(policy))

    def log(self, limit: int, workspace: Path | None = None) -> list[LogRow]:
        self.recover()
        where = str(workspace) if workspace else None
        return self.services.journal.calls.recent(limit, where, everyone=where is None)

    def record(self, call_id: str, run_id: str | None = None) -> Record:
        self.recover()
        record = self.services.journal.calls.find(call_id, run_id)
        if record is None:
            raise GateError(ErrorCode.NOT_FOUND, f"There is no call {one_line(call_id, 80)}.")
        return record

    def cancel(self, call_id: str, reason: str) -> None:
        record, store = self.record(call_id), self.services.journal.confirmations
        if record.status.final:
            raise GateError(ErrorCode.CONFLICT, f"The call has already ended as {record.status}.")
        if job := self.services.jobs.find(call_id, record.run_id):
            job.cancel(reason)
            job.done.wait(_CLOSING_SECONDS)
        elif record.status is Status.WAITING:
            for confirmation in store.of_call(record.key):
                store.close(confirmation, State.CANCELLED, reason)
        else:
            message = "The call is running in another process. Interrupt that to stop it."
            raise GateError(ErrorCode.CONFLICT, message)

    def open_run(self, caller: Caller, settings: RunSettings) -> str:
        self.recover()
        return self.services.runs.open(caller, settings)

    def forget(self, call_id: str) -> None:
        """Drop a call from its named run's history, so that it runs again and is not replayed."""
        record, calls = self.record(call_id), self.services.journal.calls
        if record.run_name is None or record.place is None:
            raise GateError(
                ErrorCode.CONFLICT, "That call is in no named run, so is never replayed."
            )
        slot = (record.request_digest, record.place.occurrence)
        calls.forget(
            x for x in calls.summaries(record.run_name, record.workspace) if x.slot == slot
        )

    def interrupt(self, kernel: str) -> None:
        """Cancel a kernel's calls. Its own SIGINT reaches only those on its main thread."""
        for job in self.services.jobs.where(lambda job: job.kernel == kernel):
            job.cancel("The kernel was interrupted.")

    def detach(self, caller_id: str) -> None:
        """Release the functions, runs, workers and grants of a caller that has gone."""
        self.services.catalog.forget(caller_id)
        self.services.runs.release(caller_id)
        self.services.caller_resources.release(caller_id)
        self.services.journal.backlog.attempt(lambda: self.governor.release(caller_id))

    def close(self) -> None:
        self.retention.close()
        jobs = self.services.jobs.where(lambda job: True)
        for job in jobs:
            job.suspended = job.request.route is Route.HTTP
            job.abandon("The gate was shut down.")
        deadline = time.monotonic() + _CLOSING_SECONDS
        for job in jobs:
            job.done.wait(max(0, deadline - time.monotonic()))
        self.services.close()

    def _work(self, job: Job) -> None:
        services = self.services
        batch = job.turn.batch if job.turn else None
        state = CallState.begin(self.services.recorder, job.request, job.call_id, job.run, batch)
        try:
            earlier = recorded_result(services.jobs, services.journal.calls, job)
        except GateError as error:
            # The id belongs to the earlier call, so this one cannot be journaled under it.
            earlier = Result(
                **state.record.model_dump(include={"call_id", "trace_id", "tool"}),
                status=outcomes.failed(error).status,
                text=error.message,
                error_code=error.code,
            )
        if job.request.own:
            with suppress(GateError):
                self.recover()
            if job.request.tool == REVIEW:
                DraftReviews(services, job).on_command(state)
                return
            command = UndoWithCells if job.request.tool == "undo" else Apply
            command(
                services.journal,
                services.workspaces,
                services.contexts,
                services.plugins,
                job,
                state,
            ).run()
        elif earlier is None:
            Pipeline(self.services, job, state).run()
        else:
            job.feed.put(Finished(result=earlier))
