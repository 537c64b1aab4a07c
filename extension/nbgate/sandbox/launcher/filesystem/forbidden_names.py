"""Enforce the names that a program may not create, which no mount or Landlock rule can cover."""

import contextlib
import errno
import json
import os
import re
import stat
import time
from collections.abc import Iterator
from functools import lru_cache

from ..job import SandboxJob
from ..seccomp.traps import error
from ..wire import REFUSED, ForbiddenPattern
from .layout import Access, Layout, parents, within

_NEW_GIT_FOLDER = re.compile(r"/\.git(?:/worktrees/[^/]+)?\Z")
_MOST_NOTES = 10
"""The most refusals reported in a burst. After that, one a second."""


def kind_of(path: str) -> int:
    """The `S_IFMT` type of a path, or 0 if nothing is there."""
    try:
        return stat.S_IFMT(os.lstat(path).st_mode)
    except OSError:
        return 0


class ForbiddenNames:
    """Checks resolved paths against the request's `ForbiddenPattern`s.

    There is no race, since only the keeper creates and renames files for the program.
    """

    def __init__(self, job: SandboxJob, layout: Layout) -> None:
        self._layout = layout
        self._own = (job.scratch.path, *filter(None, [job.request.cache]))
        self._at: dict[str, list[ForbiddenPattern]] = {}
        for pattern in job.request.barred:
            self._at.setdefault(pattern.folder, []).append(pattern)
        self._ahead = {
            step: forbidden[0]
            for folder, forbidden in self._at.items()
            for step in (folder, *parents(folder))
        }
        self._made: set[str] = set()
        # Reopened, so that the keeper's writes are non-blocking while the program's still block.
        self._stderr = os.open(f"/proc/self/fd/{job.fds[1]}", os.O_WRONLY | os.O_NONBLOCK)
        self._quiet_until = 0.0

    def require_free(self, path: str, kind: int) -> None:
        if self._applies(path) and (pattern := self._pattern_for(path, kind)):
            raise self._refusal(path, pattern)

    def require_new(self, path: str, kind: int) -> None:
        self.require_free(path, kind)
        # A symlink at an ancestor of a forbidden name would give that name to a file elsewhere.
        if kind == stat.S_IFLNK and path in self._ahead and self._applies(path):
            raise self._refusal(path, self._ahead[path])

    @contextlib.contextmanager
    def moving(self, *moves: tuple[str, str]) -> Iterator[None]:
        """Check a rename, judging each name in a moved folder at its destination."""
        landing = [
            (old + rest, new + rest, kind)
            for old, new in moves
            if self._applies(new)
            for rest, kind in _tree(old)
        ]
        touched = {path for old, new, _ in landing for path in (old, new)}
        before = touched & self._made
        self._made -= touched
        self._made |= {new for old, new, _ in landing if old in before}
        try:
            for _, new, kind in landing:
                self.require_new(new, kind)
            yield
        except BaseException:
            self._made -= touched
            self._made |= before
            raise

    def note_made(self, path: str, kind: int) -> None:
        if (kind == stat.S_IFDIR or path.endswith("/.git")) and self._applies(path):
            self._made.add(path)

    def _applies(self, path: str) -> bool:
        is_own = any(within(path, folder) for folder in self._own)
        return not is_own and self._layout.access(path) is Access.WRITE

    def _pattern_for(self, path: str, kind: int) -> ForbiddenPattern | None:
        """The pattern that forbids a path. A granted path overrides a pattern on its ancestors."""
        lineage = (path, *parents(path))
        steps = lineage[: lineage.index(self._layout.entry_for(path))]
        for pattern in (pattern for folder in lineage for pattern in self._at.get(folder, ())):
            if pattern.spares_folders and kind == stat.S_IFDIR:
                continue
            judged = steps[:1] if pattern.spares_folders else steps
            where = pattern.folder, pattern.lead, pattern.pattern
            is_named = any(_matches(*where, step) for step in judged)
            if is_named and not self._spares(pattern, path, kind):
                return pattern
        return None

    def _spares(self, pattern: ForbiddenPattern, path: str, kind: int) -> bool:
        for spared in pattern.spared:
            if within(path, spared) or (kind == stat.S_IFDIR and within(spared, path)):
                return True
        return pattern.spares_new_repositories and any(
            folder in self._made
            and (_NEW_GIT_FOLDER.search(folder) or f"{folder}/.git" in self._made)
            for folder in parents(path)
        )

    def _refusal(self, path: str, pattern: ForbiddenPattern) -> OSError:
        """Report a refusal on stderr, as programs hide errors and `mv` names the wrong path."""
        now = time.monotonic()
        if now >= self._quiet_until:
            self._quiet_until = max(self._quiet_until, now - _MOST_NOTES) + 1
            note = f"{REFUSED} {json.dumps(path, ensure_ascii=False)}: {pattern.why}\n"
            with contextlib.suppress(OSError):
                os.write(self._stderr, note.encode(errors="replace"))
        return error(errno.EACCES)


@lru_cache(maxsize=1024)  # The folders above a file are matched again for each of its neighbours.
def _matches(folder: str, lead: str, pattern: str, path: str) -> bool:
    if not within(path, folder):
        return False
    rest = f"{lead}/{path[len(folder) :].lstrip('/')}".strip("/")
    return re.match(pattern, rest) is not None


def _tree(top: str) -> Iterator[tuple[str, int]]:
    """Yield (suffix after `top`, file type) for a whole tree. An unreadable folder raises."""
    pending = [("", False)]
    for rest, is_file in pending:
        kind = stat.S_IFREG if is_file else stat.S_IFMT(os.lstat(top + rest).st_mode)
        yield rest, kind
        if kind == stat.S_IFDIR:
            with os.scandir(top + rest) as found:
                pending += [(f"{rest}/{e.name}", e.is_file(follow_symlinks=False)) for e in found]
