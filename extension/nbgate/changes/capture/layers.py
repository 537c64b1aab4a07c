"""The overlay upper layers that hold what staged programs write."""

import glob
import json
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from nbgate.changes.capture.operations import LOG, Operations, SnapshotRecord
from nbgate.changes.capture.snapshots import SameData
from nbgate.changes.capture.upper import Found, Upper
from nbgate.changes.files import disk
from nbgate.changes.files.databases import Stamps
from nbgate.changes.files.view import DISK, WorkspaceView
from nbgate.changes.store.layout import SET_ASIDE

_OWNER = "owner.json"
_DRAFT = "draft"
"""A link in a layer, by which `nbgate.sandbox.launcher.layer` finds the draft to mount below it."""
_SPENT_SECONDS = 0.5


class OverlayView:
    """A layer for each folder that a program sees through an overlay."""

    def __init__(self, layers: dict[Path, Path]) -> None:
        self.layers = layers
        self.since_ns = 0
        self.base = DISK
        """The files that the program finds, until it changes them."""

    def put_over(self, base: WorkspaceView) -> None:
        """Choose `base`. A sandbox that has mounted another base mounts again before it runs."""
        if base.tree != self.base.tree:
            for folder, layer in self.layers.items():
                (layer / _DRAFT).unlink(missing_ok=True)
                if str(folder) in base.folders:
                    (layer / _DRAFT).symlink_to(f"{base.tree}{folder}")
        self.base = base

    def begin(self, key: str, base: WorkspaceView) -> None:
        """Record which call is using the view, so that its changes can be saved after a crash."""
        self.put_over(base)
        self.since_ns = time.time_ns()
        for folder, layer in self.layers.items():
            with open(f"{layer}/{_OWNER}", "w", encoding="ascii") as file:
                file.write(json.dumps([key, str(folder), self.since_ns]))

    @property
    def is_empty(self) -> bool:
        try:
            return not any(
                os.listdir(f"{layer}/upper") or os.path.exists(f"{layer}/{LOG}")
                for layer in self.layers.values()
            )
        except FileNotFoundError:
            return True

    def changes(
        self, same_data: SameData = lambda one, other: False, *, by_file: bool = False
    ) -> Iterator[Found]:
        for folder, layer in self.layers.items():
            if (layer / "upper").exists():
                upper = Upper(Operations(str(folder), layer), self.base, self.since_ns, same_data)
                yield from upper.changes(by_file=by_file)

    def snapshots(self) -> Iterator[tuple[SnapshotRecord, str]]:
        """The databases that the program got a copy of, each with the copy's main file."""
        for folder, layer in self.layers.items():
            for snapshot in Operations(str(folder), layer, if_logged="snapshot").snapshots:
                yield snapshot, f"{layer}/upper{snapshot.path.removeprefix(str(folder))}"

    def watched(self) -> dict[str, Stamps]:
        """The databases that it read in place, each as it was when that began."""
        layers = self.layers.items()
        logs = (Operations(str(folder), layer, if_logged="watch") for folder, layer in layers)
        return {path: stamps for log in logs for path, stamps in log.watched.items()}

    def set_aside(self, folder: Path) -> list[Path]:
        """Move the layers out of reach of cleanup, and return their upper folders."""
        layers, self.layers = self.layers, {}
        places = []
        for layer in layers.values():
            try:
                disk.make_private(folder)
                places.append(layer.rename(folder / f"{SET_ASIDE}{layer.name}") / "upper")
            except OSError:
                places.append(layer / "upper")
        return places

    def remove(self) -> None:
        for layer in self.layers.values():
            disk.remove(layer)


class SpentViews:
    """Removes used views after a delay, to keep that work out of a short call's latency."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._views: list[OverlayView] = []

    def add(self, view: OverlayView) -> None:
        with self._lock:
            if view.layers and not self._views:
                timer = threading.Timer(_SPENT_SECONDS, self.remove)
                timer.daemon = True
                timer.start()
            if view.layers:
                self._views.append(view)

    def remove(self) -> None:
        with self._lock:
            views, self._views = self._views, []
        for view in views:
            view.remove()


class Layers:
    """Creates one gate's overlay views, and finds those that a crashed gate left."""

    def __init__(self, folder: Path, owner: str, announce: Callable[[], None]) -> None:
        """`announce` registers the gate as alive. It runs first, or cleanup would remove the
        layers.
        """
        self._all, self._own, self._announce = folder, folder / owner, announce
        self._ready = False

    @property
    def folder(self) -> Path:
        if not self._ready:
            self._announce()
            disk.make_private(self._own)
            self._own, self._ready = self._own.resolve(), True
        return self._own

    def view(self, folders: Iterable[Path], base: WorkspaceView = DISK) -> OverlayView:
        layers = {folder: self.folder / secrets.token_hex(8) for folder in folders}
        for layer in layers.values():
            disk.make_private(layer)
        view = OverlayView(layers)
        view.put_over(base)
        return view

    def left_by(self, key: str) -> list[OverlayView]:
        """The views that a call was using when its gate died, in any gate's folder."""
        return [view for whose, view in _views(self._all, "*/*") if whose == key]

    def calls_in(self, gate: str) -> set[str]:
        """The keys of the calls whose work lies in a gate's layers."""
        return {whose for whose, _ in _views(self._all / gate, "*")}

    def forget(self, gate: str) -> None:
        disk.remove(self._all / gate)

    def close(self) -> None:
        with suppress(OSError):
            self._own.rmdir()


def _views(top: Path, pattern: str) -> Iterator[tuple[str, OverlayView]]:
    # Unlike pathlib's, this glob passes over a folder that is removed as it looks.
    for name in glob.glob(f"{pattern}/{_OWNER}", root_dir=top):
        with suppress(OSError, ValueError):
            whose, folder, since_ns = json.loads((top / name).read_bytes())
            view = OverlayView({Path(folder): (top / name).parent})
            view.since_ns = since_ns
            if (draft := (top / name).with_name(_DRAFT)).is_symlink():
                view.base = WorkspaceView(os.readlink(draft).removesuffix(folder), (folder,))
            yield whose, view
