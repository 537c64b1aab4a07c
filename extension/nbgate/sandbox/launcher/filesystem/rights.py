"""Decide which file operations the keeper will perform for a program."""

import errno
import os
from collections.abc import Mapping

from .. import linux, process_tree
from ..scratch import remove_tree
from ..seccomp.traps import error
from .forbidden_names import ForbiddenNames, kind_of
from .layout import Access, Layout, WriteMode, within

_SHARED = ("/tmp", "/dev/shm")
_PUBLIC_IN_PROC = """
    cpuinfo devices driver filesystems loadavg meminfo modules stat sys uptime version vmstat
""".split()  # noqa: SIM905


class Rights:
    """The keeper's checks under bubblewrap, where the mounts enforce most of the layout.

    It checks only staged and paused paths: there the kernel would refuse a paused write only after
    it was asked about, and pinned folders in an overlay have no mounts.
    """

    def __init__(self, layout: Layout, forbidden: ForbiddenNames, views: Mapping[str, int]) -> None:
        self._layout = layout
        self._forbidden = forbidden
        self._views = views

    def access(self, path: str) -> Access:
        return self._layout.access(path)

    def is_shared(self, path: str) -> bool:
        """Whether another process may take this name at any moment, so it must not be replaced."""
        return False

    def is_staged(self, path: str) -> bool:
        return self._layout.is_staged(path)

    def require_write(self, path: str) -> None:
        """Every change that the keeper makes to a file passes through here first."""
        if not self._judges(path):
            return
        access = self.access(path)
        if access is not Access.WRITE:
            raise error(errno.EROFS if access is Access.READ else errno.EACCES)
        for folder, view in self._views.items():
            # If the user has replaced the folder, the overlay went with the old one.
            if within(path, folder) and linux.mount_of(linux.AT_FDCWD, folder) != view:
                raise error(errno.ESTALE)
        if kind := kind_of(path):  # The user may have made it since the program started.
            self._forbidden.require_free(path, kind)

    def require_removable(self, path: str) -> None:
        """Raise unless the path may be removed, renamed or replaced."""
        self.require_write(path)
        if self._judges(path) and (path in self._layout.pinned or path in self._layout.entries):
            raise error(errno.EBUSY)

    def note(self, path: str) -> None:
        """Call this once a name has been made, moved or removed."""

    def _judges(self, path: str) -> bool:
        return self._layout.place(path) is not WriteMode.DIRECT


class LandlockRights(Rights):
    """The keeper's checks under Landlock: the layout, plus rules for /tmp, /dev/shm and /proc.

    With no namespace, those cannot be private. In /tmp and /dev/shm a program may create new names
    and use them, and they are removed when it ends. In /proc it may read about the machine and
    about its own processes.
    """

    def __init__(self, layout: Layout, forbidden: ForbiddenNames, views: Mapping[str, int]) -> None:
        super().__init__(layout, forbidden, views)
        self._made: set[str] = set()

    def access(self, path: str) -> Access:
        if access := self._layout.access(path):
            return access
        if within(path, "/proc"):
            return _in_proc(path)
        is_free = self.is_shared(path) and not _is_marker(path) and not os.path.lexists(path)
        return Access.WRITE if is_free or _top_of(path) in self._made else Access.OUTSIDE

    def is_shared(self, path: str) -> bool:
        return path == _top_of(path) and path not in self._made and not self._layout.access(path)

    def _judges(self, path: str) -> bool:
        return True

    def note(self, path: str) -> None:
        if path == _top_of(path) and not self._layout.access(path):
            if os.path.lexists(path):
                self._made.add(path)
            else:
                self._made.discard(path)

    def remove_made(self) -> None:
        for path in self._made:
            remove_tree(path)


def _is_marker(path: str) -> bool:
    """Whether it is a dotfile or nbgate.toml, which tools look for in ancestor folders."""
    return "/." in path or path.endswith("/nbgate.toml")


def _top_of(path: str) -> str | None:
    """The top-level entry of /tmp or /dev/shm that contains a path, if any."""
    for folder in _SHARED:
        if path.startswith(f"{folder}/"):
            return f"{folder}/{path[len(folder) + 1 :].partition('/')[0]}"
    return None


def _in_proc(path: str) -> Access:
    names = path.split("/")[2:]
    if not names or names[0] in _PUBLIC_IN_PROC:
        return Access.READ
    if not (names[0].isascii() and names[0].isdigit()) or "net" in names:
        return Access.OUTSIDE
    if not process_tree.is_descendant(int(names[0])):
        raise error(errno.ENOENT)  # Tools that list processes expect them to vanish.
    # CUDA does not start unless it can name its threads.
    return Access.WRITE if names[-1] == "comm" else Access.READ
