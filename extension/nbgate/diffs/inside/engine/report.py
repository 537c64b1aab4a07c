"""Put the comparison of two tables into facts, summaries of columns, and sample rows."""

from dataclasses import dataclass

import numpy as np

from nbgate.diffs.inside.engine import categories, spellings, titles
from nbgate.diffs.inside.engine.columns import ColumnPair
from nbgate.diffs.inside.engine.comparison import Comparison
from nbgate.diffs.inside.engine.edits import ColumnEdits
from nbgate.diffs.inside.engine.removed import traits_of
from nbgate.diffs.inside.engine.rows import Listing
from nbgate.diffs.inside.engine.storage import Selection, spread
from nbgate.diffs.inside.engine.version import Column, Version, shapes_of
from nbgate.diffs.inside.finding import (
    NO_CHANGE,
    DiffFinding,
    caption,
    cell,
    listed,
    many,
    named,
    shortened_row,
)
from nbgate.tables.columnar import UNNAMED_INDEX, RangeIndex, with_index
from nbgate.tables.table import Table

SAMPLE_ROWS = 5
MAX_COLUMNS = 30
"""Of a sample, and of the columns whose edits are summed up."""

_MAX_CHANGES = 3
_MAX_PATTERNS = 8
_CELL_BYTES = 8
_SAMPLE = 1_000
_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}


@dataclass(frozen=True)
class TablePair:
    """The two versions of one table in a file. One is None if the table comes or goes."""

    name: str
    """Empty if the file is just this table."""
    old: Table | None
    new: Table | None
    is_excerpt: bool = False
    """Whether they hold only cells that are known to differ, so that their rows mean nothing."""
    moves_edited_rows: bool = False
    """Whether an edit can put a row elsewhere, as in a database, so that this is no new order."""
    is_counted: bool = False
    """Whether they hold only rows that change, all in one way, and those are counted elsewhere."""

    def compare(self) -> Comparison:
        old, new = self.old or Table([], list), self.new or Table([], list)
        earlier = Version(_indexed(old, new))
        return Comparison(earlier, Version(_indexed(new, old), earlier))


def _indexed(table: Table, other: Table) -> Table:
    """Once rows are dropped, pandas stores as a column the index that it only implied before."""
    if table.has_default_index and UNNAMED_INDEX in other.names:
        return with_index(table, RangeIndex(UNNAMED_INDEX, range(2**62)))
    return table


def describe(pair: TablePair, number: int) -> DiffFinding:
    """`number` is the table's place in its file, by which a card asks for more rows."""
    found, comparison = DiffFinding(), pair.compare()
    old, new, remarks = comparison.old, comparison.new, []
    shared, match = comparison.shared, comparison.match
    spelling_losses = {c: loss for c in shared if (loss := spellings.loss_in(c, match))}
    if pair.is_counted:
        _edits(found, comparison, pair.name)
    elif pair.old is None or pair.new is None:
        only = new if pair.old is None else old
        size = f"{many(only.length, 'row')}, {many(len(only.columns), 'column')}"
        found.say(size, loss=pair.new is None, adds=pair.old is None)
    elif pair.is_excerpt:
        _edits(found, comparison, pair.name)
    else:
        is_intact = not (
            spelling_losses or comparison.swapped or titles.differ(old.table, new.table)
        )
        remarks = _rows(found, comparison, pair, is_intact=is_intact)
        _edits(found, comparison, pair.name)
        _spellings(found, comparison, pair.name, spelling_losses)
        _columns(found, comparison)
        for column in shared:
            categories.compare(found, column, pair.name)
        titles.compare(found, old.table, new.table, pair.name)
        _missing(found, comparison)
        _form(found, old.table, new.table)
    _reading(found, (new if pair.new else old).table)
    cells = len(match.removed) * len(old.columns) + len(match.olds) * len(comparison.dropped)
    found.lost += _CELL_BYTES * cells
    for kind in ("removed", "edited", "added") if comparison.shared or not len(match.olds) else ():
        if listing := Listing(comparison, kind):
            noun = f"{kind} {'cell' if pair.is_excerpt else 'row'}"
            sample = _sample(listing, noun) | {"kind": kind, "table": named(pair.name)}
            found.samples.append(
                sample | {"number": number, "remarks": remarks if kind == "removed" else []}
            )
    return found


