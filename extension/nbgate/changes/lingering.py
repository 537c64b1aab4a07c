"""Files of an earlier call's view that a long-lived program still holds open for writing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from nbgate.changes import disk
from nbgate.changes.databases import is_idle_sidecar
from nbgate.changes.entries import Entry, Form, Node
from nbgate.changes.holders import may_be_written
from nbgate.changes.layers import View
from nbgate.changes.looking import below, hashed, is_still, look
from nbgate.changes.upper import Found


@dataclass
class _Open:
    path: str
    source: str
    seen: Node
    view: View


class Lingering:
    """What is written to such a file later is a change to the path that it was opened by."""

    def __init__(self) -> None:
        self._files: list[_Open] = []

    def __bool__(self) -> bool:
        return bool(self._files)

    def retire(self, view: View) -> None:
        """Remove a view that has been read, unless some of its files are still open."""
        held = list(_held_in(view))
        self._files += held
        if not held:
            view.remove()

    def changes(self) -> Iterator[Found]:
        """What was written since the last look. Call `forget_closed` once that is copied."""
        for file in self._files:
            now = look(file.source)
            if now is None or is_still(file.source, now, file.seen):
                continue
            earlier, file.seen = file.seen, _settled(file.source, now)
            real = look(file.path)
            # If the real file is not what the program last saw, its write builds on nothing real.
            fits = real is not None and is_still(file.path, real, replace(earlier, mode=real.mode))
            after = replace(now, mode=real.mode) if real and fits else now
            yield Found(Entry(file.path, real, after, raced=not fits), file.source)

    def forget_closed(self) -> None:
        views = {file.view for file in self._files}
        self._files = [file for file in self._files if may_be_written(file.source)]
        for view in views - {file.view for file in self._files}:
            view.remove()

    def close(self) -> None:
        for view in {file.view for file in self._files}:
            view.remove()
        self._files = []


def _held_in(view: View) -> Iterator[_Open]:
    for folder, layer in view.layers.items():
        upper = str(layer / "upper")
        for source, node in below(upper):
            path = f"{folder}{source[len(upper) :]}"
            is_data = node.form is Form.FILE and not is_idle_sidecar(path, 1)
            if is_data and may_be_written(source):
                yield _Open(path, source, _settled(source, node), view)


def _settled(source: str, node: Node) -> Node:
    # Only once its pages are clean does a write through a mapping change its date again.
    disk.sync([source])
    return hashed(source, node)
