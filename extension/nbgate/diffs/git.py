"""The first description of what changes in a git repository's own folder."""

import re

from nbgate.changes.entries import Form
from nbgate.core.diff import Fact, Fate, Section, Tone
from nbgate.diffs.changed import Changed, shown
from nbgate.diffs.items import Item
from nbgate.diffs.nodes import uncompared
from nbgate.tools.formatting import counted

_HISTORY = re.compile(r"HEAD|packed-refs|shallow|logs/refs/stash|(refs|reftable)/.*")


def git_section(item: Item) -> Section:
    """It is marked `quiet` until a loss is found. The sandbox compares the history."""
    unit = item.changed
    parts = {p.name[len(unit.name) :]: p for p in unit.parts if p.name.startswith(unit.name)}
    head = parts["HEAD"].entry if "HEAD" in parts else None
    is_gone = head is not None and head.after is None and not head.moved_to
    count = sum(node.form is not Form.FOLDER for part in parts.values() for node in part.nodes[:1])
    what = "The repository, with all its history" if is_gone else "Git's own records"
    facts = [
        Fact(text=f"{what} ({counted(count, 'file')})", tone=Tone.LOSS if is_gone else Tone.PLAIN)
    ]
    # A repository that comes, goes or moves as a whole has no two histories to compare.
    history = [] if head and not (head.before and head.after) else _history(parts)
    if lack := next(filter(None, (part.lacks() for part in history)), ""):
        facts.append(uncompared(unit, lack))
    return Section(
        name=shown(unit.name),
        fate=Fate.DELETED if is_gone else Fate.MODIFIED,
        facts=tuple(facts),
        count=len(parts),
        quiet=not (is_gone or lack),
        awaits=item.place if history and not lack else None,
        lost=unit.shrinkage if is_gone else 0,
        key=item.place,
    )


def _history(parts: dict[str, Changed]) -> list[Changed]:
    """The changes that can gain or lose a commit."""
    return [
        part
        for name, part in parts.items()
        if any(node.form is Form.FILE for node in part.nodes) and not part.entry.in_place
        if _HISTORY.fullmatch(name) or (name.startswith("objects/") and part.entry.loses_content)
    ]
