"""Mask a stream that comes in pieces, any of which may end in the middle of a secret."""

import codecs
import re
import string
from collections.abc import Callable

from nbgate.masking.patterns import KEY_EDGE, MAX_KEY
from nbgate.masking.secrets import SecretFinder
from nbgate.masking.spans import replaced

_MAX_HELD = 2**13
_CONTEXT = 200
_PROGRESS = re.compile(r"[A-Z]?[a-z]{1,10}[.:]*|[\d./:]{1,9}%?")
"""Progress output on an unfinished line, such as `Loading...` or `40%`. It is never held back."""
_ASSIGNING = re.compile(r"(?i)(?:pass|pwd|secret|token|key|bearer)[\w\"']*(?: ?[:=] ?| )\S+\Z")
"""What follows such a name can hold any sign, and not only those of a token."""
_OPEN_COLOUR = re.compile(r"\x1b(?:\[[0-9;]*)?\Z")
_TOKEN_CHARACTERS = string.ascii_letters + string.digits + "_+/=.:%~-"


class MaskedStream:
    """Passes on a stream's bytes, masked. It holds back an end that may be a secret's start."""

    def __init__(self, finder: Callable[[], SecretFinder]) -> None:
        """`finder` is asked for each piece, since a running call can learn of more secrets."""
        self._finder = finder
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._context = ""
        """The end of the text already passed on, such as `password =`, as context for the next."""
        self._held = ""

    def add(self, data: bytes, *, is_last: bool = False) -> bytes:
        if not (data or self._held or self._decoder.getstate()[0]):
            return b""
        finder, start = self._finder(), len(self._context)
        text = self._context + self._held + self._decoder.decode(data, is_last)
        spans, cut = finder.find_in_output(text), len(text)
        if not is_last:
            cut = min(finder.unfinished(text), _last_word(text))
            for span in sorted(spans, reverse=True):
                if span.start < cut < span.end:
                    cut = span.start
            cut = max(cut, start)
        self._context, self._held = _context(text[max(cut - MAX_KEY, 0) : cut]), text[cut:]
        return replaced(text, spans, start, cut).encode(errors="surrogateescape")


def _last_word(text: str) -> int:
    """Where the word starts that `text` ends in, if it may be part of a token or a URL."""
    if colour := _OPEN_COLOUR.search(text, max(len(text) - _CONTEXT, 0)):
        text = text[: colour.start()]  # Until it is whole, it passes for a part of that word.
    tail = text[-_MAX_HELD:]
    word = tail.rsplit(None, 1)[-1] if tail[-1:].strip() else ""
    if "://" not in word and not _ASSIGNING.search(tail[-_CONTEXT:]):
        # Dots and dashes alone are a progress bar.
        word = word[len(word.rstrip(_TOKEN_CHARACTERS)) :].lstrip(".=-")
    if _PROGRESS.fullmatch(word) and not KEY_EDGE.match(_context(text[-MAX_KEY:])):
        return len(text)
    return len(text) - len(word) if len(word) < _MAX_HELD else len(text) - _MAX_HELD // 2


def _context(passed: str) -> str:
    edges = list(KEY_EDGE.finditer(passed)) if "PRIVATE KEY" in passed else []
    if edges and edges[-1][1] == "BEGIN":
        return passed[edges[-1].start() :]
    return passed[-_CONTEXT:].rpartition("\n")[2]
