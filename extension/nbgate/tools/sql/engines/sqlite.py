"""SQLite, by Python's own module, which refuses a text that holds two statements."""

import os
import sqlite3
from urllib.parse import quote

from nbgate.tools.sql.engines.base import StatementResult
from nbgate.tools.sql.engines.columns import batches
from nbgate.tools.sql.engines.copies import private_copy
from nbgate.tools.sql.job import SqlJob, SqlStep

_BUSY_SECONDS = 10
_STEPS_BETWEEN_SIGNALS = 100_000
_WAL_FLAG = 18
_ALWAYS_COPIED = 64 * 2**20


class SqliteEngine:
    """A `SqlEngine` for SQLite."""

    def __init__(self, job: SqlJob, path: str | None) -> None:
        self.notes: list[str] = []
        self.csv_adapted = False
        self._unlocked: tuple[str, object] | None = None
        """A file that is read with no lock, and its size and date when that began."""
        address = self._address(job, path) if path else ":memory:"
        self._connection = connection = sqlite3.connect(
            address, min(_BUSY_SECONDS, job.seconds), isolation_level=None, uri=True
        )
        connection.text_factory = self._decode
        connection.set_authorizer(_authorize)
        # Python acts on an interrupt only when some Python code runs.
        connection.set_progress_handler(lambda: 0, _STEPS_BETWEEN_SIGNALS)
        if job.transaction:
            connection.execute("BEGIN IMMEDIATE" if job.writes else "BEGIN")

    def execute(self, step: SqlStep) -> StatementResult:
        self._connection.execute(f"PRAGMA query_only = {int(step.reads)}")
        cursor = self._connection.execute(step.text)
        if cursor.description:
            return StatementResult(
                batches(cursor.fetchmany), [column[0] for column in cursor.description]
            )
        # Python counts only for a statement that starts with its verb, so not after WITH.
        if step.text[:4].upper() == "WITH":
            return StatementResult(
                changed=self._connection.execute("SELECT changes()").fetchone()[0]
            )
        return StatementResult.of_write(cursor.rowcount)

    def commit(self) -> None:
        self._connection.commit()

    def close(self) -> None:
        """Raises if what was read cannot be trusted."""
        self._connection.close()
        if self._unlocked and self._unlocked[1] != _stamp(self._unlocked[0]):
            raise ValueError("The database was changed while it was read. Run the query again.")

    def explain(self, error: Exception) -> str:
        if str(error) in ("not authorized", "authorization denied"):
            return "A SQLite source cannot reach another file, as ATTACH and VACUUM INTO do."
        if "no such table" in str(error):
            return f"{error}. `SELECT name, sql FROM sqlite_master` lists the tables."
        return str(error)

    def _address(self, job: SqlJob, path: str) -> str:
        """In WAL mode a reader shares locks through files that this one may not make or write."""
        mode = "mode=rwc" if job.writes else "mode=ro"
        if not job.writes and _is_in_wal_mode(path):
            has_log, has_index = (os.path.exists(path + suffix) for suffix in ("-wal", "-shm"))
            if os.path.getsize(path) <= _ALWAYS_COPIED or (has_log and not has_index):
                path = private_copy(path)
            elif not has_log:
                mode, self._unlocked = "immutable=1", (path, _stamp(path))
        return f"file:{quote(os.fsencode(path))}?{mode}"

    def _decode(self, text: bytes) -> str:
        try:
            return text.decode()
        except UnicodeDecodeError:
            self.notes[:] = ["Some text is not UTF-8, so its other bytes are given as \\xNN."]
            return text.decode(errors="backslashreplace")


def _is_in_wal_mode(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(_WAL_FLAG + 1)[_WAL_FLAG:] == b"\2"


def _stamp(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _authorize(action: int, subject: str | None, *_: str | None) -> int:
    """A plain VACUUM attaches a temporary database, which has no name."""
    other_file = action == sqlite3.SQLITE_ATTACH and subject not in ("", ":memory:")
    return sqlite3.SQLITE_DENY if other_file else sqlite3.SQLITE_OK
