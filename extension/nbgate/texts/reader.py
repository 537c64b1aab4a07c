"""Read a file as text, piece by piece, in whatever encoding it has."""

import codecs
import io
from collections.abc import Iterator
from typing import BinaryIO

from nbgate.texts.binary import HEAD_BYTES, require_text
from nbgate.texts.encodings import Encoding, detect_encoding

CHUNK_BYTES = 2**20


class TextReader:
    """Decodes a file piece by piece. Raises `Binary` if it is not text."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._head = file.read(HEAD_BYTES)
        require_text(self._head)
        self.encoding = Encoding()
        """The encoding of what has been read so far."""

    def pieces(self) -> Iterator[str]:
        """The text as it is, less its BOM. Bytes that do not decode come as lone surrogates."""
        before, data = b"", self._head + self._file.read(CHUNK_BYTES)
        # ASCII says nothing about the encoding, so detection waits for the first other byte.
        while data and data.isascii():
            yield data.decode("ascii")
            before, data = data[-1:], self._file.read(CHUNK_BYTES)
        data += self._file.read(CHUNK_BYTES)
        # With the byte before it, a U+FEFF in the middle of the file is not taken for a BOM.
        self.encoding = detect_encoding(before + data)
        yield from self._decoded(data.removeprefix(self.encoding.bom))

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
                # UTF-16 that is cut in the middle of a character.
                decoder.errors = "replace"
                yield decoder.decode(data, final=not data)
            if not data:
                return
            data = self._file.read(CHUNK_BYTES)


def line_ends(text: str) -> set[str]:
    """The kinds of line end that occur in a text."""
    both = text.count("\r\n")
    counts = {"\r\n": both, "\r": text.count("\r") - both, "\n": text.count("\n") - both}
    return {end for end, count in counts.items() if count}
