"""The names in a call's folder, and of the folders beside a workspace's."""

import os
import re
import secrets
from pathlib import Path

from nbgate.changes.files import digests

RECIPE = ".blocks"
"""The suffix of the list of blocks that stands in for a packed content."""
UNPACKED = ".unpacked"
"""The suffix of a plain copy of a packed content, made for a reader that needs a path."""
TEMPORARY = ".tmp-"
RUNNING = "running.mark"
"""The call has not ended, so no budget may take its contents."""
OVERWROTE = "overwrote.mark"
"""The call replaced all or most of some file's content."""
UNAPPLIED = "kept.json"
SET_ASIDE = "unread-"
"""The prefix of an overlay layer whose changes could not be staged."""
MIN_PACKED = 2**17
"""A smaller content stays plain: it has too few blocks to share, and there may be thousands."""

_BLOCKS = "blocks-"
_DIGEST = re.compile(rf"(?:{digests.PREFIX})?[0-9a-f]{{64}}")


def digest_in(name: str) -> str:
    """The digest of the content that a file holds in some form. Empty for any other file."""
    return found[0] if (found := _DIGEST.match(name)) else ""


def temporary_in(folder: Path) -> Path:
    return folder / f"{TEMPORARY}{secrets.token_hex(8)}"


def blocks_of(store: Path) -> Path:
    """A workspace's shared blocks. Inside its folder, pruning would take them for a call."""
    return store.with_name(_BLOCKS + store.name)


def workspaces_in(top: Path) -> list[Path]:
    """The folder of each workspace that has change sets or blocks."""
    names = {folder.name.removeprefix(_BLOCKS) for folder in folders_in(top)}
    return [top / name for name in sorted(names) if not name.startswith(SET_ASIDE)]


def set_aside_in(top: Path) -> list[Path]:
    return [folder for folder in folders_in(top) if folder.name.startswith(SET_ASIDE)]


def folders_in(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as found:
            return [Path(each.path) for each in found if each.is_dir(follow_symlinks=False)]
    except (FileNotFoundError, NotADirectoryError):
        return []