def _rows(
    found: DiffFinding, comparison: Comparison, pair: TablePair, *, is_intact: bool
) -> list[str]:
    """Returns remarks on the removed rows that hold values, and so are only for the person.

    `is_intact` is false if values change in a way that edits no row.
    """
    match, before, after = comparison.match, comparison.old.length, comparison.new.length
    span = (
        f"{many(after, 'row')}, as before"
        if before == after
        else f"{before:,} → {many(after, 'row')}"
    )
    if not comparison.shared and comparison.old.columns and comparison.new.columns:
        found.say(span, loss=after < before)
        found.not_compared("its rows, since the versions share no column")
        return []
    removed, added = len(match.removed), len(match.added)
    if removed and added:
        fewer = f", so {removed - added:,} fewer" if removed > added else ""
        found.say(f"{many(removed, 'row')} removed and {added:,} added{fewer}", loss=True)
    elif removed or added:
        found.say(
            f"{many(removed or added, 'row')} {'removed' if removed else 'added'}",
            loss=bool(removed),
            adds=not removed and (pair.moves_edited_rows or _are_appended(comparison)),
        )
    found.say(span, keeps=True)
    traits = traits_of(comparison)
    if traits:
        found.say(f"Of the removed rows, {', and '.join(trait.fact for trait in traits)}")
    if is_intact and not (removed or added or comparison.edits):
        stay = " in the columns that stay" if comparison.dropped or comparison.gained else ""
        found.say(NO_CHANGE + stay, keeps=True)
    if comparison.counted:
        where = listed([f"{named(e.column.name)} ({e.count:,})" for e in comparison.counted])
        found.say(f"{many(len(comparison.edited), 'row')} edited, in {where}")
    # A key that was rewritten throughout matched no row: the other columns did.
    rewritten = (e.column for e in comparison.edits if e.count == len(comparison.match.olds))
    if comparison.key and comparison.edits and not set(comparison.key) & set(rewritten):
        found.note(f"Rows are matched by {listed([named(c.name) for c in comparison.key])}")
    if comparison.is_reordered(with_edited=not pair.moves_edited_rows):
        found.say("The rows are in a new order")
    return [trait.remark for trait in traits if trait.remark]


def _are_appended(comparison: Comparison) -> bool:
    return bool(comparison.match.added.min() >= comparison.old.length)


def _edits(found: DiffFinding, comparison: Comparison, table: str) -> None:
    found.alters |= bool(comparison.edits)
    ranked = sorted(comparison.edits, key=lambda edits: -edits.count)
    for place, edits in enumerate(ranked[:MAX_COLUMNS]):
        if edits.pattern and (place < _MAX_PATTERNS or edits.loses):
            text = f"{named(edits.column.name)}: {edits.pattern}, in {many(edits.count, 'cell')}"
            found.say(text, loss=edits.loses)
        found.lost += _CELL_BYTES * edits.count if edits.loses else 0
        _summarise(found, edits, table, edits.pattern)
    if rest := ranked[MAX_COLUMNS:]:
        found.not_compared(f"how the cells of {many(len(rest), 'more column')} were edited")


def _spellings(
    found: DiffFinding, comparison: Comparison, table: str, losses: dict[ColumnPair, str]
) -> None:
    respelt = []
    for column in comparison.shared:
        if len(places := comparison.match.differences[column].respelt):
            if loss := losses.get(column):
                found.say(f"{named(column.name)}: {loss}", loss=True)
                found.lost += _CELL_BYTES * len(places)
            else:
                respelt.append(f"{named(column.name)} ({many(len(places), 'cell')})")
            if len(found.columns) < MAX_COLUMNS:
                some = ColumnEdits(column, comparison.match.olds, comparison.match.news, places)
                pattern = loss or "same values, written in another way"
                _summarise(found, some, table, pattern, plot=False)
    if respelt:
        found.say(f"Same values, written in another way: {listed(respelt)}", keeps=True)


def _summarise(
    found: DiffFinding, edits: ColumnEdits, table: str, pattern: str, *, plot: bool = True
) -> None:
    changes = [
        {"was": cell(each.was or ""), "now": cell(each.now or ""), "count": each.count}
        for each in edits.changes[:_MAX_CHANGES]
    ]
    found.columns.append(
        {
            "table": named(table),
            "name": cell(edits.column.name),
            "cells": edits.count,
            "pattern": pattern,
            "changes": changes,
            "histogram": edits.histogram() if plot else None,
        }
    )
    edits.release()


