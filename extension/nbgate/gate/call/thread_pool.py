"""Daemon threads that are used again, since starting one is a tenth of a quick call.

`ThreadPoolExecutor` has a most, and would keep a script from ending while a call waits.
"""

import queue
import threading
from collections.abc import Callable

_IDLE_SECONDS = 10

Work = Callable[[], None]


class Threads:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[queue.SimpleQueue[Work]] = []

    def start(self, work: Work) -> None:
        with self._lock:
            if self._idle:
                self._idle.pop().put(work)
                return
        inbox = queue.SimpleQueue[Work]()
        inbox.put(work)
        threading.Thread(target=self._serve, args=[inbox], daemon=True).start()

    def _serve(self, inbox: queue.SimpleQueue[Work]) -> None:
        while True:
            try:
                work = inbox.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                with self._lock:
                    if inbox in self._idle:
                        self._idle.remove(inbox)
                        return
            else:
                work()
                del work  # It holds the whole call.
                with self._lock:
                    self._idle.append(inbox)
