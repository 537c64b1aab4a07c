"""Makes, moves and removes names for a program."""

import contextlib
import errno
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass

from .. import linux
from ..filesystem import folder_rename, prechecks
from ..filesystem.forbidden_names import ForbiddenNames, kind_of
from ..filesystem.layout import within
from ..filesystem.prechecks import EXCHANGE, NO_REPLACE
from ..filesystem.resolve import Resolver
from ..filesystem.rights import Rights
from ..job import SandboxJob
from ..pause.write_approval import WriteApproval
from ..seccomp.traps import Handler, Trap, error
from ..staging.write_log import StagedWriteLog

_REMOVE_FOLDER, _FOLLOW = 0x200, 0x400
_PLAIN_KINDS = (0, stat.S_IFREG, stat.S_IFIFO, stat.S_IFSOCK)
_GIT_OBJECT = re.compile(r"\.git/(?:.+/)?objects/(?:[0-9a-f]{2}/[0-9a-f]+|pack/pack-.+|info/.+)\Z")
"""Hard links to git objects are refused, so `git clone` copies them.

A link would count as a change to each object, and git rejects one with another inode number, which
a new link has in an overlay.
"""

Where = tuple[int | None, int]
"""Which arguments hold the starting folder, if any, and the path."""


@dataclass(frozen=True)
class _Name:
    path: str
    folder: int
    last: bytes


