"""Plan, attach and repair the mounts of a bubblewrap sandbox."""

import os
import tempfile
from collections.abc import Iterable, Iterator

from .. import linux
from ..job import SandboxJob
from .bind_mounts import NO_DEVICES, READ_ONLY, Mount, carry, is_exposed, set_attributes
from .layout import Access, Layout, WriteMode, parents, within
from .masks import Masks
from .namespaces import Namespaces

_GUARDED = (Access.HIDDEN, Access.READ)


class Mounts:
    """The bind mounts that give a bubblewrap sandbox the files in its layout."""

    def __init__(self, job: SandboxJob, layout: Layout) -> None:
        self._layout = layout
        self._request = job.request
        self._scratch = job.scratch.path
        self._base = job.scratch.base
        self._masks = Masks(f"{job.scratch.path}/masks", layout)
        home = os.path.normpath(os.path.join("/", job.env.get("HOME", "")))
        self._home = os.path.realpath(home)
        self._links = ({} if home == self._home else {home: self._home}) | job.request.links
        own = {self._home: job.scratch.home, "/tmp": f"{job.scratch.path}/shared"}
        os.mkdir(own["/tmp"])
        self._own = {path: own[path] for path in sorted(own) if self._is_free(path)}
        self.private = [job.scratch.tmp, "/dev/shm", *self._own]
        """The folders, as the program sees them, that hold only what it made."""
        self._pins = _pins(layout)
        self._mounts = list(self._plan())
        self._guards = [
            mount
            for mount in self._mounts
            if not mount.needs_stub and layout.entries.get(mount.target) in _GUARDED
        ]

    def attach(self, namespaces: Namespaces) -> None:
        """Attach the mounts.

        A staged folder gets only the empty base that its overlay will cover.
        """
        carry([mount for mount in self._mounts if not self._is_in_view(mount)], namespaces)
        with namespaces.inside():
            self._make_links()
            self._seal()

    def repair(self, namespaces: Namespaces) -> None:
        """Redo the mounts that were lost when the host replaced a file, as editors and git do."""
        if not self._guards:
            return
        with namespaces.inside():
            lost = {mount.target for mount in self._guards if is_exposed(mount)}
        if lost:
            # Planned afresh, since a file may have become a folder.
            self._masks = Masks(tempfile.mkdtemp(dir=self._scratch), self._layout)
            below = (m for m in self._plan() if not lost.isdisjoint((m.target, *parents(m.target))))
            carry([m for m in below if not self._layout.is_staged(m.target)], namespaces)

    def plan_in(self, folder: str) -> list[Mount]:
        inner = (path for path in self._layout.boundaries if path.startswith(f"{folder}/"))
        return list(self._plan_paths(inner))

    def _is_in_view(self, mount: Mount) -> bool:
        return any(within(os.path.dirname(mount.target), each) for each in self._layout.staged)

    def _is_free(self, path: str) -> bool:
        usable = path != "/" and not within(path, "/dev")
        return usable and self._layout.access(path) is Access.OUTSIDE

    def _plan(self) -> Iterator[Mount]:
        for target, source in self._own.items():
            yield Mount(source, target, NO_DEVICES, needs_stub=True)
        for device in self._request.devices:
            yield Mount(device, device, READ_ONLY, needs_stub=True)
        yield from self._plan_paths(self._layout.boundaries)

    def _plan_paths(self, paths: Iterable[str]) -> Iterator[Mount]:
        layout = self._layout
        for path in paths:
            access = layout.boundaries[path]
            stub = layout.access(os.path.dirname(path)) is Access.OUTSIDE
            if path in layout.staged:
                yield Mount(self._base, path, needs_stub=stub)
            elif access is Access.HIDDEN:
                yield Mount(self._masks.cover_for(path), path, needs_stub=stub)
            elif access is Access.READ:
                yield Mount(path, path, needs_stub=stub)
            else:
                yield from _writable(Mount(path, path, NO_DEVICES, stub), self._pins.get(path, []))

    def _make_links(self) -> None:
        for link, target in sorted(self._links.items()):
            if self._is_own(link) and not os.path.lexists(link):
                os.makedirs(os.path.dirname(link), exist_ok=True)
                os.symlink(target, link)

    def _is_own(self, path: str) -> bool:
        """Whether making something at this path would leave the host untouched."""
        return self._layout.access(os.path.realpath(path)) is Access.OUTSIDE

    def _seal(self) -> None:
        """Make writes outside the layout fail, instead of silently going to a temporary mount."""
        if self._is_own(self._request.cwd):
            os.makedirs(os.path.realpath(self._request.cwd), exist_ok=True)
        for folder in self._layout.forks - self._own.keys():
            top = next((own for own in parents(folder) if own in self._own), None)
            is_stub = top and self._is_own(folder) and os.path.isdir(folder)
            # Programs expect to make their own folders in ~/.config and ~/.local.
            if is_stub and not folder.startswith(f"{self._home}/."):
                os.chmod(folder, 0o555)
        for path in ("/", "/dev", *_devices()):
            set_attributes(linux.AT_FDCWD, path, 0, READ_ONLY)


def _devices() -> list[str]:
    """Devices to remount read-only. They still work, but root cannot chmod the host's nodes."""
    return [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty")]


def _pins(layout: Layout) -> dict[str | None, list[str]]:
    """Group pinned folders by their mount. In staged or paused folders, traps pin them instead."""
    pins: dict[str | None, list[str]] = {}
    for pin in sorted(layout.pinned - layout.boundaries.keys(), reverse=True):
        if layout.place(pin) is WriteMode.DIRECT:
            top = next((above for above in parents(pin) if above in layout.boundaries), None)
            pins.setdefault(top, []).append(pin)
    return pins


def _writable(mount: Mount, pins: list[str]) -> Iterator[Mount]:
    """Yield a writable mount, with its pinned folders made mount points and then covered.

    A mount point cannot be renamed or removed, even when covered. Covering the pins keeps the
    folder on one mount, so that files can be renamed across them.
    """
    yield mount
    if pins:
        yield from (Mount(pin, pin) for pin in pins)
        yield mount
