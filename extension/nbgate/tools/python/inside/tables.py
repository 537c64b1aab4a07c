"""The corners of a table as text: for the person as cells, and for the model as lines."""

from collections.abc import Callable, Sequence
from typing import Any

_MAX_ROWS, _END_ROWS = 58, 5
_MAX_COLUMNS, _MAX_LEVELS = 30, 8
_MAX_CELL = 200
_GAP = "…"


def describe(value: Any, kinds: set[str]) -> dict[str, Any] | None:
    """`kinds` names each class of the value after its package, as in `pandas.Series`."""
    if kinds & {"pandas.Styler"}:
        value = value.data
    if kinds & {"pandas.Series"}:
        value = value.to_frame("" if value.name is None else value.name)
    if kinds & {"polars.Series"}:
        value = value.to_frame()
    if kinds & {"pandas.DataFrame", "pandas.Series", "pandas.Styler"}:
        return _pandas(value)
    if kinds & {"polars.DataFrame", "polars.Series"}:
        return _table(
            value.shape, value.columns, lambda n, rows: value[:, n].gather(rows).to_list()
        )
    if kinds & {"pyarrow.Table", "pyarrow.RecordBatch"}:
        return _table(
            value.shape, value.column_names, lambda n, rows: [value[n][r].as_py() for r in rows]
        )
    return None


def _pandas(frame: Any) -> dict[str, Any]:
    levels = range(min(frame.index.nlevels, _MAX_LEVELS))

    def cells(n: int, rows: list[int]) -> list[object]:
        column = (
            frame.index[rows].get_level_values(n + len(levels)) if n < 0 else frame.iloc[rows, n]
        )
        return list(column.astype(str).fillna("NaT") if column.dtype.kind in "mM" else column.array)

    index = ["" if frame.index.names[n] is None else frame.index.names[n] for n in levels]
    return _table(frame.shape, frame.columns, cells, index)


def _table(
    shape: tuple[int, int],
    labels: Sequence[object],
    cells: Callable[[int, list[int]], list[object]],
    index: Sequence[object] = (),
) -> dict[str, Any]:
    """`cells` gives some rows of a column. The index's columns have negative numbers."""
    rows = _ends(shape[0], _MAX_ROWS, _END_ROWS)
    numbers = [*range(-len(index), 0), *_ends(shape[1], _MAX_COLUMNS, _MAX_COLUMNS // 2)]
    columns = [
        [_cell(item) for item in (index[n] if n < 0 else labels[n], *cells(n, rows))]
        for n in numbers
    ]
    if shape[1] > _MAX_COLUMNS:
        columns.insert(len(index) + _MAX_COLUMNS // 2, [_GAP] * (len(rows) + 1))
    header, *body = list(zip(*columns, strict=True)) or [()]
    if shape[0] > _MAX_ROWS:
        body.insert(_END_ROWS, (_GAP,) * len(header))
    words = zip(shape, ("row", "column"), strict=True)
    caption = ", ".join(f"{count:,} {word}{'' if count == 1 else 's'}" for count, word in words)
    return {"kind": "table", "columns": header, "rows": body, "caption": caption}


def _ends(count: int, most: int, each: int) -> list[int]:
    return list(range(count)) if count <= most else [*range(each), *range(count - each, count)]


def _cell(item: object) -> str:
    text = str(item)
    if isinstance(item, float) and "e" not in text and len(text.partition(".")[2]) > 6:
        # Six decimals as pandas shows them, but never fewer than six digits.
        text = str(round(item, 6)) if abs(item) >= 1 else f"{item:.6g}"
    return text if len(text) <= _MAX_CELL else text[: _MAX_CELL - 1] + _GAP
