"""Logs how a program finds and leaves each real file, so that the gate can tell others' writes.

The keeper opens every file that the program writes. So while the program has one open, a close
beyond those opens is another process's. At any other time, a write shows in its size and date.
`truncate` by path opens nothing, so an open file is also looked at several times a second: if it
has shrunk, and not by the program's doing, another process has cut it.

Each line of the log is a JSON list of an event, an inode, a size and a modification time:

    made       the program has created it
    found      the program is about to change it
    left       the program has no way to write it any more
    shared     another process has had it open for writing, or has cut it short
    unwatched  it could not be watched

`nbgate.changes.capture.own_writes` reads them.
"""

import contextlib
import json
import os
import resource
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .. import linux, process_tree
from ..job import SandboxJob
from . import writable_files
from .close_events import CLOSED, GONE, OVERFLOW, CloseEvents

_KEEP_SIZE, _LOG_ROOM = 1, 2**14
_SPARE_WATCHES = 512
"""Closed files stay watched only up to this many, as all of a user's programs share a quota."""


@dataclass
class _File:
    inode: tuple[int, int]
    """With its device."""
    opens: int = 0
    """How many of the program's opens have had no close yet."""
    handle: int | None = None
    """An `O_PATH` descriptor, while `opens` is not 0."""
    excused: int = 0
    """How many closes to expect of descriptors that the keeper has used itself."""
    size: int = 0
    """When it was last looked at."""
    cut_to: int | None = None
    """The least size that the program has asked for, until the file is seen to have shrunk."""
    is_new: bool = False
    """Whether the program has created it since it was last stopped."""


