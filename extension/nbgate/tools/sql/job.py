"""What an engine is asked to run, and what it reports. Both are passed to the sandbox as JSON.

These are plain dataclasses, since importing pydantic would take a third of a short query's time.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

from nbgate.tables import formats

if TYPE_CHECKING:
    from pydantic import TypeAdapter

    from nbgate.core.errors import ErrorCode

MAX_ROWS = 2_000_000
MAX_BYTES = 1024 * 2**20
"""Of one result, as Arrow."""
MAX_JSON_ROWS = 1_000
MAX_JSON_BYTES = 2**20
HEAD_ROWS = 50
HEAD_COLUMNS = 200
MAX_CELL = 10_000
SHEET_READER = "read_xlsx"
"""The function that reads a workbook's sheet. DuckDB's own needs an extension."""
READERS = {
    **dict.fromkeys(("read_csv", "read_csv_auto"), formats.CSV),
    **dict.fromkeys(
        ("read_json", "read_json_auto", "read_ndjson", "read_ndjson_auto"), formats.RECORDS
    ),
    "read_parquet": formats.PARQUET,
    SHEET_READER: formats.WORKBOOK,
}
"""The functions for which nbgate's readers stand in."""
FILE_OPTIONS = {"filename", "hive_partitioning", "union_by_name"}
"""Options of every reader but `read_xlsx`. Any other leaves `read_parquet` to DuckDB."""


@dataclass(frozen=True)
class JsonData:
    """A dataclass that is sent into or out of the sandbox as JSON."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    def to_json(self) -> str:
        return json.dumps(self, default=vars)


@dataclass(frozen=True)
class ReaderCall(JsonData):
    """A call of one of `READERS`, and where it stands in a step's text."""

    start: int
    end: int
    reader: str
    path: str
    """SQL for the file's name, or for a list of names."""
    options: dict[str, str]
    """SQL for the value of each."""
    is_numbered: bool = False
    """Whether it ends in WITH ORDINALITY."""


@dataclass(frozen=True)
class SqlStep(JsonData):
    """One statement of a job."""

    text: str
    reads: bool = True
    """Whether it was classed as a read."""
    selects: bool = True
    """Whether it can use a server-side cursor, unlike SHOW or EXPLAIN."""
    gives_rows: bool = True
    """Whether it is known to return rows."""
    may_commit: bool = False
    """Whether it is anything but a read or a plain change of rows, which MySQL would commit."""
    lists: Sequence[str] | None = None
    """If set, a server's catalogue answers in its place: this table's columns, or all tables."""
    is_certain: bool = True
    """False if it could do anything, such as a procedure's call."""
    files: Sequence[str] = ()
    """The files that stand as tables in it, as in `FROM 'a.csv'`."""
    calls: Sequence[ReaderCall] = ()
    names_filename: bool = False
    """Whether it uses `filename`, a column that DuckDB offers but leaves out of `*`."""
    writes_files: bool = False
    """Whether it may write files, which later steps must then read again."""


@dataclass(frozen=True)
class SqlJob(JsonData):
    """The statements to run, with the limits on their time and results."""

    steps: tuple[SqlStep, ...]
    seconds: float
    max_rows: int
    max_bytes: int
    writes: bool = False
    """Whether the database may be changed."""
    transaction: bool = True
    into: str = ""
    """If set, the output is a file of this format with the last statement's whole result."""


@dataclass(frozen=True)
class Head(JsonData):
    """The start of a result, as text. None is NULL."""

    columns: tuple[str, ...]
    types: tuple[str, ...]
    cells: tuple[tuple[str | None, ...], ...]
    width: int
    rows: int
    cut: bool
    """Whether a limit was hit, so that there are more than `rows`."""


@dataclass(frozen=True)
class StatementDone(JsonData):
    """A statement that ran."""

    changed: int | None = None
    head: Head | None = None


@dataclass(frozen=True)
class Rows(JsonData):
    """A result for a caller that cannot take a DataFrame."""

    columns: tuple[str, ...]
    types: tuple[str, ...]
    rows: list[list[Any]]
    row_count: int
    truncated: bool


@dataclass(frozen=True)
class _EngineReport(JsonData):
    """The part of a report that only the engine knows."""

    done: tuple[StatementDone, ...] = ()
    error: str | None = None
    """From the statement after the last one that is done, or else from the commit."""
    notes: tuple[str, ...] = ()
    rows: Rows | None = None
    csv_adapted: bool = False


@dataclass(frozen=True)
class LeftBehind:
    """What is left of the statements of a job that failed. By default, all were rolled back."""

    kept: int = 0
    """How many of the first statements took effect."""
    doubtful: int = 0
    """The statements after those, up to this number, may have taken effect."""
    why: str = ""
    never_ran: bool = False
    still_runs: bool = False


@dataclass(frozen=True)
class SqlReport(_EngineReport):
    """How a job went: the engine's report, and what the gate saw of its process."""

    stopped: "ErrorCode | None" = None
    in_doubt: bool = False
    """Whether it failed in a way that leaves open if the changes were committed."""
    left_behind: LeftBehind = LeftBehind()

    @property
    def is_rolled_back(self) -> bool:
        """For a job that has failed in a transaction, whether nothing of it is left."""
        return self.left_behind == LeftBehind() and not self.in_doubt

    def engine_json(self) -> str:
        return _EngineReport(
            self.done, self.error, self.notes, self.rows, self.csv_adapted
        ).to_json()

    @classmethod
    def from_engine(cls, output: bytes) -> Self:
        """Raises pydantic's `ValidationError`, since a sandbox can print anything."""
        return cls(**vars(_validator().validate_json(output)))


@cache
def _validator() -> "TypeAdapter[_EngineReport]":
    from pydantic import TypeAdapter

    return TypeAdapter(_EngineReport)
