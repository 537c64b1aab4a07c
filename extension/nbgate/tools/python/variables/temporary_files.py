"""Where each file in a worker's temporary folders came from, counting the replayed calls."""

import threading
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from nbgate.core.reads import ReadSet
from nbgate.core.snapshot import TemporaryFile, TemporarySnapshot
from nbgate.core.text import one_line
from nbgate.tools.formatting import listed

Stamp = tuple[int, int, int, int]
"""A file's inode, size, modification time and change time."""


class KnownFile(NamedTuple):
    """A temporary file or folder, with the reads that it came from."""

    file: TemporaryFile
    reads: ReadSet
    stamp: Stamp | None = None
    """None until the worker has it."""
    run_id: str = ""
    """The run in which it was written or restored."""


class TemporaryFiles:
    """The gate's view of those files, as they are once the worker has restored `pending`.

    They are known by name: a path, with `$TMPDIR` or `~` for the folders that each worker has anew.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.known: dict[str, KnownFile] = {}
        self.pending: dict[str, Path | None] = {}
        """What replayed calls left, with the blobs. One that is not `known` is to be removed."""
        self.earlier_folders: set[str] = set()
        """The `TMPDIR` of each worker that those calls ran in."""

    def reads(self) -> ReadSet:
        """What any of them came from."""
        with self.lock:
            return frozenset().union(*{each.reads for each in self.known.values()})

    def lose_worker(self) -> None:
        """Only what is still to be restored outlasts a worker."""
        with self.lock:
            self.known = {name: each for name, each in self.known.items() if name in self.pending}

    def differing(self, step: TemporarySnapshot, passes: Collection[str]) -> dict[str, str]:
        """The files that a call used and that now come from other code, each with a mark.

        Those that the run's earlier `passes` left are not counted, since its later steps may have
        written them.
        """
        with self.lock:
            known = ((name, self.known[name]) for name in sorted(step.used.keys() & self.known))
            now = {name: each.file for name, each in known if each.run_id not in passes}
        return {
            name: file.blob or file.origin
            for name, file in now.items()
            if file.origin != step.used[name].origin and not file.has_content_of(step.used[name])
        }

    def restore(
        self,
        step: TemporarySnapshot,
        reads: ReadSet,
        path_of: Callable[[str], Path],
        run_id: str,
        *,
        is_doubted: bool,
    ) -> str:
        """Queue the files that a call with these `reads` left. Returns a note on lost ones.

        One that it only read is left alone if the call `is_doubted`, since it may be newer.
        """
        with self.lock:
            wanted = dict(step.left)
            for name, file in step.used.items():
                known = self.known.get(name)
                is_other = known and file.blob and not known.file.has_content_of(file)
                if name not in wanted and (known is None or (is_other and not is_doubted)):
                    wanted[name] = file
            for name, left in wanted.items():
                self.pending[name] = path_of(left.blob) if left and left.blob else None
                if left is None or left.lost:
                    self.known.pop(name, None)
                else:
                    inherited = frozenset() if left.is_folder else reads
                    self.known[name] = KnownFile(left, inherited, run_id=run_id)
            self.earlier_folders.add(step.folder)
        lost = [
            f"`{one_line(name, 60)}`, because {file.lost}"
            for name, file in sorted(step.left.items())
            if file and file.lost
        ]
        names = listed(lost, quote=str, separator="; ")
        return f"[Replayed from the journal. These files are now removed: {names}.]" if lost else ""
