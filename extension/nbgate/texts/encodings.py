"""Tell text from binary data, and find out how text is encoded."""

import codecs
import re
from dataclasses import dataclass

from nbgate.texts.code_pages import NAMES, guess_code_page

HEAD_BYTES = 8192

_BOMS = {
    "utf-8": codecs.BOM_UTF8,
    "utf-32-le": codecs.BOM_UTF32_LE,
    "utf-32-be": codecs.BOM_UTF32_BE,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
}
_WIDE = tuple(_BOMS)[1:]
_SIGNATURES = {
    rb"\x89PNG\r\n": "a PNG image",
    rb"\xff\xd8\xff": "a JPEG image",
    rb"GIF8[79]a": "a GIF image",
    rb"II\*\0|MM\0\*": "a TIFF image",
    rb"%PDF-\d": "a PDF document",
    rb"PK\x03\x04.*xl/": "an Excel workbook",
    rb"PK(\x03\x04|\x05\x06)": "a ZIP archive",
    rb"\xd0\xcf\x11\xe0": "an old Office document, such as .xls",
    rb"\x1f\x8b": "gzip data",
    rb"BZh\d1AY&SY": "bzip2 data",
    rb"\xfd7zXZ": "xz data",
    rb"\x28\xb5\x2f\xfd": "Zstandard data",
    rb".{257}ustar[\0 ].*\0": "a tar archive",
    rb"PAR1[\0-\x08\x0e-\x1f]": "a Parquet table",
    rb"ARROW1\0": "an Arrow or Feather table",
    rb"SQLite format 3\0": "a SQLite database",
    rb".{8}DUCK.\0": "a DuckDB database",
    rb"\x89HDF\r\n": "HDF5 data",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\x7fELF": "a compiled program",
}
_ANY_SIGNATURE = re.compile(b"|".join(_SIGNATURES), re.DOTALL)
# Left out are the control codes that text does hold: colours, page breaks, Hive's separators.
_CONTROLS = re.compile("[\0\x03-\x06\x0e-\x19]")
_CONTROL_BYTES = bytes([0, *range(0x03, 0x07), *range(0x0E, 0x1A)])
_UNDECODED = re.compile("[\ud800-\udfff]")


class Binary(Exception):
    """The content is not text. The message says what it is, such as `a PNG image`."""


@dataclass(frozen=True)
class Encoding:
    codec: str = "utf-8"
    bom: bytes = b""

    @property
    def guessed(self) -> bool:
        return self.codec in NAMES

    @property
    def name(self) -> str:
        return NAMES.get(self.codec) or self.codec.upper()

    @property
    def errors(self) -> str:
        """The handler that carries undecodable bytes through decoding and back."""
        return "surrogatepass" if self.codec in _WIDE else "surrogateescape"

    def encode(self, text: str) -> bytes:
        return text.encode(self.codec, self.errors)


def printable(text: str) -> str:
    """Text with a replacement character for each NUL, and each byte that did not decode."""
    return (text if text.isascii() else _UNDECODED.sub("\ufffd", text)).replace("\0", "\ufffd")


def declared_encoding(head: bytes) -> Encoding | None:
    """The encoding that a file's start shows, or None for one that extends ASCII.

    Raises `Binary` if the file is not text.
    """
    for codec, bom in _BOMS.items():
        if head.startswith(bom):
            return Encoding(codec, bom)
    if _ANY_SIGNATURE.match(head):
        kinds = (kind for start, kind in _SIGNATURES.items() if re.match(start, head, re.DOTALL))
        raise Binary(next(kinds))
    if b"\0" in head:
        share, codec = max((_share_of_ascii(head, codec), codec) for codec in _WIDE)
        if share:
            return Encoding(codec)
    controls = len(head) - len(head.translate(None, _CONTROL_BYTES))
    if controls * 50 > len(head) or (b"\0" in head and not _is_utf8(head, final=False)):
        raise Binary("data of an unknown type")
    return None


def guess_encoding(sample: bytes, *, final: bool) -> Encoding:
    """The encoding of a sample that holds the file's first bytes outside ASCII."""
    return Encoding() if _is_utf8(sample, final=final) else Encoding(guess_code_page(sample))


def _share_of_ascii(head: bytes, codec: str) -> float:
    """How much of the text is ASCII when read this way, or 0 if that reading makes no sense."""
    try:
        text = codecs.getincrementaldecoder(codec)().decode(head)
    except UnicodeDecodeError:
        return 0
    if not text or _CONTROLS.search(text):
        return 0
    plain = len(text.encode("ascii", "ignore"))
    has_lines = "\n" in text and plain >= max(2, len(text) / 200)
    return plain / len(text) if has_lines or plain * 2 > len(text) else 0


def _is_utf8(sample: bytes, *, final: bool) -> bool:
    """True also for UTF-8 with a few stray bytes, which legacy text never resembles."""
    try:
        codecs.getincrementaldecoder("utf-8")().decode(sample, final)
    except UnicodeDecodeError:
        text = sample.decode(errors="replace")
        broken = text.count("\ufffd")
        return len(text) - len(text.encode("ascii", "ignore")) - broken >= broken
    return True
