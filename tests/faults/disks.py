"""A user's script that has small disks of its own, and does what a test tells it to.

The disks are tmpfs mounts in the script's own user and mount namespaces, so no right is needed and
nothing outlasts it. The test reaches their files through /proc.
"""

import ctypes
import errno
import multiprocessing
import os
import pickle
import sqlite3
import subprocess
import sys
import traceback
from contextlib import closing
from pathlib import Path

from tests.support.site import REPOSITORY

_NEW_USER_AND_MOUNTS = 0x10000000 | 0x00020000
_READ_ONLY, _AGAIN = 1, 32


class Script:
    def __init__(self, site):
        self.site = site
        code = f"import sys; sys.path.append({str(REPOSITORY)!r}); import {__name__} as d; d.obey()"
        self.stderr = site.folder / "stderr"
        with self.stderr.open("w") as stderr:
            options = {"stdin": subprocess.PIPE, "stderr": stderr, "text": False}
            self._process = site.spawn(sys.executable, "-c", code, **options)

    def do(self, function, *arguments):
        pickle.dump((function, arguments), self._process.stdin)
        self._process.stdin.flush()
        value, problem = pickle.load(self._process.stdout)
        assert problem is None, problem
        return value

    def invoke(self, tool, **arguments):
        return self.do(_invoke, tool, arguments)

    def ask(self, query):
        return self.do(ask, self.site.store / "journal.db", query)

    def mount(self, folder, megabytes):
        folder.mkdir(parents=True, exist_ok=True)
        self.do(_mount, folder, 0, f"size={megabytes}m,mode=700")
        return Disk(self, folder)


class Disk:
    def __init__(self, script, folder):
        self._script, self._folder = script, folder
        self.path = Path(f"/proc/{script._process.pid}/root{folder}")

    def fill(self, but=0):
        self._script.do(fill, self._folder, but)

    def free(self):
        (self.path / "filler").unlink(missing_ok=True)

    def set_read_only(self, is_so):
        self._script.do(_mount, self._folder, _AGAIN | _READ_ONLY * is_so, "")


def fill(folder, but=0):
    """In the script. It leaves so many bytes free."""
    disk = os.statvfs(folder)
    assert disk.f_blocks * disk.f_frsize <= 2**26, "this is no small disk"
    for store in folder.glob("nbgate/journal.db"):
        ask(store, "PRAGMA wal_checkpoint(TRUNCATE)")  # Or its log may have room to spare.
    with (folder / "filler").open("ab", buffering=0) as filler:
        try:
            while True:
                filler.write(bytes(2**16))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        filler.truncate(filler.tell() - but)


def ask(store, query):
    with closing(sqlite3.connect(store)) as database:
        return database.execute(query).fetchall()


def end_on_a_full_disk_and_die(folder):
    """In a child of the script. Returns what its caller was told."""
    import nbgate

    receiver, sender = multiprocessing.Pipe()
    if not (child := os.fork()):
        try:
            nbgate.tool(lambda: fill(folder) or "Sent 12 letters.", name="send", risk="L1")
            sender.send(nbgate.invoke("send", display=False))
        finally:
            os._exit(0)
    sender.close()
    os.waitpid(child, 0)
    return receiver.recv()


def command_line(*argv):
    return subprocess.run(["jupyter-nbgate", *argv], capture_output=True, text=True)


def obey():
    uid, gid = os.geteuid(), os.getegid()
    _check(_libc.unshare(_NEW_USER_AND_MOUNTS))
    for name, text in {"setgroups": "deny", "uid_map": uid, "gid_map": gid}.items():
        Path("/proc/self", name).write_text(text if text == "deny" else f"{text} {text} 1")
    orders, answers = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    while orders.peek():
        function, arguments = pickle.load(orders)
        try:
            outcome = function(*arguments), None
        except Exception:
            outcome = None, traceback.format_exc()
        pickle.dump(outcome, answers)
        answers.flush()


def _invoke(tool, arguments):
    import nbgate

    return nbgate.invoke(tool, arguments, display=False)


def _mount(folder, flags, options):
    _check(_libc.mount(b"tmpfs", bytes(folder), b"tmpfs", flags, options.encode()))


def _check(code):
    if code:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


_libc = ctypes.CDLL(None, use_errno=True)
