"""Read a MySQL result into Arrow columns, with no Python object for any cell.

PyMySQL takes several times as long to parse a row as the server takes to make it. So the rows that
lie whole in its read buffer are taken straight from there. The driver still reads every other
packet: a row that the buffer's end cuts off, an error and the end of the result.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nbgate.tools.sql.engines.columns import REFUSED, array_of

Offsets = NDArray[np.intp]

_BATCH_BYTES = 2**19
_HEADER = 4
"""A packet starts with its length in three bytes, and its sequence number in one."""
_NO_ROW = 254
"""From here up, a short packet's first byte marks the end of the result, or an error."""
_NULL = 251
_LENGTH_BYTES = np.array([0] * 252 + [2, 3, 8, 0])
"""By a cell's first byte, how many more give its length. Below `_NULL`, that byte is the length."""


def is_pymysql(cursor: Any) -> bool:
    return type(cursor).__module__.startswith("pymysql")


def typed_batches(cursor: Any) -> Iterator[list[pa.Array]]:
    """As `raw_batches`, with the values that PyMySQL would give. The cursor is then closed."""
    with cursor:
        for batch in raw_batches(cursor):
            ways = zip(batch, cursor._result.converters, strict=True)
            yield [_typed(cells, encoding, convert) for cells, (encoding, convert) in ways]


def _typed(cells: pa.Array, encoding: str | None, convert: Callable[[Any], Any] | None) -> pa.Array:
    from pymysql.converters import convert_date, convert_datetime  # type: ignore[import-untyped]

    kinds = {
        None: pa.string(),
        int: pa.int64(),
        float: pa.float64(),
        convert_date: pa.date32(),
        convert_datetime: pa.timestamp("us"),
    }
    # Arrow takes the year 0, which Python has no date for.
    is_date = convert in (convert_date, convert_datetime)
    has_year_0 = is_date and pc.any(pc.starts_with(cells, "0000")).as_py()
    if encoding in ("utf8", "ascii") and convert in kinds and not has_year_0:
        with suppress(*REFUSED):  # As for the date 0000-00-00.
            return cells.cast(pa.string()).cast(kinds[convert])
    values = cells.to_pylist()
    if encoding:
        values = [None if value is None else value.decode(encoding) for value in values]
    if convert:
        values = [None if value is None else convert(value) for value in values]
    return array_of(values)


def raw_batches(cursor: Any) -> Iterator[list[pa.Array]]:
    """Each cell's bytes. `cursor` is an unbuffered one of PyMySQL's, and has run its query."""
    connection, width = cursor.connection, len(cursor.description)
    data = bytearray()
    starts: list[Offsets] = []
    while not (packet := connection._read_packet()).is_eof_packet():
        starts.append(np.array([len(data)]))
        data += packet.get_all_data()
        buffered = connection._rfile.peek()
        rows, size = _rows_in(buffered)
        starts.append(rows + len(data))
        data += connection._rfile.read(size)
        connection._next_seq_id = (connection._next_seq_id + len(rows)) % 256
        if len(data) >= _BATCH_BYTES:
            yield _columns(data, np.concatenate(starts), width)
            data, starts = bytearray(), []
    cursor._result.unbuffered_active = False
    if starts:
        yield _columns(data, np.concatenate(starts), width)


def _rows_in(buffered: bytes) -> tuple[Offsets, int]:
    """Where each of the whole rows at the start of these packets begins, and where they end."""
    first, taken = _short_rows_in(np.frombuffer(buffered, np.uint8))
    size, more = len(buffered), []
    while (row := taken + _HEADER) < size and buffered[row] < _NO_ROW:
        end = row + buffered[taken] + (buffered[taken + 1] << 8) + (buffered[taken + 2] << 16)
        if end > size:
            break
        more.append(row)
        taken = end
    return np.concatenate([first, np.array(more, np.intp)]), taken


def _short_rows_in(raw: NDArray[np.uint8]) -> tuple[Offsets, int]:
    """As `_rows_in`, with no loop, for as long as rows are under 256 bytes.

    The header of such a row has two zeros. Cells can have them too, so a candidate counts only
    if it starts where the row before it ends.
    """
    headers = np.flatnonzero(((raw[1:-3] | raw[2:-2]) == 0) & (raw[:-4] != 0))
    rows = headers + _HEADER
    edges = np.append(0, rows + raw[headers])
    is_row = (headers == edges[:-1]) & (edges[1:] <= len(raw)) & (raw[rows] < _NO_ROW)
    count = np.append(is_row, False).argmin()
    return rows[:count], int(edges[count])


def _columns(data: bytearray, starts: Offsets, width: int) -> list[pa.Array]:
    """Each cell is its length and its bytes, so all rows can be walked a column at a time."""
    raw, at, columns = np.frombuffer(data, np.uint8), starts, []
    for _ in range(width):
        first = raw[at]
        more = _LENGTH_BYTES[first]
        lengths = np.where(first < _NULL, first, 0).astype(np.int64)
        for place in range(more.max()):
            is_long = more > place
            lengths[is_long] += raw[at[is_long] + 1 + place].astype(np.int64) << 8 * place
        begins = at + 1 + more
        at = begins + lengths
        # An array over the same bytes, in which cells alternate with what lies between them.
        offsets = np.column_stack([begins, at]).astype(np.int32).ravel()
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        spans = pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)
        spans.validate(full=True)
        columns.append(spans.take(pa.array(np.arange(0, len(offsets), 2), mask=first == _NULL)))
    return columns
