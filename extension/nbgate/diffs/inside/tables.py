"""Put the comparison of two tables into words and sample rows."""

from typing import Any

from nbgate.core.text import one_line
from nbgate.diffs.inside.cells import DECIMAL, MISSING, TEXT, TRUTH, WHOLE
from nbgate.diffs.inside.engine import DiffEngine, Rows, Sheet
from nbgate.diffs.inside.finding import DiffFinding, listed, many, named
from nbgate.diffs.inside.row_matching import RowMatch

SAMPLE_ROWS = 5
_MAX_COLUMNS = 30
_MAX_CELL = 80


def describe_table(sheet: Sheet, *, added: bool) -> DiffFinding:
    found = DiffFinding()
    found.say(f"{many(sheet.length, 'row')}, {many(len(sheet.names), 'column')}", loss=not added)
    _sample(found, "added" if added else "removed", sheet, range(sheet.length))
    return found


def describe_surplus(rows: Sheet, longer: int, *, added: bool) -> DiffFinding:
    """Describe two versions that differ only by rows that the longer one has."""
    found, how, shorter = DiffFinding(), "added" if added else "removed", longer - rows.length
    found.say(f"{many(rows.length, 'row')} {how}", loss=not added)
    found.say(_span(shorter, longer) if added else _span(longer, shorter))
    counts = (sum(map(MISSING.__contains__, column)) for column in rows.columns)
    if moved := [
        f"{named(name)} by {n:,}" for name, n in zip(rows.names, counts, strict=True) if n
    ]:
        found.say(f"{'More' if added else 'Fewer'} missing values: {listed(moved)}")
    _sample(found, how, rows, range(rows.length))
    return found


def compare_tables(old: Sheet, new: Sheet, engine: DiffEngine) -> DiffFinding:
    match, found = RowMatch(old, new, engine), DiffFinding()
    _rows(found, match)
    _columns(found, match)
    _values(found, match)
    if len(match.compared) < len(match.shared):
        found.note(f"{named(match.shared[0].name)} only numbers the rows, so it is not compared")
    paired = len(match.olds) > 0
    if match.key or not paired:
        _sample(found, "removed", old, match.removed)
    if paired:
        _edited_sample(found, match)
    if match.key or not paired:
        _sample(found, "added", new, match.added)
    return found


def _span(before: int, after: int) -> str:
    rows = many(after, "row")
    return f"{rows}, as before" if before == after else f"{before:,} → {rows}"


def _rows(found: DiffFinding, match: RowMatch) -> None:
    before, after = match.old.length, match.new.length
    removed, added = len(match.removed), len(match.added)
    span = _span(before, after)
    if not match.compared:
        found.say(span, loss=after < before)
        if match.old.names and match.new.names:
            found.note("The versions share no column, so their rows cannot be compared")
        return
    if match.key is None and match.edits:
        where = listed([named(name) for name in match.edits])
        found.say(f"{many(removed, 'row')} removed and {added:,} added, differing only in {where}")
    elif removed and added:
        fewer = f", so {removed - added:,} fewer" if removed > added else ""
        found.say(f"{many(removed, 'row')} removed and {added:,} added{fewer}", loss=True)
    elif removed or added:
        how = "removed" if removed else "added"
        found.say(f"{many(removed or added, 'row')} {how}", loss=bool(removed))
    found.say(span)
    if match.key:
        where = listed([f"{named(name)} ({count:,})" for name, count in match.edits.items()])
        found.say(f"{many(len(match.olds), 'row')} edited, in {where}")
        found.note(f"Rows are matched by {named(match.key.name)}")
    elif not removed and not added:
        whole = len(match.shared) == len(match.old.names) == len(match.new.names)
        found.say("No value changed" + ("" if whole else " in the columns that stay"))


