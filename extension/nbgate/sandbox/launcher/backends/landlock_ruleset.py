"""The Landlock ruleset: what a program may do without the keeper's help."""

import contextlib
import itertools
import os
import stat
import struct

from .. import linux
from ..filesystem.layout import Access, Layout, WriteMode, parents
from ..job import SandboxJob

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER, _MAKE_SOCKET = 1, 2, 4, 8, 1 << 9
_REFER, _TRUNCATE = 1 << 13, 1 << 14
_READ = _EXECUTE | _READ_FILE | _READ_FOLDER
_FOR_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty")
_MAX_FILES = 1000
"""The most files beside a hidden one that get their own rule, which only executing needs."""

SCOPES_SIGNALS = 6


def kernel_abi() -> int:
    """The kernel's Landlock ABI version. Raises `OSError` if it has no Landlock."""
    return linux.call("landlock_create_ruleset", None, 0, 1)


class Ruleset:
    """Builds and enforces the Landlock rules, which grant what the layout lets a program read."""

    def __init__(self, job: SandboxJob, layout: Layout, abi: int) -> None:
        files = (_REFER - 1) | (_REFER if abi >= 2 else 0) | (_TRUNCATE if abi >= 3 else 0)
        tcp = 3 if abi >= 4 else 0
        scopes = 3 if abi >= SCOPES_SIGNALS else 0
        handled = struct.pack("QQQ", files, tcp, scopes)
        self._fd = linux.call("landlock_create_ruleset", handled, len(handled), 0)
        self._layout = layout
        staged = (path for path in layout.entries if layout.place(path) is WriteMode.STAGED)
        self._in_views = {path for path in staged if not os.path.isdir(path)}
        """Files in overlays. A Landlock rule is tied to an inode, and each overlay has new ones."""
        hidden = [path for path, access in layout.entries.items() if access is Access.HIDDEN]
        self._above_hidden = {folder for path in hidden for folder in parents(path)}
        for path, access in layout.entries.items():
            if access >= Access.READ:
                self._grant_reading(path)
        for device in (*_DEVICES, *job.request.devices):
            self._grant(device, _READ_FILE | _WRITE_FILE | _READ_FOLDER)
        for folder in (job.scratch.tmp, job.scratch.home):
            self._grant(folder, _MAKE_SOCKET)

    def grants(self, text: str) -> bool:
        """Guess whether Landlock alone lets a path be read. A wrong yes only causes a refusal."""
        entry = None if ".." in text else self._layout.entry_for(text)
        is_whole = entry is not None and entry not in self._layout.forks
        is_whole = is_whole and entry not in self._in_views
        return is_whole and self._layout.access(text) is Access.READ

    def enforce(self) -> None:
        linux.call("landlock_restrict_self", self._fd, 0)

    def _grant_reading(self, path: str) -> None:
        if path not in self._above_hidden:
            self._grant(path, _READ)
            return
        with contextlib.suppress(OSError):
            inside = [each for each in os.scandir(path) if each.path not in self._layout.entries]
            files = (each for each in inside if each.is_file(follow_symlinks=False))
            folders = (each for each in inside if each.is_dir(follow_symlinks=False))
            for each in (*folders, *itertools.islice(files, _MAX_FILES)):
                self._grant_reading(each.path)

    def _grant(self, path: str, rights: int) -> None:
        """Add a rule. A failure is ignored, since it can only cause a refusal later."""
        with contextlib.suppress(OSError):
            fd = linux.open_exactly(path)
            try:
                rights &= rights if stat.S_ISDIR(os.fstat(fd).st_mode) else _FOR_FILES
                linux.call("landlock_add_rule", self._fd, 1, struct.pack("=Qi", rights, fd), 0)
            finally:
                os.close(fd)
