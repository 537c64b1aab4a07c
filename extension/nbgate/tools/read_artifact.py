"""`read_artifact`: page through what an earlier call of this workspace left in the store."""

import os
from collections.abc import Iterable, Iterator

from pydantic import Field

from nbgate.core.enums import Effect, Risk
from nbgate.core.errors import ToolError
from nbgate.core.text import ESCAPE
from nbgate.journal.artifacts import Artifacts
from nbgate.texts.binary import Binary
from nbgate.texts.encodings import Encoding, printable
from nbgate.texts.reader import TextReader
from nbgate.tools.base import Arguments, Builtin, Context, Outcome, Plan, PlanContext
from nbgate.tools.formatting import ROOM, counted, size_of, with_notes
from nbgate.tools.function import whole_call

_WIDTH = ROOM - 1
_AGAIN = "Make the call that gave it again, if that is safe."


class ReadArtifactArguments(Arguments):
    sha256: str = Field(pattern=r"^[0-9a-fA-F]{64}$")
    """The artifact's whole SHA-256, as an earlier result gave it."""
    offset: int | None = Field(default=None, ge=0, le=10**15)
    """The number of the first line to give. The first line is 1."""


class ReadArtifact(Builtin[ReadArtifactArguments]):
    """Read an artifact that an earlier call left, such as the whole of an output that was cut. A
    long one comes in parts: a note in brackets at the end gives the offset to continue from."""

    name = "read_artifact"
    kind = "read"
    risk = Risk.L0
    effect = Effect.READ
    main_argument = "sha256"
    model = ReadArtifactArguments

    def __init__(self, artifacts: Artifacts) -> None:
        super().__init__()
        self._artifacts = artifacts

    def plan_with(self, arguments: ReadArtifactArguments, plan_context: PlanContext) -> Plan:
        return _ArtifactPlan(self._artifacts, arguments, plan_context)


class _ArtifactPlan(Plan):
    def __init__(
        self, artifacts: Artifacts, arguments: ReadArtifactArguments, plan_context: PlanContext
    ):
        self._artifacts, self._workspace = artifacts, str(plan_context.policy.root)
        self._sha256, self._first = arguments.sha256.lower(), arguments.offset or 1
        self.actions = (whole_call(plan_context.spec),)
        self.summary = f"Read the artifact {self._sha256[:12]}"

    def run(self, context: Context) -> Outcome:
        kept = self._artifacts.find(self._sha256, self._workspace)
        if kept is None:
            # The same words whether or not another workspace has it.
            raise ToolError(
                "This workspace has no such artifact. Check the sha256. If that is right, the "
                f"artifact was pruned from the store. {_AGAIN}"
            )
        try:
            with kept.path.open("rb") as file:
                reader = TextReader(file)
                page, total = _page(_wrapped(reader.lines()), self._first)
        except Binary as kind:
            size = size_of(os.path.getsize(kept.path))
            return Outcome(f"The artifact is binary ({kind}, {size}), so it has no text to show.")
        except FileNotFoundError:
            raise ToolError(f"That artifact was pruned from the store. {_AGAIN}") from None
        except OSError as error:
            raise ToolError(f"The artifact cannot be read: {error.strerror}.") from None
        if total and not page:
            lines = counted(total, "line")
            raise ToolError(f"The artifact has only {lines}. Give an offset from 1 to {total}.")
        if page and kept.untrusted_tool:
            context.taint(f"an artifact of {kept.untrusted_tool}")
        return self._shown(page, total, reader.encoding)

    def _shown(self, page: list[str], total: int, encoding: Encoding) -> Outcome:
        text, following, notes = ESCAPE.sub("", "".join(page)), self._first + len(page), []
        if goes_on := following <= total:
            span = f"Lines {self._first}-{following - 1} of {total}"
            notes.append(f"{span}. Continue with offset={following}.")
            if not page[-1].endswith("\n"):
                notes.append(f"A line goes on there: each {_WIDTH:,} characters count as one.")
        if encoding.guessed:
            notes.append(f"It is not UTF-8. It was read as {encoding.name}, which is a guess.")
        if (shown := printable(text)) != text:
            notes.append(f"\ufffd stands for bytes that are not {encoding.name} text.")
        if not shown.strip():
            notes.append("These lines are blank." if total else "The artifact is empty.")
        return Outcome(with_notes(shown, notes), truncated=goes_on)


def _wrapped(pieces: Iterable[str]) -> Iterator[str]:
    """Split lines that are longer than a page, since no other tool could read the rest of them."""
    rest = ""
    for piece in pieces:
        *lines, rest = (rest + piece).split("\n")
        for line in lines:
            if len(line) > _WIDTH:
                *parts, line = _parts(line)
                yield from parts
            yield f"{line}\n"
        if rest:
            *parts, rest = _parts(rest)
            yield from parts
    if rest:
        yield rest


def _parts(line: str) -> list[str]:
    return [line[start : start + _WIDTH] for start in range(0, len(line), _WIDTH)]


def _page(lines: Iterable[str], first: int) -> tuple[list[str], int]:
    """The lines from `first` on that fit, and how many there are in all."""
    page, room, total = [], ROOM, 0
    for total, line in enumerate(lines, 1):
        if total >= first and room > 0 and (room := room - len(line)) >= 0:
            page.append(line)
    return page, total
