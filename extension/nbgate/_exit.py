"""Cleanup that runs after the user's own `atexit` handlers, since those may still make calls.

`atexit` runs the earliest registration last, so this is imported with the package.
"""

import atexit
from collections.abc import Callable

callbacks: list[Callable[[], None]] = []


@atexit.register
def _run() -> None:
    for callback in callbacks:
        callback()
