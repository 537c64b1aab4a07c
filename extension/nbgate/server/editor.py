"""Carry trust over a save from Jupyter's own editor: the user wrote what changed."""

from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from nbgate.core.errors import GateError
from nbgate.gate.governor import Governor
from nbgate.policy import FILE_NAME


def follow_saves(contents: Any, governor: Governor) -> None:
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


def _known_as(file: Path) -> Path:
    return file.parent.resolve() / file.name
