"""Translate the options of DuckDB's `read_csv` and `read_json` for nbgate's readers."""

import codecs
from collections.abc import Collection, Mapping
from typing import Any

import duckdb

from nbgate.tables.csv.options import Dialect, Typing
from nbgate.tables.errors import Unreadable
from nbgate.tables.quoting import literal
from nbgate.tools.sql.job import FILE_OPTIONS, SHEET_READER

_ALIASES = {
    **dict.fromkeys(("sep", "separator", "delimiter"), "delim"),
    **dict.fromkeys(("dtypes", "column_types"), "types"),
    "column_names": "names",
    "null": "nullstr",
    "date_format": "dateformat",
    "timestamp_format": "timestampformat",
}
# These tune the sniffer or its buffers, or ask for what nbgate's readers do anyway.
_IGNORED = {
    *("auto_detect", "sample_size", "files_to_sniff", "maximum_sample_files"),
    *("compression", "new_line", "strict_mode", "parallel", "buffer_size"),
    *("max_line_size", "maximum_line_size"),
}
_OF_CSV = {
    *("delim", "quote", "escape", "comment", "skip", "header", "encoding", "names", "columns"),
    *("null_padding", "ignore_errors", "all_varchar", "types", "nullstr", "dateformat"),
    *("timestampformat", "decimal_separator", "thousands", "normalize_names"),
}
_OF_JSON_TEXT = ("format", "records", "maximum_object_size", "ignore_errors")
_OF_JSON_TYPES = ("maximum_depth", "map_inference_threshold", "field_appearance_threshold")
_FLAGS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


class ReaderOptions:
    """The named arguments of one call. Raises `Unreadable` for one that cannot be honoured."""

    def __init__(self, reader: str = "", given: Mapping[str, Any] | None = None) -> None:
        self._reader = reader
        self._given = {_ALIASES.get(name, name): value for name, value in (given or {}).items()}

    def __repr__(self) -> str:
        return repr(self._given)

    def flag(self, name: str) -> bool | None:
        """None if it is not given."""
        if name not in self._given:
            return None
        if (flag := _FLAGS.get(str(self._given[name]).lower())) is None:
            raise Unreadable(f"`{name}` must be true or false")
        return flag

    @property
    def names_columns(self) -> bool:
        return "columns" in self._given

    @property
    def leave_nothing_open(self) -> bool:
        """Whether DuckDB's own reader would guess nothing."""
        is_json = "json" in self._reader
        detects = self.flag("auto_detect")
        return self.names_columns and (detects is False or (is_json and not detects))

    @property
    def filename(self) -> str:
        """The name of the column that is to hold each row's file, if any."""
        name = self._given.get("filename")
        return name if isinstance(name, str) else "filename" if self.flag("filename") else ""

    def sheet(self) -> str:
        self._check({"sheet"})
        return str(self._given.get("sheet", ""))

    def for_json(self) -> tuple[str, str]:
        """SQL for the options on parsing the text, and for the options on inferring types."""
        self._check({*_IGNORED, *FILE_OPTIONS, *_OF_JSON_TEXT, *_OF_JSON_TYPES})
        text, types = (
            "".join(f", {n} = {literal(str(self._given[n]))}" for n in names if n in self._given)
            for names in (_OF_JSON_TEXT, _OF_JSON_TYPES)
        )
        return text, types

    def for_csv(self, connection: duckdb.DuckDBPyConnection) -> tuple[Dialect, Typing]:
        self._check(_IGNORED | FILE_OPTIONS | _OF_CSV)
        given = self._given
        columns, types = given.get("columns", {}), given.get("types", {})
        if not (isinstance(columns, dict) and isinstance(types, dict | list)):
            raise Unreadable("`columns` and `types` take the form {'name': 'TYPE'}")
        kinds = {**columns, **(types if isinstance(types, dict) else dict(enumerate(types)))}
        quote, escape = self._character("quote", '"'), self._character("escape")
        if not str(skip := given.get("skip", 0)).isdecimal():
            raise Unreadable("`skip` must be a number of lines")
        dialect = Dialect(
            delimiter=self._character("delim") or None,
            quote=quote,
            escape="" if escape == quote or not quote else escape,
            comment=self._character("comment"),
            skip=int(skip) if "skip" in given else None,
            header=self.flag("header"),
            encoding=self._codec(),
            names=list(columns) or self._texts("names") or (),
            names_all=bool(columns),
            widens=bool(self.flag("null_padding")),
            skips_errors=bool(self.flag("ignore_errors")),
        )
        by_thousands = {",": ".", ".": ","}.get(self._character("thousands"), "")
        typing = Typing(
            all_text=bool(self.flag("all_varchar")),
            types={key: str(connection.sqltype(str(kind))) for key, kind in kinds.items()},
            nulls=self._texts("nullstr"),
            date_format=self._format("dateformat"),
            timestamp_format=self._format("timestampformat"),
            decimal_mark=self._character("decimal_separator") or by_thousands,
            skips_errors=dialect.skips_errors,
        )
        return dialect, typing

    def _check(self, known: Collection[str]) -> None:
        if unknown := [name for name in self._given if name not in known]:
            raise self._unsupported(f"the option `{unknown[0]}`")

    def _unsupported(self, what: str) -> Unreadable:
        own = "" if self._reader == SHEET_READER else own_reader(self._reader)
        return Unreadable(f"nbgate's reader does not take {what}{own and f'. {own}'}")

    def _character(self, name: str, default: str = "") -> str:
        text = str(self._given.get(name, default)).replace("\\t", "\t")
        if len(text) > 1:
            raise self._unsupported(f"a `{name}` of several characters")
        return text

    def _texts(self, name: str) -> list[str] | None:
        value = self._given.get(name)
        return (
            None if value is None else list(map(str, value if isinstance(value, list) else [value]))
        )

    def _format(self, name: str) -> str:
        form = str(self._given.get(name, ""))
        return "" if form.lower() in ("auto", "iso") else form

    def _codec(self) -> str | None:
        if (name := self._given.get("encoding")) is None:
            return None
        try:
            "".encode(str(name))
            codec = codecs.lookup(str(name)).name
        except LookupError:
            raise Unreadable(f"{name} is no known encoding") from None
        return {"utf-8-sig": "utf-8", "utf-16": "utf-16-le"}.get(codec, codec)


def own_reader(reader: str) -> str:
    """A sentence, without its full stop, on how to get past nbgate's reader."""
    return (
        f"Write system.main.{reader}(...) for DuckDB's own, "
        "which guesses from a sample and can change values or drop rows"
    )
