"""Run one program on a view of its own, and stage what it changed there."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from nbgate.changes.layers import View
from nbgate.changes.upper import Found
from nbgate.core.errors import ToolError
from nbgate.tools.base import Scene
from nbgate.tools.programs.tracking import Tracking


@contextmanager
def viewing(scene: Scene, tracking: Tracking) -> Iterator[View]:
    """The program's whole tree must be dead when the block ends."""
    with preparing():
        view = tracking.view(scene)
    try:
        with staging(scene, view):
            yield view
    finally:
        view.remove()


@contextmanager
def staging(scene: Scene, view: View) -> Iterator[None]:
    """As `viewing`, for a view that is the caller's to make and to remove."""
    with preparing():
        view.begin(scene.draft.key)
    try:
        yield
    finally:
        stage(scene, view, view.changes(), still=True)


@contextmanager
def preparing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"The store has no place for a program's changes ({error.strerror})"
        raise ToolError(f"{cause}, so nothing ran.") from None


def stage(scene: Scene, view: View, found: Iterable[Found], *, still: bool) -> None:
    try:
        scene.draft.stage(found, still=still)
    except OSError as error:
        shelf = scene.draft.shelf
        places = view.set_aside(shelf.folder.parent)
        said = (
            f"It ran, but its changes could not be read and kept ({error.strerror}), so none was "
            f"applied. The user can find the files that it wrote in {', '.join(map(str, places))}."
        )
        raise ToolError("\n".join([said, *shelf.take_in_set_aside(places)])) from None
