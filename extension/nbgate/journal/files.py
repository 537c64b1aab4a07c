"""Keep the store's files private to the user, and detect network file systems."""

import os
import re
import tempfile
from pathlib import Path

MOUNTS = Path("/proc/self/mounts")
_NETWORK = re.compile(
    r"fuse.*|nfs.*|cifs|smb.*|9p|virtiofs|vboxsf|drvfs|afs|coda|ceph|lustre|gpfs|beegfs|wekafs"
    r"|panfs|pvfs2|orangefs|gfs2|ocfs2"
)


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


def write_private(file: Path, data: bytes, *, durable: bool = True) -> None:
    """Write a file atomically, readable by the user alone. If `durable`, it is synced first."""
    descriptor, temporary = tempfile.mkstemp(prefix=".", dir=private_folder(file.parent))
    try:
        with open(descriptor, "wb") as stream:
            stream.write(data)
            if durable:
                stream.flush()
                os.fsync(descriptor)
        os.replace(temporary, file)
    except OSError:
        os.unlink(temporary)
        raise


def on_network(file: Path) -> bool:
    """Whether `file` is on a network file system, where SQLite's WAL mode is unsafe."""
    try:
        table = [line.split(b" ") for line in MOUNTS.read_bytes().splitlines()]
    except OSError:
        return False
    kinds = {_unescaped(fields[1]): os.fsdecode(fields[2]) for fields in table}
    nearest = next((folder for folder in file.resolve().parents if folder in kinds), None)
    return nearest is not None and _NETWORK.fullmatch(kinds[nearest]) is not None


def _unescaped(point: bytes) -> Path:
    return Path(os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), point)))
