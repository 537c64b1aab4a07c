"""Globs over paths and over names."""

import fnmatch
import glob
import re
from collections.abc import Iterable
from dataclasses import dataclass

from nbgate.policy.language.variables import VARIABLE, expand
from nbgate.policy.paths import joined, lineage, normal, within

MAX_CHOICES = 1_000
MAX_WRITTEN_OUT = 100_000

_MAGIC = re.compile(r"[*?\[{]")


@dataclass(frozen=True)
class PathGlob:
    """A path glob, split into a fixed `start` and a `tail` that begins at the first wildcard."""

    start: str
    tail: re.Pattern[str] | None
    """None for a plain path or `path/**`, each of which covers the path and all below it."""
    depth: int | None
    """How far below `start` a match can lie, if there is a limit."""
    plain: bool

    @classmethod
    def parse(cls, text: str) -> "PathGlob":
        if "\\" in text:
            raise ValueError("folders are separated by /, and a literal [ or * is written [[], [*]")
        if text.startswith("!"):
            raise ValueError("a glob cannot be negated; a deny rule wins over an allow rule")
        parts = text.split("/")
        wild = (n for n, part in enumerate(parts) if _MAGIC.search(VARIABLE.sub("", part)))
        cut = next(wild, len(parts))
        start = expand("/".join(parts[:cut])) or ("/" if text.startswith("/") else ".")
        rest = [part for part in parts[cut:] if part not in ("", ".")]
        if ".." in rest:
            raise ValueError("`..` cannot follow a wildcard")
        if set(rest) <= {"**"}:
            return cls(start, None, 0, plain=not rest)
        choices = _choices("/".join(rest), is_whole=cut == 0)
        endless = any("**" in choice for choice in choices)
        depth = None if endless else max(choice.count("/") for choice in choices) + 1
        return cls(start, _compile(choices), depth, plain=False)

    def placed(self, base: str, home: str) -> "PathPattern":
        return PathPattern(normal(joined(base, self.start, home)), self)


@dataclass(frozen=True)
class PathPattern:
    """A glob whose fixed prefix, the anchor, has been made absolute."""

    anchor: str
    glob: PathGlob

    def matches(self, path: str) -> bool:
        if not within(path, self.anchor):
            return False
        rest = path[len(self.anchor) :].lstrip("/")
        return self.glob.tail is None or bool(rest and self.glob.tail.match(rest))

    def covers(self, path: str) -> bool:
        """Whether `path` or one of its ancestors matches."""
        return any(map(self.matches, lineage(path)))


def written_out(pattern: str) -> list[str]:
    """Expand the braces in a glob. Raises `ValueError` if the expansion is too large."""
    import bracex

    try:
        found = bracex.expand(pattern, keep_escapes=True, limit=MAX_CHOICES)
    except (bracex.ExpansionLimitException, RecursionError):
        raise ValueError(f"the braces stand for more than {MAX_CHOICES:,} globs") from None
    if sum(map(len, found)) > MAX_WRITTEN_OUT:
        raise ValueError(f"the braces stand for more than {MAX_WRITTEN_OUT:,} characters")
    return found


def _choices(tail: str, *, is_whole: bool) -> list[str]:
    from wcmatch.glob import escape

    found = written_out(expand(tail, escape))
    # Choices are matched below the fixed prefix, where such a one would silently match nothing.
    starts = ("/", "~") if is_whole else ("/",)
    if not found or any(c.startswith(starts) or {".", ".."} & set(c.split("/")) for c in found):
        raise ValueError("a choice in braces cannot be empty, absolute, ~, . or ..; give a list")
    return [choice.rstrip("/") for choice in found]


def _compile(choices: list[str]) -> re.Pattern[str]:
    from wcmatch import glob as wildcards

    flags = wildcards.GLOBSTAR | wildcards.DOTGLOB | wildcards.FORCEUNIX
    folders = [choice.removesuffix("/**") for choice in choices]
    found, _ = wildcards.translate([*choices, *folders], flags=flags, limit=0)
    # `$` would also match before a newline at the end of a file name.
    return re.compile("|".join(rf"{each}\Z" for each in found))


class NamePatterns:
    """Names and globs, in which `*` matches any text."""

    def __init__(self, globs: Iterable[str], *, any_case: bool = False) -> None:
        self._any_case = any_case
        self.exact: set[str] = set()
        choices = []
        for text in globs:
            if re.search(r"[*?\[]", text):
                choices.append(fnmatch.translate(self._fold(expand(text, glob.escape))))
            else:
                self.exact.add(self._fold(expand(text)))
        self.wild = re.compile("|".join(choices)) if choices else None

    def __contains__(self, name: str | None) -> bool:
        if name is None:
            return False
        name = self._fold(name)
        return name in self.exact or bool(self.wild and self.wild.match(name))

    def _fold(self, name: str) -> str:
        return name.lower() if self._any_case else name
