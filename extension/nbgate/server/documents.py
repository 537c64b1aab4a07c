"""The WebSocket on which the JupyterLab plugin reads and edits open notebooks for the gate."""

import asyncio
import json
import os
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from jupyter_server.auth.decorator import authorized, ws_authenticated
from jupyter_server.base.handlers import JupyterHandler
from jupyter_server.base.websocket import WebSocketMixin
from pydantic import ValidationError
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from nbgate.core.call import new_id
from nbgate.core.model import Frozen, JsonObject
from nbgate.server.host import Host
from nbgate.tools.files.notebook_cells import MAX_BYTES
from nbgate.tools.open_notebooks import ANSWER_SECONDS, OpenNotebook


class _FromPage(Frozen):
    """Either what the page has open, or its reply to a request."""

    open: dict[str, str | None] | None = None
    """Each notebook's kernel, by its path from the server's root."""
    id: str = ""
    reply: JsonObject = {}  # noqa: RUF012


class DocumentsHandler(WebSocketMixin, WebSocketHandler, JupyterHandler):
    """One page's connection. It is that page's `Editor`."""

    auth_resource = "nbgate"

    def initialize(self, name: str = "") -> None:
        self._host: Host = self.settings["nbgate_host"]
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[str, Future[JsonObject]] = {}

    @property
    def max_message_size(self) -> int:
        return MAX_BYTES

    @ws_authenticated
    async def get(self, *args: Any, **kwargs: Any) -> None:
        await self._upgrade(*args, **kwargs)

    @authorized(action="execute")  # type: ignore[untyped-decorator]
    async def _upgrade(self, *args: Any, **kwargs: Any) -> None:
        await super().get(*args, **kwargs)

    def on_message(self, message: str | bytes) -> None:
        try:
            # Unlike pydantic, `json` can read half of an emoji, which a cut text may end with.
            text = json.dumps(json.loads(message), ensure_ascii=False).encode(errors="replace")
            said = _FromPage.model_validate_json(text)
        except (ValidationError, ValueError):
            self.close(1007)
            return
        if said.open is not None:
            paths = {name: os.path.join(self._host.root, name) for name in said.open}
            found = {
                path: OpenNotebook(self, name, said.open[name])
                for name, path in paths.items()
                if "\0" not in name and self._host.relative(path) is not None
            }
            self._host.announce(self, found)
        elif waiting := self._waiting.pop(said.id, None):
            waiting.set_result(said.reply)

    def on_close(self) -> None:
        self._host.announce(self, {})
        while self._waiting:
            self._waiting.popitem()[1].set_exception(TimeoutError())

    def ask(self, request: JsonObject) -> JsonObject:
        """Send a request to the page, and block until it replies. Called on a call's thread."""
        name, reply = new_id(), Future[JsonObject]()

        def send() -> None:
            try:
                self.write_message(json.dumps({"id": name, **request}))
                self._waiting[name] = reply
            except WebSocketClosedError:
                reply.set_exception(TimeoutError())

        with suppress(RuntimeError):  # The server has stopped.
            self._loop.call_soon_threadsafe(send)
        return reply.result(ANSWER_SECONDS)
