"""Pair each entry of a change set with the contents that a diff may show."""

from collections.abc import Sequence
from dataclasses import replace

from nbgate.changes.entries import Entry, InodeFate
from nbgate.changes.files.databases import without_suffix
from nbgate.core.action import Action, ActionKind
from nbgate.diffs.changed import Changed
from nbgate.tools.base import PlanContext
from nbgate.tools.change_actions import name_of


def files_of(
    entries: Sequence[Entry], plan_context: PlanContext, approved: Sequence[Action]
) -> list[Changed]:
    """A diff must not show what policy keeps the call from reading."""
    policy, contents = plan_context.policy, plan_context.change_set.contents
    hides = policy.hiding(
        plan_context.call, plan_context.spec, [a for a in approved if a.kind is ActionKind.READ]
    )
    changed, moves = [], {entry.moved_to: entry.before for entry in entries if entry.moved_to}
    kept = [(e.path, e.before.sha256) for e in entries if e.way is InodeFate.KEEP and e.before]
    for entry in (entry for entry in entries if not entry.is_mtime_only):
        before, withheld = contents.of(entry.before) if entry.loses_content else None, ""
        if entry.loses_content and before is None:
            withheld = "there is no room to keep it"
        elif before is not None and hides(entry.path):
            before, withheld = None, "policy keeps it from being read"
        name, origin = name_of(entry.path, policy), entry.origin and name_of(entry.origin, policy)
        after = contents.of(entry.after) if entry.loses_content or not entry.origin else None
        # What is renamed away is shown where it arrives.
        shown = replace(entry, before=None) if entry.moved_to else entry
        beside = tuple(one for one in kept if without_suffix(one[0]) == without_suffix(entry.path))
        renamed = moves.get(entry.path)
        changed.append(Changed(name, shown, before, after, withheld, origin, renamed, beside))
    return changed
