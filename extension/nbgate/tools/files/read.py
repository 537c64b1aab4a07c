"""`read_file`: a window of lines from a file of any size."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

from pydantic import Field

from nbgate.changes.files.safe_open import open_file
from nbgate.core.cancellation import Cancellation
from nbgate.core.enums import Effect, Risk
from nbgate.core.errors import ErrorCode, GateError, ToolError
from nbgate.core.tool import ToolTraits
from nbgate.tables import formats
from nbgate.texts.binary import Binary
from nbgate.texts.encodings import Encoding, printable
from nbgate.texts.reader import TextReader
from nbgate.tools.base import Arguments, Builtin, Context, Outcome, PathText, Plan, PlanContext
from nbgate.tools.files import images
from nbgate.tools.files.notebook_cells import as_text, cells_in, is_notebook
from nbgate.tools.files.notebook_document import SeenCells, live_cells
from nbgate.tools.files.target import Target
from nbgate.tools.files.workbooks import workbook_text
from nbgate.tools.formatting import ROOM, counted, size_of, with_notes

# Past this size, counting the lines would cost more than reading the window.
_MAX_COUNTED_BYTES = 16 * 2**20
_LOOKAHEAD = 2**13
_WINDOW = ROOM + _LOOKAHEAD


class ReadFileArguments(Arguments):
    path: PathText
    """The file, absolute or from the current folder."""
    offset: int | None = Field(default=None, ge=0, le=10**15)
    """The number of the first line to give. The first line of the file is 1."""
    limit: int | None = Field(default=None, ge=1, le=10**15)
    """The most lines to give."""


class ReadFile(Builtin[ReadFileArguments]):
    """Read a text file, in any common encoding, a workbook, a notebook or an image. A long file
    comes in parts: a note in brackets at the end gives the offset to continue from."""

    name = "read_file"
    kind = "read"
    risk = Risk.L0
    effect = Effect.READ
    main_argument = "path"
    traits = ToolTraits(reads_file=True)
    model = ReadFileArguments

    def plan_with(self, arguments: ReadFileArguments, plan_context: PlanContext) -> Plan:
        return _ReadPlan(
            Target(plan_context, arguments.path, plan_context.policy.reading), arguments
        )


@dataclass(frozen=True)
class _Window:
    text: str
    """From the first line asked for, and longer than `ROOM` unless the file ends first."""
    total: int | None
    """The lines in the whole file, if they were counted."""


class _ReadPlan(Plan):
    def __init__(self, target: Target, arguments: ReadFileArguments) -> None:
        self.actions = (target.action,)
        self.summary = f"Read {target.title}"
        self._target = target
        self._first = arguments.offset or 1
        self._limit = arguments.limit or ROOM
        self._is_image = formats.IMAGE.is_suffix_of(target.path)
        is_parsed = (
            self._is_image or is_notebook(target.path) or formats.WORKBOOK.is_suffix_of(target.path)
        )
        self.is_brief = self._first <= ROOM and not is_parsed

    def run(self, context: Context) -> Outcome:
        name = self._target.name
        context.reads.file(self._target.written)
        with self._target.explaining("read"), open_file(self._target.located) as file:
            size = os.fstat(file.fileno()).st_size
            if is_notebook(self._target.path) and (outcome := self._notebook(file, context)):
                return outcome
            try:
                reader = TextReader(file)
            except Binary as kind:
                if formats.WORKBOOK.is_suffix_of(self._target.path):
                    return self._workbook(context, size)
                if self._is_image:
                    return Outcome(
                        images.show_image(self._target, context, f"{kind}, {size_of(size)}")
                    )
                return Outcome(
                    f"{name} is a binary file ({kind}, {size_of(size)}), so it has no text to "
                    "show. Open it with a program that knows its format."
                )
            pieces = _until_cancelled(reader.lines(), context.cancellation)
            window = _window(pieces, self._first, count=size <= _MAX_COUNTED_BYTES)
        return self._outcome(window, size, reader.encoding, context)

    def _notebook(self, file: IO[bytes], context: Context) -> Outcome | None:
        """None if it is broken. It is then given as text, so that it can be mended."""
        cells = live_cells(self._target) or cells_in(file)
        if cells is None:
            return None
        SeenCells.of(self._target).note(self._target, cells)
        text = as_text(cells, context.mask)
        window = _window(iter([text]), self._first, count=True)
        return self._outcome(window, len(text), Encoding(), context)

    def _workbook(self, context: Context, size: int) -> Outcome:
        found = workbook_text(self._target, self._first, context.cancellation)
        return self._outcome(_Window(found.text, found.total), size, Encoding(), context)

    def _outcome(self, window: _Window, size: int, encoding: Encoding, context: Context) -> Outcome:
        name = self._target.name
        if window.text:
            return self._shown(window, size, encoding, context.mask)
        if window.total:
            lines = counted(window.total, "line")
            raise ToolError(f"{name} has only {lines}. Give an offset from 1 to {window.total}.")
        return Outcome(f"{name} is empty.")

    def _shown(
        self, window: _Window, size: int, encoding: Encoding, mask: Callable[[str], str]
    ) -> Outcome:
        *lines, rest = window.text[:ROOM].split("\n", self._limit)
        text = "".join(f"{line}\n" for line in lines)
        full = len(lines) < self._limit and len(window.text) > ROOM
        if len(lines) < self._limit and not (full and lines):
            text += rest
        notes = []
        if len(text) < len(window.text):
            notes.append(self._continuation(len(lines), window.total, size))
        if encoding.guessed:
            notes.append(
                f"The file is not UTF-8. It was read as {encoding.name}, which is a guess."
            )
        shown = printable(text)
        if shown != text:
            notes.append(f"\ufffd stands for bytes that are not {encoding.name} text.")
        if not shown.strip():
            notes.append("These lines are blank.")
        shown = _masked(shown, printable(window.text), mask)
        return Outcome(with_notes(shown, notes), truncated=full)

    def _continuation(self, lines: int, total: int | None, size: int) -> str:
        first = self._first
        if lines:
            whole = f"of {total}" if total else f"of a file of {size_of(size)}"
            return (
                f"Lines {first}-{first + lines - 1} {whole}. Continue with offset={first + lines}."
            )
        following = "" if total == first else f" The next line is at offset={first + 1}."
        return (
            f"Line {first} is cut after {ROOM:,} characters. Use search, or `cut -c` in shell, "
            f"for the rest of it.{following}"
        )


def _masked(start: str, whole: str, mask: Callable[[str], str]) -> str:
    """Mask the `start` of a text, looking ahead to recognise a secret that the cut splits."""
    masked = mask(whole[: len(start) + _LOOKAHEAD])
    if start == whole:
        return masked
    if start.endswith("\n"):
        return "".join(f"{line}\n" for line in masked.split("\n")[: start.count("\n")])
    return masked[: max(len(masked) - len(whole[len(start) :][:_LOOKAHEAD]), 0)]


def _until_cancelled(pieces: Iterator[str], cancellation: Cancellation) -> Iterator[str]:
    for piece in pieces:
        if cancellation.cancelled:
            raise GateError(ErrorCode.CANCELLED, "The call was cancelled.")
        yield piece


def _window(pieces: Iterator[str], first: int, *, count: bool) -> _Window:
    text, ends, unfinished = "", 0, False
    for piece in filter(None, pieces):
        to_skip = max(0, first - 1 - ends)
        found = piece.count("\n")
        ends += found
        unfinished = not piece.endswith("\n")
        if found >= to_skip and len(text) <= _WINDOW:
            text += piece.split("\n", to_skip)[-1][: _WINDOW + 1]
        if len(text) > _WINDOW and not count:
            return _Window(text, None)
    return _Window(text, ends + unfinished)
