"""A change set as a person reads it."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from nbgate.core.model import Frozen, TextEnum

MAX_FACT = 600
MAX_CELL = 80
MAX_SAMPLE_ROWS = 10
MAX_SAMPLE_COLUMNS = 30
MAX_THUMBNAIL = 600_000

_MAX_BRIEF = 8_000
Cell = Annotated[str, Field(max_length=MAX_CELL)]


class Fate(TextEnum):
    """What happens to a file in a change set."""

    DELETED = "deleted"
    MODIFIED = "modified"
    RENAMED = "renamed"
    ADDED = "added"


class Tone(TextEnum):
    """How a card presents a fact. Losses are highlighted."""

    LOSS = "loss"
    PLAIN = "plain"
    NOTE = "note"
    """How the file was read, or why something cannot be said."""


class Fact(Frozen):
    """A few words with counts and names in them, and never a file's content."""

    text: str = Field(max_length=MAX_FACT)
    tone: Tone = Tone.PLAIN


class SampleRow(Frozen):
    """One row of a `Sample`."""

    cells: tuple[Cell, ...] = Field(max_length=MAX_SAMPLE_COLUMNS)
    was: tuple[Cell | None, ...] = Field((), max_length=MAX_SAMPLE_COLUMNS)
    """For an edited row, what each cell held before, or None if it is the same."""


class Sample(Frozen):
    """A few of a table's removed, edited or added rows."""

    kind: Literal["removed", "edited", "added"]
    caption: str = Field(max_length=MAX_FACT)
    columns: tuple[Cell, ...] = Field(max_length=MAX_SAMPLE_COLUMNS)
    rows: tuple[SampleRow, ...] = Field(max_length=MAX_SAMPLE_ROWS)

    def lines(self) -> Iterator[str]:
        yield f"{self.caption}:"
        yield f"  {' | '.join(self.columns)}"
        for row in self.rows:
            was = dict(enumerate(row.was))
            cells = (
                cell if was.get(n) is None else f"{was[n] or '(empty)'} → {cell or '(empty)'}"
                for n, cell in enumerate(row.cells)
            )
            yield f"  {' | '.join(cells)}"


class Thumbnail(Frozen):
    """A small PNG of one version of an image."""

    side: Literal["before", "after"]
    png: str = Field(max_length=MAX_THUMBNAIL)
    """In base64."""


class Section(Frozen):
    """One file, or a group of files."""

    name: str
    fate: Fate
    facts: tuple[Fact, ...] = ()
    samples: tuple[Sample, ...] = ()
    thumbnails: tuple[Thumbnail, ...] = ()
    unified: str = ""
    holds_rows: bool = False
    """Whether `unified` is data, which must stay out of a saved notebook."""
    summarised: bool = False
    """Whether the facts and samples tell the change, so that `unified` only repeats it."""
    members: tuple[str, ...] = ()
    """The first names of a group."""
    count: int = 1
    quiet: bool = False
    """Bookkeeping, such as git's own folder."""
    awaits: int | None = None
    """While its summary is being worked out, the file's place in the change set."""

    @property
    def loses(self) -> bool:
        return any(fact.tone is Tone.LOSS for fact in self.facts)

    def line(self) -> str:
        facts = [fact.text for fact in self.facts]
        if self.awaits is not None:
            facts.append("Its summary is not ready")
        return " ".join([f"{self.name}: {self.fate}.", *(f"{fact}." for fact in facts)])

    def text(self, *, samples: bool) -> str:
        lines = [self.line(), *(f"    {name}" for name in self.members)]
        if self.members and self.count > len(self.members):
            lines.append(f"    and {self.count - len(self.members):,} more")
        if samples:
            lines += [f"  {line}" for sample in self.samples for line in sample.lines()]
        # A name such as `+x` must not pass for a line of the diff before it.
        head = "".join(f"# {line}\n" for line in lines)
        return head + (self.unified if samples or not self.holds_rows else "")


class Diff(Frozen):
    """The description of a whole change set, for a card or a result."""

    headline: str
    """One line, such as `Change data/a.csv` or `Delete 3 files and add 1`."""
    sections: tuple[Section, ...] = ()
    """Losses come first."""
    unified: str = ""
    """A diff that belongs to no section."""
    complete: bool = True
    """False while a slow summary is still being worked out."""

    def text(self, *, samples: bool) -> str:
        """All of it, in bounded size. Without `samples` it holds no row of a table."""
        return "".join(each.text(samples=samples) for each in self.sections) + self.unified

    def brief(self) -> str:
        """For a model: a line for each file or group of files, with the counts and no content."""
        lines: list[str] = []
        size = 0
        for number, section in enumerate(self.sections):
            size += len(line := section.line())
            if lines and size > _MAX_BRIEF:
                lines.append(f"And {sum(s.count for s in self.sections[number:]):,} more.")
                break
            lines.append(line)
        return "\n".join(lines) or self.headline
