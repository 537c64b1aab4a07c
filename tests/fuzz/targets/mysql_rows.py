"""Rows that are taken straight from PyMySQL's buffer are those that PyMySQL itself would give."""

import io
import re
import struct
from contextlib import nullcontext
from unittest.mock import Mock

import pymysql
from pymysql.constants import FIELD_TYPE

from nbgate.tools.sql.engines.columns import array_of
from nbgate.tools.sql.engines.mysql_packets import typed_batches

# The first line has a letter for each column's type. `\N` is NULL, and `x*300` is 300 times x.
SEEDS = [
    b"isb\n1\tAnn\t\x00\x00\x01\n\\N\t\t\xfe\n-7\t\xc3\xa9\t\xfb",
    b"b\nx*250\nx*251\nx*252\n\\N\n\nx*70000\n\x01\x00\x00\x05\xfe\n\xff",
    b"fdt\n1.5\t2024-01-02\t2024-01-02 03:04:05.5\n1e300\t0000-00-00\t\\N",
    b"dt\n0000-05-08\t0000-05-08 01:02:03",
    b"ii\n18446744073709551615\t007\n" + b"1\t2\n" * 300 + b"3\t4",
]
WORDS = [b"\t", b"\n", b"\\N", b"\0\0", b"*255", b"*65536", b"\xfb", b"\xfc", b"\xfe", b"9", b"-"]
_UTF8, _BINARY = 45, 63
_TYPES = {
    "i": (FIELD_TYPE.LONGLONG, rb"-?\d{1,20}"),
    "f": (FIELD_TYPE.DOUBLE, rb"-?\d+(\.\d+)?(e-?\d{1,3})?"),
    "d": (FIELD_TYPE.DATE, rb"\d{4}-\d\d-\d\d"),
    "t": (FIELD_TYPE.DATETIME, rb"\d{4}-\d\d-\d\d [01]\d:[0-5]\d:[0-5]\d(\.\d{1,6})?"),
    "s": (FIELD_TYPE.VAR_STRING, rb"(?:[\0-\x7f]|\xc3[\x80-\xbf])*"),
    "b": (FIELD_TYPE.BLOB, rb"(?s).*"),
}
_END = b"\xfe\0\0\2\0"


def target(folder):
    return nullcontext(check)


def check(data):
    """Only what a server could send is accepted."""
    data = re.sub(rb"(?s)([^\t\n])\*(\d{1,5})", lambda found: found[1] * int(found[2]), data)
    head, *lines = data.split(b"\n")
    kinds = head.decode("latin-1")
    rows = [[None if cell == b"\\N" else cell for cell in line.split(b"\t")] for line in lines]
    if not (0 < len(kinds) < 200 and set(kinds) <= set(_TYPES)) or not all(
        len(row) == len(kinds) and all(map(_fits, kinds, row)) for row in rows
    ):
        return False
    bodies = [bytes([len(kinds)]), *map(_column, kinds), _END]
    bodies += [*(b"".join(map(_cell, row)) for row in rows), _END]
    packets = enumerate(bodies, 1)
    stream = b"".join(
        len(body).to_bytes(3, "little") + bytes([n % 256]) + body for n, body in packets
    )
    wanted = [array_of(list(column)) for column in zip(*_cursor(stream, 8192), strict=True)]
    for size in (16, 300, 2**17):
        batches = list(typed_batches(_cursor(stream, size)))
        columns = [
            [v for part in parts for v in part.to_pylist()] for parts in zip(*batches, strict=True)
        ]
        assert len(batches) > 1 or columns == [column.to_pylist() for column in wanted]
        assert sum(len(batch[0]) for batch in batches) == len(rows)
    return True


def _fits(kind, cell):
    return cell is None or re.fullmatch(_TYPES[kind][1], cell)


def _cell(value):
    if value is None:
        return b"\xfb"
    size = len(value)
    mark, width = (b"", 1) if size < 251 else (b"\xfc", 2) if size < 2**16 else (b"\xfd", 3)
    return mark + size.to_bytes(width, "little") + value


def _column(kind):
    names = b"".join(map(_cell, (b"def", b"", b"", b"", b"c", b"c")))
    charset = _UTF8 if kind == "s" else _BINARY
    return names + struct.pack("<BHIBHBxx", 12, charset, 20, _TYPES[kind][0], 0, 0)


def _cursor(stream, buffer_size):
    """On a connection that has no socket, and reads this."""
    connection = pymysql.Connection(defer_connect=True, ssl_disabled=True)
    connection._sock = Mock()
    connection._rfile = io.BufferedReader(io.BytesIO(stream), buffer_size)
    connection._current_timeout = None
    cursor = connection.cursor(pymysql.cursors.SSCursor)
    cursor.execute("SELECT")
    return cursor
