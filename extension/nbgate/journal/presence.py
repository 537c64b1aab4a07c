"""Tell a live gate from a dead one.

A gate holds a lock on a file of its own. The system drops the lock however the process ends, and
unlike a process id it means the same in every container that mounts the folder.
"""

import fcntl
import os
import socket
import threading
from pathlib import Path

from nbgate.core.call import new_id
from nbgate.core.errors import ErrorCode, GateError
from nbgate.journal.files import private_folder


class Presence:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._host = socket.gethostname().replace("/", "_")
        self.name = f"{new_id()}@{self._host}"
        self._held: int | None = None
        self._lock = threading.Lock()
        # A forked child shares the lock, and would keep a dead parent looking alive.
        os.register_at_fork(after_in_child=self._let_go)

    def enter(self) -> None:
        """Be seen as alive. Call this before owning any call."""
        with self._lock:
            if self._held is not None:
                return
            try:
                # Under another name until it is locked, or someone could take it for dead.
                draft = private_folder(self._folder) / f".{self.name}"
                self._held = os.open(draft, os.O_CREAT | os.O_RDWR, 0o600)
                fcntl.flock(self._held, fcntl.LOCK_EX)
                draft.rename(self._folder / self.name)
            except OSError as error:
                self._let_go()
                message = f"The store's folder {self._folder.parent} cannot be used: {error}."
                raise GateError(ErrorCode.STORE_UNAVAILABLE, message) from error

    def leave(self) -> None:
        with self._lock:
            self._let_go()

    def is_alive(self, name: str) -> bool:
        if name == self.name:
            return True
        try:
            with (self._folder / name).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            # A gate on another host may share the database and not this folder.
            return not name.endswith(f"@{self._host}")
        except OSError:
            return True
        return False

    def dead(self) -> set[str]:
        return {f.name for f in self._folder.glob("[!.]*") if not self.is_alive(f.name)}

    def forget(self, name: str) -> None:
        """Tidy up after a dead gate whose calls have all been dealt with."""
        (self._folder / name).unlink(missing_ok=True)

    def _let_go(self) -> None:
        if self._held is not None:
            os.close(self._held)
            self._held = None
