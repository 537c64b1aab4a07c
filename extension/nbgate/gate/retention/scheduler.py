"""Prune by the retention setting once a day, on a thread that no call waits for."""

import fcntl
import threading
import time
from contextlib import suppress

from nbgate.core.errors import GateError
from nbgate.gate.services import Services
from nbgate.journal.files import private_file

FIRST_SECONDS = 30
"""Late enough that a kernel's start, and a short command, have the machine to themselves."""
_EVERY_SECONDS = 3600
_DAY = 86_400
_CLOSING_SECONDS = 2


class Retention:
    """The background thread that prunes the store."""

    def __init__(self, services: Services, days: float) -> None:
        """With 0 days, it does nothing."""
        self._services, self.days = services, days
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="nbgate-retention", daemon=True)
        if days:
            self._thread.start()

    def close(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join(_CLOSING_SECONDS)

    def _watch(self) -> None:
        pause = FIRST_SECONDS
        while not self._stop.wait(pause):
            pause = _EVERY_SECONDS
            try:
                if self._claim():
                    self._prune()
            except (GateError, OSError) as error:
                self._services.log.warning("The store was not pruned. %s", error)
            except Exception:
                self._services.log.exception("The store was not pruned.")

    def _claim(self) -> bool:
        """Claim today's pass for this gate. False if another gate on the same folder has."""
        if not self._services.folder.is_dir():
            return False
        private_file(mark := self._services.folder / "pruned")
        with mark.open("r+", encoding="ascii", errors="replace") as file:
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(file, fcntl.LOCK_EX)
            today = f"{time.time() // _DAY:.0f}"
            if file.read() == today:
                return False
            file.seek(0)
            file.truncate(file.write(today))
            return True

    def _prune(self) -> None:
        from nbgate.gate.retention.pruner import prune

        report = prune(self._services, self.days * _DAY, stop=self._stop)
        if any(report.removed.values()):
            self._services.log.info("pruned %s", report.removed)
