"""Log finished calls and notify observers, on a thread so that no caller waits."""

import json
import logging
import threading
import time
from collections.abc import Callable

from nbgate.core.record import Record

_LOGGED = {"call_id", "run_id", "trace_id", "tool", "agent", "route", "status", "decider", "rule"}
_LOGGED |= {"risk_level", "duration_ms", "workspace"}
_DELAY_SECONDS = 0.1


def log_fields(record: Record) -> dict[str, object]:
    """What a log line and an event say of a call: never its arguments or output."""
    return record.model_dump(mode="json", include=_LOGGED)


class CallObservers:
    """Queues the records of finished calls, and delivers them in batches."""

    def __init__(self, log: logging.Logger, observers: list[Callable[[Record], None]]) -> None:
        self._log, self._observers = log, observers
        self._lock, self._flush_lock = threading.Lock(), threading.Lock()
        self._due: list[Record] = []

    def add(self, record: Record) -> None:
        """Queue a record, which must have been scrubbed already."""
        with self._lock:
            if not self._due:
                threading.Thread(target=self._flush_soon, daemon=True).start()
            self._due.append(record)

    def flush(self) -> None:
        with self._flush_lock:
            with self._lock:
                due, self._due = self._due, []
            for record in due:
                self._deliver(record)

    def _flush_soon(self) -> None:
        time.sleep(_DELAY_SECONDS)
        self.flush()

    def _deliver(self, record: Record) -> None:
        self._log.info("call %s", json.dumps(log_fields(record)))
        for observer in self._observers:
            try:
                observer(record)
            except Exception:
                self._log.exception("An observer failed, in call %s", record.call_id)
