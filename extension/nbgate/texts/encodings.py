"""Ask turbohtml's detector how text is encoded, and describe the answer in Python's terms."""

import re
from dataclasses import dataclass

# Python's codec for each legacy encoding that may be guessed, and the detector's name for it.
CODE_PAGES = {
    **{f"cp{page}": f"Windows-{page}" for page in (1252, 1250, 1251, *range(1253, 1258), 874)},
    "cp932": "Shift_JIS",
    "euc_jis_2004": "EUC-JP",
    "gb18030": "GBK",
    "big5hkscs": "Big5",
    "cp949": "EUC-KR",
    "koi8-u": "KOI8-U",
    "cp866": "IBM866",
    "iso8859-2": "ISO-8859-2",
}
_CODECS = {
    "utf-8": "utf-8",
    "utf-8-sig": "utf-8",
    "utf-16le": "utf-16-le",
    "utf-16be": "utf-16-be",
    **{name.lower(): codec for codec, name in CODE_PAGES.items()},
}
# The bytes that can be part of a multi-byte character in any of these encodings.
_WORD_BYTES = bytes(range(0x30, 0x100))
_UNDECODED = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Encoding:
    """How a file's text is stored: a Python codec, and the byte order mark if it has one."""

    codec: str = "utf-8"
    bom: bytes = b""

    @property
    def guessed(self) -> bool:
        return self.codec in CODE_PAGES

    @property
    def name(self) -> str:
        return CODE_PAGES.get(self.codec) or self.codec.upper()

    @property
    def label(self) -> str:
        """Its name, and whether it has a BOM or is a guess."""
        if self.bom:
            return f"{self.name} with a BOM"
        return f"{self.name} (a guess)" if self.guessed else self.name

    @property
    def errors(self) -> str:
        """The error handler that carries undecodable bytes through decoding and back."""
        return "surrogatepass" if self.codec.startswith("utf-16") else "surrogateescape"

    def encode(self, text: str) -> bytes:
        return text.encode(self.codec, self.errors)


def detect_encoding(sample: bytes) -> Encoding:
    """The encoding of a sample of a file. The sample may end in the middle of a character."""
    if sample.isascii():
        return Encoding()
    from turbohtml.detect import Detection, detect

    whole_words = sample.rstrip(_WORD_BYTES)
    options = Detection(allowed=frozenset(_CODECS))
    match = detect(sample if whole_words.isascii() else whole_words, options)
    codec = _CODECS[(match.encoding or "utf-8").lower()]
    return Encoding(codec, "\ufeff".encode(codec) if match.bom else b"")


def printable(text: str) -> str:
    """Text with a replacement character for each NUL, and each byte that did not decode."""
    return (text if text.isascii() else _UNDECODED.sub("\ufffd", text)).replace("\0", "\ufffd")
