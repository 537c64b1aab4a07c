"""Replace the private values in a text by placeholders.

A value such as an email address is masked wherever it stands. One that could as well be an ordinary
word or a count is masked only where the text is likely to come from the private data.
"""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from nbgate.masking import keys
from nbgate.masking.escapes import unescaped
from nbgate.masking.spans import MASK, Span, private_mask, replaced
from nbgate.masking.value_index import Column, ValueIndex

DISTINCT_LETTERS = 10
DISTINCT_DIGITS = 7
"""A single word or a number of this length is masked wherever it stands."""

# Scripts that put no space between words.
_UNSPACED = "\u0e00-\u0eff\u2e80-\u9fff\uac00-\ud7af"
_WORD_CHARACTER = rf"[^\W_{_UNSPACED}]"
_TOKEN = re.compile(
    rf"{MASK.pattern}|(?P<whole>\d+)(?:\.(?P<fraction>\d+))?(?!{_WORD_CHARACTER})"
    rf"|{_WORD_CHARACTER}+|\S"
)
_GROUPED = re.compile(r"(?P<whole>\d{1,3}(?:,\d{3})+)(?:\.(?P<fraction>\d+))?(?!,?\d)")
_ROW = re.compile(r"[,;\t]")
# Numbers that describe a table or a result, in the words of nbgate and of pandas.
_COUNT_BEFORE = re.compile(
    r"(?:(?:code|[Ll]ines?|[Ll]ength:|entries, 0 to|Lines \d+-\d+ of) |offset=|Lines \d+-|^\S+:)\Z"
)
_COUNT_AFTER = re.compile(
    r"(?:,\d{3})* (?:more )?(?:rows?|columns?|lines?|files?|bytes?|entries|non-null|to \d)\b"
)
_SHAPE = re.compile(r"\(\d+, ?\d*\)|[^\W\d_]*,? ?\d+")
_ELLIPSIS = re.compile(r"…|\.\.\.|\n|\Z")
_CELL_END = re.compile(r"[;|\"\t:│┆…]|,(?! )|  ")
_GAP = re.compile(r"\[… [\d,]+ (?:(?P<characters>characters)|lines .*) left out …\]")
_LONG_LINE = 900
_PART = private_mask("part", "cut")
_CUT_START = re.compile(r"(?<=\d:…)[^,;|\"\t]{1,60}")


def placeholder(salt: bytes, column: str, value: str) -> str:
    """The same for each spelling of a value. Without the salt, nobody can test a guess on it."""
    folded = keys.fold(value.strip())
    if number := keys.NUMBER.fullmatch(folded):
        folded = keys.plain_number(*number.groups())
    digest = hashlib.blake2b(folded.encode(errors="replace"), digest_size=5, key=salt)
    return private_mask(column, digest.hexdigest())


@dataclass(frozen=True)
class Origin:
    """What is known of where a text came from."""

    may_be_private: bool = False
    """Whether the call read private data, or something that may hold a copy of it."""
    request: str = ""
    """The call's arguments."""
    output: str = ""
    """All of the text, in which a header may name a column."""
    totals: frozenset[str] = frozenset()
    """Numbers that are known to be counts or sums."""


