"""One module for each parser, which both the seeded tests and `scripts/fuzz` use.

Each has `SEEDS` to start from, `WORDS` to splice in, and `target(folder)`, a context that gives a
function. That function takes any bytes, asserts what must hold of them, and says whether the parser
accepted them.
"""

import logging
from contextlib import contextmanager

NAMES = (
    *("arguments", "events", "magic", "policy", "replies", "requests", "shell", "values"),
    *("csv_files", "json_records", "workbooks", "delta_logs", "notebooks", "settings_files"),
    *("forecast", "mysql_rows", "secret_text", "private_text", "code_flow", "blocks", "draft_logs"),
)
JSON_WORDS = [
    *'{ } [ ] , : " \\ "" [] {} null true NaN -Infinity 1e999 -1 0 0.5 é'.split(),  # noqa: SIM905
    *("\\u0000", "\\ud800", "\\n", "\ufeff", "9" * 19, "9" * 30, '"a":1,', "[" * 64, "]" * 64),
]


def text_of(data):
    """With a lone surrogate for each stray byte, as Python reads a file's name."""
    return data.decode(errors="surrogateescape")


@contextmanager
def nothing_logged():
    """A parser that fails closed on a fault of its own has still had one."""
    handler, records = logging.Handler(logging.ERROR), []
    handler.emit = records.append
    logging.getLogger("nbgate").addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger("nbgate").removeHandler(handler)
    assert not records, handler.format(records[0])


def as_bytes(items):
    return [item if isinstance(item, bytes) else item.encode() for item in items]
