"""Note when each stage of a call begins and ends. A server's configuration file calls `install`."""

import atexit
import json
import time
from collections.abc import Callable
from pathlib import Path

from nbgate.gate.call.call_state import CallState
from nbgate.gate.gate import Gate
from nbgate.gate.pipeline import intake
from nbgate.gate.pipeline.call_authorizer import CallAuthorizer
from nbgate.gate.pipeline.execute import Executor
from nbgate.gate.transport.event_relay import FrameWriter

STAGES = {
    "Checking the policy files and grants for changes": (intake, "load_policy"),
    "Validating and judging": (CallAuthorizer, "_evaluate"),
    "The tool, with finding what it changed": (Executor, "run"),
    "Synced writes to the journal": (CallState, "_write"),
    "The rest of the gate": (Gate, "_work"),
}
SENDING = "sending"

_spans: list[tuple[str, float, float]] = []


def install(file: str) -> None:
    for stage, (owner, name) in {**STAGES, SENDING: (FrameWriter, "send_some")}.items():
        setattr(owner, name, _timed(stage, getattr(owner, name)))
    atexit.register(lambda: Path(file).write_text(json.dumps(_spans)))


def _timed(stage: str, method: Callable[..., object]) -> Callable[..., object]:
    def timed(*arguments: object, **options: object) -> object:
        start = time.monotonic()
        try:
            return method(*arguments, **options)
        finally:
            _spans.append((stage, start, time.monotonic()))

    return timed
