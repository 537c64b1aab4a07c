"""Where policy files and workspaces are found."""

import os
from dataclasses import dataclass
from pathlib import Path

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


def find_root(start: str) -> str:
    """The nearest folder at or above `start` that holds `nbgate.toml` or `.git`, else `start`."""
    start = resolve(start)
    return next(filter(is_marked, lineage(start)), start)


def is_marked(folder: str) -> bool:
    return is_there(f"{folder}/.git") or is_there(f"{folder}/{FILE_NAME}")
