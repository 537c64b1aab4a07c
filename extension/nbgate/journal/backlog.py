"""What could not be written while the store was away, and is written once it is back.

The end of a call is also kept in a file, since its process may exit first. The next gate that uses
the same folder and store then writes it.
"""

import json
import os
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydantic_core import to_json

from nbgate.core.errors import GateError
from nbgate.core.record import Record
from nbgate.journal.backend import Unfit
from nbgate.journal.files import private_folder

_RETRY_SECONDS = 0.5


class Backlog:
    def __init__(self, folder: Path, write_end: Callable[[Record, bool], None]) -> None:
        self._folder = folder
        self._write_end = write_end
        self._owed: dict[object, Callable[[], None]] = {}
        self._lock = threading.Lock()
        self._retrying = False
        self._closed = threading.Event()

    def attempt(self, write: Callable[[], None]) -> None:
        """Now, or else as soon as the store allows. It must be safe to repeat."""
        try:
            write()
        except GateError:
            self._owe(object(), write)

    def keep(self, record: Record, was_running: bool) -> None:
        file = self._folder / f"{record.key}.json"
        with suppress(OSError):
            descriptor, draft = tempfile.mkstemp(dir=private_folder(self._folder))
            with open(descriptor, "wb") as stream:
                stream.write(to_json([record, was_running], inf_nan_mode="null"))
                stream.flush()
                os.fsync(descriptor)
            os.replace(draft, file)
        self._owe(file, partial(self._deliver, file, record, was_running))

    def flush(self) -> None:
        """Raises if the store is still away."""
        for key, write in list(self._owed.items()):
            with suppress(Unfit):
                write()
            self._owed.pop(key, None)
        for file in self._folder.glob("*.json"):
            try:
                fields, was_running = json.loads(file.read_bytes())
                self._deliver(file, Record.model_validate(fields, extra="ignore"), was_running)
            except (OSError, ValueError, TypeError, Unfit):
                with suppress(OSError):
                    file.rename(file.with_suffix(".unfit"))

    def close(self) -> None:
        self._closed.set()
        if self._owed:
            with suppress(GateError):
                self.flush()

    def _deliver(self, file: Path, record: Record, was_running: bool) -> None:
        self._write_end(record, was_running)
        with suppress(OSError):
            file.unlink()

    def _owe(self, key: object, write: Callable[[], None]) -> None:
        with self._lock:
            self._owed[key] = write
            if not self._retrying:
                self._retrying = True
                threading.Thread(target=self._retry, name="nbgate-backlog", daemon=True).start()

    def _retry(self) -> None:
        while not self._closed.wait(_RETRY_SECONDS):
            with suppress(GateError):
                self.flush()
            with self._lock:
                if not self._owed:
                    self._retrying = False
                    return
