"""Put a run's timeline together from the journal."""

from datetime import UTC, datetime, timedelta
from os.path import join

from nbgate.changes.store import undo_marks
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.protocol import AboutRun
from nbgate.core.record import LogRow
from nbgate.core.text import one_line, shortened
from nbgate.core.timeline import Timeline, TimelineStep, Wait
from nbgate.gate.services import Services
from nbgate.journal.timelines import Past

_MAX_ARGUMENT = 10_000


def find_run(services: Services, query: AboutRun) -> str | None:
    """The id of the named run, or else of the open run, or else of the workspace's latest."""
    if query.name is None and query.run_id is not None:
        return query.run_id
    found = services.journal.timelines.latest(str(services.policy(query.caller).root), query.name)
    if found is None and query.name is not None:
        message = f"This workspace has no call in a run named {one_line(query.name, 200)}."
        raise GateError(ErrorCode.NOT_FOUND, f"{message} It may have been pruned.")
    return found


def timeline(services: Services, query: AboutRun, *, whole: bool = False) -> Timeline:
    """The run's calls in order. Long arguments are shortened unless `whole` is set."""
    journal, run_id = services.journal, find_run(services, query)
    if run_id is None:
        return Timeline()
    settings, waits = journal.runs.settings(run_id), journal.timelines.waits(run_id)
    root = str(services.policy(query.caller).root)
    entries = journal.runs.since_start(settings.name, root) if settings.name else []
    steps = (
        _step(services, past, waits.get(past.record.key, []), whole)
        for past in journal.timelines.calls(run_id)
    )
    return Timeline(
        name=settings.name,
        intent=settings.intent,
        entered=entries.index(run_id) + 1 if run_id in entries else 1,
        steps=tuple(steps),
    )


def _step(services: Services, past: Past, waits: list[Wait], whole: bool) -> TimelineStep:
    record, result, place = past.record, past.record.result, past.record.place
    real = (place and place.replay_of and services.journal.calls.get(place.replay_of)) or record
    took = timedelta(milliseconds=record.duration_ms or 0)
    end = past.ended_at or (record.created_at + took if record.status.final else datetime.now(UTC))
    fields = {name: getattr(record, name) for name in LogRow.model_fields}
    if not whole:
        fields["arguments"] = {
            name: shortened(value, _MAX_ARGUMENT) if isinstance(value, str) else value
            for name, value in record.arguments.items()
        }
    changes = tuple(result.changes) if result else ()
    home = services.workspaces.changes_of(real.workspace) / real.key
    restored = undo_marks.undone_part(home) if changes else ()
    return TimelineStep(
        **fields,
        step=place and place.step,
        ended_at=max(end, record.created_at, *(wait.end for wait in waits)),
        waits=tuple(waits),
        changes=changes,
        undone=undo_marks.is_undone(home),
        undone_paths=tuple(c.path for c in changes if join(real.workspace, c.path) in restored),
        replayed_from=None if real is record else real.created_at,
        untrusted=result is not None and result.trust == "untrusted",
    )
