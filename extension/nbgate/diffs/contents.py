"""Pair each entry of a change set with the contents that a diff may show."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nbgate.changes.change_set import ChangeSet
from nbgate.changes.entries import Entry, InodeFate, Node
from nbgate.changes.files import digests
from nbgate.changes.files.databases import without_suffix
from nbgate.changes.files.holders import may_be_written
from nbgate.changes.files.nofollow import is_same_file, look
from nbgate.changes.store import deltas
from nbgate.changes.store.contents import Contents
from nbgate.core.action import Action, ActionKind
from nbgate.diffs.changed import Changed
from nbgate.tools.base import PlanContext
from nbgate.tools.change_actions import name_of

_SMALL_SHARE = 0.1


def files_of(
    entries: Sequence[Entry], plan_context: PlanContext, approved: Sequence[Action]
) -> list[Changed]:
    """A diff must not show what policy keeps the call from reading."""
    policy, change_set = plan_context.policy, plan_context.change_set
    hides = policy.hiding(
        plan_context.call, plan_context.spec, [a for a in approved if a.kind is ActionKind.READ]
    )
    changed, moves = [], {entry.moved_to: entry.before for entry in entries if entry.moved_to}
    kept = [(e.path, e.before) for e in entries if e.way is InodeFate.KEEP and e.before]
    for entry in (entry for entry in entries if not entry.is_mtime_only):
        before, withheld = _earlier(entry, change_set) if entry.loses_content else (None, "")
        if before is not None and hides(entry.path):
            before, withheld = None, "policy keeps it from being read"
        name, origin = name_of(entry.path, policy), entry.origin and name_of(entry.origin, policy)
        after = None
        if entry.loses_content or not entry.origin:
            after = change_set.contents.of(entry.after)
            if not after and is_read_in_place(entry.path, entry.after) and not hides(entry.path):
                after = Path(entry.path)
        # What is renamed away is shown where it arrives.
        shown = replace(entry, before=None) if entry.moved_to else entry
        beside = tuple(one for one in kept if without_suffix(one[0]) == without_suffix(entry.path))
        each = Changed(name, shown, before, after, withheld, origin, moves.get(entry.path), beside)
        changed.append(_with_large_facts(each, entry, change_set))
    return changed


def is_read_in_place(path: str, node: Node | None) -> bool:
    """Whether a large content is still at its path, where a diff can read it with no copy."""
    if node is None or not digests.is_by_blocks(node.digest):
        return False
    now = look(path)
    return now is not None and is_same_file(now, node) and not may_be_written(path)


def _earlier(entry: Entry, change_set: ChangeSet) -> tuple[Path | None, str]:
    """The file with its earlier content, or why there is none."""
    contents = change_set.contents
    has_delta = deltas.has(contents, entry)
    # Only the call's own diff can be waited for, before the file is replaced.
    may_read = has_delta and contents.is_running and not contents.of(entry.before)
    if may_read and _is_quick(entry, contents) and is_read_in_place(entry.path, entry.before):
        return Path(entry.path), ""
    if file := change_set.earlier_file(entry):
        return file, ""
    if (
        has_delta
        and not contents.has(entry.after)
        and not is_read_in_place(entry.path, entry.after)
    ):
        return None, "only its difference was kept, and the file has changed since"
    return None, "there is no room to keep it"


def _is_quick(entry: Entry, contents: Contents) -> bool:
    """Whether so little changes that the diff will not hold the user's file for long."""
    shared = sum(end - start for start, end in deltas.shared_spans(contents, entry))
    size = max(node.size for node in (entry.before, entry.after) if node)
    return size - shared <= size * _SMALL_SHARE


def _with_large_facts(changed: Changed, entry: Entry, change_set: ChangeSet) -> Changed:
    if not any(digests.is_by_blocks(node.digest) for node in changed.nodes):
        return changed
    sides = (changed.before, entry.before), (changed.after, entry.after)
    real = tuple((entry.path, node) for file, node in sides if node and str(file) == entry.path)
    return replace(changed, real=real, same=deltas.shared_spans(change_set.contents, entry))
