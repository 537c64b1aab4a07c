"""Builds a bubblewrap sandbox's view of files. Both ends of each mount are opened without following
any link, and the mount is made between the two descriptors."""

import errno
import os
import stat
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from . import linux
from .job import Job
from .layout import Access, Layout, parents, within
from .masks import Masks
from .namespaces import Namespaces

_READ_ONLY, _NO_SETUID, _NO_DEVICES = 1, 2, 4
_CLONE, _RECURSIVE, _BETWEEN_FDS = 1, 0x8000, 0x44
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES)
_BATCH = 200
"""How many mounts are carried across at a time. Each takes a descriptor."""


@dataclass(frozen=True)
class _Mount:
    source: str
    target: str
    attributes: int = _READ_ONLY | _NO_DEVICES
    needs_stub: bool = False
    """Whether the target lies in a folder of the sandbox's own, where it has to be made."""


class Mounts:
    def __init__(self, job: Job, layout: Layout) -> None:
        self._layout = layout
        self._request = job.request
        self._masks = Masks(f"{job.scratch.path}/masks", layout)
        self._home = os.path.normpath(job.env.get("HOME") or "/")
        own = {self._home: job.scratch.home, "/tmp": job.scratch.tmp}
        self._own = {path: own[path] for path in sorted(own) if self._is_free(path)}
        self.private = [job.scratch.tmp, "/dev/shm", *self._own]
        """The folders, as the program sees them, that hold only what it made."""
        self._mounts = list(self._plan())

    def attach(self, namespaces: Namespaces) -> None:
        for first in range(0, len(self._mounts), _BATCH):
            batch = [(mount, _clone(mount)) for mount in self._mounts[first : first + _BATCH]]
            with namespaces.inside():
                for mount, clone in batch:
                    if clone is not None:
                        _attach(mount, clone)
        with namespaces.inside():
            self._make_links()
            self._seal()

    def _is_free(self, path: str) -> bool:
        usable = path.startswith("/") and path != "/" and not within(path, "/dev")
        linked = any(within(path, link) for link in self._request.links)
        return usable and not linked and self._layout.access(path) is Access.OUTSIDE

    def _plan(self) -> Iterator[_Mount]:
        layout = self._layout
        for target, source in self._own.items():
            yield _Mount(source, target, _NO_DEVICES, needs_stub=True)
        for device in self._request.devices:
            yield _Mount(device, device, _READ_ONLY, needs_stub=True)
        pins: dict[str | None, list[str]] = {}
        for pin in sorted(layout.pinned - layout.entries.keys(), reverse=True):
            pins.setdefault(layout.entry_for(pin), []).append(pin)
        for path, access in layout.entries.items():
            stub = layout.access(os.path.dirname(path)) is Access.OUTSIDE
            if access is Access.HIDDEN:
                yield _Mount(self._masks.cover_for(path), path, needs_stub=stub)
            elif access is Access.READ:
                yield _Mount(path, path, needs_stub=stub)
            else:
                yield from _writable(_Mount(path, path, _NO_DEVICES, stub), pins.get(path, []))

    def _make_links(self) -> None:
        for link, target in sorted(self._request.links.items()):
            if self._is_own(link) and not os.path.lexists(link):
                os.makedirs(os.path.dirname(link), exist_ok=True)
                os.symlink(target, link)

    def _is_own(self, path: str) -> bool:
        """Whether making something at this path would leave the host untouched."""
        return self._layout.access(os.path.realpath(path)) is Access.OUTSIDE

    def _seal(self) -> None:
        """Make a write outside fail, where it would otherwise be lost without a word."""
        if self._is_own(self._request.cwd):
            os.makedirs(os.path.realpath(self._request.cwd), exist_ok=True)
        for folder in self._layout.forks - self._own.keys():
            top = next((own for own in parents(folder) if own in self._own), None)
            is_stub = top and self._is_own(folder) and os.path.isdir(folder)
            # Programs expect to make their own folders in ~/.config and ~/.local.
            if is_stub and not folder.startswith(f"{self._home}/."):
                os.chmod(folder, 0o555)
        for path in ("/", "/dev", *_devices()):
            _set_attributes(linux.AT_FDCWD, path, 0, _READ_ONLY)


def _devices() -> list[str]:
    """Read-only, they still work, but root cannot change the modes of the host's own."""
    return [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty")]


def _writable(mount: _Mount, pins: list[str]) -> Iterator[_Mount]:
    """A mount point cannot be renamed or removed, even one that a later mount has covered.

    Covering the pins keeps the folder on one mount, so that files can be renamed across them.
    """
    yield mount
    if pins:
        yield from (_Mount(pin, pin) for pin in pins)
        yield mount


def _open(path: str) -> int | None:
    try:
        return linux.open_exactly(path)
    except OSError as error:
        if error.errno in _GONE:
            return None
        raise


def _clone(mount: _Mount) -> int | None:
    if (source := _open(mount.source)) is None:
        return None
    flags = linux.AT_EMPTY_PATH | _RECURSIVE
    clone = linux.call("open_tree", source, b"", flags | _CLONE | os.O_CLOEXEC)
    os.close(source)
    _set_attributes(clone, "", flags, mount.attributes | _NO_SETUID)
    return clone


def _set_attributes(fd: int, path: str, flags: int, attributes: int) -> None:
    change = struct.pack("QQQQ", attributes, 0, 0, 0)
    linux.call("mount_setattr", fd, os.fsencode(path), flags, change, len(change))


def _attach(mount: _Mount, clone: int) -> None:
    if mount.needs_stub and not os.path.lexists(mount.target):
        if stat.S_ISDIR(os.fstat(clone).st_mode):
            os.makedirs(mount.target)
        else:
            os.makedirs(os.path.dirname(mount.target), exist_ok=True)
            os.mknod(mount.target)
    if (target := _open(mount.target)) is not None:
        try:
            linux.call("move_mount", clone, b"", target, b"", _BETWEEN_FDS)
        except FileNotFoundError:
            pass  # It was deleted just now.
        finally:
            os.close(target)
    os.close(clone)
