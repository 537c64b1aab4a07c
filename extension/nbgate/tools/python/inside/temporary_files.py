"""Save and restore the files in the worker's temporary folders, through which steps pass data.

The gate learns from the sandbox's trace which paths a step touched, and then asks about those.
"""

import contextlib
import json
import os
import shutil
import stat
from collections.abc import Iterator
from typing import Any

from .restoring import CHECKPOINT_PREFIX
from .steps import TRAILER_BYTES

MAX_FILES = 10_000
"""Past this many, the files of one step are not followed."""

_CHUNK = 8 * 2**20
_CHECKPOINTS = f"/{CHECKPOINT_PREFIX}"


def answer(instruction: dict[str, Any], report: int, blobs: int = -1) -> None:
    """Restore the listed files. Then write the state of `paths` and `folders` to `report`."""
    for earlier in instruction["earlier_folders"]:
        # A restored variable may hold a path in the `TMPDIR` of the worker that first made it.
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(earlier), exist_ok=True)
            os.symlink(instruction["folder"], earlier)
    for path, wanted in sorted(instruction["restore"].items()):
        try:
            _restore(path, wanted, blobs)
        except OSError:
            _remove(path)
    below = (path for folder in instruction["folders"] for path in _below(folder))
    states, room = {}, instruction["room"]
    with open(report, "wb", closefd=False) as file:
        for path in {*instruction["paths"], *below}:
            with contextlib.suppress(OSError):
                states[path] = state = _state(os.lstat(path))
                is_wanted = state["is_file"] and instruction["stored"].get(path) != state["stamp"]
                if is_wanted and room and state["stamp"][1] <= room - file.tell():
                    start = file.tell()
                    with open(path, "rb") as source:
                        shutil.copyfileobj(source, file, _CHUNK)
                    state["span"] = start, file.tell() - start
        body = json.dumps({os.fsencode(path).hex(): states[path] for path in states}).encode()
        file.write(body + len(body).to_bytes(TRAILER_BYTES))


def _state(status: os.stat_result) -> dict[str, Any]:
    is_folder = stat.S_ISDIR(status.st_mode)
    stamp = [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return {
        "is_file": stat.S_ISREG(status.st_mode),
        "is_folder": is_folder,
        "mode": stat.S_IMODE(status.st_mode),
        "stamp": [0, 0, 0, 0] if is_folder else stamp,
    }


def _below(top: str) -> Iterator[str]:
    count = 0
    for folder, folders, files in () if os.path.islink(top) else os.walk(top):
        if _CHECKPOINTS not in folder and (count := count + len(folders) + len(files)) <= MAX_FILES:
            paths = (os.path.join(folder, name) for name in (*folders, *files))
            yield from (path for path in paths if _CHECKPOINTS not in path)


def _restore(path: str, wanted: dict[str, Any] | None, blobs: int) -> None:
    if wanted is not None and wanted["is_folder"]:
        if not os.path.isdir(path):
            _remove(path)
            os.makedirs(path)
        return
    _remove(path)
    if wanted is not None:
        start, size = wanted["span"]
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            for offset in range(start, start + size, _CHUNK):
                file.write(os.pread(blobs, min(_CHUNK, start + size - offset), offset))
        os.chmod(path, wanted["mode"])


def _remove(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        os.unlink(path)
