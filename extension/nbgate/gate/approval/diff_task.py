"""Compute a change set's diff, with the slow parts on a thread so that the card need not wait."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from nbgate import diffs
from nbgate.changes.entries import Entry
from nbgate.core import progress
from nbgate.core.cancellation import Cancellation
from nbgate.core.choices import FileChoice
from nbgate.core.diff import Diff
from nbgate.diffs import server_tables
from nbgate.diffs.choices import FileMark, choices_of
from nbgate.gate.call.evaluation import Evaluation
from nbgate.tools.change_actions import name_of

SUMMARY_SECONDS = 120
RESULT_SECONDS = 10
"""How long a result waits for a summary."""

_POLL_SECONDS = 0.1
_CANCELLED_SECONDS = 1.5


class DiffTask:
    """A diff that starts as an outline and is completed in the background."""

    def __init__(self, evaluation: Evaluation, entries: Sequence[Entry]) -> None:
        self.entries = list(entries)
        self._context = evaluation.context
        self._files = diffs.files_of(
            entries, evaluation.context, [f.action for f in evaluation.verdict.findings]
        )
        self.diff = diffs.outline(self._files)
        change_set = evaluation.context.change_set
        self.has_counts = bool(change_set.rows and change_set.rows.is_proposal and not entries)
        """Whether the outline already says how many rows change, as it does for a server."""
        if self.has_counts:
            self._files = server_tables.tables_of(change_set)
            self.diff = server_tables.outline_of(change_set)
        self._lock = threading.Lock()
        self._over = Cancellation()
        self._followers: list[Callable[[Diff], None]] = []
        self._thread: threading.Thread | None = None
        if any(each.real or each.same for each in self._files):
            change_set.readers.append(self._stop_reading)

    def choices(self, marks: Mapping[str, FileMark] | None = None) -> tuple[FileChoice, ...]:
        """The card's checkboxes. Whoever offers them must act on the answer's `only`."""
        names = partial(name_of, policy=self._context.policy)
        return choices_of(self.entries, self._files, names, marks or {})

    def wait(self, seconds: float) -> Diff:
        """Wait up to `seconds` for the complete diff, and return as much as there is."""
        if self._thread is None and not self.diff.complete:
            self._thread = threading.Thread(target=self._work, name="nbgate-summary", daemon=True)
            self._thread.start()
        if self._thread is not None:
            self._thread.join(seconds)
        return self.diff

    def follow(self, shown: Diff | None, follower: Callable[[Diff], None]) -> None:
        """Call `follower` with the complete diff, if `shown` was not complete."""
        with self._lock:
            if not self.diff.complete:
                self._followers.append(follower)
                return
        if shown is not None and not shown.complete:
            follower(self.diff)

    def cancel(self) -> None:
        """Tell the work to stop, and do not wait for that."""
        self._over.cancel("the card was answered first")

    def close(self, seconds: float = 0) -> Diff:
        """Stop the work. Once this returns, no thread reads the staged files."""
        start = time.monotonic()
        with progress.step("comparing"):
            while seconds and not self.wait(min(seconds, _POLL_SECONDS)).complete:
                limit = min(seconds, _CANCELLED_SECONDS) if progress.is_cancelled() else seconds
                if time.monotonic() - start >= limit or self._over.cancelled:
                    break
        self._over.cancel("the call ended first")
        if self._thread is not None:
            self._thread.join()
        return self.diff

    def _stop_reading(self) -> None:
        self.close(0 if self._over.cancelled else RESULT_SECONDS)

    def _work(self) -> None:
        diff = diffs.complete(self._files, self.diff, self._context, self._over, SUMMARY_SECONDS)
        with self._lock:
            self.diff = diff
        for follower in self._followers:
            follower(diff)
