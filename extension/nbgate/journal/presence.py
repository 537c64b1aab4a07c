"""Tell a live gate from a dead one.

A gate holds a lock on a file of its own. The system drops the lock however the process ends, and
unlike a process id it means the same in every container that mounts the folder. Where the
database is not in that folder, gates on other hosts may share it, and each keeps a heartbeat there.
"""

import fcntl
import os
import socket
import threading
from contextlib import suppress
from pathlib import Path

from nbgate.core.call import new_id
from nbgate.core.errors import ErrorCode, GateError
from nbgate.journal.database import Database
from nbgate.journal.diagnosis import trouble_of
from nbgate.journal.files import private_folder
from nbgate.journal.heartbeat import Heartbeat
from nbgate.journal.url import DEFAULT_FILE


class Presence:
    """Mark this gate as alive, and check whether other gates are."""

    def __init__(self, store: Path, database: Database) -> None:
        self._folder = store / "gates"
        self._host = socket.gethostname().replace("/", "_")
        self.name = f"{new_id()}@{self._host}"
        is_shared = database.file != (store / DEFAULT_FILE).absolute()
        self._heartbeat = Heartbeat(database, self.name) if is_shared else None
        self._descriptor: int | None = None
        self._lock = threading.Lock()
        # A forked child shares the lock, and would keep a dead parent looking alive.
        os.register_at_fork(after_in_child=self._disown)

    def enter(self) -> None:
        """Mark this gate as alive. Call this before it owns any call."""
        with self._lock:
            # The file goes if the user deletes the store's folder.
            if self._descriptor is None or not os.fstat(self._descriptor).st_nlink:
                self._unlock_file()
                self._lock_file()
            if self._heartbeat:
                self._heartbeat.start()

    def leave(self) -> None:
        with self._lock:
            if self._heartbeat:
                self._heartbeat.stop()
            self._unlock_file()

    def is_alive(self, name: str) -> bool:
        if name == self.name:
            return True
        try:
            with (self._folder / name).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            # Some network file systems keep each host's locks to that host.
            is_certain = name.endswith(f"@{self._host}")
        except FileNotFoundError:
            is_certain = False
        except OSError:
            return True
        return not is_certain and self._heartbeat is not None and self._heartbeat.is_alive(name)

    def dead(self) -> set[str]:
        return {f.name for f in self._folder.glob("[!.]*") if not self.is_alive(f.name)}

    def forget(self, name: str) -> None:
        """Tidy up after a dead gate whose calls have all been dealt with."""
        if self._heartbeat:
            self._heartbeat.forget(name)
        with suppress(OSError):
            (self._folder / name).unlink()

    def _lock_file(self) -> None:
        try:
            # Lock it under a temporary name, or another gate could see it unlocked, as if dead.
            private_folder(self._folder.parent)
            temporary = private_folder(self._folder) / f".{self.name}"
            self._descriptor = os.open(temporary, os.O_CREAT | os.O_RDWR, 0o600)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            temporary.rename(self._folder / self.name)
        except OSError as error:
            self._unlock_file()
            why = trouble_of(error, self._folder) or f"{error}."
            message = f"The store's folder {self._folder.parent} cannot be used: {why}"
            raise GateError(ErrorCode.STORE_UNAVAILABLE, message) from error

    def _disown(self) -> None:
        if self._heartbeat:
            self._heartbeat.disown()
        self._unlock_file()

    def _unlock_file(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
