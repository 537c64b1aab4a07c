"""Edit JSON with comments and trailing commas, and leave all other text as it is."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

Key = str | int

# A string or a comment that is never closed matches too, or each would be searched to the end.
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"({_STRING}|/\*(?!.*?\*/).*)|//[^\r\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"({_STRING}|[\[{{]\s*,)|,(?=\s*[\]}}])")
_GAP = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    """A property of an object, or an item of an array, by its offsets in the text."""

    key: Key
    start: int
    value: int
    end: int


class JsonDocument:
    """A `documents.Document`. Raises `ValueError` if the text is not valid."""

    def __init__(self, text: str) -> None:
        self._take(text if text.strip() else "{}\n")
        indented = re.search(r'^([ \t]+)"', self._plain, re.MULTILINE)
        self._step = indented[1] if indented else "  "

    def set(self, path: tuple[Key, ...], value: object) -> None:
        opening = self._find(path[:-1])
        members = list(self._members(opening))
        if old := {member.key: member for member in members}.get(path[-1]):
            self._splice(old.value, old.end, self._dumped(value, self._indent(old.start)))
            return
        indent = self._indent(members[-1].start) if members else self._indent(opening) + self._step
        name = f"{json.dumps(path[-1])}: " if isinstance(path[-1], str) else ""
        new, closing = name + self._dumped(value, indent), self._end(opening) - 1
        # After any comment that follows the last member.
        place = len(self.text[:closing].rstrip())
        is_one_line = "\n" not in self.text[place:closing]
        if not members:
            new = f"\n{indent}{new}" + (f"\n{self._indent(opening)}" if is_one_line else "")
            self._splice(place, place, new)
            return
        new = f" {new}" if is_one_line else f"\n{indent}{new}"
        last = members[-1].end
        if "," in self._uncommented[last:closing]:
            self._splice(place, place, f"{new},")
        else:
            self._splice(last, place, f",{self.text[last:place]}{new}")

    def delete(self, path: tuple[Key, ...]) -> None:
        opening = self._find(path[:-1])
        members = list(self._members(opening))
        index = max(n for n, member in enumerate(members) if member.key == path[-1])
        old, text = members[index], self.text
        start = len(text[: old.start].rstrip())
        if self._uncommented[start - 1] != text[start - 1] and "\n" not in text[old.end :][:2]:
            start = old.start  # Otherwise what follows would join the comment before it.
        after = re.match(r"\s*,", self._uncommented[old.end :])
        if after:
            text = text[:start] + text[old.end :][: after.end() - 1] + text[old.end + after.end() :]
        elif index:
            comma = self._uncommented.index(",", members[index - 1].end)
            text = text[:comma] + text[comma + 1 : start] + text[old.end :]
        else:
            text = text[:start] + text[old.end :]
        self._take(text)
        if not self.text[opening + 1 : (closing := self._end(opening) - 1)].strip():
            self._splice(opening + 1, closing, "")

    def _take(self, text: str) -> None:
        self.text = text
        self._uncommented = _COMMENT.sub(_blank, text)
        self._plain = _LAST_COMMA.sub(_blank, self._uncommented)
        self.data: Any = json.loads(self._plain)

    def _splice(self, start: int, end: int, new: str) -> None:
        self._take(self.text[:start] + new + self.text[end:])

    def _find(self, path: tuple[Key, ...]) -> int:
        place = len(self._plain) - len(self._plain.lstrip())
        for key in path:
            place = {member.key: member.value for member in self._members(place)}[key]
        return place

    def _members(self, opening: int) -> Iterator[_Member]:
        is_object, place, index = self._plain[opening] == "{", self._skip(opening + 1), 0
        while self._plain[place] not in "]}":
            key, after = _DECODER.raw_decode(self._plain, place) if is_object else (index, place)
            end = self._end(value := self._skip(after))
            yield _Member(key, place, value, end)
            place, index = self._skip(end), index + 1

    def _skip(self, place: int) -> int:
        gap = _GAP.match(self._plain, place)
        return gap.end() if gap else place

    def _end(self, start: int) -> int:
        return _DECODER.raw_decode(self._plain, start)[1]

    def _indent(self, place: int) -> str:
        line = self.text[self.text.rfind("\n", 0, place) + 1 : place]
        return line[: len(line) - len(line.lstrip())]

    def _dumped(self, value: object, indent: str) -> str:
        is_flat = isinstance(value, list) and not any(isinstance(item, dict) for item in value)
        text = json.dumps(value, indent=None if is_flat else self._step, ensure_ascii=False)
        text = text.encode(errors="backslashreplace").decode()  # A lone surrogate stays an escape.
        return text.replace("\n", f"\n{indent}")


def _blank(found: re.Match[str]) -> str:
    """Spaces in place of anything but a string, so that offsets and line numbers still hold."""
    return found[1] or re.sub(r"[^\n]", " ", found[0])
