"""Replace the private values in a text by placeholders.

A value such as an email address is masked wherever it stands. One that could as well be an ordinary
word or a count is masked only where the text is likely to come from the private data.
"""

import hashlib
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from nbgate.masking import call_hints, computed, dates, keys, wrapped_values
from nbgate.masking.escapes import unescaped
from nbgate.masking.flow import Flow, Kind
from nbgate.masking.spans import Span, private_mask, replaced
from nbgate.masking.value_index import Column, ValueIndex
from nbgate.masking.value_parts import PartFinder
from nbgate.masking.verdicts import LONG_LINE, Origin, OutputJudge, SpanVerdict, named_columns
from nbgate.masking.words import TOKEN, ends_token

DISTINCT_LETTERS = 10
DISTINCT_DIGITS = 7
"""A single word or a number of this length is masked wherever it stands."""

_GROUPED = re.compile(r"(?P<whole>\d{1,3}(?:,\d{3})+)(?:\.(?P<fraction>\d+))?(?!,?\d)")
_ROW = re.compile(r"[,;\t]| \| ")
# Numbers that describe a table or a result, in the words of nbgate and of pandas.
_COUNT_BEFORE = re.compile(
    r"(?:(?:code|[Ll]ines?|[Ll]ength:|entries, 0 to|Lines \d+-\d+ of) |offset=|Lines \d+-|^\S+:)\Z"
)
_COUNT_AFTER = re.compile(
    r"(?:,\d{3})* (?:more )?(?:rows?|columns?|lines?|files?|bytes?|entries|non-null|to \d)\b"
)
_SHAPE = re.compile(r"\(\d+, ?\d*\)|[^\W\d_]*,? ?\d+")
_KEY_BEFORE = re.compile(r"[\"']([^\"']+)[\"']: ?\Z")
_OPTION_BEFORE = re.compile(r"\b(\w+) ?= ?\Z")
_TRAILING_ZEROS = re.compile(r"\.0+\Z")
_TIME = re.compile(r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d|<call \d+>")
_LETTER = re.compile(r"[^\W\d_]")
_CELL_END = re.compile(r"[;|\"\t:│┆…]|,(?! )|  ")
_GAP = re.compile(r"\[… [\d,]+ (?:(?P<characters>characters)|lines .*) left out …\]")
_PART = private_mask("part", "cut")
_CUT_START = re.compile(r"(?<=\d:…)[^,;|\"\t]{1,60}")


def placeholder(salt: bytes, column: str, value: str) -> str:
    """The same for each spelling of a value. Without the salt, nobody can test a guess on it."""
    folded = keys.fold(value.strip())
    if folded[-1:].isdigit() and (number := keys.NUMBER.fullmatch(folded)):
        folded = keys.plain_number(*number.groups())
    digest = hashlib.blake2b(folded.encode(errors="replace"), digest_size=5, key=salt)
    return private_mask(column, digest.hexdigest())


class ValueMasker:
    """Masks the texts of one call."""

    def __init__(self, index: ValueIndex, salt: bytes, origin: Origin, *, asking: bool) -> None:
        """With `asking`, the values of `share = "ask"` columns are masked too."""
        self._index, self._salt, self._origin = index, salt, origin
        self._masked_lines: dict[tuple[str, tuple[SpanVerdict, ...], tuple[Span, ...]], str] = {}
        self._verdicts: Sequence[SpanVerdict] = ()
        """The verdicts on the line that is being searched."""
        self._is_in_row = False
        """Whether that line has had a private value so far."""
        self._columns_in_request = named_columns(index, origin.request)
        self._columns_named = self._columns_in_request | named_columns(index, origin.output)
        self._picks_fields = call_hints.picks_fields(origin.request)
        self._columns = {column for column in index.columns if asking or not column.asks}
        self._judge = OutputJudge(index, origin, self._columns)
        names = " ".join((origin.request, *origin.public, *(c.name for c in index.columns)))
        self._public_words = set(re.findall(r"[^\W_]+", keys.fold(names)))
        self._parts = PartFinder(index, self._columns, self._columns_in_request, self._public_words)
        self.found: set[Column] = set()

    def text(self, text: str) -> str:
        if not len(self._index):
            return text
        lines = text.split("\n")
        verdicts, wrapped = self._judge.verdicts(lines), self._wrapped_spans(text, lines)
        lines = [
            self._line(line, tuple(verdicts.get(n, ())), tuple(wrapped.get(n, ())))
            for n, line in enumerate(lines)
        ]
        if self._origin.may_be_private and " left out …]" in text:
            _mask_around_gaps(lines)
        return "\n".join(lines)

    def cell(self, text: str) -> str:
        """For a cell of a column that may be a private one under another name."""
        return self._line(text, (SpanVerdict(0, len(text), is_private=True),))

    def _verdict(self, start: int, end: int) -> SpanVerdict | None:
        return next((v for v in self._verdicts if v.start <= start and end <= v.end), None)

    def _wrapped_spans(self, text: str, lines: Sequence[str]) -> dict[int, list[Span]]:
        """By line number, the pieces of the values that line wrapping has split."""
        spans: dict[int, list[Span]] = defaultdict(list)
        starts = [0, *accumulate(len(line) + 1 for line in lines)]
        for value, tags, pieces in wrapped_values.find(text, self._index):
            if column := next(
                (c for c in map(self._index.column, tags) if c in self._columns), None
            ):
                self.found.add(column)
                mask = placeholder(self._salt, column.name, value)
                for start, end in pieces:
                    n = bisect_right(starts, start) - 1
                    spans[n].append(Span(start - starts[n], end - starts[n], mask))
        return spans

    def _line(
        self, line: str, verdicts: tuple[SpanVerdict, ...], wrapped: tuple[Span, ...] = ()
    ) -> str:
        if (masked := self._masked_lines.get((line, verdicts, wrapped))) is None:
            self._verdicts = verdicts
            whole = list(self._spans(line))
            spans = whole + self._part_spans(line, whole)
            if self._origin.printed or self._origin.computed:
                spans += self._computed_spans(line, spans)
            if plain := unescaped(line):
                text, places = plain
                self._verdicts = [
                    SpanVerdict(
                        bisect_left(places, start), bisect_left(places, end), is_private, flow
                    )
                    for start, end, is_private, flow in verdicts
                ]
                found = list(self._spans(text))
                whole += (Span(places[s.start], places[s.end], s.mask) for s in found)
                found += self._part_spans(text, found)
                spans += (Span(places[s.start], places[s.end], s.mask) for s in found)
            if self._origin.may_be_private and "…" in line:
                spans += self._cut_fragments(line, whole)
            spans += wrapped
            masked = self._masked_lines[line, verdicts, wrapped] = (
                replaced(line, spans) if spans else line
            )
        return masked

    def _spans(self, line: str) -> Iterator[Span]:
        folded, done, self._is_in_row = keys.fold(line), 0, False
        while token := TOKEN.search(folded, done):
            if span := self._value_at(line, folded, token):
                self._is_in_row = True
                yield span
            done = max(span.end if span else 0, token.end())
        if self._origin.may_be_private and self._origin.may_be_reshaped:
            yield from self._date_spans(folded)

    def _date_spans(self, folded: str) -> Iterator[Span]:
        """The dates that are private in another spelling, whose placeholders they get."""
        for start, end, day in dates.find(folded):
            if (verdict := self._verdict(start, end)) and verdict.is_private is False:
                continue
            tags = (
                (value, tag) for value in dates.spellings(day) for tag in self._index.tags_of(value)
            )
            for value, tag in tags:
                if (column := self._index.column(tag)) in self._columns:
                    self.found.add(column)
                    yield Span(start, end, placeholder(self._salt, column.name, value))
                    break

    def _computed_spans(self, line: str, found: list[Span]) -> list[Span]:
        """The words and numbers not yet `found` in spans computed from private values."""
        spans = []
        for verdict in self._verdicts:
            if (flow := verdict.flow) and flow.is_computed:
                folded = keys.fold(line)
                for start, end in computed.pieces(
                    folded, *verdict[:2], flow.kind, self._public_words
                ):
                    is_found = any(each.start <= start and end <= each.end for each in found)
                    if not is_found and self._verdict(start, end) is verdict:
                        mask = placeholder(self._salt, flow.column, folded[start:end])
                        spans.append(Span(start, end, mask))
        return spans

    def _part_spans(self, line: str, whole: list[Span]) -> list[Span]:
        """The parts of values that stand between the `whole` ones."""
        if not (self._origin.may_be_private and self._origin.may_be_reshaped):
            return []
        folded, spans = keys.fold(line), []
        # The whole values and the public cells, between which the search goes on.
        public = (each for each in self._verdicts if each.is_private is False and not each.flow)
        settled = [each[:2] for each in whole] + [each[:2] for each in public]
        done = 0
        for first, last in (*sorted(settled), (len(line), len(line))):
            parts = self._parts.parts(line, folded, done, first) if first - done > 1 else ()
            for start, end, column in parts:
                self.found.add(column)
                mask = placeholder(self._salt, column.name, folded[start:end])
                spans.append(Span(start, end, mask))
            done = max(done, last)
        return spans

    def _value_at(self, line: str, folded: str, token: re.Match[str]) -> Span | None:
        """The longest private value that starts with this token."""
        start = token.start()
        head, slots = self._index.starting(folded[start : start + 2])
        for slot in slots:
            if slot:
                if ends_token(folded, start, end := start + slot):
                    value = folded[start:end]
                    tags = self._index.tags(keys.key_of(head, slot, value))
                    if tags and (span := self._span(line, start, end, value, tags)):
                        return span
            elif tags := self._index.tags(
                keys.key_of(head, slot, folded[start : start + keys.START])
            ):
                end = self._parts.end_of_cut(line, folded, start, tags)
                return self._span(line, start, end, folded[start:end], tags)
        if token.lastgroup:  # It is a number.
            grouped = _GROUPED.match(folded, start)
            # The search above has had a whole number in its plain spelling.
            is_plain = (
                token.lastgroup == "whole" and folded[start] != "0" and token.end() > start + 1
            )
            for each in filter(None, (grouped, None if is_plain else token)):
                value = keys.plain_number(each["whole"].replace(",", ""), each["fraction"])
                if span := self._exact_span(line, start, each.end(), value):
                    return span
        elif token.end() == start + 1 and token[0].isalpha():
            return self._exact_span(line, start, start + 1, token[0])
        return None

    def _exact_span(self, line: str, start: int, end: int, value: str) -> Span | None:
        return self._span(line, start, end, value, self._index.tags_of(value))

    def _span(self, line: str, start: int, end: int, value: str, tags: list[int]) -> Span | None:
        for tag in tags:
            column = self._index.column(tag)
            if column in self._columns and self._is_private_here(line, start, end, column, tag):
                self.found.add(column)
                return Span(start, end, placeholder(self._salt, column.name, value))
        return None

    def _is_private_here(self, line: str, start: int, end: int, column: Column, tag: int) -> bool:
        """Whether text that equals a private value is one, and not a count or a plain word."""
        text, origin = line[start:end], self._origin
        is_boolean = text.lower() in keys.BOOLEANS
        if is_boolean and (option := _OPTION_BEFORE.search(line, max(start - 200, 0), start)):
            name = keys.fold(option[1])
            if name != keys.fold(column.name) and name not in origin.computed:
                return False
        if len(text) <= 2 or is_boolean or (text[-1].isdigit() and keys.NUMBER.fullmatch(text)):
            if text in origin.totals:
                return False
            if sum(map(str.isdigit, _TRAILING_ZEROS.sub("", text))) >= DISTINCT_DIGITS:
                return True
            is_count = _COUNT_AFTER.match(line, end) or _COUNT_BEFORE.search(line[:start][-200:])
            if is_count and not line[end:].startswith((",", ";", "\t")):
                return False
            if any(each.start() <= start < each.end() for each in _times(line, start)):
                return False
            verdict = self._verdict(start, end)
            if verdict and verdict.is_private is not None:
                return verdict.is_private
            key = _KEY_BEFORE.search(line[:start][-200:])
            if key and key[1].lower() in self._judge.public:
                return False
            is_small_word = text.isalpha() and text.islower() and not tag & keys.IS_LOWER
            is_shown = self._is_likely_data(line, column, verdict.flow if verdict else None)
            return origin.may_be_private and is_shown and (is_boolean or not is_small_word)
        if not text.isalpha() or len(text) >= DISTINCT_LETTERS:
            return True
        # The surname Price is not the column `price`, unless the call works on the surnames.
        is_other_word = text.islower() and not tag & keys.IS_LOWER
        return origin.may_be_private and (not is_other_word or column in self._columns_in_request)

    def _is_likely_data(self, line: str, column: Column, flow: Flow | None) -> bool:
        """Whether a short value that is in no known column is likely to be from the data."""
        if (
            column in self._columns_named
            or self._picks_fields
            or (flow and flow.kind >= Kind.SUMMARY)
        ):
            return True
        if _SHAPE.fullmatch(line) and not line.isdigit():
            return False
        is_alone = not (flow or self._judge.may_count or _LETTER.search(line))
        return is_alone or self._is_in_row or bool(_ROW.search(line))

    def _cut_fragments(self, line: str, whole: list[Span]) -> Iterator[Span]:
        """What may be left of a value where a line or a cell was cut short."""
        for cut in (place for place, character in enumerate(line) if character == "…"):
            start = max((s.end for s in whole if s.start < cut), default=0)
            text = _CELL_END.split(line[max(start, cut - keys.START) : cut])[-1].lstrip()
            slots = self._index.starting(keys.fold(text[:2]))[1]
            if len(text) > 3 and slots and slots[0] > len(text):
                yield Span(cut - len(text), cut, _PART)
        if first := _CUT_START.search(line):
            yield Span(*first.span(), _PART)


def _times(line: str, place: int) -> Iterator[re.Match[str]]:
    """The dates, times and names of calls near a place. A number in one is not a value."""
    return _TIME.finditer(line, max(place - 10, 0), place + 10)


def _mask_around_gaps(lines: list[str]) -> None:
    """Where nbgate has cut a text in mid-line, half a value may be left on each side."""
    for place, line in enumerate(lines[1:-1], 1):
        if not (gap := _GAP.fullmatch(line)):
            continue
        before, after = lines[place - 1], lines[place + 1]
        if gap["characters"] or len(before) > LONG_LINE:
            last = _CELL_END.split(before)[-1]
            lines[place - 1] = before.removesuffix(last) + _PART
        if gap["characters"] or len(after) > LONG_LINE:
            lines[place + 1] = _PART + after.removeprefix(_CELL_END.split(after)[0])
