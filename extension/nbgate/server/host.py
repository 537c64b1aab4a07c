"""The server's gate, its socket, and the threads that keep it off the server's loop."""

import asyncio
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from nbgate.core.call import Caller
from nbgate.core.errors import ErrorCode, GateError
from nbgate.gate.caller_python import caller_at
from nbgate.gate.gate import Gate
from nbgate.gate.registry.http_resource_pool import HTTP_CALLER
from nbgate.gate.settings import NbGate
from nbgate.gate.transport.socket_server import SocketServer
from nbgate.tools.editor_relay import EditorRelay
from nbgate.tools.open_notebooks import Editor, OpenNotebook

T = TypeVar("T")

STOPPING = "The server is shutting down."

_MAX_SOCKET_FOLDER = 70
"""A socket's whole path has to fit in about 100 bytes."""


class Host:
    """Owns the server's gate, the Unix socket for kernels, and a thread pool for blocking work."""

    def __init__(self, settings: NbGate, log: logging.Logger, root: str) -> None:
        temporary = tempfile.gettempdir()
        parent = temporary if len(temporary.encode()) < _MAX_SOCKET_FOLDER else "/tmp"
        self._folder = Path(tempfile.mkdtemp(prefix="nbgate-", dir=parent))
        self.root = Path(root).resolve()
        self._threads = ThreadPoolExecutor(16, thread_name_prefix="nbgate-http")
        self._given_root = os.path.abspath(root)
        self.is_stopping = self._has_stopped = False
        self.socket = self._folder / "gate"
        self.gate = Gate(settings, log, root=self.root, private=(self._folder,))
        settings.keep_password_from_children()
        self.socket_server = SocketServer(self.gate)
        self.socket_server.listen(self.socket)
        services = self.gate.services
        self._relay = EditorRelay(
            self._folder / "editors", services.open_notebooks, services.editors
        )

    def announce(self, editor: Editor, notebooks: Mapping[str, OpenNotebook]) -> None:
        """Tell this gate, and the user's other gates, what a page has open."""
        services = self.gate.services
        services.open_notebooks.announce(editor, notebooks)
        try:
            self._relay.publish(services.open_notebooks.paths())
        except OSError as error:
            self.gate.logger.warning("The open notebooks were not noted: %s", error)

    async def run(self, work: Callable[[], T]) -> T:
        if self._has_stopped:
            raise GateError(ErrorCode.STORE_UNAVAILABLE, STOPPING)
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    def relative(self, path: str) -> str | None:
        """An absolute path as JupyterLab knows it, if it is below the server's root folder."""
        normal = Path(os.path.normpath(path))
        roots = (root for root in (self._given_root, self.root) if normal.is_relative_to(root))
        return next((str(normal.relative_to(root)) for root in roots), None)

    def kernel_at(self, folder: str, notebook: str | None = None) -> Caller:
        """A kernel that starts in `folder`, whose workspace may be a folder above."""
        caller = caller_at(folder, HTTP_CALLER)
        return caller.model_copy(update={"rooted": False, "notebook": notebook})

    def caller(self, workspace: str = "") -> Caller:
        """The caller for HTTP requests, in the server's root folder or a folder below it."""
        try:
            folder = (self.root / workspace).resolve()
            inside = folder.is_relative_to(self.root) and folder.is_dir()
        except (OSError, ValueError, RuntimeError):
            inside = False
        if not inside:
            message = "`workspace` must be a folder at or below the server's root folder."
            raise GateError(ErrorCode.INVALID_ARGUMENTS, message)
        return caller_at(str(folder), HTTP_CALLER)

    async def start(self, url: str | None) -> None:
        """Recover the store, and record the server's `url` for gates that have no server."""
        try:
            # Other gates ignore what a server has published unless it is marked as alive.
            await self.run(self.gate.services.journal.presence.enter)
            if url is not None:
                await self.run(lambda: self.gate.publish_inbox(url))
        except (GateError, OSError) as error:
            self.gate.logger.warning("The inbox's address was not noted: %s", error)
        try:
            await self.run(self.gate.recover)
            await self.run(lambda: self.gate.policy(self.caller()))
        except GateError as error:
            self.gate.logger.error("%s", error)

    async def stop(self) -> None:
        if self.is_stopping:
            return
        self.is_stopping = True
        await self.run(self.gate.close)
        await self.run(self.socket_server.close)
        self._has_stopped = True
        self._threads.shutdown(wait=False)
        shutil.rmtree(self._folder, ignore_errors=True)
