"""Change a file's text without touching its other bytes."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

from nbgate.texts.encodings import Encoding
from nbgate.texts.reader import TextReader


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
    """A file's bytes together with their decoded text, for edits that keep all other bytes."""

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
