"""Find a model's text in a file, whatever line ends the file has."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from nbgate.texts.alignment import shared_start
from nbgate.texts.reader import line_ends
from nbgate.texts.splice import Splice

_LINE_END = re.compile(r"\r\n|\r|\n")
_BARE_NEWLINE = re.compile(r"(?<!\r)\n")
_NEAR = 10_000


class Haystack:
    """A file's text, in which `\\n` in `old` stands for any line end.

    An `old` that holds a carriage return means exactly what it says, and so does its `new`.
    """

    def __init__(self, raw: str, old: str) -> None:
        self._raw = raw
        self._exact = "\r" in old or "\r" not in raw
        self.text = raw if self._exact else raw.replace("\r\n", "\n").replace("\r", "\n")
        # An accent can be part of its letter or follow it, and a model cannot see which.
        spellings = (old, unicodedata.normalize("NFD", old), unicodedata.normalize("NFC", old))
        self._old = next((spelling for spelling in spellings if spelling in self.text), old)
        self._decomposed = self._old != old and self._old == spellings[1]

    def starts(self, *, overlapping: bool) -> Iterator[int]:
        start = self.text.find(self._old)
        while start >= 0:
            yield start
            start = self.text.find(self._old, start + (1 if overlapping else len(self._old)))

    def line_of(self, position: int) -> int:
        return self.text.count("\n", 0, position) + 1

    def splices(self, starts: Sequence[int], new: str) -> list[Splice]:
        # What `old` and `new` share is left alone, with the line ends that it has.
        old = self._old
        if self._decomposed:
            new = unicodedata.normalize("NFD", new)
        head = shared_start(old, new)
        tail = 0 if "\r" in new else shared_start(old[head:][::-1], new[head:][::-1])
        middle = new[head : len(new) - tail]
        edges = (edge for start in starts for edge in (start + head, start + len(old) - tail))
        if self._exact:
            return [Splice(start, next(edges), middle) for start in edges]
        ends = line_ends(self._raw)
        raw = self._raw_positions(edges)
        if len(ends) == 1 or "\n" not in middle:
            middle = _BARE_NEWLINE.sub(min(ends), middle)
            return [Splice(start, next(raw), middle) for start in raw]
        return [self._among_mixed_ends(start, next(raw), middle) for start in raw]

    def _raw_positions(self, positions: Iterable[int]) -> Iterator[int]:
        """Rising positions in `text` as positions in the file, where each CRLF is one longer."""
        shift, pair = 0, self._raw.find("\r\n")
        for position in positions:
            while 0 <= pair < position + shift:
                shift += 1
                pair = self._raw.find("\r\n", pair + 2)
            yield position + shift

    def _among_mixed_ends(self, start: int, end: int, text: str) -> Splice:
        """New lines take the ends of those that they replace, and then that of their own line."""
        replaced = iter(_LINE_END.findall(self._raw, start, end))
        near = _LINE_END.search(self._raw, end, end + _NEAR)
        usual = near[0] if near else ["\n", *_LINE_END.findall(self._raw[:end][-_NEAR:])][-1]
        return Splice(start, end, _BARE_NEWLINE.sub(lambda _: next(replaced, usual), text))
