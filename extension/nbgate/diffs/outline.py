"""The quick first description of a change set, made in the gate."""

import heapq
from collections.abc import Iterable, Iterator, Sequence

from nbgate.changes.entries import Entry, Form, is_folder
from nbgate.core.diff import Diff, Fact, Fate, Section
from nbgate.diffs.appends import lines_at_end
from nbgate.diffs.changed import Changed, shown
from nbgate.diffs.git import git_section
from nbgate.diffs.groups import amount, by_folder, group_section, shared_folder
from nbgate.diffs.inside.texts import MAX_TEXT_BYTES, compare_texts
from nbgate.diffs.items import Fates, Item, sort_out
from nbgate.diffs.nodes import has_new_content, node_facts, size_fact, uncompared
from nbgate.diffs.registry import TEXT
from nbgate.diffs.units import units_of
from nbgate.texts.binary import Binary
from nbgate.tools.formatting import counted

MAX_LISTED = 30
"""Past this many, changes are grouped by folder, except this many that may lose the most."""
MAX_UNIFIED = 1_000_000
"""Characters, for all files together."""

_MAX_READ = 2_000_000
_SMALL_TABLE = 200_000
_SMALL_GROUP = 3
_SHRUNK = 0.5
_LARGE_SHARE = 0.1
_VERBS = {
    Fate.DELETED: "delete",
    Fate.MODIFIED: "change",
    Fate.RENAMED: "rename",
    Fate.ADDED: "add",
}


def outline(changed: Sequence[Changed]) -> Diff:
    """Describe the changes without parsing any file. `complete` adds the slow summaries."""
    fates, git = sort_out(units_of(changed))
    sections = list(map(git_section, git))
    singles, gone = [], {f"{each.name}/" for each in changed if _removes_folder(each.entry)}
    for fate, items in _arranged(fates):
        if len(items) > 1:
            sections.append(group_section(fate, items, gone))
        else:
            singles.append((fate, items[0]))
    headline = _headline(fates, sections[: len(git)])
    comparer = _TextComparer(len(singles))
    # The smallest first, so that one large file does not use up the others' share.
    singles.sort(key=lambda single: single[1].changed.size)
    sections += [comparer.section(fate, item) for fate, item in singles]
    complete = all(section.awaits is None for section in sections)
    return Diff(headline=headline, sections=ordered(sections), complete=complete)


def section_items(changed: Sequence[Changed]) -> dict[int, list[Item]]:
    """What each section of the outline stands for, by the section's key."""
    fates, git = sort_out(units_of(changed))
    groups = (*([item] for item in git), *(items for _, items in _arranged(fates)))
    return {items[0].place: items for items in groups}


def ordered(sections: Iterable[Section]) -> tuple[Section, ...]:
    """Those that lose something come first, and of them those that lose most."""

    def rank(section: Section) -> tuple[object, ...]:
        loses = section.loses or section.fate is Fate.DELETED
        lost = section.lost if loses else 0
        return section.quiet, not loses, -lost, section.fate.rank, section.name

    return tuple(sorted(sections, key=rank))


def _removes_folder(entry: Entry) -> bool:
    return is_folder(entry.before) and not is_folder(entry.after)


def _arranged(fates: Fates) -> Iterator[tuple[Fate, list[Item]]]:
    many = sum(map(len, fates.values())) > MAX_LISTED
    for fate, items in fates.items():
        for group in _grouped(fate, items) if many else ([item] for item in items):
            if len(group) > _SMALL_GROUP:
                yield fate, group
            else:
                yield from ((fate, [item]) for item in group)


def _grouped(fate: Fate, items: list[Item]) -> list[list[Item]]:
    first = heapq.nsmallest(MAX_LISTED, _at_risk(fate, items), key=_likely_loss)
    apart = {item.place: [item] for item in first}
    return [*apart.values(), *by_folder([item for item in items if item.place not in apart])]


