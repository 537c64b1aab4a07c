"""`edit_file`: replace a piece of text, and keep every other byte."""

import errno
from itertools import islice

from pydantic import Field

from nbgate.core.enums import Effect, Risk
from nbgate.core.errors import ToolError
from nbgate.core.reads import ReadKind
from nbgate.core.tool import ExportForm, ToolTraits
from nbgate.texts.binary import Binary
from nbgate.texts.splice import TextFile, Unspliceable
from nbgate.tools.base import (
    Arguments,
    Builtin,
    Context,
    Outcome,
    PathText,
    Plan,
    PlanContext,
)
from nbgate.tools.files import notebooks
from nbgate.tools.files.rewrite import MAX_BYTES, Current, EditPlan, NewContent
from nbgate.tools.files.target import Target
from nbgate.tools.files.text_match import Haystack
from nbgate.tools.formatting import counted, size_of

MAX_REPLACEMENTS = 1_000_000

_MAX_PLACES = 10


class EditFileArguments(Arguments):
    path: PathText
    """The file, absolute or from the current folder."""
    old: str = Field(min_length=1)
    """The exact text to replace, with enough around it to occur only once."""
    new: str
    """The text to put in its place."""
    all: bool | None = None
    """Replace every occurrence."""


class EditFile(Builtin[EditFileArguments]):
    """Replace exact text in a file. The rest of the file stays byte for byte as it is."""

    name = "edit_file"
    kind = "write"
    risk = Risk.L1
    effect = Effect.NON_IDEMPOTENT
    main_argument = "new"
    traits = ToolTraits(edits_file=True, exported_as=ExportForm.EDIT)
    model = EditFileArguments

    def plan_with(self, arguments: EditFileArguments, plan_context: PlanContext) -> Plan:
        return _ReplacePlan(
            Target(plan_context, arguments.path, plan_context.policy.writing), arguments
        )


class _ReplacePlan(EditPlan):
    def __init__(self, target: Target, arguments: EditFileArguments) -> None:
        super().__init__(target)
        self.actions = (target.plan_context.policy.reading(arguments.path), *self.write_actions())
        self.summary = f"Edit {target.title}"
        self._arguments = arguments

    def run(self, context: Context) -> Outcome:
        context.reads.file(self.target.written, ReadKind.EDITED)
        return super().run(context)

    def propose(self, current: Current | None) -> NewContent:
        name, before = self.target.name, self._decoded(current)
        haystack = Haystack(before.text, self._arguments.old)
        starts = self._starts(haystack)
        try:
            after = before.spliced(haystack.splices(starts, self._arguments.new))
        except UnicodeEncodeError as error:
            raise _unchanged(
                f"{name} is saved as {before.encoding.name}, which cannot hold "
                f"{error.object[error.start]!r}. Use other text, or convert the file to UTF-8."
            ) from None
        except Unspliceable:
            cause = f"{name} is not valid {before.encoding.name}, so an edit could damage it."
            raise _unchanged(f"{cause} Use write_file to replace all of it.") from None
        count = counted(len(starts), "occurrence")
        report = f"Replaced {count} in {name}, at {_line_numbers(haystack, starts)}."
        return notebooks.checked(self.target, before.content, NewContent(after.content, report))

    def _decoded(self, current: Current | None) -> TextFile:
        name = self.target.name
        if current is None:
            raise FileNotFoundError(errno.ENOENT, name)
        if current.content is None:
            limit = f"edit_file takes up to {MAX_BYTES // 2**20} MiB"
            raise _unchanged(f"{name} has {size_of(current.node.size)}, and {limit}. Use shell.")
        try:
            return TextFile.decode(current.content)
        except Binary as kind:
            raise _unchanged(f"{name} is a binary file ({kind}), not text.") from None

    def _starts(self, haystack: Haystack) -> list[int]:
        name, every = self.target.name, self._arguments.all
        most = MAX_REPLACEMENTS if every else _MAX_PLACES
        starts = list(islice(haystack.starts(overlapping=not every), most + 1))
        if not starts:
            raise _unchanged(f"`old` does not occur in {name}. {self._hint(haystack)}")
        if len(starts) > MAX_REPLACEMENTS:
            raise _unchanged(f"`old` occurs more than {MAX_REPLACEMENTS:,} times. Use shell.")
        if len(starts) > 1 and not every:
            count = max(len(starts), haystack.text.count(self._arguments.old))
            raise _unchanged(
                f"`old` occurs {count:,} times in {name}, at {_line_numbers(haystack, starts)}. "
                "Add text from around it to single one out, or set all=true."
            )
        return starts

    def _hint(self, haystack: Haystack) -> str:
        old, new, text = self._arguments.old, self._arguments.new, haystack.text
        if "\r" in old:
            return "Write its line ends as \\n, which matches any kind."
        first = next(filter(None, map(str.strip, old.split("\n"))), "")
        if first and (start := text.find(first)) >= 0:
            line = haystack.line_of(start)
            return f"Its first line is at line {line}: read from there, and mind the white space."
        if new.strip() and (start := text.find(new)) >= 0:
            return f"`new` is at line {haystack.line_of(start)}, so the edit may be made already."
        return "Read the file again and copy the text exactly."


def _unchanged(message: str) -> ToolError:
    return ToolError(f"{message} Nothing was changed.")


def _line_numbers(haystack: Haystack, starts: list[int]) -> str:
    lines = list(dict.fromkeys(str(haystack.line_of(start)) for start in starts[:_MAX_PLACES]))
    more = " and further on" if len(starts) > _MAX_PLACES else ""
    return f"line{'s' if len(lines) > 1 else ''} {', '.join(lines)}{more}"
