"""Cache the parsed policy files, and keep the last valid version of each."""

import hashlib
import logging
import os
import stat
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from nbgate.policy.language.errors import BrokenFile
from nbgate.policy.language.syntax import MAX_BYTES
from nbgate.policy.language.variables import VARIABLE
from nbgate.policy.layers.layer import PolicyLayer, parse_layer
from nbgate.policy.paths import Stamp, is_there, stamp

_SAVE_SECONDS = 0.05
_MAX_KNOWN = 1_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FileChange:
    """Reports that a policy file was first seen, changed, deleted or found broken.

    For a deletion, both `sha256` and `problem` are None.
    """

    file: str
    sha256: str | None
    problem: str | None


@dataclass(frozen=True, eq=False)
class FileState:
    """One policy file as last read: its last valid layer (`good`), and any current `problem`."""

    file: str
    good: PolicyLayer | None = None
    problem: str | None = None
    sha256: str | None = None
    stamp: Stamp | None = None
    variables: tuple[tuple[str, str | None], ...] = ()
    """The values of its `${NAME}`s when it was read. A child gate's environment can change."""

    @property
    def exists(self) -> bool:
        return self.good is not None or self.problem is not None


class PolicyFiles:
    """Thread-safe cache of `FileState`s, which calls `on_change` when a file changes."""

    def __init__(self, home: str, on_change: Callable[[FileChange], None]) -> None:
        self._home = home
        self._on_change = on_change
        self._states: dict[str, FileState] = {}
        self._lock = threading.Lock()

    def known(self) -> list[str]:
        return list(self._states)

    def current(self, file: str) -> FileState:
        """The file's current state, reread if it has changed on disk."""
        state = self._states.get(file)
        if state is not None and _is_fresh(state):
            return state
        with self._lock:
            if state is None and len(self._states) >= _MAX_KNOWN:
                # Evict the entries of absent files, which pile up as workspaces come and go.
                self._states = {name: s for name, s in self._states.items() if s.exists}
            before = self._states.get(file) or FileState(file)
            after = self._states[file] = read_state(before, self._home)
        if (after.sha256, after.problem) != (before.sha256, before.problem):
            try:
                self._on_change(FileChange(file, after.sha256, after.problem))
            except Exception:
                log.exception("The change to %s is in force, but could not be reported", file)
        return after


def read_state(before: FileState, home: str) -> FileState:
    file = before.file
    try:
        data, mark = _read(file)
        if not data and before.good is not None and before.good.sha256 != _digest(data):
            # Editors empty a file, or move it aside, just before they write it again.
            time.sleep(_SAVE_SECONDS)
            data, mark = _read(file)
    except OSError as error:
        problem = BrokenFile(file, 1, f"the file cannot be read ({error.strerror})")
        return FileState(file, before.good, str(problem))
    if data is None:
        return FileState(file)
    digest = _digest(data)
    if digest == before.sha256 and _same_environment(before):
        return replace(before, stamp=mark)
    names = set(VARIABLE.findall(data.replace(b"\0", b"").decode("latin-1")))
    variables = tuple((name, os.environ.get(name)) for name in names)
    try:
        return FileState(file, parse_layer(file, data, home), None, digest, mark, variables)
    except BrokenFile as problem:
        message = str(problem)
    except Exception as error:
        log.exception("Could not read the policy file %s", file)
        message = str(BrokenFile(file, 1, f"nbgate cannot read it ({type(error).__name__})"))
    return FileState(file, before.good, message, digest, mark, variables)


def _digest(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()


def _open(file: str) -> int | None:
    # Unlike stat, open makes NFS revalidate its cache. O_NONBLOCK avoids hanging on a FIFO.
    try:
        return os.open(file, os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        if is_there(file):
            raise OSError(0, "it is a link to nothing") from None
        return None


def _read(file: str) -> tuple[bytes | None, Stamp | None]:
    if (descriptor := _open(file)) is None:
        return None, None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(0, "it is not a regular file")
        mark = stamp(status)
        with open(descriptor, "rb", closefd=False) as stream:
            return stream.read(MAX_BYTES + 1), mark
    finally:
        os.close(descriptor)


def _is_fresh(state: FileState) -> bool:
    if not state.exists:
        return not is_there(state.file)
    try:
        if (descriptor := _open(state.file)) is None:
            return False
        try:
            mark = stamp(os.fstat(descriptor))
        finally:
            os.close(descriptor)
    except OSError:
        return False
    return mark is not None and mark == state.stamp and _same_environment(state)


def _same_environment(state: FileState) -> bool:
    return all(os.environ.get(name) == value for name, value in state.variables)
