"""Make full garbage collections rarer while a call holds records of very many files.

Each one walks every object of the process. They took a quarter of such a call's time.
"""

import gc
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_RARER = 20

_lock = threading.Lock()
_holders: set[object] = set()
_restore = ExitStack()


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """The process's own setting comes back when the last such block ends, in any thread."""
    holder = object()
    with _lock:
        if not _holders:
            young, middle, old = gc.get_threshold()
            _restore.callback(gc.set_threshold, young, middle, old)
            gc.set_threshold(young, middle, old * _RARER)
        _holders.add(holder)
    try:
        yield
    finally:
        with _lock:
            _holders.remove(holder)
            if not _holders:
                _restore.close()