class ValueMasker:
    """Masks the texts of one call."""

    def __init__(self, index: ValueIndex, salt: bytes, origin: Origin, *, asking: bool) -> None:
        """With `asking`, the values of `share = "ask"` columns are masked too."""
        self._index, self._salt, self._origin, self._asking = index, salt, origin, asking
        self._lines: dict[str, str] = {}
        self._heads: dict[str, tuple[int, tuple[int, ...]]] = {}
        self._requested = _named(index, origin.request)
        self._named = self._requested | _named(index, origin.output)
        self.found: set[Column] = set()

    def text(self, text: str) -> str:
        if not len(self._index):
            return text
        lines = list(map(self._line, text.split("\n")))
        if self._origin.may_be_private and " left out …]" in text:
            _mask_around_gaps(lines)
        return "\n".join(lines)

    def _line(self, line: str) -> str:
        if (masked := self._lines.get(line)) is None:
            spans = list(self._spans(line))
            if plain := unescaped(line):
                text, places = plain
                spans += (Span(places[s.start], places[s.end], s.mask) for s in self._spans(text))
            if self._origin.may_be_private and "…" in line:
                spans += self._fragments(line, spans)
            masked = self._lines[line] = replaced(line, spans) if spans else line
        return masked

    def _spans(self, line: str) -> Iterator[Span]:
        folded, done = keys.fold(line), 0
        tokens = list(_TOKEN.finditer(folded))
        ends = {token.end() for token in tokens}
        for token in tokens:
            if token.start() >= done and (span := self._at(line, folded, token, ends)):
                done = span.end
                yield span

    def _at(self, line: str, folded: str, token: re.Match[str], ends: set[int]) -> Span | None:
        """The longest private value that starts with this token."""
        start = token.start()
        head, slots = self._head(folded[start : start + 2])
        for slot in slots:
            if slot and start + slot in ends:
                value = folded[start : start + slot]
                if (tags := self._index.tags(keys.key_of(head, slot, value))) and (
                    span := self._span(line, start, start + slot, value, tags)
                ):
                    return span
            elif slot == keys.START_SLOT and (
                tags := self._index.tags(
                    keys.key_of(head, slot, folded[start : start + keys.START])
                )
            ):
                cut = _ELLIPSIS.search(folded, start + keys.START)
                end = cut.start() if cut else len(line)
                return self._span(line, start, end, folded[start:end], tags)
        if token["whole"]:
            number = _GROUPED.match(folded, start) or token
            for each in dict.fromkeys((number, token)):
                value = keys.plain_number(each["whole"].replace(",", ""), each["fraction"])
                if span := self._exactly(line, start, each.end(), value):
                    return span
        elif token.end() == start + 1 and token[0].isalpha():
            return self._exactly(line, start, start + 1, token[0])
        return None

    def _head(self, start: str) -> tuple[int, tuple[int, ...]]:
        if (known := self._heads.get(start)) is None:
            head = keys.head_of(start)
            known = self._heads[start] = head, self._index.slots(head)
        return known

    def _exactly(self, line: str, start: int, end: int, value: str) -> Span | None:
        head, slots = self._head(value[:2])
        tags = self._index.tags(keys.key_of(head, len(value), value)) if len(value) in slots else []
        return self._span(line, start, end, value, tags)

    def _span(self, line: str, start: int, end: int, value: str, tags: list[int]) -> Span | None:
        for tag in tags:
            column = self._index.columns[tag & ~keys.IS_LOWER]
            if (self._asking or not column.asks) and self._counts(line, start, end, column, tag):
                self.found.add(column)
                return Span(start, end, placeholder(self._salt, column.name, value))
        return None

    def _counts(self, line: str, start: int, end: int, column: Column, tag: int) -> bool:
        """Whether this stretch, which equals a private value, is to be taken for one."""
        text, origin = line[start:end], self._origin
        if keys.NUMBER.fullmatch(text) or len(text) <= 2:
            is_count = _COUNT_AFTER.match(line, end) or _COUNT_BEFORE.search(line[:start][-200:])
            if text in origin.totals or (is_count and not line[end:].startswith((",", ";", "\t"))):
                return False
            if sum(map(str.isdigit, text)) >= DISTINCT_DIGITS:
                return True
            is_row = _ROW.search(line) and not _SHAPE.fullmatch(line)
            is_small_word = text.isalpha() and text.islower() and not tag & keys.IS_LOWER
            is_shown = column in self._named or is_row
            return origin.may_be_private and bool(is_shown) and not is_small_word
        if not text.isalpha() or len(text) >= DISTINCT_LETTERS:
            return True
        # The surname Price is not the column `price`, unless the call works on the surnames.
        is_other_word = text.islower() and not tag & keys.IS_LOWER
        return origin.may_be_private and (not is_other_word or column in self._requested)

    def _fragments(self, line: str, whole: list[Span]) -> Iterator[Span]:
        """What may be left of a value where a line or a cell was cut short."""
        for cut in (place for place, character in enumerate(line) if character == "…"):
            start = max((s.end for s in whole if s.start < cut), default=0)
            text = _CELL_END.split(line[max(start, cut - keys.START) : cut])[-1].lstrip()
            slots = self._head(keys.fold(text[:2]))[1]
            if len(text) > 3 and slots and slots[0] > len(text):
                yield Span(cut - len(text), cut, _PART)
        if first := _CUT_START.search(line):
            yield Span(*first.span(), _PART)


def _mask_around_gaps(lines: list[str]) -> None:
    """Where nbgate has cut a text in mid-line, half a value may be left on each side."""
    for place, line in enumerate(lines[1:-1], 1):
        if not (gap := _GAP.fullmatch(line)):
            continue
        before, after = lines[place - 1], lines[place + 1]
        if gap["characters"] or len(before) > _LONG_LINE:
            last = _CELL_END.split(before)[-1]
            lines[place - 1] = before.removesuffix(last) + _PART
        if gap["characters"] or len(after) > _LONG_LINE:
            lines[place + 1] = _PART + after.removeprefix(_CELL_END.split(after)[0])


def _named(index: ValueIndex, text: str) -> set[Column]:
    folded = keys.fold(text)
    return {
        column
        for column in index.columns
        if re.search(rf"(?<!\w){re.escape(keys.fold(column.name))}(?!\w)", folded)
    }
