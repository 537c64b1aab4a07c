"""Measure disk space."""

import os
import sys
from contextlib import suppress
from pathlib import Path

HEADROOM = 2 * 2**20
"""Packing and unpacking leave this much free, so that other calls can still be journaled."""


def allocated(status: os.stat_result) -> int:
    """The bytes that a file takes on disk. Its holes take none."""
    return status.st_blocks * 512


def sizes_in(folder: Path) -> dict[str, int]:
    """The allocated bytes of each file, by name. Files may vanish meanwhile."""
    sizes = {}
    with suppress(FileNotFoundError), os.scandir(folder) as files:
        for file in files:
            with suppress(FileNotFoundError):
                sizes[file.name] = allocated(file.stat(follow_symlinks=False))
    return sizes


def free(path: Path) -> int:
    status = os.statvfs(path)
    # Some FUSE file systems report no size at all.
    return status.f_bavail * status.f_frsize if status.f_blocks else sys.maxsize
