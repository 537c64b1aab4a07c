"""Read a file as text, in pieces or whole, and change text without touching its other bytes."""

import codecs
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from nbgate.changes.encodings import HEAD_BYTES, Encoding, declared_encoding, guess_encoding

CHUNK_BYTES = 2**20


class TextReader:
    """Decodes a file piece by piece. Raises `Binary` if it is not text."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._head = file.read(HEAD_BYTES)
        self._encoding = declared_encoding(self._head)

    @property
    def encoding(self) -> Encoding:
        """The encoding of what has been read so far."""
        return self._encoding or Encoding()

    def pieces(self) -> Iterator[str]:
        """The text as it is, less its BOM. Bytes that do not decode come as lone surrogates."""
        data = self._head.removeprefix(self.encoding.bom) + self._file.read(CHUNK_BYTES)
        while self._encoding is None and data and data.isascii():
            yield data.decode("ascii")
            data = self._file.read(CHUNK_BYTES)
        if self._encoding is None and data:
            data += (more := self._file.read(CHUNK_BYTES))
            self._encoding = guess_encoding(data, final=len(more) < CHUNK_BYTES)
        yield from self._decoded(data)

    def lines(self) -> Iterator[str]:
        """The text in pieces of any length, with every line end turned into `\\n`."""
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        for piece in self.pieces():
            yield newlines.decode(piece)
        yield newlines.decode("", final=True)

    def _decoded(self, data: bytes) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder(self.encoding.codec)(self.encoding.errors)
        while True:
            try:
                yield decoder.decode(data, final=not data)
            except UnicodeDecodeError:
                # UTF-16 cut in the middle of a character, or UTF-32 beyond Unicode's range.
                decoder.errors = "replace"
                yield decoder.decode(data, final=not data)
            if not data:
                return
            data = self._file.read(CHUNK_BYTES)


@dataclass(frozen=True)
class Splice:
    """New text for `text[start:end]`."""

    start: int
    end: int
    text: str


class Unspliceable(Exception):
    """The file is too damaged to tell which of its bytes hold which characters."""


@dataclass(frozen=True)
class TextFile:
    content: bytes
    text: str
    encoding: Encoding

    @classmethod
    def decode(cls, content: bytes) -> "TextFile":
        reader = TextReader(io.BytesIO(content))
        return cls(content, "".join(reader.pieces()), reader.encoding)

    def spliced(self, splices: Sequence[Splice]) -> "TextFile":
        """The file after these changes, which are in order. Raises `UnicodeEncodeError`.

        What lies between them is copied and not encoded again, since some code pages have two
        spellings of one character.
        """
        encoding = self.encoding
        content, text = bytearray(encoding.bom), []
        character, byte = 0, len(encoding.bom)
        for splice in splices:
            kept = self.text[character : splice.start]
            size = len(encoding.encode(kept))
            content += self.content[byte : byte + size] + encoding.encode(splice.text)
            text += [kept, splice.text]
            byte += size + len(encoding.encode(self.text[splice.start : splice.end]))
            character = splice.end
        content += self.content[byte:]
        after = TextFile(bytes(content), "".join([*text, self.text[character:]]), encoding)
        try:
            again = after.content[len(encoding.bom) :].decode(encoding.codec, encoding.errors)
        except UnicodeDecodeError:
            raise Unspliceable from None
        if again != after.text:
            raise Unspliceable
        return after


def shared_start(one: str, other: str) -> int:
    """How many characters two texts have in common at their start."""
    same, most = 0, min(len(one), len(other))
    for step in (4096, 1):
        while same + step <= most and one[same : same + step] == other[same : same + step]:
            same += step
    return same


def line_ends(text: str) -> set[str]:
    """The kinds of line end in a text."""
    both = text.count("\r\n")
    counts = {"\r\n": both, "\r": text.count("\r") - both, "\n": text.count("\n") - both}
    return {end for end, count in counts.items() if count}
