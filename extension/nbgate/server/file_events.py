"""Keep a policy file's trust and a notebook's mode when the user saves or renames the file."""

import asyncio
import inspect
import os
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from nbgate.core.errors import GateError
from nbgate.gate.admin.governance import GovernanceService
from nbgate.policy import FILE_NAME


class ContentsObserver:
    """Watches the saves and renames that go through Jupyter's contents manager.

    It wraps `save`, since Jupyter's save hooks run on the event loop and the store may be slow.
    """

    def __init__(self, contents: Any, governor: GovernanceService) -> None:
        self._contents, self._governor = contents, governor
        self._save = contents.save

    def follow(self) -> None:
        contents = self._contents
        contents.save = self._asave if inspect.iscoroutinefunction(self._save) else self._sync_save
        contents.event_logger.add_listener(
            schema_id=contents.event_schema_id, listener=self._on_event
        )

    async def _asave(self, model: dict[str, Any], path: str = "") -> Any:
        is_ours = path.endswith((FILE_NAME, ".ipynb"))
        trusted = await asyncio.to_thread(self._before_save, model, path) if is_ours else None
        saved = await self._save(model, path)
        if trusted is not None:
            await asyncio.to_thread(self._trust, path, trusted)
        return saved

    def _sync_save(self, model: dict[str, Any], path: str = "") -> Any:
        """The `save` wrapper for a synchronous contents manager."""
        trusted = self._before_save(model, path)
        saved = self._save(model, path)
        if trusted is not None:
            self._trust(path, trusted)
        return saved

    async def _on_event(self, logger: object, schema_id: str, data: dict[str, Any]) -> None:
        if data["action"] == "rename" and data["path"].endswith(".ipynb"):
            await asyncio.to_thread(self._appeared, data["path"], data["source_path"])

    def _before_save(self, model: dict[str, Any], path: str) -> bytes | None:
        """Return the new content if the user is editing a trusted policy file, to trust it too."""
        if path.endswith(".ipynb") and not os.path.exists(self._server_path(path)):
            self._appeared(path)
        # The editor sends text. An upload, which could be anyone's file, comes as base64.
        text = model.get("content") if model.get("format") == "text" else None
        if PurePosixPath(path).name == FILE_NAME and isinstance(text, str):
            with suppress(OSError, ValueError, GateError):
                file = self._trust_path(path)
                if self._governor.is_trusted(file, file.read_bytes()):
                    return text.encode()
        return None

    def _trust(self, path: str, content: bytes) -> None:
        """Trust the content that the user sent, not the file on disk, which may change again."""
        with suppress(GateError):
            self._governor.trust_saved(self._trust_path(path), content)

    def _appeared(self, path: str, came_from: str | None = None) -> None:
        with suppress(GateError):
            self._governor.follow_notebook(
                self._server_path(path), came_from and self._server_path(came_from)
            )

    def _server_path(self, path: str) -> str:
        """The absolute path in the form that the server gives a kernel in JPY_SESSION_NAME."""
        return os.path.join(self._contents.root_dir, path.strip("/"))

    def _trust_path(self, path: str) -> Path:
        file = Path(self._server_path(path))
        return file.parent.resolve() / file.name
