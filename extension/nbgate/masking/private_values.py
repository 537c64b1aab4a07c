"""Replace the private values in a text by placeholders.

A value such as an email address is masked wherever it stands. One that could as well be an ordinary
word or a count is masked only where the text is likely to come from the private data.
"""

import hashlib
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nbgate.masking import keys, requests
from nbgate.masking.escapes import unescaped
from nbgate.masking.printed_tables import INDEX, PrintedColumn, printed_columns
from nbgate.masking.spans import MASK, Span, private_mask, replaced
from nbgate.masking.value_index import Column, ValueIndex
from nbgate.masking.value_parts import PartFinder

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
_ROW = re.compile(r"[,;\t]| \| ")
# Numbers that describe a table or a result, in the words of nbgate and of pandas.
_COUNT_BEFORE = re.compile(
    r"(?:(?:code|[Ll]ines?|[Ll]ength:|entries, 0 to|Lines \d+-\d+ of) |offset=|Lines \d+-|^\S+:)\Z"
)
_COUNT_AFTER = re.compile(
    r"(?:,\d{3})* (?:more )?(?:rows?|columns?|lines?|files?|bytes?|entries|non-null|to \d)\b"
)
_SHAPE = re.compile(r"\(\d+, ?\d*\)|[^\W\d_]*,? ?\d+")
# A hunk's header, a percentile's label, and what counts in `describe()` and `info()`.
_LABEL = re.compile(
    r"^@@ [-+\d, ]+ @@|^\s*\d+(?:\.\d+)?%|\b(?:25|50|75)%|^\s*(?:count|unique|freq)(?: +[\d.]+)+"
    r"|^ *\d+(?= .* non-null )"
)
# The facts about a changed file, which never hold its content, and the commonest edits of a column.
_FACTS = re.compile(r"(?:# )?\S+: (?:modified|added|deleted)\. .*|#   .*The [\w ,]+ rows.*:\Z")
_EDITS = re.compile(r"#   (?:.+: )??(?P<column>[^:]+): .* → .*\(\d+\)(?:, …)?")
_EDIT_COUNT = re.compile(r"\(\d+\)(?=,|\Z)")
_KEY_BEFORE = re.compile(r"[\"']([^\"']+)[\"']: ?\Z")
_EXTREME = re.compile(r"\b(?:min|max)\b")
_COUNT_HEADER = re.compile(r"n|size|nunique|freq|(?:\w+_)?count(?:s|_\w+|\(.*)?")
_LAST_FIELD = re.compile(r"(?<!\S)\d+(?=\s*\Z)")
_CELL_NUMBER = re.compile(r"(?<![\w.])(\d+)(?:\.(\d+))?(?![\w.])")
_NEARLY_ALL, _MOST, _FEW = 0.9, 0.6, 0.4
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
    public: frozenset[str] = frozenset()
    """The names, in lower case, of columns that are known not to be made from a private one."""
    may_be_reshaped: bool = True
    """Whether a program may have split, cut or renamed the data on its way."""
    only_counts: bool = False
    """Whether the number that ends each line is known to be a count."""
    has_all_totals: bool = False
    """Whether a number that is not among `totals` is no count."""


class _Verdict(NamedTuple):
    """What its column says of a stretch of a line that equals a short value or a word."""

    start: int
    end: int
    is_private: bool


