"""The part of a large table in which two versions of a database can differ."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from nbgate.tables.table import Table

Spans = tuple[tuple[int, int], ...]
"""Ranges of bytes in order, each from its start to its end."""
Integers = NDArray[np.int64]

MAX_SHARE = 0.05
"""An excerpt has at most this share of a table's rows. Past it, the whole is compared."""

_CHUNK = 2**20


@dataclass(frozen=True)
class Excerpt:
    """Some rows of one version. All the others are the same in both, and in the same order."""

    table: Table
    places: Integers
    """Where in the whole table each of its rows is."""
    total: int
    """How many rows the whole table has."""


def places_of(counts: Integers, chosen: NDArray[np.bool_]) -> Integers:
    """The positions of the rows in the `chosen` pages. `counts` has each page's row count."""
    starts, taken = (np.cumsum(counts) - counts)[chosen], counts[chosen]
    places: Integers = np.repeat(starts - (np.cumsum(taken) - taken), taken)
    return places + np.arange(len(places))


def runs_of(chosen: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """The first and last index of each run of true values."""
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).tolist()
    return [(start, end - 1) for start, end in zip(edges[::2], edges[1::2], strict=True)]


@cache
def differing_pages(one: str, other: str, size: int, same: Spans = ()) -> frozenset[int]:
    """The pages of `one`, counted from 0, that `other` does not have as they are.

    The bytes in `same` are known to be alike, and are not read. They start and end with a page.
    """
    found = set()
    with open(one, "rb") as old, open(other, "rb") as new:
        for start, end in _between(same, old.seek(0, 2)):
            for offset in range(start, end, _CHUNK):
                new.seek(old.seek(offset))
                chunk = old.read(min(_CHUNK, end - offset))
                if chunk != (twin := new.read(len(chunk))):
                    found |= {
                        (offset + at) // size
                        for at in range(0, len(chunk), size)
                        if chunk[at : at + size] != twin[at : at + size]
                    }
    return frozenset(found)


def _between(spans: Sequence[tuple[int, int]], size: int) -> Iterator[tuple[int, int]]:
    offset = 0
    for start, end in (*spans, (size, size)):
        yield offset, start
        offset = end
