"""One thread that rereads policy files between calls."""

import atexit
import logging
import os
import threading

from nbgate.policy.layers.files import PolicyFiles

_STEP_MS = 100
_DEBOUNCE_MS = 200
_POLL_MS = 500

log = logging.getLogger(__name__)


class Watcher:
    """Rereads the policy files when one of their folders changes, and twice a second anyway.

    The timer covers changes that cause no event: a folder that does not exist yet, a symlink's
    target, an edit from another NFS client.
    """

    def __init__(self, files: PolicyFiles) -> None:
        self._files = files
        self._stop = threading.Event()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        with self._lock:
            if self._thread is None and not self._stop.is_set():
                self._thread = threading.Thread(target=self._run, name="nbgate-policy", daemon=True)
                self._thread.start()
                # A thread that is in native code while Python shuts down can abort the process.
                atexit.register(self.close)

    def close(self) -> None:
        with self._lock:
            self._stop.set()
        atexit.unregister(self.close)
        if self._thread not in (None, threading.current_thread()):
            self._thread.join()

    def _run(self) -> None:
        # Start late, so that a short script neither imports watchfiles nor waits for it at exit.
        self._stop.wait(_STEP_MS / 1000)
        while not self._stop.is_set():
            self._reread()
            try:
                self._watch(self._folders())
            # Python 3.11 can raise SystemError when two threads import at once.
            except (OSError, RuntimeError, SystemError) as error:
                log.debug("Policy files are polled, since they cannot be watched: %s", error)
                self._stop.wait(_POLL_MS / 1000)

    def _watch(self, folders: set[str]) -> None:
        # watchfiles.watch would log every change to any file in these folders.
        from watchfiles._rust_notify import RustNotify

        with RustNotify(sorted(folders), False, False, _POLL_MS, False, True) as events:
            while folders == self._folders():
                if events.watch(_DEBOUNCE_MS, _STEP_MS, _POLL_MS, self._stop) == "stop":
                    return
                self._reread()

    def _folders(self) -> set[str]:
        return set(filter(os.path.isdir, map(os.path.dirname, self._files.known())))

    def _reread(self) -> None:
        for file in self._files.known():
            self._files.current(file)
