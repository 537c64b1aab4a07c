"""The two versions of one column: codes by which to pair rows, and the exact test of each pair."""

import math
import tempfile
from dataclasses import dataclass
from functools import cached_property
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nbgate.diffs.inside.engine.session import mapped
from nbgate.diffs.inside.engine.storage import Mask, Rows, Selection, as_mask, spread
from nbgate.diffs.inside.engine.version import Column, Numbers
from nbgate.tables.cells import OTHER_VALUE
from nbgate.tables.csv import spelling
from nbgate.tables.quoting import literal

Codes = NDArray[np.uint64]

_WEIGHED_ROWS = 2_000
_KEPT_IN_MEMORY = 1_000_000
_FLOAT_DIGITS = 15
_NONE: Rows = np.empty(0, np.intp)
_DIGITS = "trim(regexp_replace({}::VARCHAR, '[eE].*|[^0-9]', '', 'g'), '0')"
_PLAIN_NUMBER = r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?"


@dataclass(frozen=True)
class Differences:
    """Where paired cells differ, as places in the list of pairs."""

    edited: Rows
    respelt: Rows
    """The same value, written in another way."""


class _KeptCodes:
    """The codes of some rows, since later rounds ask for fewer of the same. Many go to disk."""

    def __init__(self, rows: Rows, codes: Codes) -> None:
        self._rows = rows
        self._codes: Codes | IO[bytes] = codes
        if len(codes) > _KEPT_IN_MEMORY:
            self._codes = tempfile.TemporaryFile()  # noqa: SIM115
            codes.tofile(self._codes)

    def of(self, rows: Rows) -> Codes | None:
        """None unless it has them all."""
        places = None if rows is self._rows else np.searchsorted(self._rows, rows)
        if places is not None and not np.array_equal(self._rows.take(places, mode="clip"), rows):
            return None
        codes = self._codes
        if not isinstance(codes, np.ndarray):
            codes.seek(0)
            codes = np.fromfile(codes, np.uint64)
        return codes if places is None else codes[places]


