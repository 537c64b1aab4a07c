"""Find what the removed rows have in common, where that is plain."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbgate.diffs.inside.engine.comparison import Comparison
from nbgate.diffs.inside.engine.matching import add_mixed
from nbgate.diffs.inside.engine.storage import Mask, Selection, as_mask
from nbgate.diffs.inside.engine.version import Column
from nbgate.diffs.inside.finding import listed, named

_MAX_COLUMNS = 100
_MAX_TOLD = 2
_CHANCE = 1e-3
"""A trait is told only if random rows would share it less often than this."""
_MIN_CHOICES = 20
_GLANCE = 500


@dataclass(frozen=True)
class Trait:
    """Something that holds for all the removed rows."""

    fact: str
    """With no value of the table in it."""
    remark: str = ""
    """With the value, for the person."""
    others: int = 0
    """For how many of the rows that stay it holds too."""
    missing_in: str = ""
    """The column's name, if the trait is a missing value."""


def traits_of(comparison: Comparison) -> list[Trait]:
    """The most telling first."""
    match = comparison.match
    removed, kept = Selection(match.removed), match.olds
    if len(removed) < 2 or not len(kept):
        return []
    if match.is_repeated[removed.rows].all() and _repeat_kept_rows(comparison):
        return [Trait("each repeats a row that stays")]
    columns = comparison.old.columns[:_MAX_COLUMNS]
    found = [trait for column in columns for trait in _of_column(column, removed, kept)]
    found = [trait for trait in found if _is_telling(trait, len(removed), len(kept))]
    if not any(trait.others == 0 for trait in found):
        found += filter(
            lambda t: _is_telling(t, len(removed), len(kept)), _gaps(columns, removed, kept)
        )
    found.sort(key=lambda trait: trait.others)
    found = [trait for trait in found if trait.others == found[0].others]
    if len(empty := [trait.missing_in for trait in found if trait.missing_in]) > 1:
        together = Trait(f"all have {listed(empty)} missing", others=found[0].others)
        found = [together, *(trait for trait in found if not trait.missing_in)]
    found = found[:_MAX_TOLD]
    first, last = removed.rows[[0, -1]]
    if last - first == len(removed) - 1 and (first == 0 or last == comparison.old.length - 1):
        found.append(Trait(f"they are the {'first' if first == 0 else 'last'} rows"))
    return found


def _is_telling(trait: Trait, removed: int, kept: int) -> bool:
    share = (removed + trait.others) / (removed + kept)
    if trait.others == 0:
        # In a tiny table, any choice of rows has something in common.
        return math.comb(removed + kept, min(removed, kept, 2)) > _MIN_CHOICES
    return share <= 0.5 and share**removed < _CHANCE


def _repeat_kept_rows(comparison: Comparison) -> bool:
    pairs, match = comparison.shared, comparison.match
    if comparison.key or comparison.dropped:
        return False
    every, rows = np.arange(comparison.old.length), np.zeros(comparison.old.length, np.uint64)
    for pair in pairs:
        add_mixed(rows, pair.codes(pair.old, every, loose=False), pair.old.place)
    return bool(np.isin(rows[match.removed], rows[match.olds.rows]).all())


def _of_column(column: Column, removed: Selection, kept: Selection) -> Iterator[Trait]:
    name, values = named(column.name), column.at(removed)
    missing = column.missing(values)
    if missing.all():
        count = int(column.missing(column.at(kept)).sum())
        yield Trait(f"all have {name} missing", others=count, missing_in=name)
    elif not missing.any() and as_mask(pc.equal(values, values[0])).all():
        count = int(as_mask(pc.equal(column.at(kept), values[0])).sum())
        value = named(column.cells(removed.rows[:1])[0])
        yield Trait(f"all have the same {name}", f"All have {name} = {value}", count)
    elif column.scale and not missing.any():
        yield from _range(column, values, removed, kept)


def _range(
    column: Column, values: pa.ChunkedArray, removed: Selection, kept: Selection
) -> Iterator[Trait]:
    """Whether a threshold parts the removed rows from the rest. The first rows can rule it out."""
    for most in (_GLANCE, None):
        gone = column.numbers(values[:most])
        stay = column.numbers(column.at(Selection(kept.rows[:most]) if most else kept))
        stay = stay[~np.isnan(stay)]
        if np.isnan(gone).any() or not len(stay):
            return
        is_low = gone.max() < stay.min()
        if not (is_low or gone.min() > stay.max()):
            return
    words = ("earliest", "latest") if column.scale == "time" else ("lowest", "highest")
    edge = np.argmax(gone) if is_low else np.argmin(gone)
    name, value = named(column.name), named(column.cells(removed.rows[[edge]])[0])
    remark = f"All have {name} {'≤' if is_low else '≥'} {value}"
    yield Trait(f"they have the {words[not is_low]} {name}", remark)


def _gaps(columns: list[Column], removed: Selection, kept: Selection) -> Iterator[Trait]:
    def incomplete(rows: Selection) -> Mask:
        mask = np.zeros(len(rows), bool)
        for column in columns:
            mask |= column.missing(column.at(rows))
        return mask

    if incomplete(removed).all():
        yield Trait("each has a missing value", others=int(incomplete(kept).sum()))
