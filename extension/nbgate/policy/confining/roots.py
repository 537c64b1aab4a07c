"""The paths that a sandbox is given, before anything in them is masked."""

import os
from collections.abc import Iterator, Sequence

from nbgate.core.action import Action, ActionKind
from nbgate.policy.compiled import Compiled
from nbgate.policy.paths import within
from nbgate.policy.workspace import Workspace


class Roots:
    def __init__(self, compiled: Compiled, workspace: Workspace, widen: Sequence[Action]) -> None:
        interpreter = workspace.caller.interpreter
        asked = {
            kind: [a.subject for a in widen if a.kind is kind and a.certain]
            for kind in (ActionKind.READ, ActionKind.WRITE)
        }
        imported = [interpreter.executable, *interpreter.import_paths]
        # A folder is often on sys.path only because Python was started there.
        imported = [p for p in imported if not within(workspace.home, os.path.realpath(p))]
        self.git = list(_worktree_folders(workspace.root))
        self.writable = _resolved([*compiled.writable, *asked[ActionKind.WRITE]])
        self.readable = _resolved(
            [*compiled.readable, *asked[ActionKind.READ], *workspace.python, *imported, *self.git]
        )
        self.written = [
            *(*compiled.includes, *compiled.readable, *compiled.writable),
            *(*interpreter.prefixes, *imported, workspace.caller.cwd),
            *(action.written for action in widen if action.written),
            *(f"{prefix}/pyvenv.cfg" for prefix in interpreter.prefixes),
        ]
        """The same places by the names that programs will use."""
        self.written += filter(None, map(_base_python, interpreter.prefixes))


def _resolved(paths: list[str]) -> list[str]:
    return list(dict.fromkeys(map(os.path.realpath, paths)))


def _first_lines(file: str) -> list[str]:
    if not os.path.isfile(file):
        return []
    try:
        with open(file, "rb") as stream:
            return os.fsdecode(stream.read(8192).replace(b"\0", b"")).splitlines()
    except OSError:
        return []


def _base_python(prefix: str) -> str | None:
    """The folder where a virtual environment looks for its base, which may be behind a link."""
    settings = (line.partition("=") for line in _first_lines(f"{prefix}/pyvenv.cfg"))
    return next((value.strip() for key, _, value in settings if key.strip() == "home"), None)


def _pointer(folder: str, name: str) -> str | None:
    for line in _first_lines(f"{folder}/{name}"):
        return os.path.realpath(os.path.join(folder, line.removeprefix("gitdir: ").strip()))
    return None


def _worktree_folders(root: str) -> Iterator[str]:
    """A linked worktree's git folders. `.git` may name any folder, so that must point back."""
    own = _pointer(root, ".git")
    if own is not None and _pointer(own, "gitdir") == f"{root}/.git":
        yield own
        common = os.path.dirname(os.path.dirname(own))
        if _pointer(own, "commondir") == common and os.path.isdir(f"{common}/objects"):
            yield common
