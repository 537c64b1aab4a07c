"""What an undo, an apply or a review is about to do, noted for whoever recovers it after a crash.

Its changes are made before the store and the journal can say what they mean, such as which calls
are now undone. If the gate dies in between, recovery says it from this note.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from nbgate.changes.change_set import ChangeSet
from nbgate.changes.entries import Entry
from nbgate.changes.store import manifest
from nbgate.core.model import JsonObject
from nbgate.journal import Journal
from nbgate.journal.call_links import LinkKind

_FILE = "intent.json"


@dataclass(frozen=True)
class Intent:
    """Calls are given by their keys."""

    undone: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The paths that it takes back, by the call that changed them."""
    undone_rows: Sequence[str] = ()
    """The calls whose rows on a server it takes back."""
    link: str = ""
    """A `LinkKind`, for the history."""
    linked: Sequence[str] = ()
    """The calls whose files it acts on in that way."""
    details: JsonObject = field(default_factory=dict)
    """Fields of its `ResultDetails`."""

    def note(self, change_set: ChangeSet) -> None:
        """Add its fields to those that are noted already. Raises `OSError`."""
        earlier = asdict(noted(change_set) or Intent())
        fields = earlier | {name: value for name, value in vars(self).items() if value}
        manifest.write(change_set.contents.make() / _FILE, (), intent=fields)

    def record(self, change_set: ChangeSet, journal: Journal) -> None:
        """Record the parts that have taken effect. Any of that may be on record already."""
        has_files = bool(change_set.seen_by_run)
        rows = self.undone_rows if change_set.made_rows else ()
        undone = self.undone if has_files else {}
        if undone or rows:
            entries = {key: [Entry(path, None, None) for path in undone[key]] for key in undone}
            change_set.mark_as_undoing(entries, rows)
        linked = dict.fromkeys([*(self.linked if has_files else ()), *rows])
        if linked and not journal.links.of_calls([change_set.key]):
            journal.links.save(change_set.key, LinkKind(self.link), linked)


def paths_of(undone: Mapping[str, Sequence[Entry]]) -> dict[str, list[str]]:
    return {key: [entry.path for entry in entries] for key, entries in undone.items()}


def noted(change_set: ChangeSet) -> Intent | None:
    fields = manifest.read_whole(change_set.home / _FILE).get("intent")
    return Intent(**fields) if fields else None
