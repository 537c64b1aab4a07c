"""Writes that failed while the store was unreachable, to be retried until it is back.

A call's final record is also saved to a file, since its process may exit first. The next gate that
uses the same folder and store then writes it.
"""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydantic_core import to_json

from nbgate.core.errors import GateError
from nbgate.core.record import Record
from nbgate.journal.backend import WriteRejected
from nbgate.journal.disk_reserve import PADDING, Reserve
from nbgate.journal.files import write_private
from nbgate.journal.rows import record_of

_RETRY_SECONDS = 0.5


class Backlog:
    """A queue of failed writes, with a background thread that retries them."""

    def __init__(self, folder: Path, write_end: Callable[[Record, bool], None]) -> None:
        self._folder = folder
        self._reserve = Reserve(folder)
        self._write_end = write_end
        self._queued: dict[object, Callable[[], None]] = {}
        self._lock = threading.Lock()
        self._retrying = False
        self._closed = threading.Event()

    def attempt(self, write: Callable[[], None]) -> None:
        """Run `write` now, and queue it if that fails. It must be idempotent."""
        try:
            write()
        except GateError:
            self._enqueue(object(), write)

    def keep(self, record: Record, was_running: bool) -> bool:
        """Queue a call's final record.

        True if it was saved to a file, and so outlasts this process.
        """
        file = self._folder / f"{record.key}.json"
        try:
            self._store(file, to_json([record, was_running], inf_nan_mode="null"), was_running)
        except OSError:
            self._enqueue(file, partial(self._write_end, record, was_running))
            return False
        self._enqueue(file, partial(self._deliver, file))
        return True

    def flush(self) -> None:
        """Run the queued writes. Raises if the store is still unreachable."""
        for key, write in list(self._queued.items()):
            with suppress(WriteRejected):
                write()
            self._queued.pop(key, None)
        for file in self._folder.glob("*.json"):
            self._deliver(file)
        if not self._reserve.fill():
            self._enqueue(self._reserve, lambda: None)  # So that it is tried again.

    def close(self) -> None:
        self._closed.set()
        if self._queued:
            with suppress(GateError):
                self.flush()

    def _store(self, file: Path, data: bytes, was_running: bool) -> None:
        try:
            write_private(file, data)
        except OSError:
            if not was_running:
                raise
            self._reserve.spend(data, file)

    def _deliver(self, file: Path) -> None:
        try:
            fields, was_running = json.loads(file.read_bytes().rstrip(PADDING))
            self._write_end(record_of(fields), was_running)
            file.unlink()
        except OSError:
            pass  # Another gate was quicker, or a later one will try again.
        except (ValueError, TypeError, WriteRejected):
            with suppress(OSError):
                file.rename(file.with_suffix(".unfit"))

    def _enqueue(self, key: object, write: Callable[[], None]) -> None:
        with self._lock:
            self._queued[key] = write
            if not self._retrying:
                self._retrying = True
                threading.Thread(target=self._retry, name="nbgate-backlog", daemon=True).start()

    def _retry(self) -> None:
        while not self._closed.wait(_RETRY_SECONDS):
            with suppress(GateError):
                self.flush()
            with self._lock:
                if not self._queued:
                    self._retrying = False
                    return
