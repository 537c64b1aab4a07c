"""Which calls have been undone, and by which. Each function takes a call's folder in the store."""

from collections.abc import Sequence
from pathlib import Path

from nbgate.changes.store import manifest

_UNDOES, _UNDONE = "undoes.json", "undone.mark"


def is_undone(home: Path) -> bool:
    return (home / _UNDONE).exists()


def undone_by(home: Path) -> list[str]:
    return list(manifest.read_whole(home / _UNDOES).get("keys", ()))


def note_undoing(home: Path, keys: Sequence[str]) -> None:
    manifest.write(home / _UNDOES, (), keys=keys)
    _mark(home, undone=False)


def _mark(home: Path, *, undone: bool) -> None:
    """Undoing an undo brings back what that undid."""
    if undone:
        (home / _UNDONE).touch()
    else:
        (home / _UNDONE).unlink(missing_ok=True)
    for key in undone_by(home):
        _mark(home.with_name(key), undone=not undone)
