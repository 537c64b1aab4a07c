"""Judge the spans of a call's output by their column, and by the code that printed them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nbgate.masking import call_hints, keys
from nbgate.masking.flow import Flow, Kind
from nbgate.masking.printed_lines import PrintedLines
from nbgate.masking.printed_tables import INDEX, PrintedColumn, printed_columns
from nbgate.masking.spans import MASK
from nbgate.masking.value_index import Column, ValueIndex

LONG_LINE = 900

# A hunk's header, a percentile's label, and what counts in `describe()` and `info()`.
_LABEL = re.compile(
    r"^@@ [-+\d, ]+ @@|^\s*\d+(?:\.\d+)?%|\b(?:25|50|75)%|^\s*(?:count|unique|freq)(?: +[\d.]+)+"
    r"|^ *\d+(?= .* non-null )"
)
# The facts about a changed file, which never hold its content, and the commonest edits of a column.
_FACTS = re.compile(r"(?:# )?\S+: (?:modified|added|deleted)\. .*|#   .*The [\w ,]+ rows.*:\Z")
_EDITS = re.compile(r"#   (?:.+: )??(?P<column>[^:]+): .* → .*\(\d+\)(?:, …)?")
_EDIT_COUNT = re.compile(r"\(\d+\)(?=,|\Z)")
_EXTREME = re.compile(r"\b(?:min|max)\b")
_EXTREME_ROW = re.compile(r"\s*(?:min|max|top)  ")
_PERCENTILE = re.compile(r"\s*\d+%  ")
_COUNT_HEADER = re.compile(r"n|size|nunique|freq|(?:\w+_)?count(?:s|_\w+|\(.*)?")
_CELL_NUMBER = re.compile(r"(?<![\w.])(\d+)(?:\.(\d+))?(?![\w.])")
_NEARLY_ALL, _MOST, _FEW = 0.9, 0.6, 0.4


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
    printed: PrintedLines = field(default_factory=PrintedLines)
    """What the code that printed each line had to do with the private columns, if that is known."""
    computed: Mapping[str, Flow] = field(default_factory=dict)
    """The columns, in lower case, that calls have made from private ones."""
    has_all_totals: bool = False
    """Whether a number that is not among `totals` is no count."""


class SpanVerdict(NamedTuple):
    """What its column, or the code that printed it, says of a span of a line."""

    start: int
    end: int
    is_private: bool | None
    """Whether a short value or a word there is private. None leaves that to its line."""
    flow: Flow | None = None


class OutputJudge:
    """Gives the verdicts on the lines of one call's texts."""

    def __init__(self, index: ValueIndex, origin: Origin, columns: Collection[Column]) -> None:
        """`columns` are those that are to be masked."""
        self._index, self._origin, self._columns = index, origin, columns
        private = {keys.fold(column.name) for column in index.columns}
        self.public = origin.public - origin.computed.keys() - private
        self.may_count = call_hints.sums_up(origin.request) and not origin.has_all_totals

    def verdicts(self, lines: Sequence[str]) -> dict[int, list[SpanVerdict]]:
        verdicts: dict[int, list[SpanVerdict]] = defaultdict(list)
        origin = self._origin
        if not (origin.may_be_private and (origin.may_be_reshaped or self._index.has_short_values)):
            return verdicts
        # The first verdict on a span wins, so they are added in order of certainty.
        unsure: dict[int, list[SpanVerdict]] = defaultdict(list)
        for place, line in enumerate(lines):
            for label in self._labels(line):
                verdicts[place].append(SpanVerdict(*label.span(), is_private=False))
        for place, line in enumerate(lines if origin.printed else ()):
            for start, end, flow in origin.printed.spans(line):
                is_public = flow.kind is Kind.PUBLIC
                among = verdicts if is_public or flow.is_computed else unsure
                among[place].append(SpanVerdict(start, end, False if is_public else None, flow))
        for column in printed_columns(lines):
            made, is_private = self._flow_of(column.header), self._is_private(column, lines)
            for place, start, end in column.cells if made or is_private is not None else ():
                if made and self._is_of_rows(column.header, made, lines[place]):
                    verdicts[place].append(SpanVerdict(start, end, None, made))
                elif is_private is not None:
                    verdicts[place].append(SpanVerdict(start, end, is_private))
        for place, more in unsure.items():
            verdicts[place] += more
        return verdicts

    def _flow_of(self, header: str) -> Flow | None:
        """The flow of the cells under a header, if they may differ from the indexed values."""
        if (flow := self._origin.computed.get(header)) and flow.is_computed:
            return flow
        # A frame prints a number rounded, and the code may have rounded it too.
        names = (each.name for each in self._columns if keys.fold(each.name) == header)
        name = flow.column if flow else next(names, "")
        return Flow(Kind.NUMBERS, name) if name and self._origin.printed else None

    def _is_of_rows(self, header: str, column: Flow, line: str) -> bool:
        """Whether a table's line has a value in this column, as opposed to a total."""
        flows = [each.flow for each in self._origin.printed.spans(line)]
        if not flows:
            return not self._origin.printed and not self.may_count
        is_index = len(flows) > 1 and flows[0].column == column.column
        is_value = _EXTREME_ROW.match(line) or (
            header in self._origin.computed and _PERCENTILE.match(line)
        )
        return is_index or flows[-1].kind >= Kind.ROWS or bool(is_value)

    def _labels(self, line: str) -> Iterator[re.Match[str]]:
        """The spans that describe the data but hold none of it, such as a count."""
        is_short = len(line) <= LONG_LINE  # These patterns would be slow on a long line.
        if is_short and ":" in line and (facts := _FACTS.fullmatch(line)):
            yield facts
        if is_short and (edits := _EDITS.fullmatch(line)):
            is_public = edits["column"].lower() in self.public
            yield from [edits] if is_public else _EDIT_COUNT.finditer(line)
        if self._index.has_short_values:
            yield from _LABEL.finditer(line)

    def _is_private(self, column: PrintedColumn, lines: Sequence[str]) -> bool | None:
        """None if neither its header nor its numbers tell, so that each cell is judged alone."""
        header = column.header
        if any(keys.fold(each.name) == header for each in self._index.columns):
            return None
        if header == INDEX or header in self.public or _COUNT_HEADER.fullmatch(header):
            return False
        if not self._index.has_short_values:
            return None
        cells = (lines[line][start:end] for line, start, end in column.cells)
        found = (number.groups() for cell in cells for number in _CELL_NUMBER.finditer(cell))
        # 0 often fills a gap.
        numbers = {keys.plain_number(*number) for number in found} - {"0"}
        hits = sum(bool(self._index.tags_of(number)) for number in numbers)
        if header and hits and hits <= _FEW * len(numbers):
            # In a table that is turned on its side, the rows have the names.
            rows = "\n".join(lines[line] for line, _, _ in column.cells)
            return None if named_columns(self._index, rows) or _EXTREME.search(rows) else False
        if self.may_count:
            return None
        if header:
            return True if hits and hits >= _NEARLY_ALL * len(numbers) else None
        return True if hits > 1 and hits >= _MOST * len(numbers) else None


def named_columns(index: ValueIndex, text: str) -> set[Column]:
    folded = keys.fold(MASK.sub(" ", text))
    return {
        column
        for column in index.columns
        if re.search(rf"(?<!\w){re.escape(keys.fold(column.name))}(?!\w)", folded)
    }
