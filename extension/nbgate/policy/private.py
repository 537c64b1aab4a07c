"""The `[[private]]` tables that are in force: which data is kept from a model, and how."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from nbgate.policy.language.document import PrivateTable
from nbgate.policy.rules.patterns import NamePatterns, PathGlob, PathPattern


@dataclass(frozen=True)
class PrivateRule:
    """One `[[private]]` table, with the folder that its paths start from."""

    table: PrivateTable
    file: str
    line: int
    base: str
    home: str

    @property
    def asks(self) -> bool:
        return self.table.share == "ask"

    @cached_property
    def patterns(self) -> tuple[PathPattern, ...]:
        return tuple(PathGlob.parse(text).placed(self.base, self.home) for text in self.table.paths)

    @cached_property
    def sources(self) -> NamePatterns:
        return NamePatterns(self.table.source)

    @cached_property
    def columns(self) -> NamePatterns:
        return NamePatterns([name.strip() for name in self.table.columns], any_case=True)

    @property
    def column_pattern(self) -> str:
        """A regular expression that matches the same names as `columns`, in lower case."""
        exact = [rf"{re.escape(name)}\Z" for name in sorted(self.columns.exact)]
        return "|".join([*exact, self.columns.wild.pattern] if self.columns.wild else exact)

    def covers(self, path: str) -> bool:
        return any(pattern.covers(path) for pattern in self.patterns)

    def describe(self) -> str:
        """One sentence, for a person."""
        table = self.table
        data = ", ".join(table.paths) or f"the source {', '.join(table.source)}"
        if self.asks:
            how = "the output of a call that reads it goes to a person before the model"
        else:
            how = f"the model gets placeholders for the values of {', '.join(table.columns)}"
        return f"Private ({self.file}:{self.line}): for {data}, {how}."


def files_below(path: str) -> Iterator[str]:
    """The file itself, or those in a folder. Links are followed, to each folder once."""
    if not os.path.isdir(path):
        yield from filter(os.path.isfile, [path])
        return
    seen = set()
    for folder, below, names in os.walk(path, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            below.clear()
            continue
        seen.add(real)
        below[:] = [name for name in below if name != ".git"]
        yield from (os.path.join(folder, name) for name in names)
