"""Watch the syscalls by which a program opens, looks up and lists files, and let them proceed.

This is for knowing what a result depends on, and confines nothing. `import pandas` makes thousands
of these syscalls, so a path in the system or in Python's environment is dismissed first.
"""

import contextlib
import ctypes
import errno
import os

from .. import linux
from ..filesystem.layout import within
from ..filesystem.namespaces import Inside
from ..filesystem.prechecks import EXCHANGE
from ..filesystem.resolve import Resolver, link_to
from ..read_log import ReadLog
from ..scratch import Scratch
from ..seccomp.bpf import ALLOW, TRAP, Rule, each, if_any_bit
from ..seccomp.traps import Handler, Trap
from ..wire import Request
from .open_calls import EXCLUSIVE

_PLAIN_LOOKUPS = ("stat", "lstat", "access")
_RELATIVE_LOOKUPS = ("newfstatat", "statx", "faccessat", "faccessat2")
_LISTINGS = ("getdents", "getdents64")
_RUNS = ("execve", "execveat")
_ONLY_TRACED = frozenset((*_PLAIN_LOOKUPS, *_RELATIVE_LOOKUPS, *_LISTINGS, *_RUNS))

RULES: dict[str, Rule] = {
    **each(_ONLY_TRACED, TRAP),
    # With this flag they stand for `fstat`, on a file that is open already.
    "newfstatat": if_any_bit(3, linux.AT_EMPTY_PATH, ALLOW, TRAP),
    "statx": if_any_bit(2, linux.AT_EMPTY_PATH, ALLOW, TRAP),
    "open": if_any_bit(1, os.O_PATH, ALLOW, TRAP),
    "openat": if_any_bit(2, os.O_PATH, ALLOW, TRAP),
}
HANDLERS: dict[str, Handler] = dict.fromkeys(_ONLY_TRACED, Trap.proceed)

# For each syscall: the kind of read, and which argument is the path. If the syscall takes a
# folder's descriptor, that is the argument before the path.
_SHAPES: dict[str, tuple[str, int, bool]] = {
    **dict.fromkeys(_PLAIN_LOOKUPS, ("status", 0, False)),
    **dict.fromkeys(_RELATIVE_LOOKUPS, ("status", 1, True)),
    "execve": ("content", 0, False),
    "execveat": ("content", 1, True),
    "open": ("open", 0, False),
    "openat": ("open", 1, True),
    "creat": ("made", 0, False),
    "mkdir": ("made", 0, False),
    "mkdirat": ("made", 1, True),
    "rename": ("made", 1, False),
    "renameat": ("made", 3, True),
    "renameat2": ("made", 3, True),
    "link": ("made", 1, False),
    "linkat": ("made", 3, True),
}
_OLD_NAMES: dict[str, tuple[str, int, bool]] = {
    "rename": ("moved", 0, False),
    "renameat": ("moved", 1, True),
    "renameat2": ("moved", 1, True),
    "link": ("status", 0, False),
    "linkat": ("status", 1, True),
}
"""For the syscalls that give a file a new name."""
_NEVER_TRACED = ("/dev", "/sys", "/proc/sys")
_SYSCALL_FAILS_TOO = (errno.EFAULT, errno.ENAMETOOLONG, errno.ENOENT, errno.ESRCH)
"""A bad address or descriptor, or a thread that has died."""
_PAGE = 4096
_MAX_FOLDERS = 10_000


