"""Keep the store's files private to the user, and know what they lie on."""

import os
from pathlib import Path

_NETWORK = ("nfs", "cifs", "smb", "afs", "ceph", "lustre", "gpfs", "beegfs", "9p", "fuse")


def private_folder(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.stat().st_mode & 0o077:
        folder.chmod(0o700)
    return folder


def private_file(file: Path) -> None:
    """Create `file` for the user alone. SQLite gives its side files the same mode."""
    try:
        # An existing database is never opened here: closing it would drop this process's locks.
        os.close(os.open(file, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    except FileExistsError:
        if file.stat().st_mode & 0o077:
            file.chmod(0o600)


def on_network(file: Path, mounts: Path = Path("/proc/self/mounts")) -> bool:
    """Whether `file` is on a network file system, where SQLite's WAL mode is unsafe."""
    try:
        table = [line.split() for line in mounts.read_text(errors="replace").splitlines()]
    except OSError:
        return False
    kinds = {Path(fields[1].replace("\\040", " ")): fields[2] for fields in table}
    nearest = next((folder for folder in file.resolve().parents if folder in kinds), None)
    return nearest is not None and kinds[nearest].startswith(_NETWORK)
