"""The workspace file that gets a query's whole result, as a staged change."""

import os
from collections.abc import Callable

from nbgate.changes.capture.upper import Found
from nbgate.changes.entries import USUAL_MODE, Entry, Form, InodeFate, Node
from nbgate.changes.files.nofollow import look
from nbgate.changes.store import layout
from nbgate.core.action import Loss
from nbgate.core.arguments import invalid
from nbgate.core.enums import Risk
from nbgate.core.errors import ToolError
from nbgate.tools.base import PlanContext
from nbgate.tools.change_actions import losing
from nbgate.tools.files.target import Target
from nbgate.tools.sql.job import SqlReport

_KINDS = {
    ".parquet": "parquet",
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".feather": "arrow",
    ".arrow": "arrow",
}


class IntoFile:
    """Stages what an engine writes. The pipeline then judges it like any program's change."""

    def __init__(self, plan_context: PlanContext, name: str) -> None:
        self._change_set = plan_context.change_set
        self._target = target = Target(plan_context, name, plan_context.policy.writing)
        self.name = target.name
        self.kind = _KINDS.get(os.path.splitext(name)[1].lower(), "")
        if not self.kind:
            raise invalid([f"`into` must end in one of {', '.join(_KINDS)}"])
        if not plan_context.policy.in_workspace(target.path):
            raise invalid([f"`into` must be in the workspace, and {target.name} is not"])
        self.as_written = target.action
        self.action = losing(target.action.model_copy(update={"risk": Risk.L0}), Loss.JUDGED_LATER)
        """A deny rule stops the query from running. Otherwise the staged file is judged later."""

    def fill(self, run: Callable[[int], SqlReport]) -> SqlReport:
        """`run` writes to the descriptor that it is given. If it fails, nothing is staged."""
        target = self._target
        with target.explaining("write"):
            before = look(target.located)
            if before and before.form is not Form.FILE:
                raise ToolError(f"Cannot write {target.name}: it is not a file. Nothing ran.")
            temporary = layout.temporary_in(self._change_set.contents.make())
            try:
                with open(temporary, "xb") as file:
                    report = run(file.fileno())
                if report.error is None:
                    after = Node(Form.FILE, before.mode if before else USUAL_MODE)
                    entry = Entry(target.path, before, after, way=InodeFate.REWRITE)
                    self._change_set.stage([Found(entry, str(temporary))], sources_frozen=True)
            finally:
                temporary.unlink(missing_ok=True)
        return report
