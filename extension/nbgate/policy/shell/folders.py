"""Follow `cd`, to know which file a relative redirect names."""

import posixpath
from dataclasses import dataclass

from nbgate.policy.shell.simple import ShellWord

Folders = frozenset[str] | None
"""Every possible working directory, relative to the initial one. None if unknown."""

START: Folders = frozenset({""})
_MAX_FOLDERS = 4


def either(first: Folders, second: Folders) -> Folders:
    if first is None or second is None or len(first | second) > _MAX_FOLDERS:
        return None
    return first | second


@dataclass(frozen=True)
class Flow:
    """The possible working directories after a statement succeeds, and after it fails."""

    ok: Folders
    failed: Folders

    @classmethod
    def at(cls, folders: Folders) -> "Flow":
        return cls(folders, folders)

    @property
    def anyhow(self) -> Folders:
        return either(self.ok, self.failed)


def after(argv: tuple[ShellWord, ...], here: Folders) -> Flow:
    """The possible working directories after the shell runs `argv`."""
    program = argv[0].value
    if program == "exit" and len(argv) <= 2 and all((w.value or "").isdigit() for w in argv[1:]):
        return Flow.at(frozenset())
    if program in (None, "pushd", "popd", "source", "."):
        return Flow.at(None)
    if program != "cd":
        return Flow.at(here)
    target = argv[1].value if len(argv) == 2 else None
    if not target or target.startswith("-"):
        return Flow(None, here)
    starts = START if posixpath.isabs(target) else here
    if starts is None:
        return Flow.at(None)
    return Flow(frozenset(posixpath.normpath(posixpath.join(s, target)) for s in starts), here)
