"""Say what the store has dropped. The model and the user read the same sentences."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from nbgate.changes.entries import Entry, Form
from nbgate.changes.store import layout
from nbgate.core.text import one_line

OVER_BUDGET = "To keep more, raise `unapplied_mb` under `[changes]`."
DISK_IS_SHORT = "Later calls need the room on the store's disk. To keep more, free some space."

_MAX_NAMES = 5
_MAX_NAME = 80
_MAX_UNTOLD = 5
_UNTOLD = "untold"


def of_undo(calls: Sequence[Sequence[Entry]], root: str) -> str:
    """`calls` holds each call's changes, with the gravest loss first."""
    lost = [entry for entries in calls for entry in entries if entry.loses_content]
    lost.sort(key=lambda entry: entry.after is not None)
    which = "1 earlier call" if len(calls) == 1 else f"{len(calls):,} earlier calls"
    return (
        f"Undo's store is full, so {which} can no longer be undone, which changed "
        f"{_listed(_names(lost, root))}. To keep more, raise `undo_mb` under `[changes]`."
    )


def of_own_unapplied(entries: Iterable[Entry], root: str, remedy: str) -> str:
    return (
        f"This call's changes to {_listed(_names(entries, root))} are too large to keep, so they "
        f"were dropped and cannot be applied. {remedy}"
    )


def of_earlier_unapplied(entries: Iterable[Entry], root: str, remedy: str) -> str:
    return (
        f"The changes to {_listed(_names(entries, root))} that earlier calls had kept unapplied "
        f"were dropped, and can no longer be applied. {remedy}"
    )


def of_set_aside(names: Sequence[str]) -> str:
    return f"These were too large to keep, and are not there: {_listed(names)}. {DISK_IS_SHORT}"


def postpone(store: Path, sentence: str) -> None:
    """Leave it for the workspace's next call that changes a file."""
    with suppress(OSError):
        descriptor = os.open(store / _UNTOLD, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        with open(descriptor, "w", encoding="utf-8", errors="replace") as file:
            file.write(f"{sentence}\n")


def postponed(store: Path) -> list[str]:
    """Each is returned once."""
    try:
        taken = (store / _UNTOLD).replace(layout.temporary_in(store))
        sentences = taken.read_text("utf-8", "replace").splitlines()
        taken.unlink()
    except OSError:
        return []
    return sentences[-_MAX_UNTOLD:]


def _names(entries: Iterable[Entry], root: str) -> list[str]:
    """Folders are named only if nothing else is."""
    listed = list(entries)
    files = [e for e in listed if not all(n.form is Form.FOLDER for n in (e.before, e.after) if n)]
    if not root:
        return [os.path.basename(entry.path) for entry in files or listed]
    return [entry.path.removeprefix(f"{root}/") for entry in files or listed]


def _listed(names: Iterable[str]) -> str:
    unique = list(dict.fromkeys(names))
    # A name that is not UTF-8 holds surrogates, which no result can carry.
    readable = (os.fsencode(name).decode("utf-8", "replace") for name in unique[:_MAX_NAMES])
    shown = ", ".join(one_line(name, _MAX_NAME) for name in readable)
    return f"{shown} and {len(unique) - _MAX_NAMES:,} more" if len(unique) > _MAX_NAMES else shown
