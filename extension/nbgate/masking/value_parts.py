"""Find what a program has left of a private value: a word, a start, or a rounded long number."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from nbgate.masking import keys
from nbgate.masking.spans import MASK
from nbgate.masking.value_index import Column, ValueIndex

_WORD = re.compile(r"[^\W_]+")
_PIECE = re.compile(
    rf"{MASK.pattern}|(?P<first>[1-9])\.(?P<rest>\d{{3,}})e\+?(?P<power>\d\d?)\b"
    rf"|(?P<word>{_WORD.pattern})"
)
_CUT = re.compile(r"\W?\s*\Z|…|\.\.\.|['\"]")
_LAST_CELL = re.compile(r"[,;\t][^,;\t ]*\Z")
# A cell that a table has cut short, or the last one of a row that may have been.
_CUT_CELL = re.compile(
    r"(?:^|(?<=[,;|\t])|(?<=  ))[ \"']*+(?P<short>(?:(?!  )[^,;|\t]){4,30}?) ?(?:\.\.\.|…)"
    r"|[,;\t\"](?P<last>[^,;|\t\"]{4,30}?)\s*\Z"
)
_NUMBER_OR_TIME = re.compile(r"-?[\d.]+|\d+[-/.]\d+[-/.]\d+(?:[ t][\d:.]+)?|[\d:]+")
_WORD_SEPARATORS = (" ", ", ", ". ", "-", ".", "'", "\u2019", "@", "_")
_SHORTEST_START, _SHORTEST_NUMBER = 3, 5
FRAME_WORDS = frozenset(
    re.findall(
        r"\w+",
        "exit code applied added modified removed edited row rows column columns line lines "
        "count mean std min max name dtype length index nan none null true false traceback file "
        "na nat the and for with from this that not first",
    )
)
"""What nbgate, Python and pandas print around any data."""

Part = tuple[int, int, Column]
"""Where it starts and ends in a line, and the column that it is from."""


@dataclass(frozen=True)
class PartFinder:
    """Searches the output of one call that read private data."""

    index: ValueIndex
    columns: Collection[Column]
    """Those that are to be masked."""
    requested: Collection[Column]
    """Those that the call names."""
    known: Collection[str]
    """Words in lower case that give nothing away, such as those of the call itself."""

    def parts(self, line: str, folded: str, start: int, end: int) -> Iterator[Part]:
        """The parts in `line[start:end]`, which holds no whole value. They may overlap."""
        yield from self._cut_cells(folded, start, end)
        pieces = list(_PIECE.finditer(folded, start, end))
        done = 0
        for place, piece in enumerate(pieces):
            if place < done:
                continue
            if piece["power"]:
                tags = self._tags_of_rounded(
                    piece["first"] + piece["rest"], int(piece["power"]) + 1
                )
            elif self._may_be_private(piece):
                tags = self._tags_of_word(line, folded, piece)
            else:
                continue
            column = next((c for c in map(self.index.column, tags) if c in self.columns), None)
            if column is None:
                continue
            # The words next to it count too, however short or ordinary they are.
            first = last = place
            while first > done and self._is_same_value(pieces[first - 1], pieces[first], column):
                first -= 1
            while last + 1 < len(pieces) and self._is_same_value(
                pieces[last + 1], pieces[last], column
            ):
                last += 1
            done = last + 1
            yield pieces[first].start(), pieces[last].end(), column

    def _cut_cells(self, folded: str, start: int, end: int) -> Iterator[Part]:
        """Truncated cells that start a value made of common words, such as a phone number."""
        for cell in _CUT_CELL.finditer(folded, start, end):
            group = "short" if cell["short"] else "last"
            text, words = cell[group], _WORD.findall(cell[group])
            # With no ellipsis to show a cut, ordinary words and numbers are left.
            is_whole = end < len(folded) or not re.search(r"[\d@]", text)
            if not words or (group == "last" and (is_whole or _NUMBER_OR_TIME.fullmatch(text))):
                continue
            if max(self.index.starting(text[:2])[1], default=0) <= len(text):
                continue
            tags = [*map(self.index.word_tags, words)]
            tags[-1] += self.index.start_tags(words[-1])
            for column in self.columns:
                if all(column in map(self.index.column, each) for each in tags):
                    yield *cell.span(group), column
                    break

    def end_of_cut(self, line: str, folded: str, start: int, tags: list[int]) -> int:
        """Where a value ends whose first `keys.START` characters stand at `start`."""
        end, columns = start + keys.START, set(map(self.index.column, tags))
        is_upper = line[start:end].isupper()
        for word in _WORD.finditer(folded, start):
            if word.end() <= end:
                continue
            found = self.index.word_tags(word[0])
            # A label such as TOTAL is not the value's `total`.
            if line[word.start() : word.end()].isupper() and not is_upper:
                found = [tag for tag in found if not tag & keys.IS_LOWER]
            if word.start() >= end and columns.isdisjoint(map(self.index.column, found)):
                starts = map(self.index.column, self.index.start_tags(word[0]))
                return end if columns.isdisjoint(starts) else word.end()
            end = word.end()
        return end

    def _may_be_private(self, piece: re.Match[str]) -> bool:
        return bool(piece["word"]) and piece[0] not in self.known and piece[0] not in FRAME_WORDS

    def _is_same_value(
        self, piece: re.Match[str], neighbour: re.Match[str], column: Column
    ) -> bool:
        """Whether `piece` belongs to the same value as its neighbour, which is from `column`."""
        gap = piece.string[
            min(piece.end(), neighbour.end()) : max(piece.start(), neighbour.start())
        ]
        if not piece["word"] or piece[0] in self.known or gap not in _WORD_SEPARATORS:
            return False
        tags = self.index.word_tags(piece[0])
        if _CUT.match(piece.string, piece.end()) and not piece[0].isdigit():
            tags += self.index.start_tags(piece[0])
        return column in map(self.index.column, tags)

    def _tags_of_word(self, line: str, folded: str, word: re.Match[str]) -> list[int]:
        text = word[0]
        if text.isdigit() and len(text) < _SHORTEST_NUMBER:
            return []
        is_cut = len(text) >= _SHORTEST_START and _CUT.match(line, word.end())
        last_cell = _LAST_CELL.search(line, max(len(line) - keys.START, 0)) if is_cut else None
        ends_row = last_cell is not None and last_cell.start() < word.start()
        if text.isdigit():
            is_fraction = line.endswith(".", 0, word.start())
            may_be_start = ends_row and not is_fraction
            return self.index.start_tags(text) if may_be_start else []
        tags = self.index.word_tags(text) if len(text) > 1 else []
        starts = self.index.start_tags(text) if is_cut else []
        if not (tags or starts):
            return []
        is_lower = _is_lower(line, word)
        # A word in lower case may well be an ordinary one, so it takes more to count.
        is_likely = (
            ends_row
            or (not text.isalpha() and len(text) > _SHORTEST_START)
            or (len(text) > 2 and self._has_only_private_words(folded))
        )
        return [
            tag
            for tag in (*tags, *starts)
            if is_likely
            or not (is_lower or tag & keys.IS_LOWER)
            or (len(text) > 2 and self.index.column(tag) in self.requested)
        ]

    def _has_only_private_words(self, folded: str) -> bool:
        words = (word[0] for word in _WORD.finditer(folded, 0, keys.MAX_LENGTH))
        return all(word.isdigit() or self.index.word_tags(word) for word in words)

    def _tags_of_rounded(self, digits: str, length: int) -> list[int]:
        """`4.791235e+09` is from a number of 10 digits that starts with 4791235 or 4791234."""
        if length < len(digits):
            digits = digits[:length]
        starts = (digits, str(int(digits) - 1))
        return [tag for start in starts for tag in self.index.start_tags(start, length)]


def _is_lower(line: str, word: re.Match[str]) -> bool:
    """As the index sees it, which is by the first few bytes."""
    given = line[word.start() : word.end()]
    return keys.word_head(given) == keys.word_head(word[0])