class WriteWatch:
    """Watches the files that one call writes. It does nothing until the gate sends it a log."""

    def __init__(self, job: SandboxJob) -> None:
        self._log: int | None = None
        self._events = CloseEvents()
        self._files: dict[int, _File] = {}
        """By watch descriptor."""
        self._by_inode: dict[tuple[int, int], _File] = {}
        self._most_watches = _SPARE_WATCHES
        job.questions.on_log, job.after_stop = self._begin, self._settle
        job.readers[self._events.ready.fileno()] = self._read_events
        job.chores += (self._check_sizes, self._thin_out)
        job.cleanup.callback(self._settle)

    def open(self, path: str, flags: int, opening: Callable[[], int]) -> int:
        """Open a file for the program, by way of `opening`."""
        if self._log is None:
            return opening()
        self._read_events()
        with contextlib.suppress(OSError):  # The program may fill the disk before it closes this.
            linux.call("fallocate", self._log, _KEEP_SIZE, os.fstat(self._log).st_size, _LOG_ROOM)
        try:
            before = os.lstat(path)
        except FileNotFoundError:
            before = None
        if known := before and self._by_inode.get(_inode(before)):
            self._check_size(known)
        fd = opening()
        if not stat.S_ISREG(os.fstat(fd).st_mode):
            return fd
        file = self._watch(fd, path)
        now, writes = os.fstat(fd), flags & os.O_ACCMODE in (os.O_WRONLY, os.O_RDWR)
        if file is None or not file.opens:
            is_emptied = before is None or flags & os.O_TRUNC
            self._note("found" if before else "made", before if before and is_emptied else now)
            if is_emptied and now.st_size:
                self._note("shared", now)
            if not writes:
                self._note("left", now)
        if file is None:
            self._note("unwatched", now)
            return fd
        file.is_new |= before is None
        if flags & os.O_TRUNC or not file.opens:
            file.size, file.cut_to = now.st_size, None
        if writes:
            file.opens += 1
            if file.handle is None:
                with contextlib.suppress(OSError):  # It is then never logged as left.
                    file.handle = os.open(f"self/fd/{fd}", os.O_PATH, dir_fd=linux.proc())
        return fd

    def is_being_made(self, status: os.stat_result) -> bool:
        """Whether the running call has created the file, and still has it open."""
        self._read_events()
        file = self._by_inode.get(_inode(status))
        return file is not None and file.is_new and file.opens > 0

    def made(self, path: str) -> None:
        """For a link or a file that was made without being opened."""
        if self._log is not None:
            self._read_events()
            with contextlib.suppress(OSError):
                self._note("made", status := os.lstat(path))
                self._note("left", status)

    def moved(self, path: str) -> None:
        if self._files:
            self._events.keep_apart(path)

    @contextlib.contextmanager
    def changing(self, handle: int) -> Iterator[None]:
        """Around a change that the keeper makes to a file's size or date."""
        self._read_events()
        file = self._by_inode.get(_inode(status := os.fstat(handle)))
        if file and file.opens:
            self._check_size(file)
            try:
                yield
            finally:
                file.size = os.fstat(handle).st_size
            return
        self._note("found", status)
        try:
            yield
        finally:
            self._note("left", os.fstat(handle))

    def before_write(self, status: os.stat_result, size: int | None) -> None:
        """The program is about to write a file that it has open, or to give it this `size`."""
        if file := self._by_inode.get(_inode(status)):
            self._check_size(file)
            if size is not None and size < file.size:
                file.cut_to = size if file.cut_to is None else min(size, file.cut_to)

    def excuse(self, fd: int) -> None:
        """The keeper closes a descriptor of this file that it had opened for writing."""
        if file := self._by_inode.get(_inode(os.fstat(fd))):
            file.excused += 1

    def _begin(self, log: int) -> None:
        self._end()
        self._log = log
        # The program has started, with its own limit. The keeper holds one more for each file.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    def _watch(self, fd: int, path: str) -> _File | None:
        try:
            watch = self._events.watch(fd)
        except OSError:
            return None
        self._events.keep_apart(path)
        if watch not in self._files:
            self._files[watch] = file = _File(_inode(os.fstat(fd)))
            self._by_inode[file.inode] = file
        return self._files[watch]

    def _read_events(self) -> None:
        for watch, mask in self._events.read():
            if mask & OVERFLOW:
                for each in self._files.values():
                    self._write("unwatched", each.inode[1])
            elif (file := self._files.get(watch)) is None:
                continue
            elif mask & GONE:
                self._forget(watch)
            elif mask & CLOSED:
                self._count_close(file)

    def _count_close(self, file: _File) -> None:
        if file.excused:
            file.excused -= 1
        elif file.opens > 1:
            file.opens -= 1
        elif file.opens:
            self._leave(file)
        else:
            self._write("shared", file.inode[1])

    def _check_sizes(self) -> None:
        for file in self._files.values():
            self._check_size(file)

    def _check_size(self, file: _File) -> None:
        if file.handle is None:
            return
        with contextlib.suppress(OSError):
            earlier, file.size = file.size, os.fstat(file.handle).st_size
            if file.size < earlier:
                if file.cut_to is None or file.size < file.cut_to:
                    self._write("shared", file.inode[1])
                file.cut_to = None

    def _leave(self, file: _File) -> None:
        self._check_size(file)
        handle, file.handle, file.opens = file.handle, None, 0
        if handle is not None:
            with contextlib.suppress(OSError):
                self._note("left", os.fstat(handle))
            os.close(handle)

    def _thin_out(self) -> None:
        if len(self._files) < self._most_watches:
            return
        held = self._held()
        for watch, file in list(self._files.items()):
            # Another's close may have been counted as the program's, which is then still to come.
            if not file.opens and file.inode[1] not in held:
                self._forget(watch)
        self._most_watches = len(self._files) + _SPARE_WATCHES

    def _settle(self) -> None:
        """Complete the log, now that the program is stopped or dead."""
        if self._log is None:
            return
        held = self._held()
        for file in self._files.values():
            file.is_new = False
            # Two closes in the same instant, on two processors, can still merge.
            if file.inode[1] not in held:
                self._leave(file)
        self._check_sizes()
        if not any(file.inode[1] in held for file in self._files.values()):
            self._end()

    def _held(self) -> set[int]:
        """The inodes that the program can write. The closes of all others have been counted."""
        held: set[int] = set()
        for pid in process_tree.descendants():
            with contextlib.suppress(OSError):  # It is exiting, or is a helper of the backend.
                held.update(inode for _, inode in writable_files.held_by([pid]))
        self._read_events()
        return held

    def _end(self) -> None:
        log, self._log = self._log, None
        for watch in list(self._files):
            self._forget(watch)
        self._events.remove_folders()
        self._most_watches = _SPARE_WATCHES
        if log is not None:
            os.close(log)

    def _forget(self, watch: int) -> None:
        self._leave(file := self._files.pop(watch))
        self._events.remove(watch)
        if self._by_inode.get(file.inode) is file:
            del self._by_inode[file.inode]

    def _note(self, event: str, status: os.stat_result) -> None:
        self._write(event, status.st_ino, status.st_size, status.st_mtime_ns)

    def _write(self, event: str, inode: int, size: int = 0, mtime_ns: int = 0) -> None:
        if self._log is not None:
            # Without the line, the gate finds a file that it cannot account for.
            with contextlib.suppress(OSError):
                os.write(self._log, f"{json.dumps([event, inode, size, mtime_ns])}\n".encode())


def _inode(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
