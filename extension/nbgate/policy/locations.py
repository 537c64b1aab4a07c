"""Where policy files and workspaces are found."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nbgate.policy.language.document import FILE_NAME
from nbgate.policy.paths import is_there, lineage, resolve

OPERATOR_VARIABLE = "NBGATE_OPERATOR_DIR"


@dataclass(frozen=True)
class Places:
    """The folders on this machine that hold policy files, or that policy always hides."""

    operator: tuple[Path, ...]
    """The folders that may hold an operator's file. Of two files, the earlier one wins."""
    user: Path
    """The folder of the user's file."""
    home: Path
    private: tuple[Path, ...]
    """What is always hidden: the store, Jupyter's runtime folder, the gate's socket folder."""
    named: Path | None = None
    """The folder in `NBGATE_OPERATOR_DIR`, if set. It must contain a policy file."""

    @classmethod
    def standard(cls, *private: Path) -> "Places":
        from jupyter_core import paths

        named = [Path(folder)] if (folder := os.environ.get(OPERATOR_VARIABLE)) else []
        return cls(
            operator=(*map(Path, paths.SYSTEM_CONFIG_PATH), *named),
            named=next(iter(named), None),
            user=Path(paths.jupyter_config_dir()),
            home=Path.home(),
            private=(
                Path(paths.jupyter_runtime_dir()),
                Path(paths.jupyter_data_dir(), "nbgate"),
                Path(paths.jupyter_data_dir(), "notebook_secret"),
                *private,
            ),
        )


class Root(NamedTuple):
    """A workspace's top folder, and the markers that were passed over on the way to it."""

    folder: str
    foreign: tuple[str, ...] = ()
    """Each `.git` or `nbgate.toml` of another user, nearest first."""


def find_root(start: str, is_shared: Callable[[str], bool] = lambda _: False) -> Root:
    """The nearest folder at or above `start` that holds `nbgate.toml` or `.git`, else `start`.

    Whoever can write to a folder above, such as /tmp, could otherwise widen the workspace to it.
    So there a marker counts only if it is the user's own, or if the folder `is_shared`.
    """
    start = resolve(start)
    foreign: list[str] = []
    for folder in filter(is_marked, lineage(start)):
        markers = [m for name in (FILE_NAME, ".git") if is_there(m := os.path.join(folder, name))]
        if folder == start or any(map(_is_own, markers)) or is_shared(folder):
            return Root(folder, tuple(foreign))
        foreign += markers
    return Root(start, tuple(foreign))


def _is_own(path: str) -> bool:
    try:
        return os.lstat(path).st_uid == os.geteuid()
    except OSError:
        return False


def is_marked(folder: str) -> bool:
    return is_there(f"{folder}/.git") or is_there(f"{folder}/{FILE_NAME}")
