"""Keep trust and switches of mode with their files, as the user saves and renames them."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from nbgate.core.errors import GateError
from nbgate.gate.governor import Governor
from nbgate.policy import FILE_NAME


def follow_saves(contents: Any, governor: Governor) -> None:
    """Carry trust over a save from Jupyter's own editor: the user wrote what changed."""
    saving: dict[Path, bytes] = {}

    def before_save(model: dict[str, Any], path: str, **_: object) -> None:
        if PurePosixPath(path).name != FILE_NAME:
            return
        file = _known_as(Path(contents.root_dir, path.strip("/")))
        saving.pop(file, None)
        # The editor sends text. An upload, which could be anyone's file, comes as base64.
        with suppress(OSError, GateError):
            if model.get("format") == "text" and governor.is_trusted(file, file.read_bytes()):
                saving[file] = model["content"].encode()

    def after_save(os_path: str, **_: object) -> None:
        file = _known_as(Path(os_path))
        if file in saving:
            # What the user sent, and not what is on disk, which may have changed again.
            with suppress(GateError):
                governor.trust_saved(file, saving.pop(file))

    contents.register_pre_save_hook(before_save)
    contents.register_post_save_hook(after_save)


def follow_notebooks(contents: Any, governor: Governor) -> None:
    def appeared(path: str, came_from: str | None = None) -> None:
        # Spelt as the server spells it for a kernel, in JPY_SESSION_NAME.
        new, old = (p and os.path.join(contents.root_dir, p.strip("/")) for p in (path, came_from))
        with suppress(GateError):
            governor.follow_notebook(new or "", old)

    def before_save(path: str, **_: object) -> None:
        if path.endswith(".ipynb") and not Path(contents.root_dir, path.strip("/")).exists():
            appeared(path)

    async def on_event(logger: object, schema_id: str, data: dict[str, Any]) -> None:
        if data["action"] == "rename" and data["path"].endswith(".ipynb"):
            await asyncio.to_thread(appeared, data["path"], data["source_path"])

    contents.register_pre_save_hook(before_save)
    contents.event_logger.add_listener(schema_id=contents.event_schema_id, listener=on_event)


def _known_as(file: Path) -> Path:
    return file.parent.resolve() / file.name
