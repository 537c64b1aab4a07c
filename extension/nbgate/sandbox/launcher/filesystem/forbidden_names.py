"""Names that a program may not bring into being. No mount or Landlock rule can cover those."""

import contextlib
import errno
import json
import os
import re
import stat
import time
from collections.abc import Iterator

from ..job import SandboxJob
from ..seccomp.traps import error
from ..wire import REFUSED, ForbiddenPattern
from .layout import Access, Layout, parents, within

_NEW_GIT_FOLDER = re.compile(r"/\.git(?:/worktrees/[^/]+)?\Z")
_MOST_NOTES = 10
"""In a burst. After that, one a second."""


def kind_of(path: str) -> int:
    """0 if nothing is there."""
    try:
        return stat.S_IFMT(os.lstat(path).st_mode)
    except OSError:
        return 0


class ForbiddenNames:
    """Paths are resolved. Only the keeper makes and moves names, so none changes meanwhile."""

    def __init__(self, job: SandboxJob, layout: Layout) -> None:
        self._layout = layout
        self._own = (job.scratch.path, *filter(None, [job.request.cache]))
        self._at: dict[str, list[ForbiddenPattern]] = {}
        for bar in job.request.barred:
            self._at.setdefault(bar.folder, []).append(bar)
        self._ahead = {
            step: bars[0]
            for folder, bars in self._at.items()
            for step in (folder, *parents(folder))
        }
        self._made: set[str] = set()
        # Opened anew, so that the keeper need not wait on a full pipe and the program still does.
        self._stderr = os.open(f"/proc/self/fd/{job.fds[1]}", os.O_WRONLY | os.O_NONBLOCK)
        self._quiet_until = 0.0

    def require_free(self, path: str, kind: int) -> None:
        if self._applies(path) and (bar := self._bar_on(path, kind)):
            raise self._refusal(path, bar)

    def require_new(self, path: str, kind: int) -> None:
        self.require_free(path, kind)
        # A link on the way to a barred name would give that name to a file made elsewhere.
        if kind == stat.S_IFLNK and path in self._ahead and self._applies(path):
            raise self._refusal(path, self._ahead[path])

    @contextlib.contextmanager
    def moving(self, *moves: tuple[str, str]) -> Iterator[None]:
        """Each name in a folder is judged at the place where it would land."""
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

    def _bar_on(self, path: str, kind: int) -> ForbiddenPattern | None:
        """As in the layout, a path that was granted wins over a bar on a folder above it."""
        lineage = (path, *parents(path))
        steps = lineage[: lineage.index(self._layout.entry_for(path))]
        for bar in (bar for folder in lineage for bar in self._at.get(folder, ())):
            if bar.spares_folders and kind == stat.S_IFDIR:
                continue
            judged = steps[:1] if bar.spares_folders else steps
            if any(_matches(bar, step) for step in judged) and not self._spares(bar, path, kind):
                return bar
        return None

    def _spares(self, bar: ForbiddenPattern, path: str, kind: int) -> bool:
        for spared in bar.spared:
            if within(path, spared) or (kind == stat.S_IFDIR and within(spared, path)):
                return True
        return bar.spares_new_repositories and any(
            folder in self._made
            and (_NEW_GIT_FOLDER.search(folder) or f"{folder}/.git" in self._made)
            for folder in parents(path)
        )

    def _refusal(self, path: str, bar: ForbiddenPattern) -> OSError:
        """Programs swallow errors, and `mv` does not know which name was at fault."""
        now = time.monotonic()
        if now >= self._quiet_until:
            self._quiet_until = max(self._quiet_until, now - _MOST_NOTES) + 1
            note = f"{REFUSED} {json.dumps(path, ensure_ascii=False)}: {bar.why}\n"
            with contextlib.suppress(OSError):
                os.write(self._stderr, note.encode(errors="replace"))
        return error(errno.EACCES)


def _matches(bar: ForbiddenPattern, path: str) -> bool:
    if not within(path, bar.folder):
        return False
    rest = f"{bar.lead}/{path[len(bar.folder) :].lstrip('/')}".strip("/")
    return re.match(bar.pattern, rest) is not None


def _tree(top: str) -> Iterator[tuple[str, int]]:
    """What is at and below a path, without that start. A folder that cannot be read raises."""
    pending = [""]
    for rest in pending:
        kind = stat.S_IFMT(os.lstat(top + rest).st_mode)
        yield rest, kind
        if kind == stat.S_IFDIR:
            pending += [f"{rest}/{name}" for name in os.listdir(top + rest)]
