"""Read the workspace files and the `inputs` that a server's statements use, in the sandbox."""

import os
import tempfile
from collections.abc import Sequence

from nbgate.core.arguments import invalid
from nbgate.core.errors import ToolError
from nbgate.tools.base import Context, PlanContext
from nbgate.tools.formatting import short, size_of
from nbgate.tools.sql import job
from nbgate.tools.sql.file_access import FileAccess
from nbgate.tools.sql.job import SqlJob, SqlStep
from nbgate.tools.sql.language.files import NamedFile
from nbgate.tools.sql.language.uploads import Upload
from nbgate.tools.sql.local import LocalRunner
from nbgate.tools.sql.source import WORKSPACE, FileSource, ServerSource

MAX_BYTES = 256 * 2**20
"""Of one such table, as Arrow."""


class LocalTables:
    """Turns each such file or input into a subquery that holds its rows."""

    def __init__(
        self, plan_context: PlanContext, source: ServerSource, uploads: Sequence[Upload]
    ) -> None:
        self._plan_context, self._source, self.uploads = plan_context, source, uploads
        if (uploads or plan_context.handover.inputs) and not source.is_known:
            raise invalid([f"{source.name} is not PostgreSQL or MySQL, so it reads no local table"])
        files = [NamedFile(each.name, is_table=True) for each in uploads if each.is_file]
        duckdb = FileSource(WORKSPACE, "duckdb", None)
        self._access = FileAccess(plan_context, duckdb, files, False)
        self._runner = LocalRunner(plan_context, duckdb, self._access)
        self.actions = self._access.actions
        self._previewed: dict[str, str] | None = None
        self.notes: list[str] = []
        """How the files were read."""

    def for_preview(self) -> dict[str, str]:
        """As `subqueries`. Raises `ToolError` too if they may not be read before an answer."""
        if self.uploads and not self._access.may_look():
            raise ToolError("the files that it reads need approval too")
        if self._previewed is None:
            self._previewed = self.subqueries(None)
        return self._previewed

    def subqueries(self, context: Context | None) -> dict[str, str]:
        """By marker. Without a context it is for a preview. Raises `ToolError`."""
        self.notes = []
        return {each.marker: self._subquery(each, context) for each in self.uploads}

    def _subquery(self, upload: Upload, context: Context | None) -> str:
        import pyarrow as pa

        from nbgate.tools.sql.engines import table_literals

        work = SqlJob(
            steps=(SqlStep(upload.query, files=(upload.name,) if upload.is_file else ()),),
            seconds=self._plan_context.policy.sandbox.timeout_seconds,
            max_rows=job.MAX_ROWS,
            max_bytes=job.MAX_BYTES,
            into="arrow",
        )
        with tempfile.TemporaryFile() as file:
            report = self._runner.export(work, context, file.fileno())
            why = "it was stopped" if report.stopped else report.error
            if why is None and os.fstat(file.fileno()).st_size > MAX_BYTES:
                why = f"it takes over {size_of(MAX_BYTES)}. Send it in parts"
            try:
                if why is None:
                    self.notes += report.notes
                    table = pa.ipc.open_file(file).read_all()
                    table.validate(full=True)  # It comes from a sandbox.
                    is_postgres = self._source.is_postgres
                    spell = table_literals.for_postgres if is_postgres else table_literals.for_mysql
                    return spell(table)
            except (pa.ArrowException, ValueError) as error:
                why = str(error)
        raise ToolError(f"{short(upload.name)} cannot be sent to the server: {why}")
