"""Read a CSV file's cells as text, exactly as Python's `csv` module would.

DuckDB splits a regular file, with nothing left to its sniffer. So does Arrow, in half the time,
but it lets faulty quoting pass, and so gets only files with no quote. Any other file is first
written again in regular form by `csv`, which also names the line that makes a file unreadable.
"""

import csv
import io
import tempfile
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import duckdb
import pyarrow as pa

from nbgate.tables.compression import unpacked
from nbgate.tables.csv.layout import encoding_of, layout_of
from nbgate.tables.csv.options import NO_DIALECT, Dialect
from nbgate.tables.errors import Unreadable
from nbgate.tables.quoting import exact_files, literal
from nbgate.tables.table import BATCH_ROWS, Table
from nbgate.texts.encodings import Encoding

_LINE_BYTES = 2_000_000
_BLOCK_BYTES = 2**20
_BLOCKS_AT_ONCE = 6


class CsvFile:
    """One CSV file. Raises `Binary` if it is not text, and `Unreadable` if it is ambiguous."""

    def __init__(
        self, path: str, code_page: Encoding | None = None, dialect: Dialect = NO_DIALECT
    ) -> None:
        """`code_page` replaces a guessed encoding, so that two versions are read alike."""
        self.path = self._regular = unpacked(path)
        encoding = encoding_of(self.path)
        if code_page and encoding.guessed and _decodes(self.path, code_page):
            encoding = code_page
        if dialect.encoding and not encoding.bom:
            encoding = Encoding(dialect.encoding)
        self.dialect = dialect
        self.layout = layout = layout_of(self.path, encoding, dialect)
        first = layout.head[0] if layout.head else []
        self.names = self._names(first) if first else list(dialect.names)
        self.notes: list[str] = []
        self._width, self._longest = len(self.names), _LINE_BYTES
        is_plain = (
            encoding.codec == "utf-8" and dialect.is_usual and not (layout.title or layout.spaced)
        )
        is_even = len(first) == self._width > 1 and first[-1]
        if self.names and layout.has_header:
            # The fast readers skip the header unchecked. With a stray quote, DuckDB skips the rest.
            next(self._rows(csv.QUOTE_MINIMAL), None)
        if self.names and not (is_plain and is_even and self._quotes_are_plain()):
            self.make_regular()

    def _names(self, first: list[str]) -> list[str]:
        dialect, given = self.dialect, list(self.dialect.names)
        names = first if self.layout.has_header else [""] * len(first)
        if dialect.widens:
            widest = max(len(_trimmed(cells)) for cells in self.layout.head)
            names = names + [""] * (max(widest, len(given)) - len(names))
        if len(given) > len(names) or (dialect.names_all and len(given) < len(_trimmed(first))):
            raise Unreadable(
                f"its first row has {len(first):,} cells when split at "
                f"{self.layout.delimiter!r}, and {len(given):,} columns are named"
            )
        return given if dialect.names_all else given + names[len(given) :]

    @property
    def query(self) -> str:
        """SQL for its rows, in the columns c0, c1 and so on. If it fails, try `make_regular`."""
        return f"SELECT {', '.join(f'c{n}' for n in range(len(self.names)))} FROM {self.scan()}"

    def scan(self, others: Sequence["CsvFile"] = ()) -> str:
        """The call that reads it, and then other files that have the same `options`."""
        files = exact_files([file._regular for file in (self, *others)])
        return f"system.main.read_csv({files}, {self.options})"

    @property
    def options(self) -> str:
        """Those with which DuckDB's `read_csv` splits it."""
        is_copy = self._regular != self.path
        columns = ", ".join(f"c{n}: 'VARCHAR'" for n in range(self._width))
        # Left to itself, DuckDB takes the first line break for the file's own, even inside a cell.
        ending = r", new_line = '\n'" if is_copy else ""
        return (
            f"auto_detect = false, columns = {{{columns}}}, "
            f"header = {self.layout.has_header and not is_copy}, "
            f"delim = {literal(',' if is_copy else self.layout.delimiter)}, quote = '\"', "
            f"escape = '\"', strict_mode = true, compression = 'none', "
            f"max_line_size = {self._longest}{ending}"
        )

    def make_regular(self) -> bool:
        """Write it again with even rows, in UTF-8. Returns False if that has been done before."""
        if self._regular != self.path:
            return False
        try:
            self._rewrite(csv.QUOTE_MINIMAL)
        except Unreadable as error:
            # Most programs that write tabs know no quoting, so a quote there can be a character.
            if self.layout.delimiter != "\t":
                raise
            try:
                self._rewrite(csv.QUOTE_NONE)
            except Unreadable:
                raise error from None
            self.notes.append("with quotes as ordinary characters, since they do not pair up")
        return True

    def table(self, connection: duckdb.DuckDBPyConnection) -> Table:
        layout = self.layout

        def batches() -> Iterator[pa.RecordBatch]:
            table.empty_rows = 0
            for batch in self._batches(connection) if self.names else ():
                kept = _without_empty_rows(batch)
                table.empty_rows += batch.num_rows - kept.num_rows
                yield kept

        table = Table(
            self.names,
            batches,
            delimiter=layout.delimiter,
            has_header=layout.has_header,
            title=layout.title,
            encoding=layout.encoding.label,
            notes=self.notes,
        )
        return table

    def _batches(self, connection: duckdb.DuckDBPyConnection) -> Iterator[pa.RecordBatch]:
        done = 0
        try:
            for batch in self._unquoted() or connection.cursor().sql(self.query).to_arrow_reader(
                BATCH_ROWS
            ):
                done += batch.num_rows
                yield batch
        except (duckdb.Error, OSError, pa.ArrowException):
            if not self.make_regular():
                raise
            rest = connection.cursor().sql(f"{self.query} OFFSET {done}")
            yield from rest.to_arrow_reader(BATCH_ROWS)

    def _unquoted(self) -> Iterator[pa.RecordBatch] | None:
        with open(self._regular, "rb") as file:
            if self._regular != self.path or any(
                b'"' in part for part in iter(lambda: file.read(2**18), b"")
            ):
                return None
        from pyarrow import csv as arrow

        names = [f"c{n}" for n in range(self._width)]
        blocks = arrow.open_csv(
            pa.OSFile(self.path),
            arrow.ReadOptions(
                column_names=names,
                skip_rows=int(self.layout.has_header),
                block_size=_BLOCK_BYTES,
                use_threads=False,
            ),
            arrow.ParseOptions(delimiter=self.layout.delimiter, quote_char=False),
            arrow.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                strings_can_be_null=True,
                null_values=[""],
            ),
        )
        return _compacted(blocks)

    def _quotes_are_plain(self) -> bool:
        """DuckDB takes a quote after a space as the start of a quoted cell, and `csv` does not."""
        cells = [cell for row in self.layout.head for cell in row]
        odd = (cell for cell in cells if '"' in cell or "\n" in cell)
        return not any(cell.startswith(' "') or self._holds_rows(cell) for cell in odd)

    def _holds_rows(self, cell: str) -> bool:
        """Whether a quoted cell looks like several rows that a stray quote has joined."""
        if "\n" not in cell:
            return False
        first, *inner, last = (line.count(self.layout.delimiter) for line in cell.split("\n"))
        return self._width > 1 and all(n == self._width - 1 for n in (*inner, first + last))

    def _rewrite(self, quoting: Any) -> None:
        width, used, short, joined = self._width, 0, 0, 0
        long: list[int] = []
        with tempfile.NamedTemporaryFile("w", -1, "utf-8", "", delete=False) as copy:
            writer = csv.writer(copy, quoting=csv.QUOTE_ALL, lineterminator="\n")
            for line, spans_lines, cells in islice(
                self._rows(quoting), self.layout.has_header, None
            ):
                if len(cells) != width:
                    if any(cell.strip() for cell in cells[width:]):
                        if self.dialect.skips_errors:
                            long.append(line)
                            continue
                        raise Unreadable(
                            f"line {line:,} has {len(cells):,} cells when split at "
                            f"{self.layout.delimiter!r}, and the first row has {width:,}"
                        )
                    short = short or (line if len(cells) < len(_trimmed(self.names)) else 0)
                    cells = (cells + [""] * width)[:width]
                if spans_lines and not joined and any(map(self._holds_rows, cells)):
                    joined = line
                if used < width:
                    used = max(used, len(_trimmed(cells)))
                self._longest = max(self._longest, 4 * writer.writerow(cells))
        self._regular = copy.name
        # A delimiter at the end of every line makes no column.
        del self.names[max(used, len(_trimmed(self.names)), 1) :]
        if long:
            self.notes.append(
                f"rows with too many cells left out: {len(long):,}, the first at line {long[0]:,}"
            )
        if short:
            self.notes.append(f"short rows filled with NULL, the first at line {short:,}")
        if joined:
            self.notes.append(
                f"the quotes from line {joined:,} on as one cell, though it looks like several rows"
            )

    def _rows(self, quoting: Any) -> Iterator[tuple[int, bool, list[str]]]:
        """Each non-blank row from the header on: its line, whether it spans lines, its cells."""
        layout = self.layout
        skip = end = len(layout.title)
        with open(self.path, "rb") as file:
            file.read(len(layout.encoding.bom))
            text = io.TextIOWrapper(file, layout.encoding.codec, newline="")
            reader = self.dialect.rows(
                islice(text, skip, None),
                layout.delimiter,
                skipinitialspace=layout.spaced,
                quoting=quoting,
                strict=True,
            )
            try:
                for read, cells in reader:
                    start, end = end + 1, skip + read
                    if len(cells) > 1 or (cells and (cells[0].strip() or not cells[0])):
                        yield start, end > start, cells
            except csv.Error:
                raise Unreadable(f"its quotes do not pair up, from line {end + 1:,} on") from None
            except UnicodeDecodeError:
                name = layout.encoding.name
                raise Unreadable(f"some bytes after line {end:,} are not {name} text") from None


def _compacted(blocks: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Copy the batches a few at a time, since Arrow's reader allocates twice what they need."""
    while some := list(islice(blocks, _BLOCKS_AT_ONCE)):
        yield from pa.Table.from_batches(some).combine_chunks().to_batches()


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((n for n, cell in enumerate(cells, 1) if cell), default=0)]


def _decodes(path: str, encoding: Encoding) -> bool:
    try:
        with open(path, encoding=encoding.codec) as text:
            while text.read(2**20):
                pass
    except UnicodeDecodeError:
        return False
    return True


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A spreadsheet writes an empty row as bare delimiters. In one column, `""` is a value."""
    if batch.num_columns < 2 or not all(column.null_count for column in batch.columns):
        return batch
    import pyarrow.compute as pc

    return batch.filter(pc.coalesce(*batch.columns).is_valid())
