"""Kill a script, and perhaps its child gate, just before one exact event.

An event changes a file, the store or a server's rows. The two count them in one file, by its size.
"""

import os
import re
import signal
import stat
import sys
from contextlib import suppress
from itertools import count
from pkgutil import resolve_name

import sqlalchemy

from tests.runs.crashes.jobs import STEP

_AUDITED = {STEP, "os.rename", "os.link", "os.symlink", "os.mkdir", "os.remove", "os.rmdir"}
_AUDITED |= {"os.chmod", "os.truncate", "os.utime"}
_UNAUDITED = ("write", "pwrite")
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT


def arm(when, victims):
    """`when` is an event's number, a method and which of its calls, or None for never."""
    counter, write = os.open("../events", os.O_WRONLY | os.O_CREAT | os.O_APPEND), os.write

    def tick(*_):
        write(counter, b".")
        if isinstance(when, int) and when < os.lseek(counter, 0, os.SEEK_CUR):
            _kill(victims)

    def on_audit(event, given):
        is_change = event in _AUDITED or (event == "open" and given[2] & _WRITING)
        if is_change and not (event == "os.mkdir" and os.path.isdir(given[0])):
            tick()

    def on_statement(connection, cursor, statement, *_):
        is_write = statement.lstrip().upper().startswith(("INSERT", "UPDATE", "DELETE"))
        if is_write and connection.dialect.name != "sqlite":
            tick()

    def counted(function):
        def call(file, *rest):
            if stat.S_ISREG(os.fstat(file).st_mode):
                tick()
            return function(file, *rest)

        return call

    for name in _UNAUDITED:
        setattr(os, name, counted(getattr(os, name)))
    sys.addaudithook(on_audit)
    sqlalchemy.event.listen(sqlalchemy.Engine, "commit", tick)
    sqlalchemy.event.listen(sqlalchemy.Engine, "after_cursor_execute", on_statement)
    if isinstance(when, list):
        _kill_in(*when, victims)


def _kill_in(method, number, victims):
    owner, name = re.split(r"[.:](?=\w+$)", method)
    real, calls = getattr(resolve_name(owner), name), count(1)

    def call(*arguments, **keywords):
        if next(calls) == number:
            _kill(victims)
        return real(*arguments, **keywords)

    setattr(resolve_name(owner), name, call)


def _kill(victims):
    for pid in sorted(victims, key=lambda pid: pid == os.getpid()):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    victims.clear()
