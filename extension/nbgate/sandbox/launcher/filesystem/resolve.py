"""Resolve the path in a trapped syscall, as the kernel would for the calling thread."""

import contextlib
import errno
import os

from .. import linux
from ..seccomp.traps import Trap, error
from .layout import Layout

_MAX_LINKS = 40


class Resolver:
    """Resolves paths to symlink-free text. Whoever opens one must refuse to follow symlinks."""

    def __init__(self, layout: Layout, *, own_proc: bool = False) -> None:
        """`own_proc` means that the sandbox has its own /proc.

        The result may then be a link in /proc to something with no path, such as a pipe.
        """
        self._own_proc = own_proc
        self._layout = layout
        self._retired: dict[int, str] = {}
        self._known = layout.entries.keys() | layout.pinned
        self._spellings = {path.casefold(): path for path in self._known}

    def resolve(self, trap: Trap, at: int, text: str, follow: bool) -> str:
        """Resolve `text` from the descriptor `at`. The last component need not exist."""
        if not text:
            raise error(errno.ENOENT)
        path = "" if text.startswith("/") else self._start(trap, at).rstrip("/")
        names, links = _names(text), 0
        while names:
            name = names.pop()
            if name in (".", ".."):
                path = path if name == "." else path.rpartition("/")[0]
                continue
            step = self._spelled(f"{path}/{name}")
            target = self._link_at(trap, step, last=not names) if names or follow else None
            if target is None:
                path = step
                continue
            if (links := links + 1) > _MAX_LINKS:
                raise error(errno.ELOOP)
            path = "" if target.startswith("/") else path
            names += _names(target)
        return path or "/"

    def retire(self, mount: int, folder: str) -> None:
        """Note a replaced overlay, so that files still open in it map to paths in the new one."""
        self._retired[mount] = folder

    def path_of(self, link: str) -> str:
        """The path that a descriptor's link, or a cwd link, under /proc points to."""
        path = ""
        target = self._today(link, os.readlink(link, dir_fd=linux.proc()))
        for name in reversed(_names(target)):
            path = self._spelled(f"{path}/{name}")
        return (path or "/") if target.startswith("/") else target

    def _start(self, trap: Trap, at: int) -> str:
        try:
            start = self.path_of(link_to(trap, at))
        except FileNotFoundError:
            raise error(errno.EBADF) from None
        if not start.startswith("/"):
            raise error(errno.ENOTDIR)
        return start

    def _link_at(self, trap: Trap, path: str, last: bool) -> str | None:
        if path in ("/proc/self", "/proc/thread-self"):
            names = ("NStgid", "NSpid") if self._own_proc else ("Tgid", "Pid")
            process, thread = (trap.field("status", name) for name in names)
            return process if path == "/proc/self" else f"{process}/task/{thread}"
        try:
            target = os.readlink(path)
        except OSError as failure:
            if failure.errno == errno.EINVAL or (last and failure.errno == errno.ENOENT):
                return None
            raise
        if path.startswith("/proc/") and (target.endswith(("]", " (deleted)"))):
            if last and self._own_proc:
                return None
            raise error(errno.EACCES)  # A pipe or a deleted file, which has no name to judge.
        return self._today(path, target) if path.startswith("/proc/") else target

    def _today(self, link: str, text: str) -> str:
        """Restore the full path of a file in a replaced overlay, which the kernel gives from its
        root.
        """
        if not self._retired or not text.startswith("/"):
            return text
        mount = linux.mount_of(linux.proc(), link)
        for path in (text, os.path.dirname(text)):
            with contextlib.suppress(OSError):
                if linux.mount_of(linux.AT_FDCWD, path) == mount:
                    return text
        status = os.stat(link, dir_fd=linux.proc())
        for path in self._layout.readings(text):
            with contextlib.suppress(OSError):
                if os.path.samestat(status, os.lstat(path)):
                    return path
        if mount in self._retired:
            return (self._retired[mount] + text).rstrip("/")
        if status.st_nlink:
            raise error(errno.ESTALE)
        return text

    def _spelled(self, path: str) -> str:
        """Use the layout's spelling of a path: if the filesystem ignores case, `.ENV` is `.env`."""
        if path in self._known or (known := self._spellings.get(path.casefold())) is None:
            return path
        try:
            return known if os.path.samestat(os.lstat(path), os.lstat(known)) else path
        except OSError:
            return path


def link_to(trap: Trap, fd: int) -> str:
    """The link for a thread's descriptor or cwd, relative to /proc."""
    return f"{trap.thread}/" + ("cwd" if fd == linux.AT_FDCWD else f"fd/{fd}")


def _names(text: str) -> list[str]:
    """A path's components in reverse order, for use as a stack."""
    return [name for name in reversed(text.split("/")) if name]
