"""Let a gate with no browser pages, such as an MCP client's, use those of a Jupyter server.

The server notes which notebooks are open in a file in the store's folder, which no sandbox can
see. The note also has a Unix socket, which takes one request for a page, and its token.
"""

import hmac
import json
import os
import secrets
import socket
import socketserver
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from nbgate.core.model import Frozen, JsonObject
from nbgate.journal.files import write_private
from nbgate.tools.open_notebooks import ANSWER_SECONDS, OpenNotebook, OpenNotebooks


class _Note(Frozen):
    socket: str
    token: str
    paths: tuple[str, ...] = ()
    """Resolved."""


class _Request(Frozen):
    token: str
    path: str
    request: JsonObject


@dataclass(frozen=True)
class _RelayedEditor:
    note: _Note
    path: str

    def ask(self, request: JsonObject) -> JsonObject:
        sent = _Request(token=self.note.token, path=self.path, request=request)
        try:
            if os.stat(self.note.socket).st_uid != os.geteuid():
                raise PermissionError
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(ANSWER_SECONDS + 5)
                connection.connect(self.note.socket)
                connection.sendall(f"{json.dumps(sent.model_dump())}\n".encode())
                with connection.makefile("rb") as replies:
                    reply: JsonObject = json.loads(replies.readline())
        except (OSError, ValueError):
            raise TimeoutError from None
        return reply


class EditorNotes:
    """The notes of all the user's servers, each under the name of its gate."""

    def __init__(self, folder: Path, own: str, is_alive: Callable[[str], bool]) -> None:
        self._folder, self._own, self._is_alive = folder, own, is_alive

    def find(self, path: str) -> OpenNotebook | None:
        """The notebook at a resolved path, if another running server has it open."""
        for file in self._others():
            with suppress(OSError, ValueError):
                note = _Note.model_validate(json.loads(file.read_bytes()), extra="ignore")
                if path in note.paths and self._is_alive(file.name):
                    return OpenNotebook(_RelayedEditor(note, path), path, None)
        return None

    def write(self, note: _Note) -> None:
        """Raises `OSError`. The notes of servers that were killed are removed."""
        own = self._folder / self._own
        if not note.paths:
            own.unlink(missing_ok=True)
            return
        # No fsync: this runs on the server's event loop, and a note is void after a crash.
        write_private(own, json.dumps(note.model_dump()).encode(), durable=False)
        for file in self._others():
            if not self._is_alive(file.name):
                file.unlink(missing_ok=True)

    def _others(self) -> list[Path]:
        return [file for file in self._folder.glob("[!.]*") if file.name != self._own]


class EditorRelay(socketserver.ThreadingUnixStreamServer):
    """A server's side: passes other gates' requests on to its pages."""

    daemon_threads = True

    def __init__(self, path: Path, notebooks: OpenNotebooks, notes: EditorNotes) -> None:
        super().__init__(str(path), _Handler)
        self._notebooks, self._notes = notebooks, notes
        self._note = _Note(socket=str(path), token=secrets.token_hex())
        # It is never shut down, so it need not wake to check for that.
        serve = partial(self.serve_forever, poll_interval=3600)
        threading.Thread(target=serve, name="nbgate-editors", daemon=True).start()

    def publish(self, paths: Iterable[str]) -> None:
        """Raises `OSError`."""
        note = self._note.model_copy(update={"paths": tuple(sorted(paths))})
        if note != self._note:
            self._notes.write(note)
            self._note = note

    def answer(self, line: bytes) -> JsonObject:
        """Raises `TimeoutError`, or `ValueError` if it is no request of a gate's."""
        asked = _Request.model_validate(json.loads(line))
        if not hmac.compare_digest(asked.token.encode(), self._note.token.encode()):
            raise ValueError("wrong token")
        if (notebook := self._notebooks.find_here(asked.path)) is None:
            return {"error": "has just been closed or renamed"}
        return notebook.editor.ask({**asked.request, "path": notebook.name})


class _Handler(socketserver.StreamRequestHandler):
    server: EditorRelay

    def handle(self) -> None:
        with suppress(OSError, ValueError):  # The other side takes silence for a timeout.
            reply = self.server.answer(self.rfile.readline())
            self.wfile.write(f"{json.dumps(reply)}\n".encode())
