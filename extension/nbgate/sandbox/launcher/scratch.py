"""One program's private folder. It lies in the gate's temporary folder rather than in memory."""

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from typing import Self

_PREFIX = f"nbgate-{os.urandom(3).hex()}"
"""Unique to this gate, so that no other folder is mistaken for one of its own."""


class Scratch:
    """The paths in one program's private folder, which holds its tmp and home."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.tmp = f"{path}/tmp"
        self.home = f"{path}/home"
        self.base = f"{path}/base"
        """An empty folder, on which views are mounted."""

    @classmethod
    @contextlib.contextmanager
    def made(cls) -> Iterator[Self]:
        """Create a scratch folder, which is removed again only if the block raises."""
        scratch = cls(os.path.realpath(tempfile.mkdtemp(prefix=_PREFIX)))
        try:
            os.mkdir(scratch.tmp)
            os.mkdir(scratch.home)
            yield scratch
        except BaseException:
            scratch.remove()
            raise

    @classmethod
    def around(cls, path: str) -> Self | None:
        """The scratch folder of this process that contains a resolved path, even if removed."""
        start = os.path.join(os.path.realpath(tempfile.gettempdir()), _PREFIX)
        if not path.startswith(start):
            return None
        return cls(start + path[len(start) :].partition("/")[0])

    def remove(self) -> None:
        remove_tree(self.path)


def remove_tree(path: str) -> None:
    """Remove a file or a folder, whatever modes a program left in it. Links are not followed."""
    with contextlib.suppress(OSError, RecursionError):
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
            return
        shutil.rmtree(path, ignore_errors=True)
        if os.path.lexists(path):
            _unlock(path)
            shutil.rmtree(path, ignore_errors=True)


def _unlock(folder: str) -> None:
    os.chmod(folder, 0o700)
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            _unlock(entry.path)
