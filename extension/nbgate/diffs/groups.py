"""Fold many changes into a few lines, by folder."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from nbgate.changes.entries import Form
from nbgate.core.diff import Fact, Fate, Section, Tone
from nbgate.diffs.changed import Changed, shown
from nbgate.diffs.inside.finding import NOT_COMPARED
from nbgate.diffs.items import Item
from nbgate.diffs.nodes import has_new_content, partition_facts
from nbgate.texts.alignment import shared_start
from nbgate.tools.formatting import counted, size_of

MAX_GROUPS = 10
"""For each fate."""
MAX_MEMBERS = 20

_NOUNS = {Form.FILE: "file", Form.FOLDER: "folder", Form.LINK: "link", Form.SPECIAL: "special file"}


def by_folder(items: list[Item]) -> list[list[Item]]:
    """Group at the deepest level that gives only a few groups. The last may hold the rest."""
    folders = defaultdict(list)
    for item in items:
        folders[item.changed.name.rstrip("/").rpartition("/")[0]].append(item)
    shared, chosen = shared_folder(folders).count("/"), [items]
    for depth in range(shared + 1, max((name.count("/") for name in folders), default=0) + 2):
        groups: dict[str, list[Item]] = defaultdict(list)
        for folder, inside in folders.items():
            groups["/".join(folder.split("/", depth)[:depth])] += inside
            if len(groups) > MAX_GROUPS and depth > 1:
                return _capped(chosen)
        chosen = sorted(groups.values(), key=len, reverse=True)
    return _capped(chosen)


def _capped(chosen: list[list[Item]]) -> list[list[Item]]:
    rest = [item for group in chosen[MAX_GROUPS - 1 :] for item in group]
    return [group for group in (*chosen[: MAX_GROUPS - 1], rest) if group]


def amount(items: Sequence[Item]) -> str:
    forms = set(map(_counted_as, items))
    noun = _NOUNS[forms.pop()] if len(forms) == 1 else "item"
    return counted(sum(item.files for item in items), noun)


def _counted_as(item: Item) -> Form:
    if item.changed.name.endswith("/"):
        return Form.FOLDER
    return Form.FILE if item.changed.entry.listing else item.form or Form.FILE


def group_section(fate: Fate, items: list[Item], gone: Collection[str]) -> Section:
    """`gone` has the names of the folders that are removed or renamed, each with its slash."""
    changed = [item.changed for item in items]
    before = sum(n.size for each in changed if (n := each.entry.before) and n.form is Form.FILE)
    after = sum(n.size for each in changed if (n := each.entry.after) and n.form is Form.FILE)
    after += sum(sum(inner.sizes.values()) for each in changed if (inner := each.entry.listing))
    both = fate is Fate.MODIFIED
    size = f"{size_of(before)} → {size_of(after)}" if both else size_of(before or after)
    facts = [Fact(text=f"{amount(items)}, {size}", tone=_tone(fate is Fate.DELETED))]
    folder = shared_folder(_folders_of(changed))
    if fate is Fate.DELETED and folder and folder not in gone:
        facts.append(Fact(text="The folder itself stays"))
    if fate is Fate.RENAMED:
        facts.append(Fact(text=f"From {_folder(i.origin for i in items if i.origin)}"))
        facts += partition_facts(items)
    if both:
        if smaller := sum(each.growth < 1 for each in changed):
            facts.append(Fact(text=f"{smaller:,} of them shrank", tone=Tone.LOSS))
        if any(map(has_new_content, changed)):
            facts.append(Fact(text=f"{NOT_COMPARED}: they are too many", tone=Tone.LOSS))
    first = heapq.nsmallest(MAX_MEMBERS, (each.name for each in changed))
    return Section(
        name=_folder(changed),
        fate=fate,
        facts=tuple(facts),
        members=tuple(map(shown, first)),
        count=sum(item.files for item in items),
        lost=0 if fate is Fate.RENAMED else sum(each.shrinkage for each in changed),
        key=items[0].place,
    )


def _tone(loses: bool) -> Tone:
    return Tone.LOSS if loses else Tone.PLAIN


def _folders_of(changed: Iterable[Changed]) -> set[str]:
    return {each.name[: each.name.rfind("/") + 1] for each in changed}


def _folder(changed: Iterable[Changed]) -> str:
    folders = _folders_of(changed)
    return shown(shared_folder(folders)) or ("./" if len(folders) == 1 else "Several folders")


def shared_folder(folders: Collection[str]) -> str:
    first, last = min(folders, default=""), max(folders, default="")
    return first[: first.rfind("/", 0, shared_start(first, last)) + 1]
