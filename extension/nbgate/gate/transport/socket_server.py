"""The local socket through which kernels and scripts reach a gate.

It has an event loop and a thread of its own, so that it does not hold up a server's.
"""

import asyncio
import hmac
import secrets
import socket
import threading
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from nbgate.gate.gate import Gate
from nbgate.gate.transport.connection import ClientConnection

_BACKLOG = 1024


class SocketServer:
    """Accepts connections, and issues the tokens that kernels authenticate with."""

    def __init__(self, gate: Gate, *, detaches: bool = True) -> None:
        """`detaches` says that a caller is taken for gone when its `Attach` connection closes."""
        self._gate = gate
        self._detaches = detaches
        self._secret = secrets.token_bytes()
        self._server: asyncio.Server | None = None
        self._tasks: set[asyncio.Task[Any]] = set()
        self._loop = asyncio.SelectorEventLoop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="nbgate", daemon=True)
        self._thread.start()

    def token(self, kernel: str) -> str:
        """A kernel's credential. It can make calls here, and is worth nothing over HTTP."""
        return f"{kernel}.{hmac.new(self._secret, kernel.encode(), 'sha256').hexdigest()}"

    def listen(self, path: Path) -> None:
        self._server = self._wait(asyncio.start_unix_server(self._serve, path, backlog=_BACKLOG))

    def serve(self, connection: socket.socket) -> None:
        """Take over one end of a socket pair, which needs no file."""
        self._wait(self._adopt(connection))

    def close(self) -> None:
        self._wait(self._hang_up())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _wait(self, work: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _kernel(self, token: str) -> str | None:
        kernel = token.rpartition(".")[0]
        return kernel if hmac.compare_digest(token.encode(), self.token(kernel).encode()) else None

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        conversation = ClientConnection(self._gate, reader, writer, self._detaches)
        task = asyncio.create_task(conversation.serve(self._kernel))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _adopt(self, connection: socket.socket) -> None:
        await self._serve(*await asyncio.open_unix_connection(sock=connection))

    async def _hang_up(self) -> None:
        if self._server is not None:
            self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
