"""A private copy of a database, for reading one that cannot be read safely where it is."""

import os
import tempfile
import time
from contextlib import suppress

from nbgate.sandbox.launcher.staging import databases

_WAIT_SECONDS = 10


def is_locked_duckdb(path: str) -> bool:
    """Whether another process has it open for writing. It must not be open in this one."""
    with suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                is_duckdb = databases.logs_for(file.fileno()) is databases.DUCKDB_LOGS
                return is_duckdb and databases.is_locked(file.fileno(), (0, 0))
    return False


def private_copy(path: str) -> str:
    """It has the same name, and holds one consistent state with every commit so far."""
    real, name = os.path.split(os.path.realpath(path))
    copy, deadline = os.path.join(tempfile.mkdtemp(), name), time.monotonic() + _WAIT_SECONDS
    made: set[str] = set()

    def put(suffix: str, source: int, size: int) -> None:
        made.add(suffix)
        with open(copy + suffix, "wb") as target:
            databases.copy_bytes(source, target.fileno(), size)

    folder = os.open(real, getattr(os, "O_PATH", os.O_RDONLY))
    try:
        copied = databases.copy(folder, name, put, lambda: time.monotonic() > deadline)
    except BlockingIOError as error:
        raise ValueError(f"{name} could not be read, because {error.strerror}.") from None
    finally:
        os.close(folder)
    for suffix in made - copied.keys():
        os.unlink(copy + suffix)
    return copy
