"""The quick first description of a change set, made in the gate."""

import heapq
from collections.abc import Iterable, Sequence

from nbgate.changes.entries import Form
from nbgate.core.diff import Diff, Fact, Fate, Section, Tone
from nbgate.diffs.changed import Changed, shown
from nbgate.diffs.groups import amount, by_folder, git_section, group_section, shared_folder
from nbgate.diffs.inside.texts import compare_texts
from nbgate.diffs.items import Fates, Item, sort_out
from nbgate.diffs.nodes import has_new_content, node_facts, size_fact
from nbgate.texts.binary import Binary

MAX_LISTED = 30
"""More changes than this are grouped by folder, but for this many changed tables."""
MAX_UNIFIED = 1_000_000
"""Characters, for all files together."""

_MAX_READ = 2_000_000
_SMALL_TABLE = 200_000
_SMALL_GROUP = 3
_TEXTUAL = ("text", "delimited", "notebook")
_VERBS = {
    Fate.DELETED: "delete",
    Fate.MODIFIED: "change",
    Fate.RENAMED: "rename",
    Fate.ADDED: "add",
}


def outline(changed: Sequence[Changed]) -> Diff:
    """Describe the changes without parsing any file. `complete` adds the slow summaries."""
    fates, git = sort_out(changed)
    many = sum(map(len, fates.values())) > MAX_LISTED
    sections = [git_section(git)] if git else []
    singles = []
    for fate, items in fates.items():
        for group in _grouped(fate, items) if many else ([item] for item in items):
            if len(group) > _SMALL_GROUP:
                sections.append(group_section(fate, group))
            else:
                singles += [(fate, item) for item in group]
    headline = _headline(fates, sections[0] if git else None)
    reader = _Reader(len(singles))
    # The smallest first, so that one large file does not use up the others' share.
    singles.sort(key=lambda single: single[1].changed.size)
    sections += [reader.section(fate, item) for fate, item in singles]
    complete = all(section.awaits is None for section in sections)
    return Diff(headline=headline, sections=ordered(sections), complete=complete)


def ordered(sections: Iterable[Section]) -> tuple[Section, ...]:
    return tuple(sorted(sections, key=lambda s: (s.quiet, s.fate.rank, not s.loses, s.name)))


def _grouped(fate: Fate, items: list[Item]) -> list[list[Item]]:
    if fate is not Fate.MODIFIED:
        return by_folder(items)
    # Those that shrank the most are the likeliest to have lost rows.
    tables = (item for item in items if item.changed.is_table)
    first = heapq.nsmallest(MAX_LISTED, tables, key=lambda item: item.changed.growth)
    apart = {item.place: [item] for item in first}
    return [*apart.values(), *by_folder([item for item in items if item.place not in apart])]


def _headline(fates: Fates, git: Section | None) -> str:
    parts = [] if git is None or git.quiet else ["delete a git repository"]
    alone = sum(map(len, fates.values())) == 1
    for fate, items in fates.items():
        what = shown(items[0].changed.name) if alone else amount(items)
        if alone and items[0].origin:
            what = f"{shown(items[0].origin.name)} to {what}"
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


class _Reader:
    """Compares ordinary text while its budget lasts, and leaves the rest for the sandbox."""

    def __init__(self, files: int) -> None:
        self._files, self._bytes, self._characters = files, _MAX_READ, MAX_UNIFIED

    def section(self, fate: Fate, item: Item) -> Section:
        changed, facts = item.changed, list(node_facts(item))
        unified, awaits = "", None
        share, self._files = self._characters // self._files, self._files - 1
        if item.origin is None and has_new_content(changed):
            if lack := _lack(changed):
                facts += [size_fact(changed), Fact(text=lack, tone=Tone.NOTE)]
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
        )

    def _read(self, changed: Changed, share: int) -> tuple[list[Fact], str, bool]:
        is_text = changed.reader == "text"
        most = self._bytes if is_text else min(self._bytes, _SMALL_TABLE)
        try:
            fits = changed.reader in _TEXTUAL and changed.size <= most
            name = shown(changed.name)
            found = compare_texts(name, changed.before, changed.after, share, whole=fits)
        except Binary as kind:
            return [size_fact(changed, str(kind) if is_text else "")], "", is_text
        except OSError as error:
            why = Fact(text=f"It cannot be read: {error.strerror}", tone=Tone.NOTE)
            return [size_fact(changed), why], "", True
        if found is None:
            return [size_fact(changed)], "", False
        self._bytes -= changed.size
        self._characters -= len(found.unified)
        facts = [Fact.model_validate(fact) for fact in found.facts]
        return facts, found.unified, is_text or changed.size == 0


def _lack(changed: Changed) -> str:
    sides = ((changed.entry.before, changed.before), (changed.entry.after, changed.after))
    lacks = [bool(node and node.form is Form.FILE and path is None) for node, path in sides]
    if not any(lacks):
        return ""
    why = f": {changed.withheld}" if changed.withheld else ""
    return f"Its {'earlier' if lacks[0] else 'new'} content is not at hand{why}"
