"""Find the secrets in a text: those whose values are known, and those with a well-known shape."""

import html
import json
import re
from collections.abc import Iterator, Mapping
from itertools import filterfalse
from urllib.parse import quote

from nbgate.masking import patterns, quoted_secrets
from nbgate.masking.spans import Span

_MAX_CLEAN_LINES, _MAX_LINE = 5_000, 300
_SHORTEST_START = 12
_ID = re.compile(r"[0-9a-f]+")
_ASSIGNED = re.compile(
    r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|key)\w{0,20}"
    r"\\?[\"']?(?: ?[:=] ?| )\\?[\"']?(\w+)",
    re.IGNORECASE,
)


class SecretFinder:
    """Finds a fixed set of values, and anything that has the shape of a secret."""

    def __init__(self, masks: Mapping[str, str], weak: Mapping[str, str]) -> None:
        """Both map a value to its mask.

        A `weak` value could be an ordinary word, so it is found only where it is assigned, as in
        `password = sunshine`.
        """
        self._weak = weak
        self._clean_lines: set[str] = set()
        self._masks = {
            spelling: mask for value, mask in masks.items() for spelling in _spellings(value)
        }
        self._masks |= masks

    def find(self, text: str) -> list[Span]:
        # Known values come first, so that their names win where both find the same text.
        return [*self._known(text), *patterns.find(text)]

    def find_in_output(self, text: str) -> list[Span]:
        """As `find`, plus quoted passwords, which are safe to mask only in a tool's output."""
        return [
            *self.find(text),
            *quoted_secrets.find(text),
            *patterns.url_passwords_with_signs(text),
        ]

    def may_find(self, text: str) -> bool:
        """A quick test for any secret. It caches clean lines, since records repeat them."""
        if any(self._known(text)) or ("PRIVATE KEY" in text and any(patterns.find(text))):
            return True
        clean = self._clean_lines
        fresh = [line for line in dict.fromkeys(text.split("\n")) if line not in clean]
        lines = "\n".join(filterfalse(_ID.fullmatch, fresh))
        if any(patterns.find(lines)) or any(quoted_secrets.find(lines)):
            return True
        if len(clean) > _MAX_CLEAN_LINES:
            clean.clear()
        clean.update(line for line in fresh if len(line) < _MAX_LINE)
        return False

    def unfinished(self, text: str) -> int:
        """Where a secret may start that the end of `text` cuts off, or else the length."""
        cut = min(quoted_secrets.unfinished(text), patterns.unfinished_key(text))
        for value in self._masks:
            start = max(len(text) - len(value) + 1, 0)
            while (start := text.find(value[0], start, cut)) >= 0:
                if value.startswith(text[start:]):
                    cut = start
                start += 1
        return cut

    def _known(self, text: str) -> Iterator[Span]:
        for value, mask in self._masks.items():
            start = text.find(value)
            while start >= 0:
                yield Span(start, start + len(value), mask)
                start = text.find(value, start + len(value))
        if "…" in text or "..." in text:
            yield from self._cut_short(text)
        if any(value in text for value in self._weak):
            for found in _ASSIGNED.finditer(text):
                if found[1] in self._weak:
                    yield Span(*found.span(1), self._weak[found[1]])

    def _cut_short(self, text: str) -> Iterator[Span]:
        """The start of a value, as a table prints a long cell."""
        for value, mask in self._masks.items():
            start = text.find(value[:_SHORTEST_START]) if len(value) > _SHORTEST_START else -1
            while start >= 0:
                end = start + _SHORTEST_START
                while end - start < len(value) and text.startswith(value[end - start], end):
                    end += 1
                if text.startswith(("…", "..."), end) or text.startswith("...", end - 1):
                    yield Span(start, end, mask)
                start = text.find(value[:_SHORTEST_START], end)


def _spellings(value: str) -> set[str]:
    """As JSON, Python's `repr`, HTML, a shell and a URL write it."""
    quoted = quote(value, safe="", errors="replace")
    as_json = (json.dumps(value, ensure_ascii=is_ascii)[1:-1] for is_ascii in (True, False))
    as_html = (html.escape(value, quote=has_quotes) for has_quotes in (True, False))
    in_shell = (value.replace("'", apostrophe) for apostrophe in ("'\\''", "'\"'\"'"))
    in_url = (quoted, quoted.replace("%20", "+"))
    return {value, repr(value)[1:-1], *as_json, *as_html, *in_shell, *in_url}
