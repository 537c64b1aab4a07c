"""The spans of a text that are to be masked, and the masks that replace them."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

MASK = re.compile(r"\[(?:secret|private)#[\w.-]{1,80}\]")
"""Any mask. It is valid in no language, so text that has one comes from a masked result."""

_UNFIT = re.compile(r"[^\w.-]+")


class Span(NamedTuple):
    """`text[start:end]` is to be replaced by `mask`."""

    start: int
    end: int
    mask: str


def secret_mask(name: str) -> str:
    return f"[secret#{_label(name)}]"


def private_mask(column: str, token: str) -> str:
    return f"[private#{_label(column)}.{token}]"


def replaced(text: str, spans: Iterable[Span], start: int = 0, end: int | None = None) -> str:
    """`text[start:end]` with its masks. Overlapping spans merge, and no line changes its number."""
    end = len(text) if end is None else end
    parts: list[str] = []
    done, has_lines = start, "\n" in text
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if span.end <= done or span.start >= end or start >= end:
            continue
        if span.start >= done or not parts:
            parts += [text[done : span.start], span.mask]
        if has_lines:
            parts.append("\n" * text.count("\n", max(span.start, done), span.end))
        done = span.end
    return "".join([*parts, text[done:end]])


@lru_cache(256)
def _label(name: str) -> str:
    return _UNFIT.sub("_", name)[:60] or "value"
