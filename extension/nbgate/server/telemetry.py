"""Prometheus metrics and a Jupyter event for each finished call."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from jupyter_events import EventLogger
from prometheus_client import Counter, Histogram

from nbgate.core.record import Record
from nbgate.core.tool import ToolSource
from nbgate.gate.call.observers import log_fields

EVENT = "https://events.jupyter.org/nbgate/call/v1"

_CALLS = Counter("nbgate_calls", "Finished calls", ("tool", "status", "decider"))
_SECONDS = Histogram(
    "nbgate_call_duration_seconds",
    "How long calls ran, without the wait for a person",
    ("tool",),
    buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 600, 3600),
)


def observer(events: EventLogger, loop: asyncio.AbstractEventLoop) -> Callable[[Record], None]:
    events.register_event_schema(Path(__file__).with_name("call-event.yaml"))

    def observe(record: Record) -> None:
        tool = _tool_label(record)
        _CALLS.labels(tool, record.status, record.decider or "none").inc()
        if record.duration_ms:
            _SECONDS.labels(tool).observe(record.duration_ms / 1000)
        data = log_fields(record)
        loop.call_soon_threadsafe(lambda: events.emit(schema_id=EVENT, data=data))

    return observe


def _tool_label(record: Record) -> str:
    """Label only built-in tools by name, to keep the metric's cardinality bounded."""
    if record.spec is None:
        return "unjudged"
    return record.tool if record.spec.source is ToolSource.BUILTIN else record.spec.source
