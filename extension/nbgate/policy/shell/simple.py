"""A simple command and its parts."""

import re
import shlex
from dataclasses import dataclass

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\+?=", re.ASCII)


@dataclass(frozen=True)
class ShellWord:
    """One shell word, and as much of its value as is known without running anything."""

    text: str
    """As it was written."""
    head: str
    """The known prefix of its value. It is the whole value if `known` is true."""
    known: bool = True
    splits: bool = False
    """Whether it can become several words, or none."""

    @classmethod
    def literal(cls, value: str) -> "ShellWord":
        return cls(shlex.quote(value), value)

    @property
    def value(self) -> str | None:
        return self.head if self.known else None

    @property
    def canonical(self) -> str:
        return shlex.quote(self.head) if self.known else self.text

    @property
    def assigns(self) -> str | None:
        """The variable that this word sets, if it has the form `NAME=value`."""
        match = _ASSIGNMENT.match(self.text.replace("\\\n", ""))
        return match[1] if match else None

    @property
    def may_be_option(self) -> bool:
        return self.head.startswith("-") or not (self.known or self.head)


@dataclass(frozen=True)
class Redirect:
    """A redirection, such as `> out.txt` or a heredoc."""

    operator: str
    target: ShellWord
    """A path or a descriptor, or the text itself for a heredoc or a here-string."""

    @property
    def feeds_text(self) -> bool:
        return self.operator.startswith("<<")


@dataclass(frozen=True)
class SimpleCommand:
    """A simple command in bash's sense: assignments, a program with arguments, and redirects."""

    words: tuple[ShellWord, ...]
    redirects: tuple[Redirect, ...] = ()

    @property
    def assignments(self) -> tuple[ShellWord, ...]:
        count = next((n for n, word in enumerate(self.words) if not word.assigns), len(self.words))
        return self.words[:count]

    @property
    def argv(self) -> tuple[ShellWord, ...]:
        return self.words[len(self.assignments) :]

    @property
    def canonical(self) -> str:
        """The command in normalised quoting, with any heredoc: for `python -`, that is the code."""
        parts = [word.text for word in self.assignments] + [word.canonical for word in self.argv]
        parts += [f"<<< {each.target.canonical}" for each in self.redirects if each.feeds_text]
        return " ".join(parts)