class ReadTracer:
    """Sees each trapped syscall before its handler does, and logs what it reads."""

    def __init__(self, request: Request, log: ReadLog, resolver: Resolver, inside: Inside) -> None:
        """`inside` gives the keeper the program's view of files."""
        self._log, self._resolver, self._inside = log, resolver, inside
        traced, untraced = request.traced, [*request.untraced, *_NEVER_TRACED]
        places = dict.fromkeys(traced, True) | dict.fromkeys(untraced, False)
        roots = [place for place, is_traced in places.items() if is_traced]
        inner = (p for p in places if any(within(p, root) for root in roots))
        self._places = [(_as_prefix(p), places[p]) for p in sorted(inner, key=len, reverse=True)]
        """The traced folders and the exceptions inside them, deepest first."""
        self._known = tuple(map(_as_prefix, places))
        self._dismissed = tuple(
            os.fsencode(f"{folder}/")
            for folder in untraced
            if folder not in request.writable  # A program can make a link there.
            and not any(within(root, folder) for root in roots)
        )
        self._tmp = _as_prefix(Scratch(request.scratch).tmp)
        homes = filter(None, (request.env.get("HOME"), Scratch(request.scratch).home))
        self._homes = tuple(_as_prefix(home) for home in homes if home != "/")
        self._memory = _MemoryReader()
        self._folders: dict[str, str] = {}
        """Where folders outside the traced ones really lead."""
        self._has_links = False
        """Whether the program has made a symlink, which only its own view of files may show."""

    def before(self, admit: Handler, handled_opens: int = -1) -> Handler:
        """Wrap `admit`. It gets an `open` only if that has one of the flags `handled_opens`."""

        def trace(trap: Trap) -> None:
            name = trap.name
            try:
                self._observe(trap, name)
            except OSError as error:
                if error.errno not in _SYSCALL_FAILS_TOO:
                    self._log.give_up()  # Such as for a program that forbids reading its memory.
            if name in _ONLY_TRACED:
                trap.proceed()
            elif handled_opens != -1 and name in ("openat", "open"):
                is_handled = trap.arguments[2 if name == "openat" else 1] & handled_opens
                (admit if is_handled else Trap.proceed)(trap)
            else:
                admit(trap)

        return trace

    def _observe(self, trap: Trap, name: str) -> None:
        if (shape := _SHAPES.get(name)) is None:
            if name in _LISTINGS:
                self._observe_listing(trap)
            self._has_links |= name in ("symlink", "symlinkat")
            return
        paths = self._named(trap, *shape[1:])
        if source := _OLD_NAMES.get(name):
            olds = self._named(trap, *source[1:])
            for old in olds:
                self._log_use(source[0], old)
            pairs = list(zip(olds, paths, strict=False))
            is_swap = name == "renameat2" and trap.integer(4) & EXCHANGE
            self._log.note_renamed(pairs + [(new, old) for old, new in pairs if is_swap])
        kind, index, _ = shape
        for path in paths:
            self._log_use(kind, path, trap.integer(index + 1) if kind == "open" else 0)

    def _named(self, trap: Trap, index: int, is_relative: bool) -> list[str]:
        """The names of the file in this argument. Empty if it is dismissed."""
        raw = self._memory.text(trap, index)
        if b"/.." in raw and raw.startswith(self._dismissed):
            raw = os.path.normpath(raw)
        if not raw or (raw + b"/").startswith(self._dismissed):
            return []
        if self._log.begin_if_new():
            self._folders.clear()
        at = trap.integer(index - 1) if is_relative else linux.AT_FDCWD
        return self._paths(trap, at, os.fsdecode(raw))

    def _log_use(self, kind: str, path: str, flags: int = 0) -> None:
        """`flags` are those of an `open`."""
        how = _how_opened(flags) if kind == "open" else kind
        if kind == "open":
            kind = "edited" if flags & os.O_WRONLY else "content"
        if how not in ("made", "moved"):
            self._log.add_earlier_names(kind, path)
        if not self._is_traced(path):
            if self._is_temporary(path):
                self._log.add_temporary(how, path)
        elif how == "made":
            self._log.note_made(path)
        elif flags & os.O_CREAT:
            self._log.note_written(path, kind, bool(flags & os.O_APPEND))
        elif how != "moved":
            self._log.add(kind, path)

    def _observe_listing(self, trap: Trap) -> None:
        fd = trap.integer(0)
        if not self._is_traced(path := self._target(trap, fd)):
            if self._is_temporary(path):
                self._log.begin_if_new()
                self._log.add_temporary("listing", path)
            return
        # Python's import system opens a folder with O_APPEND (see `sitecustomize`), and looks
        # up the names that it misses. The other names in that folder do not matter to it.
        if not int(trap.field(f"fdinfo/{fd}", "flags"), 8) & os.O_APPEND:
            self._log.begin_if_new()
            self._log_use("listing", path)

    def _paths(self, trap: Trap, at: int, text: str) -> list[str]:
        """The path as spelt, so that its links can be followed again later, or else resolved."""
        start = "" if text.startswith("/") else self._target(trap, at)
        path = "/" + os.path.normpath(f"{start}/{text}").lstrip("/")
        has_parent = ".." in text and ".." in text.split("/")
        if has_parent or self._has_links:
            resolved = self._resolve(trap, at, text) or path
            return [resolved] if has_parent else [path, resolved]
        if self._is_traced(path):
            return [path]
        folder, name = os.path.split(path)
        if folder not in self._folders or folder.startswith("/proc/"):
            if len(self._folders) > _MAX_FOLDERS:
                self._folders.clear()
            self._folders[folder] = self._resolve(trap, at, folder) or folder
        return [os.path.join(self._folders[folder], name)]

    def _resolve(self, trap: Trap, at: int, text: str) -> str | None:
        with contextlib.suppress(OSError), self._inside():
            return self._resolver.resolve(trap, at, text, follow=True)
        return None

    def _target(self, trap: Trap, fd: int) -> str:
        """The path of an open folder, or of the current one."""
        link = link_to(trap, fd)
        path = os.readlink(link, dir_fd=linux.proc())
        if f"{path}/".startswith(self._known):
            return path
        with self._inside():  # It may be in a view that has been replaced.
            return self._resolver.path_of(link)

    def _is_traced(self, path: str) -> bool:
        path += "/"
        for prefix, is_traced in self._places:
            if path.startswith(prefix):
                return is_traced
        return False

    def _is_temporary(self, path: str) -> bool:
        """Whether it is in a folder that lasts only as long as the sandbox, and can hold data."""
        if path.startswith((self._tmp, "/dev/shm/")):
            return "/.nbgate-" not in path
        prefix = _as_prefix(path)
        if prefix.startswith(self._known) or any(each.startswith(prefix) for each in self._known):
            return False
        # The dot-files of a home are libraries' settings and caches.
        home = next((home for home in reversed(self._homes) if path.startswith(home)), None)
        return not path.startswith(".", len(home)) if home else path.startswith("/tmp/")


