"""What an engine is asked to run, and what it reports. Both cross the sandbox's wall as JSON."""

from pydantic import JsonValue

from nbgate.core.errors import ErrorCode
from nbgate.core.model import Frozen

MAX_ROWS = 2_000_000
MAX_BYTES = 1024 * 2**20
"""Of one result, as Arrow."""
MAX_JSON_ROWS = 1_000
MAX_JSON_BYTES = 2**20
HEAD_ROWS = 50
HEAD_COLUMNS = 200
MAX_CELL = 10_000


class Step(Frozen):
    text: str
    reads: bool = True
    """Whether it was classed as a read."""
    selects: bool = True
    """Whether it is a query that a cursor can stand on, unlike SHOW or EXPLAIN."""
    gives_rows: bool = True
    """Whether it is known to."""


class Csv(Frozen):
    name: str
    reader: str | None = None
    """The function that the query reads it with, unless it stands as a table."""
    options: bool = False


class Job(Frozen):
    steps: tuple[Step, ...]
    seconds: float
    max_rows: int
    max_bytes: int
    writes: bool = False
    """Whether the database may be changed."""
    transaction: bool = True
    csv: tuple[Csv, ...] = ()


class Head(Frozen):
    """The start of a result, as text. None is NULL."""

    columns: tuple[str, ...]
    types: tuple[str, ...]
    cells: tuple[tuple[str | None, ...], ...]
    width: int
    rows: int
    cut: bool
    """Whether a limit was hit, so that there are more than `rows`."""


class Done(Frozen):
    """A statement that ran."""

    changed: int | None = None
    head: Head | None = None


class Rows(Frozen):
    """A result for a caller that cannot take a DataFrame."""

    columns: tuple[str, ...]
    types: tuple[str, ...]
    rows: list[list[JsonValue]]
    row_count: int
    truncated: bool


class Report(Frozen):
    done: tuple[Done, ...] = ()
    error: str | None = None
    """From the statement after the last one that is done, or else from the commit."""
    stopped: ErrorCode | None = None
    in_doubt: bool = False
    """Whether it failed in a way that leaves open if the changes were committed."""
    notes: tuple[str, ...] = ()
    rows: Rows | None = None
