"""Read large CSV files with pyarrow, to the same effect as `Source.sheet` and `value_of`."""

import mmap
from collections import deque
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from nbgate.diffs.inside import cells
from nbgate.diffs.inside.columnar import NULL, Columnar, encoded, float_codes, sheet_of
from nbgate.diffs.inside.engine import Column, Sheet, Values
from nbgate.diffs.inside.source import CsvSource

_BLOCK = 4 * 2**20
_PROBE = 2_000
_KINDS = ("", cells.WHOLE, cells.DECIMAL, cells.TRUTH, cells.TEXT)


def engine(comma: bool) -> Columnar:
    return Columnar(partial(_code, comma=comma))


def read(sources: list[CsvSource]) -> list[Sheet] | None:
    """None for files that pyarrow would refuse, or read in another way."""
    if any(source.layout.spaced for source in sources):
        return None
    try:
        return [_sheet(source) for source in sources]
    except pa.ArrowInvalid:
        return None


def _sheet(source: CsvSource) -> Sheet:
    layout, names = source.layout, [str(place) for place in range(len(source.names))]
    with open(layout.path, "rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    quoted = content.find(b'"') >= 0
    table = csv.read_csv(
        pa.BufferReader(content),
        csv.ReadOptions(column_names=names, skip_rows=layout.skip, block_size=_BLOCK),
        csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=quoted),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    if len(names) == 1:
        lone = table.column(0)
        table = table.filter(pc.invert(pc.utf8_is_space(lone)))
    columns = table.slice(not source.headless).columns
    broken = [place for place, column in enumerate(columns) if quoted and _has_breaks(column)]
    if broken:
        # pyarrow lets a stray quote swallow the rows after it.
        deque(source.records(), maxlen=0)
    for place in broken:
        columns[place] = pc.replace_substring_regex(columns[place], "\r\n?", "\n")
    return sheet_of(source.names, columns, len(columns[0]))


def _bytes(chunk: Any) -> tuple[Any, Any]:
    """Where each cell starts, with the last one's end, and the bytes that this refers to."""
    _, offsets, data = chunk.buffers()
    starts = np.frombuffer(offsets, np.int32, len(chunk) + 1, 4 * chunk.offset)
    return starts, np.frombuffer(data or b"", np.uint8)


def _has_breaks(column: Any) -> bool:
    texts = (_bytes(chunk)[1] for chunk in column.chunks if len(chunk))
    return any((text == ord("\n")).any() or (text == ord("\r")).any() for text in texts)


def _code(old: Any, new: Any, comma: bool) -> Column:
    probe = old.slice(0, _PROBE)
    varied = len(probe.unique()) * 2 > len(probe)
    if varied and (before := _numbers(old, comma)) and (after := _numbers(new, comma)):
        return Column(before, after)
    return _by_dictionary(old, new, comma)


def _numbers(column: Any, comma: bool) -> Values | None:
    """The quick way, for a column of nothing but plain numbers and missing values."""
    first = column.slice(0, 20).to_pylist()
    if not all(isinstance(cells.value_of(cell, comma), float | None) for cell in first):
        return None
    text = pc.replace_substring(column, ",", ".") if comma else column
    numbers, missing, spelt = _floats(text), 0, 0
    if numbers is None or np.isnan(numbers).any():
        absent = pc.is_in(text, pa.array(list(cells.MISSING)))
        numbers = _floats(pc.if_else(absent, pa.scalar(None, pa.string()), text))
        missing = pc.sum(absent).as_py()
        spelt = missing - pc.sum(pc.equal(text, "")).as_py()
    if numbers is None or np.count_nonzero(np.abs(numbers) < cells.EXACT) + missing != len(text):
        return None
    if any(_has_codes(chunk) for chunk in text.chunks if len(chunk)):
        return None
    whole = np.count_nonzero(np.rint(numbers) == numbers) + missing == len(text)
    kind = "" if missing == len(text) else cells.WHOLE if whole else cells.DECIMAL
    return Values(float_codes(numbers), kind, missing, spelt)


def _floats(text: Any) -> Any:
    try:
        return text.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None


def _has_codes(chunk: Any) -> bool:
    """Whether a cell is like +49 or 007, which pyarrow reads as a number."""
    offsets, text = _bytes(chunk)
    if not len(text):
        return False
    starts, ends = offsets[:-1], offsets[1:]
    first = text.take(starts, mode="clip")
    digits = starts + (first == ord("-"))
    zero = (text.take(digits, mode="clip") == ord("0")) & (digits + 1 < ends)
    following = text.take(digits[zero] + 1, mode="clip")
    return bool((first == ord("+")).any() or (following - np.uint8(ord("0")) < 10).any())


def _by_dictionary(old: Any, new: Any, comma: bool) -> Column:
    """Each distinct cell that may be more than text is put to `value_of`."""
    words, *sides = encoded(old, new)
    codes = np.arange(1, len(words) + 1, dtype=np.uint64) + NULL
    kinds = np.full(len(words), _KINDS.index(cells.TEXT))
    special = pc.or_(
        pc.is_in(words, pa.array([*cells.MISSING, *cells.TRUTHS])),
        pc.match_substring_regex(words, f"^(?:{cells.NUMBERS[comma]})$"),
    )
    places = np.flatnonzero(special.to_numpy(zero_copy_only=False))
    values = [cells.value_of(word, comma) for word in words.take(places).to_pylist()]
    kinds[places] = [_KINDS.index(cells.kind_of(value)) for value in values]
    numbers = np.array([v if isinstance(v, float) else np.nan for v in values], np.float64)
    others: dict[Hashable, Any] = {None: NULL}
    for place, value in zip(places, values, strict=True):
        if not isinstance(value, float):
            codes[place] = others.setdefault(value, codes[place])
    is_number = ~np.isnan(numbers)
    codes[places[is_number]] = float_codes(numbers[is_number])
    blank = pc.equal(words, "").to_numpy(zero_copy_only=False)

    def side(rows: Any) -> Values:
        counts = np.bincount(rows, minlength=len(words))
        present = np.flatnonzero(np.bincount(kinds[counts > 0]))
        kind = cells.common_kind({_KINDS[number] for number in present})
        missing = int(counts[codes == NULL].sum())
        return Values(codes[rows], kind, missing, missing - int(counts[blank].sum()))

    return Column(*map(side, sides))