class ValueMasker:
    """Masks the texts of one call."""

    def __init__(self, index: ValueIndex, salt: bytes, origin: Origin, *, asking: bool) -> None:
        """With `asking`, the values of `share = "ask"` columns are masked too."""
        self._index, self._salt, self._origin = index, salt, origin
        self._lines: dict[tuple[str, tuple[_Verdict, ...]], str] = {}
        self._verdicts: Sequence[_Verdict] = ()
        """Those for the line that is being searched."""
        self._heads: dict[str, tuple[int, tuple[int, ...]]] = {}
        self._requested = _named(index, origin.request)
        self._named = self._requested | _named(index, origin.output)
        self._public = origin.public - {keys.fold(column.name) for column in index.columns}
        self._picks_fields = requests.picks_fields(origin.request)
        self._may_count = requests.sums_up(origin.request) and not origin.has_all_totals
        self._columns = {column for column in index.columns if asking or not column.asks}
        names = " ".join((origin.request, *origin.public, *(c.name for c in index.columns)))
        known = set(re.findall(r"[^\W_]+", keys.fold(names)))
        self._parts = PartFinder(index, self._columns, self._requested, known)
        self.found: set[Column] = set()

    def text(self, text: str) -> str:
        if not len(self._index):
            return text
        lines = text.split("\n")
        verdicts = self._by_column(lines)
        lines = [self._line(line, tuple(verdicts.get(n, ()))) for n, line in enumerate(lines)]
        if self._origin.may_be_private and " left out …]" in text:
            _mask_around_gaps(lines)
        return "\n".join(lines)

    def cell(self, text: str) -> str:
        """For a cell of a column that may be a private one under another name."""
        return self._line(text, (_Verdict(0, len(text), is_private=True),))

    def _by_column(self, lines: Sequence[str]) -> dict[int, list[_Verdict]]:
        verdicts: dict[int, list[_Verdict]] = defaultdict(list)
        origin = self._origin
        if not (
            origin.may_be_private and (origin.may_be_reshaped or self._index.has_short_numbers)
        ):
            return verdicts
        for place, line in enumerate(lines):
            for label in self._labels(line):
                verdicts[place].append(_Verdict(*label.span(), is_private=False))
        for column in printed_columns(lines):
            if (is_private := self._is_private(column, lines)) is not None:
                for cell in column.cells:
                    verdicts[cell.line].append(_Verdict(cell.start, cell.end, is_private))
        return verdicts

    def _labels(self, line: str) -> Iterator[re.Match[str]]:
        """The stretches that describe the data, and are none of it."""
        is_short = len(line) <= _LONG_LINE  # These patterns would be slow on a long line.
        if is_short and (facts := _FACTS.fullmatch(line)):
            yield facts
        if is_short and (edits := _EDITS.fullmatch(line)):
            is_public = edits["column"].lower() in self._public
            yield from [edits] if is_public else _EDIT_COUNT.finditer(line)
        if self._index.has_short_numbers:
            yield from _LABEL.finditer(line)
            yield from _LAST_FIELD.finditer(line) if self._origin.only_counts else ()

    def _is_private(self, column: PrintedColumn, lines: Sequence[str]) -> bool | None:
        """None if neither its header nor its numbers tell, so that each cell is judged alone."""
        header = column.header
        if any(keys.fold(each.name) == header for each in self._index.columns):
            return None
        if header == INDEX or header in self._public or _COUNT_HEADER.fullmatch(header):
            return False
        if not self._index.has_short_numbers:
            return None
        cells = (lines[cell.line][cell.start : cell.end] for cell in column.cells)
        found = (number.groups() for cell in cells for number in _CELL_NUMBER.finditer(cell))
        # 0 often fills a gap.
        numbers = {keys.plain_number(*number) for number in found} - {"0"}
        hits = sum(bool(self._tags(number)) for number in numbers)
        if header and hits and hits <= _FEW * len(numbers):
            # In a table that is turned on its side, the rows have the names.
            rows = "\n".join(lines[cell.line] for cell in column.cells)
            return None if _named(self._index, rows) or _EXTREME.search(rows) else False
        if self._may_count:
            return None
        if header:
            return True if hits and hits >= _NEARLY_ALL * len(numbers) else None
        return True if hits > 1 and hits >= _MOST * len(numbers) else None

    def _verdict(self, start: int, end: int) -> bool | None:
        return next(
            (v.is_private for v in self._verdicts if v.start <= start and end <= v.end), None
        )

    def _line(self, line: str, verdicts: tuple[_Verdict, ...]) -> str:
        if (masked := self._lines.get((line, verdicts))) is None:
            self._verdicts = verdicts
            whole = list(self._spans(line))
            spans = whole + self._part_spans(line, whole)
            if plain := unescaped(line):
                text, places = plain
                self._verdicts = [
                    _Verdict(bisect_left(places, start), bisect_left(places, end), is_private)
                    for start, end, is_private in verdicts
                ]
                found = list(self._spans(text))
                whole += (Span(places[s.start], places[s.end], s.mask) for s in found)
                found += self._part_spans(text, found)
                spans += (Span(places[s.start], places[s.end], s.mask) for s in found)
            if self._origin.may_be_private and "…" in line:
                spans += self._fragments(line, whole)
            masked = self._lines[line, verdicts] = replaced(line, spans) if spans else line
        return masked

    def _spans(self, line: str) -> Iterator[Span]:
        folded, done = keys.fold(line), 0
        tokens = list(_TOKEN.finditer(folded))
        ends = {token.end() for token in tokens}
        for token in tokens:
            if token.start() >= done and (span := self._at(line, folded, token, ends)):
                done = span.end
                yield span

    def _part_spans(self, line: str, whole: list[Span]) -> list[Span]:
        """The parts of values that stand between the `whole` ones."""
        if not (self._origin.may_be_private and self._origin.may_be_reshaped):
            return []
        folded, spans = keys.fold(line), []
        # The whole values and the public cells, between which the search goes on.
        settled = [span[:2] for span in (*whole, *(v for v in self._verdicts if not v.is_private))]
        done = 0
        for first, last in (*sorted(settled), (len(line), len(line))):
            parts = self._parts.parts(line, folded, done, first) if first - done > 1 else ()
            for start, end, column in parts:
                self.found.add(column)
                mask = placeholder(self._salt, column.name, folded[start:end])
                spans.append(Span(start, end, mask))
            done = max(done, last)
        return spans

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
                end = self._parts.end_of_cut(line, folded, start, tags)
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
        return self._span(line, start, end, value, self._tags(value))

    def _tags(self, value: str) -> list[int]:
        head, slots = self._head(value[:2])
        return self._index.tags(keys.key_of(head, len(value), value)) if len(value) in slots else []

    def _span(self, line: str, start: int, end: int, value: str, tags: list[int]) -> Span | None:
        for tag in tags:
            column = self._index.column(tag)
            if column in self._columns and self._counts(line, start, end, column, tag):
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
            if (verdict := self._verdict(start, end)) is not None:
                return verdict
            if (key := _KEY_BEFORE.search(line[:start][-200:])) and key[1].lower() in self._public:
                return False
            is_row = _ROW.search(line) and not _SHAPE.fullmatch(line)
            is_small_word = text.isalpha() and text.islower() and not tag & keys.IS_LOWER
            is_shown = column in self._named or is_row or self._picks_fields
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