class ColumnPair:
    """A column that both versions have."""

    def __init__(self, old: Column, new: Column) -> None:
        self.old, self.new, self.name = old, new, new.name
        self._codes: dict[tuple[Column, bool], _KeptCodes] = {}

    def codes(self, column: Column, rows: Rows, *, loose: bool) -> Codes:
        """A hash of the cell in each of these rows, which are in order.

        Codes only suggest pairs, so a collision cannot hide a change. `loose` codes are equal for
        most spellings of a number or of a missing value.
        """
        # Only the first round asks for exact codes, so many of those are not worth a file.
        is_worth_keeping = loose or len(rows) <= _KEPT_IN_MEMORY
        loose = (loose and column.is_spelt) or self.old.type != self.new.type
        kept = self._codes.get((column, loose))
        codes = kept.of(rows) if kept and len(rows) else None
        if codes is None:
            values = column.at(Selection(rows))
            is_float = pa.types.is_floating(column.type)
            if (loose or is_float) and self.old.scale == self.new.scale == "number":
                numbers = column.numbers(values) + 0.0  # This makes a zero of -0.
                numbers[np.isnan(numbers)] = np.nan
                codes = numbers.view(np.uint64)
            else:
                codes = mapped(_loose_hash(column) if loose else "hash(v)", v=values).to_numpy()
            if len(rows) and is_worth_keeping:
                self._codes[column, loose] = _KeptCodes(rows, codes)
        return codes

    def integers(self) -> tuple[Codes, Codes] | None:
        """The values themselves, if all are integers. Unlike hashes, they are often in order."""
        if not (self.old.is_spelt or pa.types.is_integer(self.old.type)):
            return None
        sides = []
        for column in (self.old, self.new):
            try:
                values = column.values.cast(pa.int64())
            except pa.ArrowException:
                return None
            if values.null_count:
                return None
            sides.append(values.to_numpy().view(np.uint64))
        return sides[0], sides[1]

    @cached_property
    def _counts(self) -> NDArray[np.int64]:
        """How often each value occurs in a sample of the old rows."""
        rows = Selection(spread(self.old.version.length, _WEIGHED_ROWS))
        counts: NDArray[np.int64] = self.old.at(rows).value_counts().field("counts").to_numpy()
        return counts

    @cached_property
    def bits(self) -> float:
        """How surprising it is if two rows agree in this column by chance. At most 11."""
        return -math.log2(float(((self._counts / self._counts.sum()) ** 2).sum()) or 1)

    @property
    def key_bits(self) -> float:
        """As `bits`, for a long table. It counts no row as agreeing with itself, and reaches 21."""
        counts, rows = self._counts, int(self._counts.sum())
        return math.log2(max(rows * (rows - 1), 2) / max(int((counts * (counts - 1)).sum()), 2))

    def is_stored_alike(self) -> bool:
        """A quick test that is true only if every row has the same value in both versions."""
        return bool(self.old.labels == self.new.labels and self.old.stored.equals(self.new.stored))

    def differences(self, olds: Selection, news: Selection) -> Differences:
        """Compare the values themselves, for each pair of rows."""
        if self.old.labels is not None and self.new.labels is not None:
            labels = self.old.labels, self.new.labels
            return Differences(self._unequal_labels(labels, olds, news), _NONE)
        edited, respelt, start = [_NONE], [_NONE], 0
        for old, new in zip(self.old.parts_at(olds), self.new.parts_at(news), strict=True):
            part = self._differences_in(old, new)
            edited.append(part.edited + start)
            respelt.append(part.respelt + start)
            start += len(old)
        return Differences(np.concatenate(edited), np.concatenate(respelt))

    def _differences_in(self, old: pa.ChunkedArray, new: pa.ChunkedArray) -> Differences:
        if self.old.is_mixed != self.new.is_mixed and old.type == new.type:
            old, new = (_as_mixed(old), new) if self.new.is_mixed else (old, _as_mixed(new))
        if old.type != new.type:
            old, new = _of_one_type(old, new)
        if old.type == new.type and not self._changes_notation():
            if old.equals(new):
                return Differences(_NONE, _NONE)
            unequal = _unequal(old, new)
            if not (self.old.is_spelt or self.new.is_spelt or pa.types.is_floating(old.type)):
                return Differences(np.flatnonzero(unequal), _NONE)
        else:
            unequal = np.ones(len(old), bool)
        places = Selection(np.flatnonzero(unequal))
        old, new = places.of(old), places.of(new)
        same = self._same_values(old, new)
        respelt = same
        if old.type != new.type:
            respelt = np.zeros_like(same)  # The new type is named instead.
        elif same.any():
            respelt = same & _unequal(old, new)
        return Differences(places.rows[~same] if same.any() else places.rows, places.rows[respelt])

    def _unequal_labels(
        self, labels: tuple[pa.Array, pa.Array], olds: Selection, news: Selection
    ) -> Rows:
        """Number the texts of both versions alike, and compare those numbers."""
        numbers = pa.concat_arrays(labels).dictionary_encode().indices
        old = pc.take(numbers, olds.of(self.old.stored))
        new = pc.take(numbers[len(labels[0]) :], news.of(self.new.stored))
        return _NONE if old.equals(new) else np.flatnonzero(_unequal(old, new))

    def _changes_notation(self) -> bool:
        """Whether the same text, such as 1.200, is another number in the new version."""
        old, new = self.old, self.new
        if not (old.is_spelt and new.is_spelt):
            return False
        if old.version.table.delimiter == new.version.table.delimiter:
            return False
        notations = {old.notation(sure=False), new.notation(sure=False)}
        return len(notations) > 1 and None not in notations

    def _same_values(self, old: pa.ChunkedArray, new: pa.ChunkedArray) -> Mask:
        if not len(old):
            return np.zeros(0, bool)
        if self.old.scale == self.new.scale == "number":
            same = self._same_numbers(old, new, sure=False)
            columns = [column for column in (self.old, self.new) if column.is_spelt]
            notations = [column.notation(sure=False) for column in columns]
            # Only now is it worth reading every cell, to be sure that all are numbers.
            if not same.any() or notations == [column.notation(sure=True) for column in columns]:
                return same
            if all(column.notation(sure=True) for column in columns):
                return self._same_numbers(old, new, sure=True)
        elif not (self.old.is_spelt and self.new.is_spelt) and old.type != new.type:
            return _same_across_types(old, new)
        return ~_unequal(old, new) if old.type == new.type else _same_across_types(old, new)

    def _same_numbers(self, old: pa.ChunkedArray, new: pa.ChunkedArray, *, sure: bool) -> Mask:
        before, after = self.old.numbers(old, sure=sure), self.new.numbers(new, sure=sure)
        same: Mask = before == after
        # Two numbers with more digits than a float keeps can differ though their floats do not.
        is_exact = old.type == new.type and not self.old.is_spelt
        if same.any() and not is_exact and not (_is_short(old, before) and _is_short(new, after)):
            equal = Selection(np.flatnonzero(same))
            is_short = " AND ".join(f"length({v}::VARCHAR) <= {_FLOAT_DIGITS}" for v in "ab")
            has_same_digits = " = ".join(map(_DIGITS.format, "ab"))
            test = f"CASE WHEN {is_short} THEN true ELSE {has_same_digits} END"
            same[equal.rows] = as_mask(mapped(test, a=equal.of(old), b=equal.of(new)))
        gaps = Selection(np.flatnonzero(np.isnan(before) & np.isnan(after)))
        if len(gaps):
            same[gaps.rows] = self.old.missing(gaps.of(old)) & self.new.missing(gaps.of(new))
        return same


