"""Refuse binary data where text is wanted, and name its file type."""

import re

from nbgate.texts.encodings import Encoding, detect_encoding

HEAD_BYTES = 8192

# Left out are the control codes that text does hold: colours, page breaks, Hive's separators.
_CONTROLS = re.compile("[\0\x03-\x06\x0e-\x1a]")
_MAX_CONTROL_SHARE = 0.02
# Formats of data work that the filetype package does not know.
_DATA_FORMATS = {
    rb"PAR1": "a Parquet table",
    rb"ARROW1": "an Arrow or Feather table",
    rb".{8}DUCK": "a DuckDB database",
    rb"\x89HDF": "HDF5 data",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x02-\x05]": "a Python pickle",
}


class Binary(Exception):
    """The content is not text. The message says what it is, such as `a PNG image`."""


def require_text(head: bytes, encoding: Encoding | None = None) -> None:
    """Raise `Binary` unless a file's first `HEAD_BYTES` look like text.

    A file signature alone is not enough, since a table can start with `BMI` or `ID3`.
    """
    encoding = encoding or detect_encoding(head)
    text = head.decode(encoding.codec, "replace")
    if (
        len(_CONTROLS.findall(text)) > _MAX_CONTROL_SHARE * len(text)
        or (encoding.guessed and "\0" in text)
        or text.startswith("%PDF-")
    ):
        raise Binary(_file_type(head))


def _file_type(head: bytes) -> str:
    for signature, name in _DATA_FORMATS.items():
        if re.match(signature, head, re.DOTALL):
            return name
    import filetype

    kind = filetype.guess(head)
    # An icon's signature is the 16-bit integers 0 and 1, with which many raw arrays start.
    if kind is None or kind.extension == "ico":
        return "data of an unknown type"
    if kind.mime.startswith("image/"):
        return f"a {kind.extension.upper()} image"
    return f"{kind.extension.upper()} data of type {kind.mime}"
