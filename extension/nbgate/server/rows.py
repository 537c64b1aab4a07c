"""Serve the changed rows of a table to a card: a page as JSON, or all of them as CSV."""

import tempfile

from nbgate.diffs.rows import RowQuery
from nbgate.server.base import Handler, route

_CHUNK = 2**20


class RowsHandler(Handler):
    """Returns one page of rows. The id is a confirmation's, or a call's key."""

    @route("read")
    async def get(self, key: str) -> None:
        query = self.query(RowQuery)
        await self.reply(await self.host.run(lambda: self.gate.admin.changed_rows(key).page(query)))


class RowsCsvHandler(Handler):
    """Returns all the rows, as a download."""

    @route("read")
    async def get(self, key: str) -> None:
        query = self.query(RowQuery)
        # With a byte order mark, Excel reads it as UTF-8.
        with tempfile.TemporaryFile("w+", encoding="utf-8-sig", newline="") as file:
            await self.host.run(lambda: self.gate.admin.changed_rows(key).write_csv(query, file))
            file.seek(0)
            self.set_header("Content-Type", "text/csv; charset=utf-8")
            self.set_header("Content-Disposition", f'attachment; filename="{query.kind}-rows.csv"')
            self.set_header("Cache-Control", "no-store")
            while chunk := await self.host.run(lambda: file.buffer.read(_CHUNK)):
                self.write(bytes(chunk))
                await self.flush()
        self.finish(set_content_type="text/csv; charset=utf-8")
