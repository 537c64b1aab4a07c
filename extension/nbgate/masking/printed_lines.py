"""Tell where each span of a program's output came from, by the code that printed it."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nbgate.masking.flow import PUBLIC, TOTAL, Flow, Kind, LineFlow, Template, joined

_SERIES = re.compile(r"\bdtype: \S+$", re.MULTILINE)
_FOOTER = re.compile(r"(?:Name|Length|Freq|dtype): [^\[]*|\[[\d,]+ rows?[, ].*")
# The rows of `describe()` that hold no value.
_TOTALS = re.compile(r"\s*(?:count|mean|std|unique|freq)  ")
_FIRST_CELL = re.compile(r"\s*\S.*?  |")
_ALL_BUT_LAST_CELL = re.compile(r".*\S  |.*")
_ENTRY_VALUE = re.compile(r"(?<=: )(?:np\.\w+\()?[\d.]+(?=[,})])")
_LONG_LINE = 200
_UNKNOWN = LineFlow(TOTAL)
"""For text whose source line is unknown, so that only its values decide."""


class Printed(NamedTuple):
    """Text that one line of code printed, or a table that it displayed."""

    source: LineFlow | None
    text: str
    is_table: bool = False


class FlowSpan(NamedTuple):
    """A span of a line of output, and what it has to do with the private columns."""

    start: int
    end: int
    flow: Flow


class _Line(NamedTuple):
    values: Flow
    key: Flow = PUBLIC
    index_cells: re.Pattern[str] | None = None
    """Matches the start of the line, where the index is."""
    template: Template = ()
    last_cell: Flow | None = None
    """The flow of the line's last cell, if that is known better than `values`."""


class PrintedLines:
    """The lines of one call's output, looked up by their text in any field of the result."""

    def __init__(self, pieces: Iterable[Printed] = ()) -> None:
        self._lines: dict[str, _Line] = {}
        start, start_flow = "", PUBLIC
        for source, text, is_table in pieces:
            flow, template = source or _UNKNOWN
            *whole, rest = (f"{text}\n" if is_table else text).split("\n")
            layout = _layout(flow, text, is_table)
            # A field with several lines could fit the template by chance.
            template = template if all(_fields(part, template) for part in whole if part) else ()
            for part in whole:
                line = _Line(joined(start_flow, flow).flat) if start else layout
                self._add(start + part, line if start else line._replace(template=template))
                start, start_flow = "", PUBLIC
            if rest:
                start, start_flow = start + rest, joined(start_flow, flow)
        self._add(start, _Line(start_flow.flat))
        self._has_any = any(self._lines)
        self._long = [(text, line) for text, line in self._lines.items() if len(text) > _LONG_LINE]

    def __bool__(self) -> bool:
        return self._has_any

    def _add(self, text: str, line: _Line) -> None:
        if (other := self._lines.get(text)) and other != line:
            line = _Line(joined(line.values, line.key, other.values, other.key))
        self._lines[text] = line

    def spans(self, text: str) -> Iterator[FlowSpan]:
        """An earlier span wins where two overlap. A line that is not known has none."""
        line = self._lines.get(text)
        if line is None and len(text) > _LONG_LINE:  # It may have been cut.
            line = next((each for whole, each in self._long if text in whole), None)
        if line is None or _FOOTER.fullmatch(text):
            return
        values, index, cells, template, last_cell = line
        if not cells and (fields := _fields(text, template)):
            yield from fields
            edges = [0, *(edge for each in fields for edge in each[:2]), len(text)]
            fixed = zip(edges[::2], edges[1::2], strict=True)
            yield from (FlowSpan(start, end, PUBLIC) for start, end in fixed if start < end)
            return
        end = found.end() if cells and (found := cells.match(text)) else 0
        if end == len(text):  # A dictionary, or a list of pairs.
            yield from (FlowSpan(*each.span(), values) for each in _ENTRY_VALUE.finditer(text))
            index = joined(index, values)
        if end:
            yield FlowSpan(0, end, index)
        if _TOTALS.match(text):
            values = values.to(min(values.kind, Kind.TOTAL))
        last = max(text.rfind("  "), end) if last_cell else len(text)
        yield FlowSpan(end, last, values)
        if last_cell:
            yield FlowSpan(last, len(text), last_cell)


def _fields(text: str, template: Template) -> list[FlowSpan]:
    """Where each field stands. Empty unless the fixed text fits in just one way."""
    fixed = [part for part in template if isinstance(part, str)]
    flows = [part for part in template if not isinstance(part, str)]
    # Such text could be inside a number or a date that is made of two fields.
    if not flows or any(part in "-./:," for part in fixed[1:-1]):
        return []
    first, *inner, last = fixed[0].lstrip("\n"), *fixed[1:-1], fixed[-1].rstrip("\n")
    low, high = len(first), len(text) - len(last)
    if low > high or not (text.startswith(first) and text.endswith(last)):
        return []
    starts, ends, from_right = [low], [], [high]
    for part in inner:
        ends.append(text.find(part, starts[-1], high))
        starts.append(ends[-1] + len(part))
    for part in reversed(inner):
        from_right.insert(0, text.rfind(part, low, from_right[0]))
    if -1 in ends or [*ends, high] != from_right:
        return []
    return list(map(FlowSpan, starts, from_right, flows))


def _layout(flow: Flow, text: str, is_table: bool) -> _Line:
    values = flow._replace(key=None)
    first, second, *_ = (*text.split("\n", 2), "")
    if is_table and flow.key not in (None, PUBLIC):
        # Further levels of the index are known by their headers.
        last_cell = values if values == PUBLIC else None
        return _Line(joined(values, TOTAL), flow.key or TOTAL, _FIRST_CELL, last_cell=last_cell)
    if is_table:
        return _Line(values, flow.key or TOTAL, _FIRST_CELL)
    if flow.key not in (None, PUBLIC) or (flow.key and _SERIES.search(text)):
        # pandas puts the names of a frame's index on a line of their own, below the header.
        is_frame = first.startswith(" ") and len(first) == len(second) and second.endswith(" ")
        names = re.compile(rf".{{0,{len(second.rstrip())}}}.*?(?:  |\Z)")
        return _Line(values, flow.key or TOTAL, names if is_frame else _ALL_BUT_LAST_CELL)
    if _SERIES.search(text):
        has_name = "  " not in first
        return _Line(values, TOTAL if has_name else PUBLIC, _FIRST_CELL)
    return _Line(values)