def _how_opened(flags: int) -> str:
    if flags & os.O_TRUNC or flags & EXCLUSIVE == EXCLUSIVE:
        return "made"
    return "edited" if flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT) else "content"


def _as_prefix(folder: str) -> str:
    return folder.rstrip("/") + "/"


class _MemoryReader:
    """Reads a path from a thread's memory in one syscall, where `Trap.text` takes four."""

    def __init__(self) -> None:
        self._buffer = ctypes.create_string_buffer(_PAGE + 1)
        self._local = (ctypes.c_ulong * 2)(ctypes.addressof(self._buffer), _PAGE)
        self._remote = (ctypes.c_ulong * 2)()
        self._read = ctypes.CDLL(None).process_vm_readv
        self._one, self._flags = ctypes.c_ulong(1), ctypes.c_ulong(0)

    def text(self, trap: Trap, index: int) -> bytes:
        address = self._remote[0] = trap.arguments[index]
        # The next page may not be mapped. Nearly every path ends before it.
        size = self._remote[1] = min(_PAGE - address % _PAGE, 512)
        one = self._one
        if self._read(trap.thread, self._local, one, self._remote, one, self._flags) == size:
            self._buffer[size] = b"\0"
            if len(text := self._buffer.value) < size:
                return text
        return os.fsencode(trap.text(index))
