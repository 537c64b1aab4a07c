"""A unified diff of bounded size."""

import re
from collections.abc import Iterable, Iterator

from nbgate.texts.alignment import Gap, gaps, shared_start
from nbgate.texts.encodings import printable
from nbgate.texts.reader import line_ends

MAX_LINES = 10_000
MAX_CHARACTERS = 1_000_000
MAX_LINE = 10_000

CUT = "\\ The diff is cut here"
"""Starts the line that stands in place of those that are left out."""
_CLIPPED = " characters cut]"
_CONTEXT = 3
_LEAD = 200
_LINE = re.compile(r"[^\r\n]*+(?:\r\n|\r|\n)|[^\r\n]+")
_MARKS = {"\r\n": "␍␊", "\r": "␍"}


def unified_diff(path: str, old: str | None, new: str | None, most: int = MAX_CHARACTERS) -> str:
    """The diff of two texts, where None is a missing file. Empty if they are equal.

    Carriage returns are shown as ␍, unless both sides end all their lines alike.
    """
    if old == new:
        return ""
    sides = _Sides(old or "", new or "", most)
    return _header(path, old, new) + sides.text(gaps(sides.old, sides.new))


def counted_diff(path: str, old: str | None, new: str | None, most: int) -> tuple[str, int, int]:
    """The diff, and the total numbers of removed and added lines, even if the diff is cut."""
    if old == new:
        return "", 0, 0
    sides = _Sides(old or "", new or "", most)
    found = list(gaps(sides.old, sides.new))
    removed = sum(gap.old_end - gap.old_start for gap in found)
    added = sum(gap.new_end - gap.new_start for gap in found)
    return _header(path, old, new) + sides.text(found), removed, added


def is_cut(diff: str) -> bool:
    """Whether a diff leaves out lines, or a part of a long one."""
    return f"\n{CUT}" in diff or _CLIPPED in diff


def _header(path: str, old: str | None, new: str | None) -> str:
    name = re.sub(r"[\0-\x1f]", lambda match: ascii(match[0])[1:-1], path.lstrip("/"))
    before = "/dev/null" if old is None else f"a/{name}"
    after = "/dev/null" if new is None else f"b/{name}"
    return printable(f"--- {before}\n+++ {after}\n")


def _lines(text: str) -> list[str]:
    # `splitlines` is much faster, but it also breaks at these.
    if any(letter in text for letter in "\v\f\x1c\x1d\x1e\x85\u2028\u2029"):
        return _LINE.findall(text)
    return text.splitlines(keepends=True)


def _hunks(found: Iterable[Gap]) -> Iterator[list[Gap]]:
    hunk: list[Gap] = []
    for gap in found:
        if hunk and gap.old_start - hunk[-1].old_end > 2 * _CONTEXT:
            yield hunk
            hunk = []
        hunk.append(gap)
        if len(hunk) > MAX_LINES:
            break
    if hunk:
        yield hunk


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


class _Sides:
    def __init__(self, old: str, new: str, most: int) -> None:
        self._most = most
        self.old: list[str] = _lines(old)
        self.new: list[str] = _lines(new)
        self._marks = _MARKS if len(line_ends(old) | line_ends(new)) > 1 else {}

    def text(self, found: Iterable[Gap]) -> str:
        text: list[str] = []
        size = 0
        for line in self._diff(found):
            size += len(line)
            if len(text) >= MAX_LINES or size > self._most:
                text.append(
                    f"{CUT}. The file has {len(self.old):,} lines before the "
                    f"change and {len(self.new):,} after it.\n"
                )
                break
            text.append(line)
        return printable("".join(text))

    def _diff(self, found: Iterable[Gap]) -> Iterator[str]:
        for hunk in _hunks(found):
            first, last = hunk[0], hunk[-1]
            lead = min(_CONTEXT, first.old_start)
            trail = min(_CONTEXT, len(self.old) - last.old_end)
            before = _range(first.old_start - lead, last.old_end + trail)
            yield f"@@ -{before} +{_range(first.new_start - lead, last.new_end + trail)} @@\n"
            position = first.old_start - lead
            for gap in hunk:
                yield from self._shown(" ", self.old[position : gap.old_start], [])
                yield from self._changed(gap)
                position = gap.old_end
            yield from self._shown(" ", self.old[position : position + trail], [])

    def _changed(self, gap: Gap) -> Iterator[str]:
        removed, added = (
            self.old[gap.old_start : gap.old_end],
            self.new[gap.new_start : gap.new_end],
        )
        # Removals alone must not fill the diff: what is written matters most.
        size = 0
        for count, line in enumerate(self._shown("-", removed, added)):
            size += len(line)
            if count >= MAX_LINES // 4 or size > self._most // 4:
                yield f"{CUT}: {len(removed) - count:,} more lines are removed.\n"
                break
            yield line
        yield from self._shown("+", added, removed)

    def _shown(self, sign: str, lines: list[str], others: list[str]) -> Iterator[str]:
        for index, line in enumerate(lines):
            body = line.rstrip("\r\n")
            end = line[len(body) :]
            if len(body) > MAX_LINE:
                body = _clipped(body, others[index] if index < len(others) else "")
            shown = f"{sign}{body}{self._marks.get(end, '')}\n"
            yield shown if end else f"{shown}\\ No newline at end of file\n"


def _clipped(line: str, counterpart: str) -> str:
    """The part of a very long line where it starts to differ from its counterpart."""
    start = max(0, shared_start(line, counterpart) - _LEAD)
    left = len(line) - start - MAX_LINE
    head = f"[… {start:,}{_CLIPPED}" if start else ""
    tail = f"[… {left:,}{_CLIPPED}" if left > 0 else ""
    return head + line[start : start + MAX_LINE] + tail
