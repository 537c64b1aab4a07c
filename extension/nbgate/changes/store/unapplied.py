"""Choose the unapplied changes that must go, so that they never take the room that calls need."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nbgate.changes.store import layout, space
from nbgate.changes.store.usage import ByteBudget, CallUsage, total

DISK_SHARE = 4
"""They may take a quarter of the room that the disk would have without them."""
ALWAYS_KEPT = 2**18
"""Dropping this little would let no call run."""
NEARLY_FULL = 8 * 2**20


@dataclass(frozen=True)
class Excess:
    """The unapplied changes that must be dropped to free disk space."""

    calls: list[CallUsage]
    files: dict[Path, int]
    """The files in layers that were set aside, with their sizes."""


def calls_in(stores: Iterable[Path]) -> list[CallUsage]:
    """Those that have ended with changes unapplied, newest first."""
    homes = (home for store in stores for home in layout.folders_in(store))
    calls = [CallUsage(home) for home in homes if (home / layout.UNAPPLIED).exists()]
    ended = [call for call in calls if layout.RUNNING not in call.files]
    return sorted(ended, key=lambda call: call.date(layout.UNAPPLIED), reverse=True)


def past_budget(calls: Sequence[CallUsage], room: float) -> list[CallUsage]:
    if total(calls) <= room:
        return []
    _drop_unpacked(calls)
    budget = ByteBudget(room)
    return [call for call in calls if not budget.admits(call)]


def past_disk_share(top: Path, *, ran_out: bool = False, dry_run: bool = False) -> Excess:
    """Of every workspace. Once a call `ran_out` of room, they have no share at all."""
    calls, files = calls_in(layout.workspaces_in(top)), _set_aside_files(top)
    held = total(calls) + sum(files.values())
    share = 0 if ran_out else (space.free(top) + held) / DISK_SHARE
    budget = ByteBudget(max(share, ALWAYS_KEPT))
    if held <= budget.room:
        return Excess([], {})
    if not dry_run:
        _drop_unpacked(calls)
    excess = Excess([call for call in calls if not budget.admits(call)], {})
    for file in sorted(files, key=files.__getitem__):
        budget.room -= files[file]
        if budget.room < 0:
            excess.files[file] = files[file]
    return excess


def everything(top: Path) -> Excess:
    return Excess(calls_in(layout.workspaces_in(top)), _set_aside_files(top))


def _set_aside_files(top: Path) -> dict[Path, int]:
    return dict(file for layer in layout.set_aside_in(top) for file in _files_in(layer / "upper"))


def _drop_unpacked(calls: Iterable[CallUsage]) -> None:
    """These can be made again, so they go before any change does."""
    for call in calls:
        call.drop_unpacked(before=time.time() + 1)


def _files_in(upper: Path) -> Iterator[tuple[Path, int]]:
    """A program made these folders, so they may be closed to their owner or hold links."""
    pending = [upper]
    for folder in pending:
        with suppress(OSError):
            if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
                folder.chmod(0o700)
            with os.scandir(folder) as found:
                for each in found:
                    if each.is_dir(follow_symlinks=False):
                        pending.append(Path(each.path))
                    elif size := space.allocated(each.stat(follow_symlinks=False)):
                        yield Path(each.path), size
