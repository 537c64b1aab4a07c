"""Mask the values in a diff's summaries, each by the name of its column."""

import re
from collections.abc import Callable

from nbgate.core.diff import MAX_CELL, MAX_FACT, ColumnChange, Diff, Sample

CellMask = Callable[[str, str], str]
"""From a column's name and a cell to what a model gets."""

_REMARK = re.compile(r"(All have (.+?) [=≤≥] )(.*)", re.DOTALL)


def masked_by_column(diff: Diff, mask: CellMask) -> Diff:
    """The sample rows, their remarks, the commonest changes and the ends of each histogram."""

    def fitted(column: str, cell: str) -> str:
        return cell and mask(column, cell)[:MAX_CELL]

    sections = (
        section.model_copy(
            update={
                "samples": tuple(_sample(each, fitted) for each in section.samples),
                "columns": tuple(_column(each, fitted) for each in section.columns),
            }
        )
        for section in diff.sections
    )
    return diff.model_copy(update={"sections": tuple(sections)})


def _sample(sample: Sample, mask: CellMask) -> Sample:
    def cells(row: tuple[str | None, ...]) -> tuple[str | None, ...]:
        pairs = zip(sample.columns, row, strict=False)
        return tuple(cell and mask(name, cell) for name, cell in pairs)

    def remark(text: str) -> str:
        said = _REMARK.fullmatch(text)
        return (said[1] + mask(said[2].strip("\"'`"), said[3]))[:MAX_FACT] if said else text

    rows = (
        row.model_copy(update={"cells": cells(row.cells), "was": cells(row.was)})
        for row in sample.rows
    )
    remarks = tuple(map(remark, sample.remarks))
    return sample.model_copy(update={"rows": tuple(rows), "remarks": remarks})


def _column(column: ColumnChange, mask: CellMask) -> ColumnChange:
    name, histogram = column.name, column.histogram
    changes = tuple(
        each.model_copy(update={"was": mask(name, each.was), "now": mask(name, each.now)})
        for each in column.changes
    )
    if histogram:
        ends = {"low": mask(name, histogram.low), "high": mask(name, histogram.high)}
        histogram = histogram.model_copy(update=ends)
    return column.model_copy(update={"changes": changes, "histogram": histogram})
