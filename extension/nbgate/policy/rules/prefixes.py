"""Match a rule's `command` against a simple command's words."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from nbgate.policy.language.variables import expand

Words = Sequence[str | None]


class Fit(IntEnum):
    """How well a rule matches. MAYBE means that the text alone does not settle it."""

    NO = 0
    MAYBE = 1
    YES = 2


def program(word: str) -> str:
    return word.rpartition("/")[2]


@dataclass(frozen=True)
class Prefix:
    """The leading words of a command."""

    words: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> "Prefix":
        try:
            words = shlex.split(text)
        except ValueError:
            raise ValueError("a quote is not closed") from None
        if words[1:] and words[-1] == "*":
            words.pop()  # Other tools use a final * to mean "any further arguments".
        if not words or any("*" in word or word in ("|", "&&", "||", ";") for word in words):
            raise ValueError("give the leading words of one command, without globs or operators")
        return cls(tuple(map(expand, words)))

    def leads(self, words: Words) -> bool:
        """The test for an allow rule: word for word, so that `./grep` is not `grep`."""
        return tuple(words[: len(self.words)]) == self.words

    def fit(self, words: Words) -> Fit:
        """The test for a deny or ask rule, which also catches other spellings."""
        if not words or words[0] is None:
            return Fit.MAYBE
        if program(words[0]) != program(self.words[0]):
            return Fit.NO
        wanted, given = self.words[1:], words[1:]
        if tuple(given[: len(wanted)]) == wanted:
            return Fit.YES
        operands = [word for word in wanted if not _is_option(word)]
        options = [word for word in wanted if _is_option(word)]
        has_options = None in given or all(_has_option(given, option) for option in options)
        return Fit.MAYBE if has_options and _may_lead(operands, given) else Fit.NO


def _is_option(word: str) -> bool:
    return len(word) > 1 and word[0] in "-+"


def _may_lead(operands: list[str], given: Words) -> bool:
    """Whether `operands` could come first once options are skipped, as in `git -C x push`."""
    found, may_be_value = 0, False
    for word in given:
        if word is None or found == len(operands):
            return True
        if word == operands[found]:
            found += 1
        elif not (may_be_value or _is_option(word)):
            return False
        may_be_value = _is_option(word) and "=" not in word
    return found == len(operands)


def _has_option(given: Words, option: str) -> bool:
    """Whether `option` appears anywhere, perhaps abbreviated or in a cluster such as `-fr`."""
    names = [word.partition("=")[0] for word in given if word and word.startswith("-")]
    if option.startswith("--"):
        return any(len(name) > 2 and option.startswith(name) for name in names)
    letters = "".join(name for name in names if not name.startswith("--"))
    return option in given or set(option) <= set(letters)
