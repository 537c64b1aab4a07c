"""A CSV file is refused with a cause, or has the cells that Python's `csv` finds in it."""

import csv
import io
import os
from contextlib import closing, contextmanager

import duckdb

from nbgate.tables.csv.file import CsvFile
from nbgate.tables.errors import Unreadable
from nbgate.texts.binary import Binary

SEEDS = [
    "id,name,price\n1,Ann,2.5\n2,Bo,\n3,Cy,7\n",
    'id,note\r\n1,"a, ""b""\r\nc"\r\n2,""\r\n',
    "\ufeffid;sum\n1;2,5\n2;3,5\n",
    "Sales, 2024\n\nid,city,sum\n1,Oslo,3\n2,Lima,4\n",
    'sep=|\na|b\n1|5" nail\n',
    'a\tb\n1\t"x\n2\ty\n',
    "a, b\n1, 2\n,\n3, 4,\n",
    'id,note\r\n1,"a,\r\nb"\r\n2,3\r\n',
    'a, b\n1, "c, "\n,\n3, 4,\n',
    b"\xef\xbb\xbfid;\x94\n1;2\n",
    'a\t"b\n1\tx\n',
    '"a"b,c\n"x",1\ny,2\n',
    "name\nAnn\n\nBo\n",
    b"id,city\r1,K\xf6ln\r2,Z\xfcrich\r",
    "a,b\n1,é\n".encode("utf-16"),
]
WORDS = [*',;\t|"\n\r #\\\0é', '""', "\r\n", "\ufeff", b"\xff", ',"', '",', "\n\n", "NULL"]


@contextmanager
def target(folder):
    with closing(duckdb.connect(config={"threads": 1})) as connection:
        yield lambda data: check(folder / "a.csv", connection, data)


def check(path, connection, data):
    path.write_bytes(data)
    try:
        file = CsvFile(str(path))
        table = file.table(connection)
        rows = [row.values() for batch in table.batches() for row in batch.to_pylist()]
    except (Unreadable, Binary):
        return False
    if file._regular != file.path:
        os.unlink(file._regular)
    layout = file.layout
    text = data.removeprefix(layout.encoding.bom).decode(layout.encoding.codec)
    lines = io.StringIO(text, newline="").readlines()[len(layout.title) :]
    is_unquoted = any("ordinary characters" in note for note in file.notes)
    options = {"delimiter": layout.delimiter, "skipinitialspace": layout.spaced}
    wanted = csv.reader(lines, quoting=csv.QUOTE_NONE if is_unquoted else 0, **options)
    names = [table.names] if table.has_header else []
    if is_unquoted and names:  # A header's own quotes do pair up.
        names, wanted = [], list(filter(None, wanted))[1:]
    assert _filled([*names, *rows]) == _filled(wanted)
    return True


def _filled(rows):
    """Each row's cells that are not blank, by their places."""
    found = ({n: cell for n, cell in enumerate(row) if cell and cell.strip()} for row in rows)
    return list(filter(None, found))
