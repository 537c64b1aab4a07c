"""The files as a call sees them: the disk, or the disk under a run's draft.

A draft's files lie in a private tree, each at the tree's path followed by its own absolute path. A
whiteout, which is a character device, marks a deleted one. A sandbox mounts that tree as a layer
of its overlay. This module finds the same files without a mount, for the code in the gate.
"""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from nbgate.changes.entries import Form, Node
from nbgate.changes.files.nofollow import look, look_in
from nbgate.changes.files.safe_open import ABSENT, listable, opened_folder

_MAX_LINKS = 40
_NOWHERE = "/.deleted"
"""A name that no tree has."""


@dataclass(frozen=True)
class WorkspaceView:
    """Finds where each path's content really is. Paths are absolute and resolved."""

    tree: str = ""
    """Empty if there is no draft, or it has no change yet."""
    folders: tuple[str, ...] = ()
    """The folders that the tree lies over."""
    has_links: bool = False
    """Whether the draft makes or removes a symbolic link."""

    def locate(self, path: str) -> str:
        """Where to read `path`. For a file that the draft deletes, a path with nothing there."""
        if not self.folders:
            return path
        top = next((each for each in self.folders if path.startswith(f"{each}/")), None)
        if top is None:
            return path
        here, is_merged = top, True
        for name in path[len(top) + 1 :].split("/"):
            if here != top:
                is_merged = is_merged and stat.S_ISDIR(_mode(here))
            here = f"{here}/{name}"
            mode = _mode(self.tree + here)
            if not mode:
                return path if is_merged else self.tree + _NOWHERE + path
            if stat.S_ISCHR(mode) or (stat.S_ISLNK(mode) and here != path):
                return self.tree + _NOWHERE + path
            if not stat.S_ISDIR(mode):
                break
        return self.tree + path

    def follow(self, path: str) -> str:
        """As `locate`, for a path that may lead through links."""
        if not self.tree:
            return path
        resolved = self.resolve(path)
        located = self.locate(resolved)
        return path if located == resolved and not self.has_links else located

    def resolve(self, path: str) -> str:
        """As `os.path.realpath`."""
        if not self.has_links:
            return os.path.realpath(path)
        here, pending, followed = "/", path.split("/")[::-1], 0
        while pending:
            step = os.path.normpath(os.path.join(here, pending.pop()))
            if followed == _MAX_LINKS or not os.path.islink(located := self.locate(step)):
                here = step
                continue
            followed, target = followed + 1, os.readlink(located)
            pending += target.split("/")[::-1]
            here = "/" if target.startswith("/") else here
        return here

    def look(self, path: str) -> Node | None:
        return look(self.locate(path))

    def looking(self) -> Callable[[str], Node | None]:
        """A `look` that looks at each path once, and not into a folder that it found missing."""
        found: dict[str, Node | None] = {}

        def once(path: str) -> Node | None:
            if path not in found:
                folder = path.rpartition("/")[0]
                found[path] = None if folder in found and found[folder] is None else self.look(path)
            return found[path]

        return once

    def is_changed(self, path: str) -> bool:
        """Whether the draft has changed the path, or anything below it."""
        if path in self.folders:
            return bool(os.listdir(self.tree + path))
        return self.locate(path) != path

    @contextmanager
    def opened(self, folder: str) -> Iterator[dict[str, int]]:
        """A folder's names in order, each with a descriptor of the real folder that holds it."""
        located = self.tree + folder if folder in self.folders else self.locate(folder)
        with ExitStack() as stack:

            def names_in(place: str) -> dict[str, int]:
                step = stack.enter_context(opened_folder(place))
                descriptor = stack.enter_context(listable(step))
                return dict.fromkeys(os.listdir(descriptor), descriptor)

            names = names_in(located)
            if located != folder:
                deleted = [name for name in names if stat.S_ISCHR(_mode(f"{located}/{name}"))]
                with suppress(*ABSENT):
                    names = names_in(folder) | names
                for name in deleted:
                    del names[name]
            yield dict(sorted(names.items()))

    def names(self, folder: str) -> list[str]:
        """Empty if it cannot be listed."""
        with suppress(OSError, ValueError):
            if not self.tree:
                return os.listdir(folder)
            with self.opened(self.resolve(folder)) as names:
                return list(names)
        return []

    def listed(self, folder: str) -> list[str]:
        """The names of `children`, without a look at each."""
        with suppress(*ABSENT), self.opened(folder) as names:
            return list(names)
        return []

    def children(self, folder: str) -> dict[str, Node]:
        with suppress(*ABSENT), self.opened(folder) as names:
            found = ((name, look_in(descriptor, name)) for name, descriptor in names.items())
            return {name: node for name, node in found if node is not None}
        return {}

    def below(self, folder: str) -> Iterator[tuple[str, Node]]:
        """Everything in a folder, at any depth, each after the folder that holds it."""
        pending = [folder]
        for each in pending:
            for name, node in self.children(each).items():
                yield f"{each}/{name}", node
                if node.form is Form.FOLDER:
                    pending.append(f"{each}/{name}")


DISK = WorkspaceView()
"""The real files."""


def _mode(path: str) -> int:
    try:
        return os.lstat(path).st_mode
    except (OSError, ValueError):
        return 0