def _columns(found: DiffFinding, match: RowMatch) -> None:
    old, new, shared = match.old.names, match.new.names, match.shared
    stay, come = {each.before for each in shared}, {each.after for each in shared}
    changes = {
        "dropped": [named(name) for i, name in enumerate(old) if i not in stay],
        "added": [named(name) for j, name in enumerate(new) if j not in come],
        "renamed": [
            f"{named(old[c.before])} → {named(c.name)}" for c in shared if old[c.before] != c.name
        ],
    }
    for how, names in changes.items():
        if names:
            found.say(f"{many(len(names), 'column')} {how}: {listed(names)}", loss=how == "dropped")
    if (places := [each.after for each in shared]) != sorted(places):
        found.say("The columns are in a new order")


def _values(found: DiffFinding, match: RowMatch) -> None:
    retyped, blanked = [], []
    more: list[str] = []
    fewer: list[str] = []
    rewritten = len(match.added) + len(match.olds) > 0
    for column in match.shared:
        name, (old, new) = named(column.name), column.values
        # A CSV column's type is only that of its values, so losing rows does not retype it.
        declared = old.kind not in (WHOLE, DECIMAL, TRUTH, TEXT)
        if old.kind != new.kind and old.kind and new.kind and (rewritten or declared):
            retyped.append(f"{name} ({old.kind} → {new.kind})")
        if old.missing != new.missing:
            moved = more if new.missing > old.missing else fewer
            moved.append(f"{name} {old.missing:,} → {new.missing:,}")
        if old.kind == TEXT and old.spelt and new.missing and not new.spelt:
            blanked.append(name)
    if retyped:
        found.say(f"{many(len(retyped), 'column')} retyped: {listed(retyped)}")
    if more:
        overwritten = len(match.removed) + len(match.olds) > 0
        found.say(f"More missing values: {listed(more)}", loss=overwritten)
    if fewer:
        found.say(f"Fewer missing values: {listed(fewer)}")
    if blanked:
        found.note(f"Words such as NA became empty cells in {listed(blanked)}")


def _sample(found: DiffFinding, kind: str, sheet: Sheet, rows: Rows) -> None:
    places = range(min(len(sheet.names), _MAX_COLUMNS))
    shown = [
        {"cells": [one_line(sheet.cell(int(row), place), _MAX_CELL) for place in places]}
        for row in rows[:SAMPLE_ROWS]
    ]
    if shown:
        names = [sheet.names[place] for place in places]
        _add(found, kind, f"{kind} row", shown, len(rows), names, len(sheet.names))


def _edited_sample(found: DiffFinding, match: RowMatch) -> None:
    """The key and the columns that changed come first, since the rest may be out of sight."""
    first = match.key or match.compared[0]
    columns = sorted(match.compared, key=lambda c: (c is not first, c.name not in match.edits))
    columns, shown = columns[:_MAX_COLUMNS], []
    for i, j in zip(match.olds[:SAMPLE_ROWS], match.news[:SAMPLE_ROWS], strict=True):
        cells = [one_line(match.new.cell(int(j), c.after), _MAX_CELL) for c in columns]
        was = [
            one_line(match.old.cell(int(i), c.before), _MAX_CELL)
            if c.values.old.codes[i] != c.values.new.codes[j]
            else None
            for c in columns
        ]
        shown.append({"cells": cells, "was": was})
    noun = "edited row" if match.key else "replaced row"
    names = [column.name for column in columns]
    _add(found, "edited", noun, shown, len(match.olds), names, len(match.compared))


def _add(
    found: DiffFinding, kind: str, noun: str, rows: list[Any], of: int, names: list[str], width: int
) -> None:
    caption = f"The first {len(rows)} of " if len(rows) < of else "The "
    caption += many(of, noun) if of > 1 else noun
    if len(names) < width:
        caption += f", in {len(names)} of {width:,} columns"
    columns = [one_line(name, _MAX_CELL) for name in names]
    found.samples.append({"kind": kind, "caption": caption, "columns": columns, "rows": rows})
