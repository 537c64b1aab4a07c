"""Tell when a text only gains or loses lines at its end."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nbgate.core import progress
from nbgate.core.diff import Fact, Tone
from nbgate.diffs.changed import Changed, shown
from nbgate.diffs.inside.finding import many
from nbgate.texts.binary import HEAD_BYTES, Binary, require_text
from nbgate.texts.diff import CUT, counted_diff
from nbgate.texts.splice import TextFile

_CHUNK = 2**20
_LINE_ENDS = (b"\n", b"\r", b"\n\0", b"\r\0")
"""The last two are those of UTF-16."""
_MAX_SHOWN = 2**20
_HUNK = re.compile(r"^@@ .* @@$", re.MULTILINE)
_LENGTHS = re.compile(rf"^({re.escape(CUT)})\. The file has .*$", re.MULTILINE)
"""Those would be the lengths of the end, and not of the file."""


def appends_lines(changed: Changed) -> bool:
    """Whether a text starts with all the lines that it had."""
    if changed.parts or not (changed.before and changed.after):
        return False
    with suppress(OSError, Binary):
        is_empty = not changed.before.stat().st_size
        known = changed.same[0][1] if changed.same and not changed.same[0][0] else 0
        return is_empty or (
            changed.comparer.has_text and _starts(changed.after, changed.before, known)
        )
    return False


def lines_at_end(changed: Changed, most: int) -> tuple[Fact, str] | None:
    """If a large text only gains or loses a few last lines: a fact, and a diff of up to `most`.

    The lines get no numbers, since finding those would take reading the whole.
    """
    old, new = changed.entry.before, changed.entry.after
    if not (changed.same and changed.before and changed.after and old and new):
        return None
    grows, count = new.size > old.size, abs(new.size - old.size)
    growing = changed if grows else replace(changed, before=changed.after, after=changed.before)
    if not (growing.after and 0 < count <= _MAX_SHOWN and appends_lines(growing)):
        return None
    with suppress(OSError, Binary), growing.after.open("rb") as file:
        file.seek(min(old.size, new.size) - 1)
        last, tail = file.read(1), file.read(count)
        if last == b"\n":
            require_text(tail)
            text = TextFile.decode(tail).text
            sides = ("", text) if grows else (text, "")
            diff, removed, added = counted_diff(shown(changed.name), *sides, most)
            fact = f"{many(removed or added, 'line')} {'added' if grows else 'removed'} at the end"
            tone = Tone.PLAIN if grows else Tone.LOSS
            diff = _LENGTHS.sub(r"\1.", _HUNK.sub("@@ at the end @@", diff, 1))
            return Fact(text=fact, tone=tone), diff
    return None


def _starts(longer: Path, start: Path, known: int) -> bool:
    """The first `known` bytes are alike. Raises `Binary`."""
    with start.open("rb") as old, longer.open("rb") as new:
        require_text(new.read(HEAD_BYTES))
        new.seek(old.seek(max(known - 2, 0)))
        last = b""
        while chunk := old.read(_CHUNK):
            progress.advance(len(chunk))
            if new.read(len(chunk)) != chunk:
                return False
            last = chunk
        return last.endswith(_LINE_ENDS) or new.read(2).startswith(_LINE_ENDS)
