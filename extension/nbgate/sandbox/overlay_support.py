"""Finds out whether a folder can be shown through an overlay, and remembers it."""

import os
import re
import select
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from nbgate.core.errors import GateError
from nbgate.sandbox.base import Confinement, Sandbox
from nbgate.sandbox.launcher.scratch import remove_tree

_MOUNTS = "/proc/self/mountinfo"
_REMOTE = re.compile(
    r"fuse.*|nfs.*|cifs|smb.*|9p|virtiofs|vboxsf|drvfs|afs|coda|ceph|lustre|gpfs|beegfs|wekafs"
    r"|panfs|pvfs2|orangefs|gfs2|ocfs2|autofs"
)


class OverlayProbe:
    """Tests whether a folder can be staged, and caches the answer until the mounts change."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._found: dict[tuple[object, ...], bool] = {}
        self._changes = 0

    def can_stage(self, sandbox: Sandbox, folder: Path, layers: Path) -> bool:
        try:
            status = os.stat(folder)
            key = (folder, layers, status.st_dev, status.st_mode, status.st_uid, status.st_gid)
            with self._lock:
                if (changes := mount_changes()) != self._changes:
                    self._found, self._changes = {}, changes
                if key not in self._found:
                    fits = obstacle(folder, layers) is None
                    self._found[key] = fits and _launches(sandbox, folder, layers)
                return self._found[key]
        except OSError:
            return False


class _MountChanges:
    """Counts changes to the mount table, which the kernel signals by POLLPRI on mountinfo."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._table: int | None = None
        self._count = 0
        os.register_at_fork(after_in_child=self._forked)

    def _forked(self) -> None:
        """Reopen the table in a forked child, which would otherwise consume its parent's events."""
        if self._table is not None:
            os.close(self._table)
        self._lock, self._table, self._count = threading.Lock(), None, self._count + 1

    def count(self) -> int:
        with self._lock:
            if self._table is None:
                self._table = os.open(_MOUNTS, os.O_RDONLY)
            poll = select.poll()
            poll.register(self._table, select.POLLPRI)
            self._count += bool(poll.poll(0))
            return self._count


mount_changes = _MountChanges().count
"""Returns a number that changes whenever anything is mounted or unmounted."""


def _is_mapped(status: os.stat_result) -> bool:
    """Whether the owner can be mapped in a user namespace. For root, the trial launch decides."""
    return os.geteuid() == 0 or (status.st_uid, status.st_gid) == (os.geteuid(), os.getegid())


def obstacle(folder: Path, layers: Path) -> str | None:
    """Why a folder cannot be staged, as far as that shows without a trial."""
    if not _is_mapped(os.stat(folder)):
        return "its owner or group is not your own"
    kinds = dict(_mounts())
    if inner := next((point for point in kinds if folder in point.parents), None):
        return f"{inner} is mounted inside it"
    for name, path in (("it", folder), ("the store", layers.resolve())):
        kind = next((kinds[point] for point in (path, *path.parents) if point in kinds), "")
        if _REMOTE.fullmatch(kind):
            return f"{name} lies on a file system of the type {kind}"
    return None


def _mounts() -> Iterator[tuple[Path, str]]:
    for line in Path(_MOUNTS).read_bytes().splitlines():
        point = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), line.split(b" ")[4])
        yield Path(os.fsdecode(point)), os.fsdecode(line.partition(b" - ")[2].split()[0])


def _launches(sandbox: Sandbox, folder: Path, layers: Path) -> bool:
    layers.mkdir(mode=0o700, parents=True, exist_ok=True)
    layer = Path(tempfile.mkdtemp(prefix="trial-", dir=layers)).resolve()
    name = f"nbgate-{layer.name}"
    confinement = Confinement(cwd=folder, env={}, writable=(folder,), staged={folder: layer})
    try:
        with sandbox.start(["/bin/sh", "-c", f": > {name}"], confinement) as process:
            return process.wait() == 0 and (layer / "upper" / name).exists()
    except GateError:
        return False
    finally:
        remove_tree(str(layer))
