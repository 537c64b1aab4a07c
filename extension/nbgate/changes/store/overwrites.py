"""Tell a file that was overwritten from one that was edited, by sampling its earlier content."""

import os
from collections.abc import Iterable
from itertools import islice

from nbgate.changes.entries import Entry
from nbgate.changes.files.nofollow import reading
from nbgate.changes.store import deltas, layout
from nbgate.changes.store.contents import Contents

_MAX_FILES = 64
_SAMPLES = 8
_SAMPLE_BYTES = 32
_WINDOW = 2**15
"""A sample is looked for this far from where it was, counted from either end of the file."""


def mark(contents: Contents, made: Iterable[Entry]) -> None:
    """Call it before packing, while the earlier contents are plain and the new ones in place."""
    replaced = (e for e in made if e.loses_content and e.after and e.before and e.before.size)
    if any(_was_overwritten(contents, entry) for entry in islice(replaced, _MAX_FILES)):
        (contents.folder / layout.OVERWROTE).touch(0o600)


def _was_overwritten(contents: Contents, entry: Entry) -> bool:
    assert entry.before is not None
    if deltas.has(contents, entry) or not contents.has(entry.before):
        return False
    try:
        with (contents.folder / entry.before.digest).open("rb") as old, reading(entry.path) as new:
            return _surviving_samples(old.fileno(), new) < _SAMPLES / 2
    except OSError:
        return True


def _surviving_samples(old: int, new: int) -> int:
    size, found = os.fstat(old).st_size, 0
    growth = os.fstat(new).st_size - size
    for number in range(_SAMPLES):
        offset = size * number // _SAMPLES
        sample = os.pread(old, _SAMPLE_BYTES, offset)
        starts = {max(0, place - _WINDOW) for place in (offset, offset + growth)}
        found += any(sample in os.pread(new, 2 * _WINDOW, start) for start in starts)
    return found