def _columns(found: DiffFinding, comparison: Comparison) -> None:
    shared = comparison.shared
    changes = {
        "dropped": [named(column.name) for column in comparison.dropped],
        "added": [named(column.name) for column in comparison.gained],
        "renamed": [
            _both_names(c) for c in shared if c.old.name != c.name and c not in comparison.swapped
        ],
        "swapped names": list(map(_both_names, comparison.swapped)),
        "retyped": [
            f"{named(column.name)} ({kinds[0]} → {kinds[1]})"
            for column in shared
            if (kinds := _new_type(column, comparison))
        ],
    }
    is_text = all(column.old.is_spelt and column.new.is_spelt for column in shared)
    for how, names in changes.items():
        if names:
            text = f"{many(len(names), 'column')} {how}: {listed(names)}"
            # A text file has no types, so there a new one is only a new spelling.
            keeps = is_text and how == "retyped"
            found.say(text, loss=how == "dropped", adds=how == "added", keeps=keeps)
    if zoned := [named(column.name) for column in shared if _loses_zone(column, comparison)]:
        found.say(f"Time zone lost: {listed(zoned)}", loss=True)
    if (places := [column.new.place for column in shared]) != sorted(places):
        found.say("The columns are in a new order")


def _both_names(column: ColumnPair) -> str:
    return f"{named(column.old.name)} → {named(column.name)}"


def _loses_zone(column: ColumnPair, comparison: Comparison) -> bool:
    old, new = column.old, column.new
    if old.is_spelt and not len(comparison.match.differences[column].edited):
        return False
    return old.is_zoned and new.scale == "time" and not new.is_zoned


def _new_type(column: ColumnPair, comparison: Comparison) -> tuple[str, str] | None:
    old, new, match = column.old, column.new, comparison.match
    if old.is_spelt and new.is_spelt:
        # Such a column's type is only that of its values, so losing rows does not retype it.
        differences = match.differences[column]
        places = np.concatenate([differences.edited, differences.respelt])
        places = places[spread(len(places), _SAMPLE)]
        olds, news = match.olds.rows[places], match.news.rows[places]
        if not len(places) or _likely_kind(old, Selection(olds)) == _likely_kind(
            new, Selection(news)
        ):
            return None
    elif bool(old.declared) != bool(new.declared):
        return None
    kinds = old.kind(), new.kind()
    return kinds if all(kinds) and kinds[0] != kinds[1] else None


def _likely_kind(column: Column, rows: Selection) -> str:
    shape = shapes_of([column.at(rows)])[0] | column.version.early_shapes[column.place]
    return column.kind(shape)


def _missing(found: DiffFinding, comparison: Comparison) -> None:
    match = comparison.match
    removed, added = Selection(match.removed), Selection(match.added)
    more: list[str] = []
    fewer: list[str] = []
    for column in comparison.shared:
        old, new = column.old, column.new
        if (
            len(match.differences[column].edited)
            or (len(removed) and old.missing(old.at(removed)).any())
            or (len(added) and new.missing(new.at(added)).any())
        ):
            before, after = old.count_missing(), new.count_missing()
            if before != after:
                (more if after > before else fewer).append(
                    f"{named(column.name)} {before:,} → {after:,}"
                )
    if more:
        found.say(f"More missing values: {listed(more)}", keeps=True)
    if fewer:
        found.say(f"Fewer missing values: {listed(fewer)}", keeps=True)


def _form(found: DiffFinding, old: Table, new: Table) -> None:
    if old.empty_rows != new.empty_rows:
        found.say(f"Empty rows, which are not counted: {old.empty_rows:,} → {new.empty_rows:,}")
    if not (old.encoding and new.encoding and new.names):
        return
    if old.delimiter != new.delimiter and min(len(old.names), len(new.names)) > 1:
        marks = [_DELIMITERS.get(table.delimiter or "", "other marks") for table in (old, new)]
        found.say(f"Separated by {marks[1]}, no longer by {marks[0]}")
    if old.encoding != new.encoding:
        found.note(f"Encoding: {old.encoding} → {new.encoding}")


def _reading(found: DiffFinding, table: Table) -> None:
    if not table.has_header and table.names:
        found.note("Its first row counts as a row, and not as a header")
    if table.title:
        found.note(f"Not counted: {many(len(table.title), 'line')} above the header")
    for note in table.notes:
        found.note(f"Read so: {note}")


def _sample(listing: Listing, noun: str) -> dict[str, object]:
    rows = list(map(shortened_row, listing.rows(0, SAMPLE_ROWS, MAX_COLUMNS)))
    total, width = len(listing), len(listing.columns)
    text = caption(len(rows), total, noun)
    if width > MAX_COLUMNS:
        text += f", in {MAX_COLUMNS} of {width:,} columns"
    columns = list(map(cell, listing.columns[:MAX_COLUMNS]))
    return {"caption": text, "columns": columns, "rows": rows, "total": total}
