"""Kill a script and its child gate at one exact event. Both import this: the gate as a plugin.

An event is a use of a file, or a commit to the store. The two count them in one file, by its size.
"""

import os
import signal
import sys
from contextlib import suppress
from functools import cache

EVENTS = {"open", "os.rename", "os.link", "os.mkdir", "os.remove", "os.rmdir", "os.chmod"}
PARENT = os.getppid()


@cache
def arm(script, gate):
    """Returns the counting file's descriptor."""
    number = int(os.environ["CRASH_AT"])
    victims = {"script": [script], "both": [script, gate]}[os.environ["CRASH_VICTIM"]]
    counter = os.open("../events", os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def tick(*_):
        os.write(counter, b".")
        if 0 <= number < os.lseek(counter, 0, os.SEEK_CUR):
            for pid in sorted(victims, key=lambda pid: pid == os.getpid()):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            victims.clear()

    def is_own(path):
        return not isinstance(path, str) or not path.endswith((".py", ".pyc", ".so"))

    sys.addaudithook(lambda event, given: event in EVENTS and is_own(given[0]) and tick())
    if os.getpid() == gate:
        import sqlalchemy

        sqlalchemy.event.listen(sqlalchemy.Engine, "commit", tick)
    return counter


def normalize_args(call):
    """The gate begins to count at its first call."""
    arm(PARENT, os.getpid())
