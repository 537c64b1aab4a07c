"""One call as a step of its run: the bounds that hold for it, and what it leaves behind."""

import hashlib
import os
import time
from contextlib import suppress
from dataclasses import replace

from nbgate.changes.entries import Form, Node
from nbgate.changes.looking import hashed, is_still, look
from nbgate.core.action import ActionKind
from nbgate.core.call import Route
from nbgate.core.errors import ErrorCode, ToolError
from nbgate.core.lifecycle import Status
from nbgate.core.result import Result
from nbgate.core.run import FINISH, Place
from nbgate.core.words import Decider, Effect
from nbgate.gate import ending
from nbgate.gate.case import Case
from nbgate.gate.ending import Ending
from nbgate.gate.entry import Entry
from nbgate.gate.job import Job
from nbgate.gate.runs import loops
from nbgate.gate.services import Services
from nbgate.tools.wording import counted, short

_TICK = 0.005
_HASHED = 2**20
_EDITORS = ("write_file", "edit_file")
_ONLY_FINISH = f"Only `{FINISH}` is accepted now: say what was done and what is left."


class Step:
    def __init__(self, services: Services, job: Job, entry: Entry) -> None:
        self._services, self._job, self._entry = services, job, entry
        self.run, request = job.run, job.request
        self.turn = job.turn = job.turn or self.run.take_turn(entry.record.request_digest)
        self.slot = (entry.record.request_digest, self.turn.occurrence)
        is_a_models = request.agent is not None or request.batch is not None
        # An MCP client's run is its whole connection, which may serve many pieces of work.
        self._may_loop = self.run.explicit or (is_a_models and request.route is not Route.MCP)
        entry.run, entry.batch = self.run, self.turn.batch
        self._read: tuple[str, Node] | None = None
        place = Place(
            step=self.turn.step, occurrence=self.turn.occurrence, idempotency_key=entry.record.key
        )
        entry.note(run_name=self.run.settings.name, place=entry.record.place or place)

    def refusal(self) -> Ending | None:
        """Why the run does not take this call, whatever it is."""
        run, batch, settings = self.run, self.turn.batch, self.run.settings
        if self._job.request.withdrawn:
            return ending.cancelled("Its batch was interrupted.")
        if batch is not None and batch.finished:
            return ending.cancelled(f"It came after `{FINISH}`.", Decider.POLICY)
        if run.over and self._may_loop:
            return ending.cancelled(f"{run.over} Make no more calls in it.", Decider.POLICY)
        if self._entry.record.tool == FINISH:
            return None
        if settings.max_calls is not None and self.turn.step > settings.max_calls:
            budget = counted(settings.max_calls, "call")
            return ending.out_of_bounds(f"The run's budget of {budget} is spent. {_ONLY_FINISH}")
        if settings.max_seconds is not None and run.seconds > settings.max_seconds:
            return ending.out_of_bounds(
                f"The run's budget of {settings.max_seconds:g} seconds is spent. {_ONLY_FINISH}"
            )
        return None

    def check_offered(self) -> Ending | None:
        """Before the call is validated, so that nothing is told of a tool that is not offered."""
        settings, record = self.run.settings, self._entry.record
        if settings.tools is None and settings.kinds is None and settings.network:
            return None
        catalog, policy = self._services.catalog, self._entry.policy()
        tools = catalog.configured(record.caller, policy, connect=False) | catalog.of(
            record.caller.id
        )
        is_remote = record.tool not in tools and catalog.may_offer(record.caller, record.tool)
        tool = catalog.find(record.call, policy) if is_remote else tools.get(record.tool)
        if tool is not None and self.run.offers(tool.spec):
            return None
        offered = ", ".join(name for name, each in tools.items() if self.run.offers(each.spec))
        why = f"This run has no tool `{short(record.tool)}`. Its tools are: {offered}."
        return ending.out_of_bounds(why) if tool else ending.not_done(why, ErrorCode.UNKNOWN_TOOL)

    def check_unchanged(self, case: Case) -> None:
        """Raise if the call would edit a file from an outdated reading of it."""
        if case.scene.spec.name not in _EDITORS or case.plan is None:
            return
        path = case.plan.actions[-1].subject
        with suppress(OSError):
            seen, now = self.run.files.get(path), look(path)
            if seen and now and not is_still(path, now, replace(seen, mode=now.mode)):
                name = short(case.scene.policy.display(path))
                raise ToolError(
                    f"{name} has changed since this run read it, so nothing was written. Read it "
                    "again, and make the change to what is there now."
                )

    def wait_for_previous(self, *, to_ask: bool) -> bool:
        """Calls that are sent together ask, and run, in order. True if this one had to wait."""
        previous, waited = self.turn.previous, False
        while previous and not self._job.cancellation.cancelled:
            if previous.done or (to_ask and previous.asked):
                previous = previous.previous
            else:
                waited = True
                time.sleep(_TICK)
        return waited

    def begin(self, case: Case, effect: Effect) -> None:
        self._entry.note_place(effect=effect)
        actions = case.plan.actions if case.plan else ()
        if case.scene.spec.name == "read_file" and actions[0].kind is ActionKind.READ:
            with suppress(OSError):
                path, node = actions[0].subject, look(actions[0].subject)
                if node is not None and node.form is Form.FILE:
                    self._read = path, hashed(path, node) if node.size <= _HASHED else node

    def conclude(self, end: Ending, case: Case | None, text: str) -> str:
        """Note how the call came out. Returns any warning for the model."""
        entry, run = self._entry, self.run
        draft, plan = (case.scene.draft, case.plan) if case else (None, None)
        has_run = entry.place.effect is not None and not entry.place.recovered
        if (
            has_run
            and plan
            and plan.tracked
            and draft
            and not (draft.made or entry.record.connected)
        ):
            entry.note(effects_started=False)
            entry.note_place(effect=Effect.READ)
        cut_short = end.status is Status.CANCELLED or end.outcome.error is ErrorCode.TIMEOUT
        node = self._read[1] if self._read else None
        found = f"{text}\0{node and (node.sha256 or node.mtime_ns)}".encode(errors="replace")
        outcome = hashlib.sha256(found).hexdigest()[:32]
        entry.note_place(outcome=outcome if has_run and not cut_short else "", cut_short=cut_short)
        self._note_files(end, case)
        record = entry.record
        if record.effects_started or (has_run and record.tool == "python"):
            run.rejections.move_on(record.arguments)
        if run.history and has_run and record.effects_started:
            run.history.changes.append(record.summary)
        elif run.history and has_run and not cut_short:
            run.history.saw(self.slot, record, outcome, text)
        if record.tool == FINISH and end.status is Status.OK:
            self._finish()
        return self._watch_for_loop(end, outcome) if self._may_loop else ""

    def take_replayed(self, result: Result, source: str) -> None:
        """The run goes on as if the call had just been made."""
        root = self._entry.record.workspace
        for change in result.changes:
            self.run.files.pop(os.path.join(root, change.path), None)
        if result.trust == "untrusted":
            self._entry.taint(source)

    def _note_files(self, end: Ending, case: Case | None) -> None:
        files = self.run.files
        if self._read and end.status is Status.OK:
            files[self._read[0]] = self._read[1]
        if case and case.scene.spec.name in _EDITORS:
            files |= {
                e.path: e.after for e in case.scene.draft.applied if e.path in files and e.after
            }

    def _finish(self) -> None:
        if self.turn.batch is not None:
            self.turn.batch.finished = True
        if self.run.explicit:
            self.run.over = f"This run has ended with `{FINISH}`."

    def _watch_for_loop(self, end: Ending, outcome: str) -> str:
        record = self._entry.record
        if end.status is Status.CANCELLED:
            return ""
        is_slow = (record.duration_ms or 0) >= loops.PATIENT_SECONDS * 1000
        count = self.run.loops.count(
            (record.request_digest, end.status, outcome),
            self.turn.batch,
            progress=is_slow or bool(end.outcome.changes) or record.answered_by is not None,
        )
        said = (
            f"This same call has had this same result {count} times, with no progress in between."
        )
        if count >= loops.STOP_AT:
            self.run.over = "This run was stopped, because it kept repeating a call."
            return f"[{said} The run is stopped.]"
        advice = "Do something else, or the run will be stopped."
        return f"[Warning: {said} {advice}]" if count >= loops.WARN_AT else ""
