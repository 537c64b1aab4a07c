"""Free space under `changes/` without writing to the database, which a full disk prevents."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from nbgate.changes.change_store import ChangeStore
from nbgate.changes.files import disk
from nbgate.changes.store import blocks, layout, unapplied
from nbgate.gate.retention import stray_files
from nbgate.gate.retention.report import Pruned


class Reclaimer:
    """Removes unapplied changes and unreferenced blocks, and counts the bytes freed."""

    def __init__(self, top: Path, report: Pruned) -> None:
        self._top, self._report = top, report
        self._counted: set[tuple[Path, str]] = set()
        self.dropped: set[str] = set()
        """The keys of the calls whose unapplied changes went, or would go."""

    def prune_unapplied(self, moment: float, *, everything: bool) -> None:
        """Drop unapplied changes over the budget, and layers set aside before `moment`."""
        top, report = self._top, self._report
        if not top.is_dir():
            return
        if everything:
            excess = unapplied.everything(top)
        else:
            excess = unapplied.past_disk_share(top, dry_run=report.dry_run)
        layers = [
            each
            for each in layout.set_aside_in(top)
            if everything or stray_files.is_older(each, moment)
        ]
        trimmed = {top / file.relative_to(top).parts[0] for file in excess.files}
        self.dropped = {call.home.name for call in excess.calls}
        report.removed["unapplied"] += len(excess.calls) + len(trimmed.union(layers))
        report.freed_bytes += sum(call.size for call in excess.calls) + sum(excess.files.values())
        for store_folder in {call.home.parent for call in excess.calls}:
            self._count(store_folder, blocks.garbage(store_folder, without=self.dropped))
        report.freed_bytes += sum(
            stray_files.size_of(layer) for layer in layers if layer not in trimmed
        )
        if report.dry_run:
            return
        for layer in layers:
            disk.remove(layer)
        if everything:  # The user asked for it, so no later call has to tell them.
            for call in excess.calls:
                with suppress(OSError):
                    ChangeStore(call.home.parent, 0, 0).change_set(call.home.name).load().discard()
        else:
            ChangeStore(top / "no-workspace", 0, 0).give_up(excess)

    def prune_blocks(self, gone: Collection[str] = ()) -> None:
        """`gone` holds the keys of the calls that a dry run would have removed."""
        for store_folder in layout.workspaces_in(self._top):
            with suppress(OSError):
                if self._report.dry_run:
                    self._count(
                        store_folder, blocks.garbage(store_folder, without={*gone, *self.dropped})
                    )
                else:
                    self._count(store_folder, blocks.collect(store_folder))

    def _count(self, store_folder: Path, sizes: dict[str, int]) -> None:
        for name, size in sizes.items():
            if (store_folder, name) not in self._counted:
                self._counted.add((store_folder, name))
                self._report.removed["blocks"] += 1
                self._report.freed_bytes += size
