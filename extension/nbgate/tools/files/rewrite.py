"""What `write_file` and `edit_file` share: preview a file's new content, then write just that."""

import hashlib
import os
from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from nbgate.changes.opening import open_in, opened_folder
from nbgate.changes.replacing import Changed, digest, replace_file, require_writable
from nbgate.core.errors import ToolError
from nbgate.core.result import Change, ChangeKind
from nbgate.core.verdict import Verdict
from nbgate.tools.base import Context, Outcome, Plan, Preview, Stale
from nbgate.tools.files.target import Target

MAX_BYTES = 128 * 2**20
"""The largest file that is held in memory to be edited or compared."""


@dataclass(frozen=True)
class Current:
    """A file as it is before the change."""

    digest: str
    size: int
    content: bytes | None
    """None if it is larger than `MAX_BYTES`."""

    @classmethod
    def of(cls, file: BinaryIO) -> "Current":
        size = os.fstat(file.fileno()).st_size
        if size <= MAX_BYTES and len(content := file.read(MAX_BYTES + 1)) <= MAX_BYTES:
            return cls(hashlib.sha256(content).hexdigest(), len(content), content)
        return cls(digest(file), size, None)


@dataclass(frozen=True)
class Proposal:
    content: bytes
    diff: str
    report: str
    """What the model is told once it is written."""


class RewritePlan(Plan):
    def __init__(self, target: Target) -> None:
        self.target = target
        path, root = Path(target.path), target.scene.policy.root
        self.change_path = str(path.relative_to(root) if path.is_relative_to(root) else path)
        self._previewed: tuple[str | None, Proposal] | None = None

    @abstractmethod
    def propose(self, current: Current | None) -> Proposal:
        """The new content, given the file as it is, or None if there is none."""

    def read_verdict(self) -> Verdict:
        """What policy would say to a plain read of the file."""
        scene = self.target.scene
        action = scene.policy.reading(self.target.written)
        return scene.policy.judge(scene.call, scene.spec, [action])

    def preview(self) -> Preview:
        self._previewed = None
        try:
            before, proposal = self._prepared()
        except Stale:
            message = (
                f"The path {self.target.name} changed just now. Nothing was written. Try again."
            )
            raise ToolError(message) from None
        return Preview(proposal.diff, self._changes(before, proposal), before or "absent")

    def run(self, context: Context) -> Outcome:
        before, proposal = self._prepared()
        changes = self._changes(before, proposal)
        try:
            with self.target.explaining("write"):
                if changes:
                    replace_file(self.target.path, proposal.content, before)
                elif (now := self._current()) is None or now.digest != before:
                    raise Stale
        except Changed:
            raise Stale from None
        if not changes:
            return Outcome(f"{self.target.name} already has this content. Nothing was changed.")
        return Outcome(proposal.report, changes=changes, diff=proposal.diff)

    def _prepared(self) -> tuple[str | None, Proposal]:
        if self._previewed is None:
            with self.target.explaining("write"):
                current = self._current()
                self._previewed = (current.digest if current else None, self.propose(current))
        return self._previewed

    def _current(self) -> Current | None:
        parent, name = os.path.split(self.target.path)
        try:
            with opened_folder(parent) as folder, open_in(folder, name or ".") as file:
                require_writable(folder, name)
                return Current.of(file)
        except FileNotFoundError:
            return None

    def _changes(self, before: str | None, proposal: Proposal) -> tuple[Change, ...]:
        if before == hashlib.sha256(proposal.content).hexdigest():
            return ()
        kind = ChangeKind.ADDED if before is None else ChangeKind.MODIFIED
        return (Change(path=self.change_path, kind=kind),)
