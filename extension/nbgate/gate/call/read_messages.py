"""Say which of the things that a call read have changed."""

from collections.abc import Sequence

from nbgate.changes.reads import fingerprints
from nbgate.changes.reads.staleness import Changed
from nbgate.core.reads import Found, ReadKind
from nbgate.policy import Policy
from nbgate.tools.formatting import listed, short

_MAX_NAMED = 5
_MAX_HASHED = 64 * 2**20


def names(paths: Sequence[str], policy: Policy) -> str:
    return listed([policy.display(path) for path in paths], _MAX_NAMED)


def described(changes: Sequence[Changed], policy: Policy) -> str:
    """Such as `in.csv, data/b.csv (new)`."""
    return _listed([_described(each, policy) for each in changes])


def changed_since(changes: Sequence[Changed], policy: Policy) -> str:
    is_known = any(each.read.kind is not ReadKind.TREE for each in changes)
    lead = "What it read has" if is_known else "Not all that it read is known, and files have"
    return f"{lead} changed since: {described(changes, policy)}."


def evidence(changes: Sequence[Changed]) -> list[object]:
    """A value that stays the same until one of these paths changes again."""
    found: list[object] = []
    room = _MAX_HASHED
    for path, read, now in changes:
        if now.found is Found.FOLDER and read.kind is ReadKind.LISTING:
            now = fingerprints.of_listing(fingerprints.names_in(path))
        elif read.kind is ReadKind.CONTENT and (room := room - now.size) >= 0:
            now = fingerprints.with_digest(path, now)
        found.append((path, (now.digest, now.size) if now.digest else now))
    return found


def _described(change: Changed, policy: Policy) -> str:
    path, read, now = change
    name = short(policy.display(path))
    if now.found is Found.NOTHING:
        return f"{name} (gone)"
    if read.kind is ReadKind.LISTING and path != read.path:
        return f"{name} (new)"
    if read.fingerprint.found is Found.NOTHING:
        return f"{name} (new)"
    if now.found is Found.FOLDER:
        return "the files in this folder" if name == "." else f"the files in {name}/"
    return name


def _listed(words: Sequence[str]) -> str:
    more = f" and {len(words) - _MAX_NAMED:,} more" if len(words) > _MAX_NAMED else ""
    return ", ".join(words[:_MAX_NAMED]) + more
