"""Deal with the calls that a dead gate left behind."""

from collections.abc import Callable
from datetime import UTC, datetime

from nbgate.core.call import Route
from nbgate.core.confirmation import Confirmation, State
from nbgate.core.lifecycle import Status
from nbgate.core.protocol import Invoke
from nbgate.core.record import Record
from nbgate.core.review import ReviewState
from nbgate.gate.call import outcomes
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.job import Job
from nbgate.gate.pipeline.runner import Pipeline
from nbgate.gate.runs.run_state import ActiveRun
from nbgate.gate.services import Services
from nbgate.gate.writes.crash_recovery import salvage

_REQUEST = ("caller", "route", "tool", "arguments", "run_id", "call_id", "trace_id", "agent")
_GATE_DIED = "The gate stopped before the call was finished."


def recover(services: Services, serves: Callable[[Record], bool]) -> None:
    """Finish each such call. A waiting HTTP call is resumed instead, if `serves` accepts it."""
    calls, presence = services.journal.calls, services.journal.presence
    services.journal.backlog.flush()
    dead = presence.dead()
    busy = calls.busy_gates()
    for gate in busy:
        if not presence.is_alive(gate):
            presence.enter()
            for record in calls.unfinished(gate):
                _recover(services, record, serves)
    if dead:
        services.drafts.recover()
    for gate in dead.difference(busy):
        # Another gate, or thread, may have taken over a call and not yet read its layers.
        records = map(calls.get, services.layers.calls_in(gate))
        if all(record is None or record.status.final for record in records):
            services.layers.forget(gate)
            presence.forget(gate)


def _recover(services: Services, record: Record, serves: Callable[[Record], bool]) -> None:
    journal = services.journal
    last = next(reversed(journal.confirmations.of_call(record.key)), None)
    waits = record.route is Route.HTTP and record.status is Status.WAITING
    in_mid_run = record.effects_started or (last is not None and last.kind.after_start)
    awaited = last if waits and not in_mid_run else None
    in_time = awaited is not None and awaited.expires_at > datetime.now(UTC)
    if in_time and not serves(record):
        return
    ours = journal.calls.take_over(record, journal.presence.name)
    if ours is None:
        return
    run = services.runs.get(ours.run_id, ours.caller.id)
    state = CallState(services.recorder, ours, run, saved=True)
    if last is not None and last.review is not None and last.is_under_review:
        journal.reviews.save(
            last.confirmation_id, last.review.ended(ReviewState.STOPPED, _GATE_DIED)
        )
    if awaited is None:
        if last is not None:
            journal.confirmations.close(last, State.CANCELLED, _GATE_DIED)
        end = salvage(
            journal, services.workspaces, services.layers, services.log, record, _GATE_DIED
        )
        if end.outcome.changes:
            services.drafts.add_cut_off(record)
        state.settle_effects(
            happened=end.status is not Status.CANCELLED or bool(end.outcome.changes)
        )
        state.finish(end)
    elif in_time or awaited.state is State.REJECTED:
        _resume(services, state, run, awaited)
    else:
        # An approval that nobody could act on in time lapses too.
        journal.confirmations.close(awaited, State.EXPIRED)
        state.finish(outcomes.expired(awaited))


def _resume(
    services: Services, state: CallState, run: ActiveRun, confirmation: Confirmation
) -> None:
    request = Invoke(**{field: getattr(state.record, field) for field in _REQUEST})
    job = Job(request, run)
    services.jobs.start(job, Pipeline(services, job, state, confirmation).run)