def _is_short(values: pa.ChunkedArray, numbers: Numbers) -> bool:
    """Whether a float surely keeps all the digits of each."""
    if values.type == pa.string():
        return bool(pc.max(pc.binary_length(values)).as_py() <= _FLOAT_DIGITS)
    is_small = not (abs(numbers) > 10.0**_FLOAT_DIGITS).any()
    return bool(
        pa.types.is_floating(values.type) or (pa.types.is_integer(values.type) and is_small)
    )


def _loose_hash(column: Column) -> str:
    if column.type == pa.string():
        number = "try_cast(replace(v, ',', '.') AS DOUBLE)"
        if column.is_spelt and (notation := column.notation(sure=False)):
            number = spelling.number_of("v", notation)
        return (
            f"CASE WHEN {spelling.is_gap('v')} THEN hash(NULL) "
            f"ELSE coalesce(nullif(hash({number}), hash(NULL)), hash(v)) END"
        )
    if column.scale == "number":
        return "hash(nullif(try_cast(v AS DOUBLE), 'NaN'))"
    return "hash(replace(v::VARCHAR, ' 00:00:00', ''))"


def _as_mixed(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column of text, as `mixed_column` would give it."""
    misleads = f"regexp_full_match(v, {literal(OTHER_VALUE.pattern)})"
    return mapped(f"if({misleads}, chr(39) || v || chr(39), v)", v=texts)


def _unequal(old: pa.ChunkedArray, new: pa.ChunkedArray) -> Mask:
    """NULL equals NULL, and NaN equals NaN."""
    differs = pc.coalesce(pc.not_equal(old, new), pc.xor(old.is_null(), new.is_null()))
    if pa.types.is_floating(old.type):
        return as_mask(differs) & ~as_mask(pc.and_(pc.is_nan(old), pc.is_nan(new)))
    return as_mask(differs)


def _of_one_type(old: pa.ChunkedArray, new: pa.ChunkedArray) -> tuple[pa.ChunkedArray, ...]:
    """Both in one type, if they are integers or times and that loses nothing. Else as they are."""
    for is_family in (pa.types.is_integer, pa.types.is_temporal):
        for kind in (old.type, new.type) if is_family(old.type) and is_family(new.type) else ():
            try:
                cast = old.cast(kind), new.cast(kind)
                if cast[0].cast(old.type).equals(old) and cast[1].cast(new.type).equals(new):
                    return cast
            except pa.ArrowException:
                continue
    return old, new


def _same_across_types(old: pa.ChunkedArray, new: pa.ChunkedArray) -> Mask:
    """Two values of different types are the same if they read the same. So 007 is not 7."""

    def text(name: str, own: pa.DataType, other: pa.DataType) -> str:
        if pa.types.is_floating(own):
            return f"regexp_replace(nullif({name}, 'NaN')::VARCHAR, '\\.0$', '')"
        if own == pa.string() and pa.types.is_floating(other):
            is_number = f"regexp_full_match({name}, '{_PLAIN_NUMBER}')"
            return f"if({is_number}, regexp_replace({name}, '\\.0$', ''), {name})"
        if pa.types.is_timestamp(own) or pa.types.is_timestamp(other):
            return f"regexp_replace({name}::VARCHAR, ' 00:00:00$', '')"
        return f"{name}::VARCHAR"

    test = f"{text('a', old.type, new.type)} IS NOT DISTINCT FROM {text('b', new.type, old.type)}"
    return as_mask(mapped(test, a=old, b=new))
