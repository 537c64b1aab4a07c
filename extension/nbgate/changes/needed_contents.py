"""Choose which of a call's contents stay in the store, and which may leave it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from nbgate.changes.entries import Entry, Node
from nbgate.changes.store import deltas
from nbgate.changes.store.contents import Contents


def sides_of(entries: Iterable[Entry]) -> Iterator[Node]:
    return (node for entry in entries for node in (entry.before, entry.after) if node)


def movable(
    contents: Contents, entries: Sequence[Entry], in_use: Iterable[Node], *, is_compared: bool
) -> set[str]:
    """The digests of the new contents that nothing needs once `entries` are applied.

    `in_use` has a node for each use of a content, those of `entries` included.
    """
    spent = (entry for entry in entries if is_compared or deltas.has(contents, entry))
    if not (new := {entry.after.digest for entry in spent if entry.after}):
        return new
    uses = Counter(node.digest for node in in_use)
    return {digest for digest in new if uses[digest] == 1}


def drop_unneeded(contents: Contents, made: Iterable[Entry], others: Iterable[Node]) -> None:
    """Keep what the undo of `made` needs, and the contents of `others`."""
    lost = [entry for entry in made if entry.loses_content]
    earlier = (entry.before for entry in lost if not deltas.has(contents, entry))
    with suppress(FileNotFoundError):
        contents.keep_only([*earlier, *others], set(map(deltas.name_of, lost)))
