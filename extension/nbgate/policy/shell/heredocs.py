"""Find a heredoc's body by bash's rules.

The tree-sitter grammar closes a heredoc too early, misses commands in it, fails on much of what may
follow on its first line, and overruns a buffer on a long delimiter. So heredocs are blanked out
before it parses the text.
"""

import re
from dataclasses import dataclass

_OPENING = re.compile(
    rb"""<<(?P<tabs>-?+)[ \t]*"""
    rb"""(?:'([^'\n]+)'|"([^"\\$`\n]+)"|\\([\w.-]+)|(?P<bare>[\w.-]+))(?![^ \t\n;&|<>)])"""
)
_LINE_END = re.compile(rb"(?<!\\)\n")


@dataclass(frozen=True)
class Heredoc:
    """The byte offsets of one heredoc in a script."""

    opened: int
    """Where the delimiter after `<<` ends."""
    newline: int
    """The line end before its body."""
    closing: int
    """Where the line that closes it starts."""
    end: int
    expands: bool


def find_heredoc(source: bytes, start: int, previous: Heredoc | None) -> Heredoc | None:
    """The heredoc whose `<<` is at `start`, or None if its extent is not certain."""
    opening = _OPENING.match(source, start)
    if opening is None:
        return None
    shares_line = previous is not None and start < previous.newline
    line_end = _LINE_END.search(source, previous.end if previous and shares_line else opening.end())
    if line_end is None:
        return None
    name = re.escape(next(group for group in opening.groups()[1:] if group))
    # Within a substitution, a line that starts with the delimiter and has a `)` closes it too.
    indent = rb"\t*" if opening["tabs"] else b""
    closer = re.compile(rb"^" + indent + name + rb"(.*\).*)?$", re.MULTILINE)
    close = closer.search(source, line_end.end())
    if close is None or close[1]:
        return None
    body = source[line_end.end() : close.start()]
    expands = opening["bare"] is not None
    if expands and (body.endswith(b"\\\n") or closer.search(body.replace(b"\\\n", b""))):
        return None
    return Heredoc(opening.end(), line_end.start(), close.start(), close.end(), expands)