class NameCalls:
    """The handlers for mkdir, mknod, symlink, link, unlink, rmdir and rename."""

    def __init__(
        self,
        resolver: Resolver,
        rights: Rights,
        forbidden: ForbiddenNames,
        pauses: WriteApproval,
        staged: StagedWriteLog,
        job: SandboxJob,
    ) -> None:
        self._staged = staged
        self._pauses = pauses
        self._forbidden = forbidden
        self._resolver = resolver
        self._rights = rights
        self._scratch = job.scratch.path
        self._is_called_off = job.is_called_off

    def handlers(self) -> dict[str, Handler]:
        first, second, at, second_at = (None, 0), (None, 1), (0, 1), (2, 3)
        return {
            "mkdir": lambda t: self._mkdir(t, first, t.integer(1)),
            "mkdirat": lambda t: self._mkdir(t, at, t.integer(2)),
            "mknod": lambda t: self._mknod(t, first, t.integer(1)),
            "mknodat": lambda t: self._mknod(t, at, t.integer(2)),
            "symlink": lambda t: self._symlink(t, second),
            "symlinkat": lambda t: self._symlink(t, (1, 2)),
            "link": lambda t: self._link(t, first, second, 0),
            "linkat": lambda t: self._link(t, at, second_at, t.integer(4)),
            "unlink": lambda t: self._remove(t, first, 0),
            "rmdir": lambda t: self._remove(t, first, _REMOVE_FOLDER),
            "unlinkat": lambda t: self._remove(t, at, t.integer(2)),
            "rename": lambda t: self._rename(t, first, second, 0),
            "renameat": lambda t: self._rename(t, at, second_at, 0),
            "renameat2": lambda t: self._rename(t, at, second_at, t.integer(4)),
        }

    def _mkdir(self, trap: Trap, where: Where, mode: int) -> None:
        with self._new(trap, where, stat.S_IFDIR) as name:
            self._pauses.create(trap, name.path, stat.S_IFDIR, mode)
            trap.adopt_umask()
            linux.call("mkdirat", name.folder, name.last, mode)
            self._staged.record("create", name.path)

    def _mknod(self, trap: Trap, where: Where, mode: int) -> None:
        if stat.S_IFMT(mode) not in _PLAIN_KINDS:
            raise error(errno.EPERM)
        with self._new(trap, where, stat.S_IFREG) as name:
            self._pauses.create(trap, name.path, stat.S_IFREG, mode)
            trap.adopt_umask()
            linux.call("mknodat", name.folder, name.last, mode, 0)
            self._pauses.watch.made(name.path)
            self._staged.record("create", name.path)

    def _symlink(self, trap: Trap, where: Where) -> None:
        with self._new(trap, where, stat.S_IFLNK) as name:
            if not (target := trap.text(0)):
                raise error(errno.ENOENT)
            self._pauses.create(trap, name.path, stat.S_IFLNK, 0)
            linux.call("symlinkat", os.fsencode(target), name.folder, name.last)
            self._pauses.watch.made(name.path)
            self._staged.record("create", name.path)

    def _link(self, trap: Trap, source: Where, target: Where, flags: int) -> None:
        with (
            self._name(trap, source, bool(flags & _FOLLOW)) as old,
            self._new(trap, target, kind_of(old.path)) as new,
        ):
            # The new name could be used to write to the file.
            self._rights.require_write(old.path)
            self._forbidden.require_free(old.path, kind_of(old.path))
            # Follow only a /proc link, which is how a file with no name yet is linked.
            follow = flags & _FOLLOW if within(old.path, "/proc") else 0
            if not follow:
                self._require_same_side(old, new)
            is_tracked = self._rights.is_staged(old.path) or self._pauses.covers(old.path)
            if is_tracked and _GIT_OBJECT.search(old.path):
                raise error(errno.EXDEV)
            self._pauses.link(trap, old.path, new.path)
            linux.call("linkat", old.folder, old.last, new.folder, new.last, follow)
            if follow:
                self._staged.record("create", new.path)
            else:
                self._staged.record("link", old.path, new.path)

    def _remove(self, trap: Trap, where: Where, flags: int) -> None:
        with self._name(trap, where) as name:
            self._require_removable(name)
            if self._staged.is_former_log(name.path):
                return trap.succeed()
            self._pauses.remove(trap, name.path, bool(flags & _REMOVE_FOLDER))
            linux.call("unlinkat", name.folder, name.last, flags)
            self._staged.removed(name.path)
        self._rights.note(name.path)
        return trap.succeed()

    def _rename(self, trap: Trap, source: Where, target: Where, flags: int) -> None:
        if flags & ~(NO_REPLACE | EXCHANGE):
            raise error(errno.EINVAL)
        with self._name(trap, source) as old, self._name(trap, target) as new:
            self._require_removable(old)
            self._rights.require_removable(new.path)
            self._require_same_side(old, new)
            flags |= NO_REPLACE if self._rights.is_shared(new.path) else 0
            if not flags & NO_REPLACE and self._staged.are_hard_links(old.path, new.path):
                # POSIX has this do nothing, but an overlay takes the two names for two files.
                return trap.succeed()
            back = [(new.path, old.path)] if flags & EXCHANGE else []
            with self._forbidden.moving((old.path, new.path), *back):
                self._pauses.move(trap, old.path, new.path, flags)
                self._move(old, new, flags)
            self._pauses.watch.moved(new.path)
            self._staged.record("exchange" if flags & EXCHANGE else "move", old.path, new.path)
            self._staged.removed(old.path)
        self._rights.note(old.path)
        self._rights.note(new.path)
        return trap.succeed()

    def _move(self, old: _Name, new: _Name, flags: int) -> None:
        arguments = (old.folder, old.last, new.folder, new.last, flags)
        try:
            linux.call("renameat2", *arguments)
        except OSError as failure:
            if failure.errno != errno.EXDEV or not self._rights.is_staged(old.path):
                raise
            prechecks.move(old.path, new.path, flags)
            folder_rename.remake(old.path, self._is_called_off)
            if flags & EXCHANGE:
                folder_rename.remake(new.path, self._is_called_off)
            linux.call("renameat2", *arguments)

    def _require_removable(self, name: _Name) -> None:
        kind = stat.S_IFMT(os.lstat(name.path).st_mode)
        if name.last.rstrip(b"/") in (b".", b".."):
            raise error(errno.EINVAL)
        if name.last.endswith(b"/") and kind != stat.S_IFDIR:
            raise error(errno.ENOTDIR)
        self._rights.require_removable(name.path)
        self._forbidden.require_free(name.path, kind)

    def _require_same_side(self, old: _Name, new: _Name) -> None:
        """Refuse moves across the scratch folder's edge, which could bring in a host's socket.

        On `EXDEV`, `mv` copies instead.
        """
        if within(old.path, self._scratch) != within(new.path, self._scratch):
            raise error(errno.EXDEV)

    @contextlib.contextmanager
    def _new(self, trap: Trap, where: Where, kind: int) -> Iterator[_Name]:
        with self._name(trap, where) as name:
            if os.path.lexists(name.path):
                raise error(errno.EEXIST)  # Not a refusal: `mkdir -p` tries every parent.
            if name.last.endswith(b"/") and kind != stat.S_IFDIR:
                raise error(errno.ENOENT)
            self._rights.require_write(name.path)
            self._forbidden.require_new(name.path, kind)
            yield name
        self._forbidden.note_made(name.path, kind)
        self._rights.note(name.path)
        trap.succeed()

    @contextlib.contextmanager
    def _name(self, trap: Trap, where: Where, follow: bool = False) -> Iterator[_Name]:
        at = linux.AT_FDCWD if where[0] is None else trap.integer(where[0])
        text = trap.text(where[1])
        path = self._resolver.resolve(trap, at, text, follow)
        folder, last = os.path.split(path)
        if text.rstrip("/").rpartition("/")[2] in (".", ".."):
            last = "."
        elif text.endswith("/"):
            last += "/"
        handle = linux.open_exactly(folder)
        try:
            yield _Name(path, handle, os.fsencode(last))
        finally:
            os.close(handle)
