"""Read a file as text, piece by piece, in whatever encoding it has."""

import codecs
import io
from collections.abc import Iterator
from typing import BinaryIO

from nbgate.texts.encodings import HEAD_BYTES, Encoding, declared_encoding, guess_encoding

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


def line_ends(text: str) -> set[str]:
    """The kinds of line end in a text."""
    both = text.count("\r\n")
    counts = {"\r\n": both, "\r": text.count("\r") - both, "\n": text.count("\n") - both}
    return {end for end, count in counts.items() if count}
