"""The registry of data formats, and how a file's format is told from its name and first bytes."""

import re
from dataclasses import dataclass

HEAD_BYTES = 512
DELTA_LOG = "_delta_log"
COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")


@dataclass(frozen=True)
class Format:
    """A kind of file that holds data."""

    title: str
    suffixes: tuple[str, ...]
    signature: bytes = b""
    """A pattern for the first bytes. A file that matches has this format, whatever its name."""
    is_text: bool = False

    def is_suffix_of(self, name: str) -> bool:
        name = name.lower()
        if self.is_text and name.endswith(COMPRESSED):
            name = name.rpartition(".")[0]
        return name.endswith(self.suffixes)


CSV = Format("CSV", (".csv", ".tsv", ".tab", ".psv"), is_text=True)
RECORDS = Format("JSON", (".jsonl", ".ndjson", ".json"), is_text=True)
PARQUET = Format("Parquet", (".parquet", ".pq", ".parq"), rb"PAR1[\x15\x00-\x08]")
ARROW = Format("Arrow", (".feather", ".arrow", ".arrows", ".ipc"), rb"ARROW1\0\0|FEA1\0")
WORKBOOK = Format("a workbook", (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"))
SQLITE = Format("SQLite", (".db", ".sqlite", ".sqlite3", ".db3"), rb"SQLite format 3\0")
DUCKDB = Format("DuckDB", (".duckdb", ".ddb"), rb".{8}DUCK..\0\0")
ARRAYS = Format("NumPy", (".npy", ".npz"), rb"\x93NUMPY")
FORMATS = (CSV, RECORDS, PARQUET, ARROW, WORKBOOK, SQLITE, DUCKDB, ARRAYS)

# These hold no tables, so they are not among `FORMATS`.
NOTEBOOK = Format("notebook", (".ipynb",))
IMAGE = Format("image", (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff"))

_ZIP, _OLE = b"PK\3\4", b"\xd0\xcf\x11\xe0"
_WORKBOOK_PART = re.compile(rb"xl/|opendocument\.spreadsheet|docProps/|\[Content_Types\]")
_RECORDS_START = re.compile(rb"(\xef\xbb\xbf)?\s*(\[\s*\{|\{[^\n]*\}\s*\n\s*\{)")


def format_by_name(name: str) -> Format | None:
    return next((each for each in FORMATS if each.is_suffix_of(name)), None)


def format_of(name: str, head: bytes) -> Format | None:
    """The format of a file that starts with `head`. Its content counts for more than its name."""
    for each in FORMATS:
        if each.signature and re.match(each.signature, head, re.DOTALL):
            return each
    named = format_by_name(name)
    if named is CSV and head.startswith(_ZIP) and _WORKBOOK_PART.search(head):
        return WORKBOOK
    # Many programs export delimited text under the name of a workbook.
    if (
        named is WORKBOOK
        and not head.startswith((_ZIP, _OLE))
        and re.match(rb"[^<\n]*[\t;,]", head)
    ):
        return CSV
    if name.lower().endswith(".json") and not _RECORDS_START.match(head):
        return None
    return named


def format_of_file(name: str, path: str) -> Format | None:
    with open(path, "rb") as file:
        return format_of(name, file.read(HEAD_BYTES))
