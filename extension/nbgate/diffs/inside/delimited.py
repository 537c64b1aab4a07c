"""Compare two versions of a CSV or TSV file."""

import os
from contextlib import suppress

from nbgate.diffs.inside.engine import DiffEngine, PlainEngine, Sheet
from nbgate.diffs.inside.finding import DiffFinding, Unsure, many
from nbgate.diffs.inside.lines import PlainLines
from nbgate.diffs.inside.source import CsvSource, sheet_from
from nbgate.diffs.inside.tables import compare_tables, describe_surplus, describe_table

SMALL_BYTES = 1_000_000
"""Up to here, plain Python is done before pyarrow would have loaded."""

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}


def compare_delimited(
    before: str | None, after: str | None, small: int = SMALL_BYTES
) -> DiffFinding:
    first = CsvSource(before or after or "")
    sources = [first, CsvSource(after, first)] if before and after else [first]
    if len(sources) == 2:
        _check_alike(*sources)
    large = sum(os.path.getsize(source.layout.path) for source in sources) > small
    large = large and all(source.head for source in sources)
    if len(sources) == 2:
        found = (large and _by_lines(*sources)) or _by_values(sources, large=large)
        _tell_form(found, *sources)
    else:
        found = describe_table(_counted(first, large=large), added=before is None)
    if sources[-1].headless:
        found.note("Its first line holds numbers, so it counts as a row and not as a header")
    if title := sources[-1].title:
        found.note(f"Not counted: {many(len(title), 'line')} above the header")
    return found


def _by_lines(old: CsvSource, new: CsvSource) -> DiffFinding | None:
    """The fast path for the commonest change: lines were only removed, or only added."""
    if old.layout.delimiter != new.layout.delimiter or old.names != new.names:
        return None
    before, after = PlainLines(old), PlainLines(new)
    if surplus := before.beyond(after):
        return describe_surplus(*surplus, added=False)
    if surplus := after.beyond(before):
        return describe_surplus(*surplus, added=True)
    return None


def _by_values(sources: list[CsvSource], *, large: bool) -> DiffFinding:
    (old, new), engine = _read(sources, large=large)
    return compare_tables(old, new, engine)


def _counted(source: CsvSource, *, large: bool) -> Sheet:
    if large and (length := PlainLines(source).count()):
        first = source.head[not source.headless :]
        if all(len(row) == len(source.names) for row in first):
            return sheet_from(source.names, first)._replace(length=length)
    return _read([source], large=large)[0][0]


def _read(sources: list[CsvSource], *, large: bool) -> tuple[list[Sheet], DiffEngine]:
    comma = any(source.has_decimal_commas for source in sources)
    if large:
        # Without pyarrow it only takes longer.
        with suppress(ImportError):
            from nbgate.diffs.inside import columnar_csv

            if sheets := columnar_csv.read(sources):
                return sheets, columnar_csv.engine(comma)
    return [source.sheet() for source in sources], PlainEngine(comma)


def _check_alike(old: CsvSource, new: CsvSource) -> None:
    if not old.head or not new.head:
        return
    if old.headless != new.headless:
        raise Unsure("only one version seems to have a header")
    if old.headless and len(old.names) != len(new.names):
        raise Unsure("it has no header to tell which columns came or went")
    if old.headless or old.header == new.header:
        return
    if old.header in new.head or new.header in old.head:
        raise Unsure("one version's header is a row in the other")
    if old.title != new.title and not set(old.header) & set(new.header):
        raise Unsure("it is not clear which line is the header")


def _tell_form(found: DiffFinding, old: CsvSource, new: CsvSource) -> None:
    if old.title != new.title:
        how = "changed" if old.title and new.title else "are gone" if old.title else "are new"
        found.say(f"The lines above the header {how}")
    marks = [_DELIMITERS.get(s.layout.delimiter, "other marks") for s in (old, new)]
    if marks[0] != marks[1] and min(len(old.names), len(new.names)) > 1:
        found.say(f"Separated by {marks[1]}, no longer by {marks[0]}")
    if old.encoding != new.encoding and new.head:
        from nbgate.diffs.inside.texts import encoding_name

        found.note(f"Encoding: {encoding_name(old.encoding)} → {encoding_name(new.encoding)}")
