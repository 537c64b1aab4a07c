"""Move the pickles that a worker wrote into the store, without loading them."""

from collections.abc import Collection

from nbgate.core.snapshot import VariableSnapshot
from nbgate.tools.base import NotKept, SnapshotWriter
from nbgate.tools.python.variables.report import SavedVariables

TOO_LARGE = "it is too large for the store"


def saved(
    step: VariableSnapshot,
    pickles: SavedVariables,
    keeper: SnapshotWriter,
    file: int,
    offered: Collection[str],
    room: int,
) -> VariableSnapshot:
    """`step` with its pickles. A worker can name no stored blob but those that it was `offered`."""
    stored = set(offered)

    def put(blobs: tuple[str, ...]) -> None:
        nonlocal room
        for blob in blobs:
            if blob not in stored:
                start, size = pickles.spans.get(blob, (0, room + 1))
                if (room := room - size) < 0 or start > 2**62:
                    raise NotKept(TOO_LARGE)
                if keeper.put(file, start, size) != blob:
                    raise NotKept("it changed while it was being saved")
                stored.add(blob)

    groups, setup = [], pickles.setup
    problems = {name: f"it cannot be pickled ({why})" for name, why in pickles.problems.items()}
    for group in pickles.groups:
        try:
            put(group.blobs)
            groups += [group] if step.left.keys() >= set(group.names) else []
        except NotKept as why:
            problems |= dict.fromkeys(group.names, str(why))
    try:
        put(setup)
    except NotKept:
        setup = ()
    kept = {name for group in groups for name in group.names}
    lost = {name: problems.get(name, TOO_LARGE) for name in step.changed if name not in kept}
    return step.model_copy(update={"groups": tuple(groups), "lost": lost, "setup": setup})
