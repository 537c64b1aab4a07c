"""Unpack a compressed text file, which is known by its first bytes."""

import bz2
import gzip
import lzma
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from nbgate.tables.errors import Unreadable


def _only_member(path: str) -> Any:
    archive = zipfile.ZipFile(path)
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX/")]
    if len(names) != 1:
        raise Unreadable(f"it is an archive of {len(names):,} files, not of one")
    return archive.open(names[0])


_OPENERS: dict[bytes, Callable[[str], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY|\x17rE)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda path: pa.input_stream(path, "zstd"),
    rb"PK\x03\x04": _only_member,
}


def unpacked(path: str) -> str:
    """The file itself, or a temporary file with its content."""
    with open(path, "rb") as file:
        head = file.read(8)
    opener = next((opener for start, opener in _OPENERS.items() if re.match(start, head)), None)
    if opener is None:
        return path
    try:
        with opener(path) as packed, tempfile.NamedTemporaryFile(delete=False) as plain:
            shutil.copyfileobj(packed, plain)
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile):
        raise Unreadable("its compressed data is damaged or cut short") from None
    return plain.name
