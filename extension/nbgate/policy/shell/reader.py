"""Read one simple command: its words, its redirects and the body of its heredoc."""

import re

from nbgate.policy.shell.heredocs import Heredoc, find_heredoc
from nbgate.policy.shell.simple import Redirect, ShellWord, SimpleCommand
from nbgate.policy.shell.words import MISREAD, WordReader, text_of

_BLANKS = re.compile(rb"(?:[ \t]|\\\n)*")
_OPERATOR = re.compile(rb"(?:&(?=>>?)|\d*)(?![<>]\()(<<<|<<-|<<|<>|<&|>&|>>|>\||<|>)")


class CommandReader(WordReader):
    """A `WordReader` that also reads redirects, and so whole simple commands."""

    def command(self, heredocs: list[Heredoc]) -> SimpleCommand:
        """Read to the end, and add any heredoc that opens here to `heredocs`."""
        words: list[ShellWord] = []
        redirects: list[Redirect] = []
        while self.take(_BLANKS) and self.peek():
            if operator := self.take(_OPERATOR):
                if target := self._target(operator, heredocs):
                    redirects.append(Redirect(text_of(operator[1]), target))
                    continue
            elif self.peek() != b"#" and (word := self.word()):
                words.append(word)
                # `{name}>file` sets a variable, and `2\` with `>file` on the next line is `2>file`.
                if self.peek() in (b"<", b">") and word.text.endswith(("}", "\n")):
                    self.listener.doubt(MISREAD)
                continue
            self.listener.doubt(MISREAD)
            break
        return SimpleCommand(tuple(words), tuple(redirects))

    def condition(self) -> list[ShellWord]:
        """Read the words between `[[` and `]]`, where `<` and `>` are not redirects."""
        words = []
        while self.take(_BLANKS) and self.peek():
            if word := self.word():
                words.append(word)
            else:
                self.position += 1
        return words

    def _target(self, operator: re.Match[bytes], heredocs: list[Heredoc]) -> ShellWord | None:
        if operator[1] in (b"<<", b"<<-"):
            return self._heredoc(operator.start(1), heredocs)
        self.take(_BLANKS)
        # bash reads `>&-x` as `>&- x`.
        closes = operator[1].endswith(b"&") and self.peek() == b"-"
        word = None if self.peek() == b"#" else self.word()
        return None if closes and word and word.text != "-" else word

    def _heredoc(self, start: int, heredocs: list[Heredoc]) -> ShellWord | None:
        heredoc = find_heredoc(self.source, start, heredocs[-1] if heredocs else None)
        if heredoc is None or heredoc.opened > self.end:
            return None
        heredocs.append(heredoc)
        self.position = heredoc.opened
        body = (heredoc.newline + 1, heredoc.closing)
        if not heredoc.expands:
            return ShellWord.literal(text_of(self.source[slice(*body)]))
        text = WordReader(self.source, *body, self.listener, self.budget).expanded_text()
        return ShellWord(f'"{text.text}"', text.head, text.known)
