"""Take the fingerprints of files and of folders' listings."""

import hashlib
import os
import re
import time
from collections.abc import Iterable
from functools import lru_cache

from nbgate.changes.entries import Form, Node
from nbgate.changes.files import digests
from nbgate.changes.files.caches import is_cache
from nbgate.changes.files.databases import without_suffix
from nbgate.core.reads import ABSENT, Fingerprint, Found

_SETTLED_NS = 2 * 10**9
"""Two writes this close together can leave a file with the same dates."""
_FOUND = {Form.FILE: Found.FILE, Form.FOLDER: Found.FOLDER}
# What Jupyter, editors, office programs and SQLite leave beside a file while it is open.
_CLUTTER = re.compile(
    r"\.ipynb_checkpoints|\.virtual_documents|\.DS_Store|\.~.*|~\$.*|\..*\.sw[op]"
    r"|\.jupyter_ystore\.db.*"
)


def look_up(path: str) -> Fingerprint:
    """The path as it is now, with no digest."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ABSENT
    return Fingerprint.of(status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def of_node(node: Node | None) -> Fingerprint:
    """The fingerprint of one side of a change. Applying it gives the file a new ctime."""
    if node is None:
        return ABSENT
    return Fingerprint(_FOUND.get(node.form, Found.OTHER), node.size, node.mtime_ns, 0, node.digest)


def without_idle_log(path: str, fingerprint: Fingerprint) -> Fingerprint:
    """A database's empty log and its WAL index come and go with its readers, and hold no data."""
    is_idle = without_suffix(path) != path and (path.endswith("-shm") or not fingerprint.size)
    return ABSENT if is_idle and fingerprint.found is Found.FILE else fingerprint


def with_digest(path: str, fingerprint: Fingerprint, like: str = "") -> Fingerprint:
    """Add the file's digest, unless the file has changed since the fingerprint was taken."""
    if fingerprint.found is not Found.FILE or fingerprint.digest or look_up(path) != fingerprint:
        return fingerprint
    # The usual kind of digest needs no example, so the cache serves every caller.
    kind = "" if digests.is_by_blocks(like) == (fingerprint.size >= digests.LARGE) else like
    is_settled = time.time_ns() - fingerprint.ctime_ns > _SETTLED_NS
    digest = (_cached_digest if is_settled else _digest)(path, fingerprint, kind)
    return fingerprint._replace(digest=digest)


def current(path: str, like: Fingerprint) -> Fingerprint:
    """The path as it is now, with a digest if it takes one to compare it with `like`."""
    now = without_idle_log(path, look_up(path))
    return with_digest(path, now, like.digest) if like.digest and like.size == now.size else now


def names_in(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder))
    except (OSError, ValueError):
        return set()


def is_clutter(name: str) -> bool:
    """Whether a name in a folder is no part of the user's work."""
    return bool(_CLUTTER.fullmatch(name)) or is_cache(f"/{name}")


def of_listing(names: Iterable[str], time_ns: int = 0) -> Fingerprint:
    """`time_ns` is when the folder was listed. Notebooks come and go, so they are only counted."""
    known = set(names)
    logs = {name for name in known if (main := without_suffix(name)) != name and main in known}
    kept = {name for name in known - logs if not is_clutter(name)}
    notebooks = set(filter(is_notebook, kept))
    digest = hashlib.sha256(os.fsencode("/".join(sorted(kept - notebooks)))).hexdigest()
    return Fingerprint(Found.FOLDER, len(notebooks), 0, time_ns, digest)


def is_notebook(path: str) -> bool:
    return path.endswith(".ipynb")


def _digest(path: str, fingerprint: Fingerprint, like: str) -> str:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            digest = digests.of_file(file.fileno(), like)
    except OSError:
        return ""
    return digest if look_up(path) == fingerprint else ""


_cached_digest = lru_cache(maxsize=20_000)(_digest)
