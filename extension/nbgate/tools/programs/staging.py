"""Run one program on a view of its own, and stage what it changed there."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from nbgate.changes.capture.layers import OverlayView
from nbgate.changes.capture.upper import Found
from nbgate.changes.files.databases import Stamps, stamps_of
from nbgate.core import progress
from nbgate.core.errors import ToolError
from nbgate.sandbox import Confinement
from nbgate.tools.base import PlanContext
from nbgate.tools.formatting import listed
from nbgate.tools.programs.same_data.check import has_same_data
from nbgate.tools.programs.tracking import Tracking


@contextmanager
def temporary_view(plan_context: PlanContext, tracking: Tracking) -> Iterator[OverlayView]:
    """The program's whole tree must be dead when the block ends."""
    with store_errors_as_tool_errors():
        view = tracking.view(plan_context)
    try:
        with staging(plan_context, view):
            yield view
    finally:
        view.remove()


@contextmanager
def staging(plan_context: PlanContext, view: OverlayView) -> Iterator[None]:
    """On exit, add the view's changes to the change set. The caller removes the view."""
    with store_errors_as_tool_errors():
        view.begin(plan_context.change_set.key, plan_context.view)
    try:
        yield
    finally:
        found = partial(view.changes, partial(has_same_data, plan_context))
        # A program that was itself interrupted has its changes kept, for a later `apply`.
        with progress.interruptible(not progress.is_cancelled()):
            stage(plan_context, view, found, sources_frozen=True)
    check_watched(plan_context, view.watched())


@contextmanager
def showing_draft(plan_context: PlanContext, confinement: Confinement) -> Iterator[Confinement]:
    """For a program that may only read: the same sandbox, with the run's draft in place.

    An overlay is always writable, so it gets one that is thrown away.
    """
    base = plan_context.view
    folders = [folder for folder in map(Path, base.folders) if folder in confinement.readable]
    with store_errors_as_tool_errors():
        view = plan_context.layers.view(folders, base)
    try:
        yield replace(confinement, writable=(*confinement.writable, *folders), staged=view.layers)
        check_watched(plan_context, view.watched())
    finally:
        view.remove()


def check_watched(plan_context: PlanContext, watched: Mapping[str, Stamps]) -> None:
    """Raise if a database changed while it was read in place, where no lock could protect it."""
    locate = plan_context.view.locate
    if moved := [path for path, stamps in watched.items() if stamps_of(locate(path)) != stamps]:
        raise ToolError(
            f"{listed([plan_context.policy.display(path) for path in moved])} "
            "was changed by another "
            "process while this call read it, so what the call found may be wrong. Run it again, "
            "or read that database with `sql`."
        )


@contextmanager
def store_errors_as_tool_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"The store has no place for a program's changes ({error.strerror})"
        raise ToolError(f"{cause}, so nothing ran.") from None


def stage(
    plan_context: PlanContext,
    view: OverlayView,
    found: Callable[[], Iterable[Found]],
    *,
    sources_frozen: bool,
) -> None:
    try:
        with progress.step("staging"):
            plan_context.change_set.stage(found(), sources_frozen=sources_frozen)
    except OSError as error:
        why = f"its changes could not be read and kept ({error.strerror})"
        raise ToolError(_set_aside(plan_context, view, why)) from None
    except progress.Interrupted:
        why = "it was interrupted as its changes were staged"
        raise progress.Interrupted(_set_aside(plan_context, view, why)) from None


def _set_aside(plan_context: PlanContext, view: OverlayView, why: str) -> str:
    """Keep the files of a view that was not staged, and say where they are."""
    change_store = plan_context.change_store
    places = view.set_aside(change_store.folder.parent)
    said = (
        f"It ran, but {why}, so none was applied. "
        f"The user can find the files that it wrote in {', '.join(map(str, places))}."
    )
    return "\n".join([said, *change_store.take_in_set_aside(places)])
