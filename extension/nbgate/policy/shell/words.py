"""Read words by bash's own rules of quoting and expansion.

The parse tree says where a command or a substitution starts and ends. It is often wrong about the
text in between, so that is read here. Any disagreement with the tree is reported as a doubt, which
makes the command uncertain.
"""

import re
from typing import Protocol

from nbgate.policy.shell.simple import ShellWord
from nbgate.policy.shell.syntax import ParseBudget

MISREAD = "part of it cannot be parsed with certainty"
ARITHMETIC = "arithmetic on a variable can run commands held in its value"

_ENDS_WORD = b" \t\n;&|<>()"
_LETTERS = re.compile(rb"""[^ \t\n;&|<>()\\'"$`*?\[{~]+""")
_QUOTED_LETTERS = re.compile(rb'[^\\"$`]+')
_NAME = re.compile(rb"[A-Za-z_]\w*|[0-9@*#?$!-]")
_BRACED = re.compile(
    rb"\{#?([A-Za-z_]\w*|\d+|[@*#?$!-])(\[(?:[@*]|-?\d+)\])?"
    rb"(?:(?=\})|(:?[-=?+]|[#%/^,])|:[ \d:-]+(?=\}))"
)
_CONSTANT_ARITHMETIC = re.compile(rb"[\d\s+*/%()<>=!&|^~?:,-]*")
_ANSI_C = re.compile(rb"'((?:[^\\']|\\.)*+)'", re.DOTALL)
_ANSI_C_ESCAPES = {b"n": b"\n", b"t": b"\t", b"r": b"\r", b"\\": b"\\", b"'": b"'", b'"': b'"'}
_BACKTICKS = re.compile(rb"`((?:[^\\`]|\\.)*+)`", re.DOTALL)
_NO_BRACE_LIST = re.compile(rb"""(?:[^\s;&|<>(),.'"\\$`]|\.(?!\.))*+(?:[ \t\n;&|)]|\Z)""")
_ARRAY_START = re.compile(rb"[A-Za-z_]\w*\+?=\(")
_BLANKS = re.compile(rb"(?:[ \t\n]|\\\n)*")


class WordListener(Protocol):
    """Callbacks for the substitutions, assignments and doubts found while reading a word."""

    def doubt(self, note: str) -> None: ...

    def assigned(self, name: str) -> None: ...

    def backticks(self, script: str) -> None: ...

    def substitution(self, start: int, limit: int) -> int | None:
        """Walk the `$(`, `<(` or `>(` that opens at `start`, and say where it ends."""


def text_of(data: bytes | bytearray) -> str:
    return data.decode(errors="replace")


class _Value:
    """A word's value while it is read."""

    def __init__(self) -> None:
        self.head = bytearray()
        self.known = True
        self.splits = False

    def add(self, data: bytes) -> None:
        if self.known:
            self.head += data

    def unknown(self, *, splits: bool) -> None:
        self.known = False
        self.splits |= splits