def _at_risk(fate: Fate, items: list[Item]) -> list[Item]:
    """The changes that must not hide in a group."""
    if fate is Fate.MODIFIED:
        return [item for item in items if item.changed.is_table or item.changed.growth < _SHRUNK]
    if fate is Fate.DELETED:
        total = sum(item.changed.size for item in items)
        return [item for item in items if item.changed.size > total * _LARGE_SHARE]
    return []


def _likely_loss(item: Item) -> tuple[bool, int, float]:
    changed = item.changed
    return changed.growth >= _SHRUNK, -changed.shrinkage, changed.growth


def _headline(fates: Fates, git: list[Section]) -> str:
    parts = ["delete a git repository"] if any(s.fate is Fate.DELETED for s in git) else []
    alone = sum(map(len, fates.values())) == 1
    for fate, items in fates.items():
        what = shown(items[0].changed.name) if alone else amount(items)
        if alone and items[0].origin:
            old = shown(items[0].origin.name)
            is_listed = items[0].changed.entry.listing is not None
            what = f"{amount(items)} from {old}/ to {what}/" if is_listed else f"{old} to {what}"
        elif fate is Fate.RENAMED and (move := _moved_folder(items)):
            what = f"{what} from {shown(move[0])} to {shown(move[1])}"
        parts.append(f"{_VERBS[fate]} {what}")
    if not parts:
        return "Change git's own records" if git else "Change nothing"
    line = " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))
    return line[0].upper() + line[1:]


def _moved_folder(renamed: list[Item]) -> tuple[str, str] | None:
    """The old and the new folder, if every file keeps its path inside the one folder."""
    pairs = [(item.origin.name, item.changed.name) for item in renamed if item.origin]
    old, new = (shared_folder(names) for names in zip(*pairs, strict=True))
    is_whole = old and new and all(a[len(old) :] == b[len(new) :] for a, b in pairs)
    return (old, new) if is_whole else None


class _TextComparer:
    """Compares ordinary text while its budget lasts, and leaves the rest for the sandbox."""

    def __init__(self, files: int) -> None:
        self._files, self._bytes, self._characters = files, _MAX_READ, MAX_UNIFIED

    def section(self, fate: Fate, item: Item) -> Section:
        changed, facts = item.changed, list(node_facts(item))
        unified, awaits = "", None
        share, self._files = self._characters // self._files, self._files - 1
        if item.origin is None and has_new_content(changed):
            if lack := changed.lacks():
                facts += [size_fact(changed), uncompared(changed, lack)]
            else:
                found, unified, done = self._read(changed, share)
                facts += found
                awaits = None if done else item.place
        return Section(
            name=shown(changed.name) + ("/" if item.form is Form.FOLDER else ""),
            fate=fate,
            facts=tuple(facts),
            unified=unified,
            holds_rows=changed.holds_rows,
            awaits=awaits,
            count=len(changed.parts) or item.files,
            lost=changed.shrinkage,
            key=item.place,
        )

    def _read(self, changed: Changed, share: int) -> tuple[list[Fact], str, bool]:
        if changed.parts:
            return [Fact(text=counted(len(changed.parts), "changed path"))], "", False
        if changed.size > MAX_TEXT_BYTES and (end := lines_at_end(changed, share)):
            fact, unified = end
            self._characters -= len(unified)
            return [fact, size_fact(changed)], unified, True
        is_text = changed.comparer is TEXT
        most = self._bytes if is_text else min(self._bytes, _SMALL_TABLE)
        try:
            fits = changed.comparer.has_text and changed.size <= most
            name = shown(changed.name)
            found = compare_texts(name, changed.before, changed.after, share, whole=fits)
        except Binary as kind:
            facts = [size_fact(changed, str(kind) if is_text else "")]
            if is_text and changed.before and changed.after:
                facts.append(uncompared(changed, f"it is {kind}"))
            return facts, "", is_text
        except OSError as error:
            why = uncompared(changed, f"it cannot be read: {error.strerror}")
            return [size_fact(changed), why], "", True
        if found is None:
            return [size_fact(changed)], "", False
        self._bytes -= changed.size
        self._characters -= len(found.unified)
        facts = [Fact.model_validate(fact) for fact in found.facts]
        return facts, found.unified, is_text or changed.size == 0
