"""Parse shell text with tree-sitter, within limits and around its known faults."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from nbgate.policy.shell.heredocs import find_heredoc

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_BYTES = 2**20
MAX_DEPTH = 40
MAX_PIPES = 1000
MAX_SECONDS = 2.0

_CHUNK = 1024
# The grammar treats CR and form feed as blanks, loses an escaped blank, and joins a line that
# starts with a backslash to the one before. To bash these are ordinary characters, so the parser is
# given a dot in their place. Words are read from the original text.
_PLAIN = bytes(b if b in b"\t\n" or 32 <= b < 127 else ord(".") for b in range(256))
_ESCAPE = re.compile(rb"(\\['\n])|\\.")
_FEEDS = re.compile(rb"<<+-?")


class OverLimit(Exception):
    """The text cannot be read within the limits. The message says which."""


class ParseBudget:
    """The time and depth that one call's text may take, nested scripts included."""

    def __init__(self) -> None:
        # CPU time, so that a busy machine does not change a verdict.
        self._deadline = time.thread_time() + MAX_SECONDS
        self._depth = 0

    @property
    def spent(self) -> bool:
        return time.thread_time() > self._deadline

    def check(self) -> None:
        if self.spent:
            raise OverLimit("it takes too long to parse")

    @contextmanager
    def deeper(self) -> Iterator[None]:
        self.check()
        if self._depth >= MAX_DEPTH:
            raise OverLimit(f"it is nested more than {MAX_DEPTH} levels deep")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1


def parse(source: bytes, budget: ParseBudget) -> "Node":
    """Return the root of the parse tree. Take a node's text from `source`, by its byte range."""
    from tree_sitter import Parser

    if len(source) > MAX_BYTES:
        raise OverLimit(f"it is longer than {MAX_BYTES // 2**20} MiB")
    shown = _simplified(source, budget)
    # A syntax error after a pipeline takes memory quadratic in its length, and cannot be
    # interrupted.
    if shown.count(b"|") - 2 * shown.count(b"||") > MAX_PIPES:
        raise OverLimit(f"it has more than {MAX_PIPES:,} pipes")

    def read(offset: int, _point: object) -> bytes:
        return b"" if budget.spent else shown[offset : offset + _CHUNK]

    root = Parser(_language()).parse(read).root_node
    budget.check()
    return root


def _simplified(source: bytes, budget: ParseBudget) -> bytes:
    """Text of the same length, in which a heredoc is a plain redirect followed by blank space.

    A `<<` in quotes may be mistaken for a heredoc here. That is safe, since the walk accepts a
    stretch that the tree leaves out only if a real heredoc accounts for it.
    """
    shown = bytearray(_ESCAPE.sub(lambda match: match[1] or b"..", source.translate(_PLAIN)))
    position, last = 0, None
    while match := _FEEDS.search(shown, position):
        budget.check()
        start, position = match.span()
        shown[start:position] = b"<".ljust(position - start)
        if heredoc := find_heredoc(source, start, last):
            shown[heredoc.newline + 1 : heredoc.end] = b" " * (heredoc.end - heredoc.newline - 1)
            last = heredoc
    return bytes(shown + b"\n")


@cache
def _language() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())