class WordReader:
    """Reads shell words from `source[position:end]`, advancing `position`."""

    def __init__(
        self, source: bytes, position: int, end: int, listener: WordListener, budget: ParseBudget
    ) -> None:
        self.source = source
        self.position = position
        self.end = min(end, len(source))
        self.listener = listener
        self.budget = budget

    def take(self, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
        match = pattern.match(self.source, self.position, self.end)
        if match:
            self.position = match.end()
        return match

    def peek(self, count: int = 1) -> bytes:
        return self.source[self.position : min(self.position + count, self.end)]

    def word(self) -> ShellWord | None:
        """The word at the cursor, or None if an operator or the end is there."""
        start, value = self.position, _Value()
        if array := self.take(_ARRAY_START):
            value.add(array[0][:-1])
            self._array(value)
        while self.peek() not in _ENDS_WORD or self.peek(2) in (b"<(", b">("):
            self.budget.check()
            self._unquoted(value, start)
        return self._finish(start, value) if self.position > start else None

    def expanded_text(self) -> ShellWord:
        """Read the remaining text as the body of a heredoc with an unquoted delimiter."""
        start, value = self.position, _Value()
        while self.peek():
            self._quoted(value, escapable=b"$`\\")
        return self._finish(start, value)

    def arithmetic(self) -> None:
        """Read the remaining text as an arithmetic expression."""
        if not _CONSTANT_ARITHMETIC.fullmatch(self.source, self.position, self.end):
            self.listener.doubt(ARITHMETIC)
            self.expanded_text()

    def _finish(self, start: int, value: _Value) -> ShellWord:
        text = text_of(self.source[start : self.position])
        return ShellWord(text, text_of(value.head), value.known, value.splits)

    def _next(self) -> bytes:
        letter = self.peek()
        self.position += len(letter)
        return letter

    def _unquoted(self, value: _Value, start: int) -> None:
        letter = self.peek()
        if letters := self.take(_LETTERS):
            value.add(letters[0])
        elif letter in b"$`":
            self._expansion(value, quoted=False)
        elif letter in b"<>":
            value.add(b"/dev/fd/")
            value.unknown(splits=False)
            self._substitution()
        elif letter == b"'":
            value.add(self._single_quotes())
        elif letter == b'"':
            self._double_quotes(value)
        elif letter == b"\\":
            self._next()
            value.add((self._next() or b"\\").strip(b"\n"))
        else:
            self._pattern(value, start)

    def _pattern(self, value: _Value, start: int) -> None:
        first = self.position == start
        letter = self._next()
        if letter == b"~":
            expands = first or bytes(value.head[-1:]) in (b"", b"=", b":")
        elif letter == b"{":
            expands = not _NO_BRACE_LIST.match(self.source, self.position)
        else:
            expands = letter != b"[" or self.peek() not in _ENDS_WORD or not first
        if expands:
            value.unknown(splits=letter != b"~")
        value.add(letter)

    def _single_quotes(self) -> bytes:
        start = self.position + 1
        close = self.source.find(b"'", start, self.end)
        if close < 0:
            self.listener.doubt(MISREAD)
        self.position = self.end if close < 0 else close + 1
        return self.source[start : self.position - 1]

    def _double_quotes(self, value: _Value) -> None:
        self._next()
        while self.peek() not in (b'"', b""):
            self._quoted(value, escapable=b'$`\\"')
        if not self._next():
            self.listener.doubt(MISREAD)

    def _quoted(self, value: _Value, escapable: bytes) -> None:
        self.budget.check()
        if letters := self.take(_QUOTED_LETTERS):
            value.add(letters[0])
        elif self.peek() in b"$`":
            self._expansion(value, quoted=True)
        elif self._next() == b'"':
            value.add(b'"')
        elif (escaped := self._next()) != b"\n":
            value.add(escaped if escaped and escaped in escapable else b"\\" + escaped)

    def _expansion(self, value: _Value, *, quoted: bool) -> None:
        start = self.position
        if self.peek() == b"`":
            self._backticks(quoted)
        elif self.peek(2) == b"$(":
            self._substitution()
        else:
            self._next()
            if self.peek() == b"{":
                with self.budget.deeper():
                    self._braces(quoted)
            elif not self.take(_NAME):
                self._other_dollar(value, quoted)
                return
        every = self.source.find(b"@", start, self.position) >= 0
        value.unknown(splits=every or not quoted)

    def _other_dollar(self, value: _Value, quoted: bool) -> None:
        if self.peek() == b"[" or self.peek(2) == b"\\\n":
            self.listener.doubt(MISREAD)
            value.unknown(splits=True)
        elif not quoted and self.peek() == b'"':
            value.unknown(splits=False)
        elif not quoted and (match := self.take(_ANSI_C)):
            for index, part in enumerate(re.split(rb"\\(.)", match[1], flags=re.DOTALL)):
                if index % 2 and part not in _ANSI_C_ESCAPES:
                    value.unknown(splits=False)
                value.add(_ANSI_C_ESCAPES.get(part, b"") if index % 2 else part)
        else:
            value.add(b"$")

    def _substitution(self) -> None:
        end = self.listener.substitution(self.position, self.end)
        if end is None or end > self.end:
            self.listener.doubt(MISREAD)
            end = self.position + 2
        self.position = end

    def _backticks(self, quoted: bool) -> None:
        match = self.take(_BACKTICKS)
        if match is None:
            self.listener.doubt(MISREAD)
            self.position = self.end
            return
        # Whether `\"` loses its backslash depends on what surrounds the backticks.
        if b"\\\n" in match[1] or (quoted and b'\\"' in match[1]):
            self.listener.doubt(MISREAD)
        self.listener.backticks(text_of(re.sub(rb"\\([$`\\])", rb"\1", match[1])))

    def _braces(self, quoted: bool) -> None:
        match = self.take(_BRACED)
        if match is None:
            self.listener.doubt("an expansion in it can run commands held in a variable")
        elif match[3] in (b"=", b":="):
            self.listener.assigned(text_of(match[1]))
        ignored = _Value()
        while (letter := self.peek()) not in (b"}", b""):
            self.budget.check()
            if self.peek(2) in (b"<(", b">(") or (quoted and letter in b"'\""):
                self.listener.doubt(MISREAD)
            if letter in b"$`'\"\\":
                self._unquoted(ignored, -1)
            else:
                self._next()
        if not self._next():
            self.listener.doubt(MISREAD)

    def _array(self, value: _Value) -> None:
        value.unknown(splits=False)
        with self.budget.deeper():
            while self.take(_BLANKS) and (element := self.word()):
                if element.text.startswith(("[", "#")):
                    self.listener.doubt(MISREAD)
        if self._next() != b")":
            self.listener.doubt(MISREAD)
