"""`write_file`: give a file a whole new content."""

from pydantic import field_validator

from nbgate.core.enums import Decision, Effect, Risk
from nbgate.core.tool import ExportForm, ToolTraits
from nbgate.texts.binary import Binary
from nbgate.texts.encodings import Encoding
from nbgate.texts.reader import line_ends
from nbgate.texts.splice import TextFile
from nbgate.tools.base import Arguments, Builtin, PathText, Plan, PlanContext
from nbgate.tools.files import notebooks
from nbgate.tools.files.rewrite import Current, NewContent, RewritePlan
from nbgate.tools.files.target import Target
from nbgate.tools.formatting import size_of

_LINE_END_NAMES = {"\r\n": "CRLF", "\r": "CR"}


class WriteFileArguments(Arguments):
    path: PathText
    """The file, absolute or from the current folder. Missing folders are made."""
    content: str
    """The file's whole new text."""

    @field_validator("path")
    @classmethod
    def _names_a_file(cls, path: str) -> str:
        if path.endswith("/"):
            raise ValueError("it ends in a slash, so it names a folder and not a file")
        return path


class WriteFile(Builtin[WriteFileArguments]):
    """Create a text file, or replace all of its content. A file that exists keeps its encoding
    and its kind of line ends. To change part of a file, use edit_file."""

    name = "write_file"
    kind = "write"
    risk = Risk.L1
    effect = Effect.IDEMPOTENT_WRITE
    main_argument = "content"
    traits = ToolTraits(edits_file=True, exported_as=ExportForm.WRITE)
    model = WriteFileArguments

    def plan_with(self, arguments: WriteFileArguments, plan_context: PlanContext) -> Plan:
        return _WritePlan(
            Target(plan_context, arguments.path, plan_context.policy.writing), arguments.content
        )


class _WritePlan(RewritePlan):
    def __init__(self, target: Target, text: str) -> None:
        super().__init__(target)
        self.actions = tuple(self.write_actions())
        self.summary = f"Write {target.title}"
        self._text = text

    def propose(self, current: Current | None) -> NewContent:
        if current is None:
            return notebooks.checked(self.target, b"", self._plain("Created"))
        verdict = self.read_verdict()
        is_unreadable = verdict.decision is not Decision.ALLOW and (
            verdict.decision is Decision.DENY or verdict.rule
        )
        before = None if is_unreadable else current.content
        return notebooks.checked(self.target, before, self._replacing(before))

    def _replacing(self, before: bytes | None) -> NewContent:
        if before is None:
            return self._plain("Replaced")
        try:
            return self._in_style_of(TextFile.decode(before))
        except Binary:
            return self._plain("Replaced")

    def _plain(self, verb: str) -> NewContent:
        content = self._text.encode()
        return NewContent(content, f"{verb} {self.target.name} ({size_of(len(content))}).")

    def _in_style_of(self, old: TextFile) -> NewContent:
        """As an editor would save it. `read_file` hides all this, so a model cannot repeat it."""
        text, encoding, notes = self._text, old.encoding, []
        ends = line_ends(old.text)
        if len(ends) == 1 and ends != {"\n"} and "\n" in text and "\r" not in text:
            end = ends.pop()
            text = text.replace("\n", end)
            notes.append(f"It keeps its {_LINE_END_NAMES[end]} line ends.")
        if encoding.bom:
            text = text.removeprefix("\ufeff")
        warnings = []
        try:
            content = encoding.bom + encoding.encode(text)
            if encoding != Encoding():
                notes.append(f"It stays {encoding.name}{' with a BOM' if encoding.bom else ''}.")
        except UnicodeEncodeError:
            content = text.encode()
            notes.append(f"The file becomes UTF-8, since {encoding.name} cannot hold this text.")
            warnings.append(notes[-1])
        report = f"Replaced {self.target.name} ({size_of(len(content))})."
        return NewContent(content, " ".join([report, *notes]), tuple(warnings))
