"""The program in the sandbox. It takes requests on descriptor 3, and prints a report on each.

A newline after a report says that it waits for the next. Otherwise it exits.
"""

import importlib
import json
import os
import resource
import shutil
import stat
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from nbgate.tables.absent import Absent
from nbgate.tools.python.inside.channel import Channel
from nbgate.tools.sql.job import JsonData, ReaderCall, SqlJob, SqlReport, SqlStep

if TYPE_CHECKING:
    from nbgate.tools.sql.engines.duck import DuckEngine
    from nbgate.tools.sql.engines.sqlite import SqliteEngine

_CHANNEL = 3
_CHECKED_DESCRIPTORS = 64
_MAX_IDLE_BYTES = 512 * 2**20
"""A process that has grown larger exits, since it would not give all of that back."""


@dataclass(frozen=True)
class EngineRequest(JsonData):
    """What the gate sends to the sandboxed worker: a job and the database to run it on."""

    engine: Literal["duckdb", "sqlite"]
    path: str | None
    job: SqlJob
    memory_mb: int | None
    cwd: str
    folders: Sequence[str]
    """To be made first, for the files that it writes."""
    is_last: bool
    """Whether the process must end after it."""


def main(*, has_inputs: bool) -> None:
    if not has_inputs:
        # Arrow imports these if it can, which takes longer than all the rest of the start.
        sys.meta_path.insert(0, Absent("numpy", "pandas"))
    # A statement can write to standard output, as in COPY ... TO '/dev/stdout'.
    channel, replies = Channel(_CHANNEL), open(os.dup(1), "w", encoding="utf-8")  # noqa: SIM115
    os.dup2(2, 1)
    # The sandbox keeps files of its own in TMPDIR.
    temporary = os.environ["TMPDIR"] = tempfile.tempdir = tempfile.mkdtemp()
    own_files, goes_on = _open_files(), True
    while goes_on:
        message, descriptors = channel.receive()
        files = dict(zip(message["files"], descriptors, strict=True))
        with open(files.pop("request"), "rb") as file:
            request = _request(file.read())
        with ExitStack() as later:
            report = _attempt(request, files, later)
            for descriptor in files.values():
                os.close(descriptor)
            # A file that is still open could hold a lock, and keep the user from writing to it.
            if request.is_last or _open_files() - own_files:
                later.close()
            goes_on = not (request.is_last or _open_files() - own_files or _is_large())
            if goes_on:
                _empty(temporary)
            print(report.engine_json(), end="\n" if goes_on else "", file=replies, flush=True)
        if report.error is not None:
            importlib.invalidate_caches()  # The user may now install what was missing.
        elif goes_on and request.engine == "duckdb" and request.path is None:
            from nbgate.tools.sql.engines.duck import prepare

            prepare(request.memory_mb)
    # The database is closed, and the caller would only wait for the interpreter to tidy up.
    os._exit(0)


def _open_files() -> set[int]:
    found = set()
    for descriptor in range(_CHECKED_DESCRIPTORS):
        with suppress(OSError):
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                found.add(descriptor)
    return found


def _is_large() -> bool:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit > _MAX_IDLE_BYTES


def _empty(folder: str) -> None:
    if os.listdir(folder):
        shutil.rmtree(folder)
        os.mkdir(folder, 0o700)


def _request(text: bytes) -> EngineRequest:
    fields = json.loads(text)
    job = fields.pop("job")
    steps = tuple(
        SqlStep(**step | {"calls": [ReaderCall(**call) for call in step["calls"]]})
        for step in job.pop("steps")
    )
    return EngineRequest(job=SqlJob(steps=steps, **job), **fields)


def _attempt(request: EngineRequest, files: Mapping[str, int], later: ExitStack) -> SqlReport:
    """`later` closes a database in memory, for which the caller need not wait."""
    try:
        os.chdir(request.cwd)  # The folder of that name, and its view, may be new.
        for folder in request.folders:
            os.makedirs(folder, exist_ok=True)
        from nbgate.tools.sql.engines.base import run

        with ExitStack() as now:
            engine = _open(request, files.get("inputs"))
            (now if request.path else later).callback(engine.close)
            return run(engine, request.job, files.get("output"))
    except ModuleNotFoundError as error:
        return SqlReport(
            error=f"The notebook's Python lacks {error.name}. The user can install it with: "
            f"{sys.executable} -m pip install 'nbgate[data]'"
        )
    except Exception as error:
        return SqlReport(error=str(error))


def _open(request: EngineRequest, inputs: int | None) -> "DuckEngine | SqliteEngine":
    if request.engine == "sqlite":
        from nbgate.tools.sql.engines.sqlite import SqliteEngine

        return SqliteEngine(request.job, request.path)
    from nbgate.tools.sql.engines.duck import DuckEngine
    from nbgate.values.container import read_tables

    tables = {} if inputs is None else read_tables(inputs)
    return DuckEngine(request.job, request.path, tables, request.memory_mb)
