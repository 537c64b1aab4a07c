"""Compare folders."""

import os
import stat
from pathlib import Path


def tree(top, skip=()):
    """All that a user could tell apart, bar dates."""
    found = {}
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name not in skip]
        for path in (Path(folder, name) for name in (*folders, *files)):
            mode = path.lstat().st_mode
            if stat.S_ISLNK(mode):
                what = ("link", os.readlink(path))
            elif stat.S_ISDIR(mode):
                what = ("folder", stat.S_IMODE(mode))
            else:
                what = ("file", stat.S_IMODE(mode), path.read_bytes())
            found[str(path.relative_to(top))] = what
    return found
