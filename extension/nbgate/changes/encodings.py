"""Tell text from binary data, and find out how text is encoded."""

import codecs
import re
from dataclasses import dataclass

HEAD_BYTES = 8192

_BOMS = {
    "utf-8": codecs.BOM_UTF8,
    "utf-32-le": codecs.BOM_UTF32_LE,
    "utf-32-be": codecs.BOM_UTF32_BE,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
}
_WIDE = tuple(_BOMS)[1:]
_LEGACY = {
    **{f"cp{page}": f"Windows-{page}" for page in (1252, 1250, 1251, 1253, 1254, 1255, 1256, 1257)},
    "cp874": "Windows-874",
    "cp932": "Shift JIS",
    "euc_jis_2004": "EUC-JP",
    "gb18030": "GB 18030",
    "big5hkscs": "Big5",
    "cp949": "EUC-KR",
    "koi8-r": "KOI8-R",
    "cp866": "code page 866",
    "cp850": "code page 850",
    "iso8859-2": "ISO 8859-2",
    "mac-roman": "Mac Roman",
}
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
# Left out are the control codes that text does hold: colours, page breaks, Hive's separators.
_CONTROLS = re.compile("[\0\x03-\x06\x0e-\x19]")
_CONTROL_BYTES = bytes([0, *range(0x03, 0x07), *range(0x0E, 0x1A)])
_UNDECODED = re.compile("[\ud800-\udfff]")
_RUN = re.compile(rb"[\x80-\xff](?:.?[\x80-\xff])+")
# Letters that only Icelandic has, and signs in the middle of a word.
_ODD_IN_1252 = re.compile("[ÐÝÞðýþ]|[A-Za-z][£±³¶¹¿][a-z]".encode("cp1252"))
_NUMBERS = re.compile(rb"[\d\s.,;:-]{6,}")
_AROUND_NON_ASCII = re.compile(rb"[\x80-\xff][^\r\n]{0,200}")


class Binary(Exception):
    """The content is not text. The message says what it is, such as `a PNG image`."""


@dataclass(frozen=True)
class Encoding:
    codec: str = "utf-8"
    bom: bytes = b""

    @property
    def guessed(self) -> bool:
        return self.codec in _LEGACY

    @property
    def name(self) -> str:
        return _LEGACY.get(self.codec) or self.codec.upper()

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
    for signature, kind in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            raise Binary(kind)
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
    if _is_utf8(sample, final=final):
        return Encoding()
    import chardet

    parts = _telling_parts(sample)
    possible = [codec for codec in _LEGACY if _could_be(parts, codec)]
    found = chardet.detect_all(
        parts, ignore_threshold=True, include_encodings=possible, compat_names=False
    )
    scores = {each["encoding"]: each["confidence"] for each in found if each["encoding"] in _LEGACY}
    best = max(scores, key=lambda codec: scores[codec], default=None)
    # A few accents fit many code pages. Windows-1252 is by far the commonest, so it takes clear
    # evidence to choose another, unless its reading looks odd.
    margin = 1 if _ODD_IN_1252.search(parts) else 1.5
    if best is None or scores[best] < max(0.02, margin * scores.get("cp1252", 0)):
        return Encoding("cp1252")
    return Encoding(best)


def _could_be(parts: bytes, codec: str) -> bool:
    try:
        text = codecs.getincrementaldecoder(codec)().decode(parts)
    except UnicodeDecodeError:
        # A stray byte is no reason to give up on the likeliest code page.
        return codec == "cp1252"
    # An accent and the letter after it can pass for one Asian character, but those come in runs.
    paired = sum(len(run) for run in _RUN.findall(parts))
    return len(text) == len(parts) or paired >= len(parts) - len(text)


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


def _telling_parts(sample: bytes) -> bytes:
    """The stretches around bytes outside ASCII, since columns of digits would drown them."""
    parts, last = [], 0
    for match in _AROUND_NON_ASCII.finditer(sample):
        end = match.end()
        # Cut between characters: in the Asian encodings no trailing byte is below 0x30.
        while end < min(len(sample), match.end() + 1000) and sample[end] >= 0x30:
            end += 1
        if match.start() >= last:
            parts.append(sample[max(last, match.start() - 40) : end])
            last = end
        if len(parts) == 200:
            break
    return _NUMBERS.sub(b" ", b"".join(parts))
