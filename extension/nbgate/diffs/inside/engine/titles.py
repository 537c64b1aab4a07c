"""Compare the lines above the header, which are no part of the table but can hold values."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

from nbgate.diffs.inside.finding import DiffFinding
from nbgate.tables.table import Table


def differ(old: Table, new: Table) -> bool:
    return _lines(old.title) != _lines(new.title)


def compare(found: DiffFinding, old: Table, new: Table, name: str) -> None:
    before, after = _lines(old.title), _lines(new.title)
    if before == after:
        return
    changes = [
        ("above the header", was, now)
        for how, a, b, c, d in SequenceMatcher(None, before, after).get_opcodes()
        if how != "equal"
        for was, now in zip_longest(before[a:b], after[c:d], fillvalue="")
    ]
    how = "changed" if before and after else "are gone" if before else "are new"
    found.say(f"The lines above the header {how}", loss=any(was for _, was, _ in changes))
    found.contrast("line", ("place", "cells"), changes, name)


def _lines(title: Sequence[str]) -> list[str]:
    """Without the padding that a spreadsheet adds."""
    lines = (line.strip(",;\t| ").replace("\t", ", ") for line in title)
    return [line for line in lines if line and not line.startswith("sep=")]
