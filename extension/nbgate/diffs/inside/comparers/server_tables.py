"""The changed rows of a table on a database server, which the gate has read as text."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from nbgate.diffs.inside.engine.report import TablePair
from nbgate.diffs.inside.finding import DiffFinding
from nbgate.diffs.inside.task import Task
from nbgate.tables.changed_rows import decode
from nbgate.tables.table import Table

_TYPES = {
    r"int[248]?|(tiny|small|medium|big)int": pa.int64(),
    r"float[48]?|double": pa.float64(),
    r"date": pa.date32(),
    r"timestamp|datetime": pa.timestamp("us"),
}
_DECIMALS = ("numeric", "decimal")
_DIGITS = 38


def compare(task: Task, found: DiffFinding) -> Iterator[TablePair]:
    rows, facts = decode(task.before, task.after)
    for old, new in (rows.removed, None), (rows.old, rows.new), (None, rows.added):
        if versions := [each for each in (old, new) if each is not None and len(each)]:
            tables = (
                replace(Table.of(t), key=facts["key"]) for t in _typed(versions, facts["kinds"])
            )
            sides = [None if side is None else next(tables) for side in (old, new)]
            yield TablePair("", sides[0], sides[1], is_counted=True)


def _typed(versions: Sequence[pa.Table], kinds: Sequence[str]) -> list[pa.Table]:
    """Numbers and dates get their types where all the values fit, so that patterns are found."""
    columns = []
    for place, kind in enumerate(kinds):
        texts = [version.column(place) for version in versions]
        wanted = next((to for name, to in _TYPES.items() if re.fullmatch(name, kind)), None)
        if kind in _DECIMALS:
            wanted = pa.decimal128(_DIGITS, min(max(map(_scale, texts)), _DIGITS))
        with suppress(pa.ArrowException):
            texts = texts if wanted is None else [each.cast(wanted) for each in texts]
        columns.append(texts)
    return [pa.table(list(each), versions[0].column_names) for each in zip(*columns, strict=True)]


def _scale(texts: pa.ChunkedArray) -> int:
    import pyarrow.compute as pc

    fractions = pc.replace_substring_regex(texts, r"^[^.]*\.?", "")
    return int(pc.max(pc.binary_length(fractions)).as_py() or 0)
