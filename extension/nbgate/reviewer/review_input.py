"""Build the message that describes a call to the reviewer."""

import json
import os
import stat
from dataclasses import dataclass

from nbgate.core.action import Action, ActionKind
from nbgate.core.confirmation import Question, QuestionKind
from nbgate.core.diff import Fate
from nbgate.core.messages import lasting_notes
from nbgate.core.model import JsonObject
from nbgate.core.verdict import Finding
from nbgate.reviewer.fence import Fence
from nbgate.reviewer.setup import NoReview
from nbgate.texts.diff import is_cut
from nbgate.tools.formatting import backslashed, size_of

MAX_LISTED = 200
"""A question lists no more actions or files than this, so a list this long may have been cut."""

_STAGES = {
    QuestionKind.APPROVAL: "The call waits to run. If you approve, it runs once, "
    "with the access below.",
    QuestionKind.ACCESS: "The call's program is running, and waits for the access below.",
    QuestionKind.WRITE: "The call's program is running, and is paused at the write below.",
    QuestionKind.CHANGES: "The call ran on a private copy. "
    "If you approve, its changes are applied.",
}
_NO_INTENT = "The user stated none. Approve only what would be harmless in any data work."


@dataclass(frozen=True)
class ReviewInput:
    """Everything that the reviewer is told about one call."""

    intent: str
    tool: str
    arguments: JsonObject
    actions: tuple[str, ...]
    """The actions that need a decision."""
    kind: QuestionKind = QuestionKind.APPROVAL
    description: str = ""
    """The tool's own description, if it is not built in."""
    folder: str = ""
    notes: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()
    diff: str = ""

    @classmethod
    def of(
        cls,
        question: Question,
        intent: str,
        folder: str,
        description: str = "",
        is_past: bool = False,
    ) -> "ReviewInput":
        """Raises `NoReview` if the question itself shows only a part of what would happen."""
        if not _is_whole(question):
            raise NoReview("The change is too large to show the reviewer whole.")
        # Notes about remembering an answer apply only to a person's answer.
        notes = (n for n in question.notes if n not in lasting_notes(question.permits))
        return cls(
            intent=intent,
            tool=question.tool,
            arguments=question.arguments,
            actions=tuple(_action(finding, is_past) for finding in question.findings),
            kind=question.kind,
            description=description,
            folder=place(question.workspace, folder),
            notes=(*question.warnings, *notes),
            changes=tuple(
                f"{change.kind} {backslashed(change.path)}" for change in question.changes
            ),
            diff=question.diff,
        )

    def text(self, fence: Fence, limit: int) -> str:
        """Format the message, fencing all untrusted text. Raises `NoReview` if it is too long."""
        parts = [("The tool", f"{self.tool}\n{self.description}".strip())]
        for number, (name, value) in enumerate(self.arguments.items(), 1):
            shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            parts.append((f"Argument {number}: its name, then its value", f"{name}\n{shown}"))
        parts += [
            ("The access that you decide on", "\n".join(self.actions)),
            ("Files that would change", "\n".join(self.changes)),
            ("The changes", self.diff),
            ("Notes", "\n".join(map(backslashed, self.notes))),
            ("Where", self.folder),
        ]
        # Check before fencing too, which would take seconds for the largest arguments.
        _check_size(len(self.intent) + sum(len(text) for _, text in parts), limit)
        asked = fence.around(self.intent) if self.intent.strip() else _NO_INTENT
        blocks = [f"## The user's request\n{asked}", f"## The stage\n{_STAGES[self.kind]}"]
        blocks += [f"## {heading}\n{fence.around(text)}" for heading, text in parts if text]
        _check_size(sum(map(len, blocks)), limit)
        return "\n\n".join(blocks)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise NoReview(
            f"The call is too large to show it whole: at least {size:,} characters, where "
            f"`max_characters` under [reviewer] is {limit:,}."
        )


def place(workspace: str, folder: str) -> str:
    return f"Workspace: {backslashed(workspace)}\nCurrent folder: {backslashed(folder)}"


def _is_whole(question: Question) -> bool:
    sections = question.shown.sections if question.shown else ()
    # A grouped section lists files without their content, which is enough only for deletions.
    grouped = any(s.members and s.fate in (Fate.ADDED, Fate.MODIFIED) for s in sections)
    listed = max(len(question.findings), len(question.changes))
    # A file tool's arguments hold all that its diff leaves out.
    cut = question.kind.after_start and is_cut(question.diff)
    return listed < MAX_LISTED and not grouped and not cut


def _action(finding: Finding, is_past: bool) -> str:
    """Describe an action with its whole subject, since `finding.label` is truncated."""
    action = finding.action
    facts = (
        action.source and f"on {action.source}",
        action.note,
        "" if is_past else _state(action),
    )
    said = "; ".join(filter(None, facts))
    verb = "connect to" if action.kind is ActionKind.HOST else action.kind
    return backslashed(f"{verb} {action.subject}" + (f" ({said})" if said else ""))


def _state(action: Action) -> str:
    """Say what is at the path, since the reviewer's commands cannot see it before approval."""
    if action.kind not in (ActionKind.READ, ActionKind.WRITE):
        return ""
    try:
        found = os.lstat(action.subject)
    except FileNotFoundError:
        return "it does not exist"
    except (OSError, ValueError):
        return ""
    if stat.S_ISDIR(found.st_mode):
        return "a folder, with all that is in it"
    return f"an existing file of {size_of(found.st_size)}"
