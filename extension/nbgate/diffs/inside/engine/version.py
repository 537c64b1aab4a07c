"""One version of a table, and what its columns hold."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nbgate.diffs.inside.engine.session import mapped, offer
from nbgate.diffs.inside.engine.storage import Mask, Overlap, Rows, Selection, Storage, as_mask
from nbgate.tables.columnar import UNNAMED_INDEX
from nbgate.tables.csv import spelling
from nbgate.tables.csv.spelling import SAMPLE_ROWS, Notation, Shape
from nbgate.tables.table import Table, distinct_names

Numbers = NDArray[np.float64]
Scale = Literal["number", "time"]

MISSING_TEXTS = ("", *spelling.MISSING_WORDS, *spelling.NOT_A_NUMBER)
_TIMES = Shape.DATE | Shape.TIMESTAMP | Shape.ZONED | Shape.GAP


class Version:
    """The table before a change, or after it. Making one reads the file."""

    def __init__(self, table: Table, earlier: "Version | None" = None) -> None:
        self.table, overlap = table, None
        if earlier and earlier.storage.is_spilled:
            old = {name: place for place, name in enumerate(earlier.table.names)}
            places = {place: old[name] for place, name in enumerate(table.names) if name in old}
            overlap = Overlap(earlier.storage, places)
        self.storage: Storage = Storage(table.batches(), len(table.names), table.coded, overlap)
        self.length = self.storage.length
        unnamed = "Unnamed: {}" if table.has_header else "column {}"
        names = ["(index)" if name == UNNAMED_INDEX else name for name in table.names]
        names = distinct_names(names, unnamed, "{}.{}")
        self.columns = [Column(self, place, name) for place, name in enumerate(names)]

    @cached_property
    def early_shapes(self) -> list[Shape]:
        """How the first rows of each column are spelt."""
        return shapes_of([column.first(SAMPLE_ROWS) for column in self.columns])

    @cached_property
    def decimal_mark(self) -> str:
        shapes = (c.shape for c in self.columns if self.early_shapes[c.place] in spelling.NUMBERS)
        return spelling.decimal_mark(shapes, self.table.delimiter or "")


class Column:
    """One column of one version."""

    def __init__(self, version: Version, place: int, name: str) -> None:
        self.version, self.place, self.name = version, place, name
        self.labels = version.storage.labels.get(place)
        """If it is held as codes, the texts that they stand for."""
        self.type = self.stored.type if self.labels is None else self.labels.type
        self.is_spelt = version.table.delimiter is not None
        """Whether it is text that may spell numbers, as in a CSV file."""
        self.declared = version.table.types[place] if version.table.types else ""
        self.is_mixed = place in version.table.mixed
        self.is_key = version.table.names[place] in version.table.key

    @property
    def stored(self) -> pa.ChunkedArray:
        """Its values, or their codes."""
        return self.version.storage.column(self.place)

    @property
    def values(self) -> pa.ChunkedArray:
        return self._decoded(self.stored)

    def at(self, rows: Selection) -> pa.ChunkedArray:
        return self._decoded(rows.of(self.stored))

    def parts_at(self, rows: Selection) -> Iterator[pa.ChunkedArray]:
        return map(self._decoded, rows.parts_of(self.stored))

    def first(self, count: int) -> pa.ChunkedArray:
        return self._decoded(self.stored[:count])

    def _decoded(self, stored: pa.ChunkedArray) -> pa.ChunkedArray:
        if self.labels is None:
            return stored
        return pa.chunked_array(list(map(self.labels.take, stored.chunks)), self.type)

    def count_missing(self) -> int:
        return (
            self.stored.null_count
            if self.labels is not None
            else int(self.missing(self.values).sum())
        )

    @cached_property
    def shape(self) -> Shape:
        """How all its cells are spelt. This reads them all."""
        early = self.version.early_shapes[self.place]
        if Shape.TEXT in early or self.version.length <= SAMPLE_ROWS:
            return early
        values = self.values
        repeats = len(values[:SAMPLE_ROWS].unique()) < SAMPLE_ROWS // 2
        return shapes_of([values.unique() if repeats else values])[0]

    def notation(self, *, sure: bool) -> Notation | None:
        """How it spells numbers, if it does. Unless `sure`, its first rows may decide."""
        shape = self.version.early_shapes[self.place]
        delimiter = self.version.table.delimiter or ""
        if sure or not shape or (spelling.is_ambiguous(shape) and delimiter != ","):
            shape = self.shape
        is_plain = delimiter == "," and Shape.COMMA_OR_THOUSANDS not in shape
        mark = self.version.decimal_mark if spelling.is_ambiguous(shape) and not is_plain else ""
        return spelling.notation_of(shape, mark, delimiter)

    @cached_property
    def scale(self) -> Scale | None:
        """What its values measure, if they can be put on an axis."""
        kind, types = self.type, pa.types
        if self.is_spelt:
            shape = self.version.early_shapes[self.place] & ~Shape.GAP
            if shape and shape in _TIMES:
                return "time"
            return "number" if self.notation(sure=False) else None
        if types.is_timestamp(kind) or types.is_date(kind):
            return "time"
        is_number = types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)
        return "number" if is_number else None

    def numbers(self, values: pa.ChunkedArray, *, sure: bool = False) -> Numbers:
        """Some of its values on its scale, with times in seconds. NaN where there is none."""
        if self.scale == "time":
            kind = "TIMESTAMPTZ" if self.is_spelt and self.is_zoned else "TIMESTAMP"
            values = mapped(f"epoch(try_cast(v AS {kind}))", v=values)
        elif self.is_spelt:
            notation = self.notation(sure=sure) or Notation.PLAIN
            values = _parsed(values, notation)
        elif pa.types.is_decimal(self.type):
            values = mapped("try_cast(v AS DOUBLE)", v=values)
        return np.asarray(values.to_numpy(), np.float64)

    @property
    def is_zoned(self) -> bool:
        """Whether it holds times that have a time zone."""
        if self.is_spelt:
            return Shape.ZONED in self.version.early_shapes[self.place]
        is_declared = "tz=" in self.declared or self.declared.endswith("WITH TIME ZONE")
        return is_declared and self.scale == "time"

    @property
    def is_text(self) -> bool:
        """Whether even those of its cells that look like numbers or dates are text."""
        if self.is_spelt:
            return self.kind() == "text"
        return self.type == pa.string() and not self.is_mixed

    @property
    def categories(self) -> list[object] | None:
        """In their order. None if the file keeps none for it, or very many."""
        return self.version.storage.categories.get(self.place)

    def missing(self, values: pa.ChunkedArray) -> Mask:
        """Which of some of its values are missing."""
        flags = values.is_null(nan_is_null=True)
        if self.is_spelt:
            flags = pc.or_(flags, pc.is_in(values, pa.array(MISSING_TEXTS)))
        return as_mask(flags)

    def texts(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """Some of its values, as a person reads them."""
        if self.type == pa.string():
            return values
        if pa.types.is_integer(self.type):
            return values.cast(pa.string())
        is_utc = "tz=" in self.declared or self.declared.endswith("TIME ZONE")
        return mapped("v::VARCHAR || '+00'" if is_utc else "v::VARCHAR", v=values)

    def cells(self, rows: Rows) -> list[str]:
        """The text at these rows, which is empty for NULL."""
        texts = self.texts(self.at(Selection(rows)))
        return [text or "" for text in texts.to_pylist()]

    def kind(self, shape: Shape | None = None) -> str:
        """The name of its type. That of text is found from `shape`, or else from all its cells."""
        if not self.is_spelt:
            return self.declared or _cell_kind(
                self.type, self.stored.null_count == self.version.length
            )
        values = (self.shape if shape is None else shape) & ~Shape.GAP
        if not values:
            return ""
        if values in spelling.NUMBERS:
            return "whole numbers" if values in spelling.INTEGERS else "decimals"
        if values in _TIMES:
            return "dates" if values == Shape.DATE else "times"
        return "true or false" if values == Shape.FLAG else "text"


def _parsed(texts: pa.ChunkedArray, notation: Notation) -> pa.ChunkedArray:
    if notation is Notation.PLAIN:
        # Arrow is several times as fast, but fails at a word such as NA.
        with suppress(pa.ArrowInvalid):
            return texts.cast(pa.float64())
    return mapped(spelling.number_of("v", notation), v=texts)


def _cell_kind(kind: pa.DataType, is_empty: bool) -> str:
    """For a sheet, which declares no types."""
    if is_empty:
        return ""
    if pa.types.is_temporal(kind):
        return "dates and times"
    return {pa.string(): "text", pa.bool_(): "true or false"}.get(kind, "numbers")


def shapes_of(columns: list[pa.ChunkedArray]) -> list[Shape]:
    named = {f"c{n}": column for n, column in enumerate(columns)}
    connection = offer(**named)
    try:
        return spelling.shapes_in(connection, "FROM t", list(named))
    finally:
        connection.unregister("t")
