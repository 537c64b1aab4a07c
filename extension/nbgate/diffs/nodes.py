"""Describe one change from its metadata, without opening the file."""

import stat
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from nbgate.changes.entries import USUAL_MODE, Form, Node
from nbgate.core.diff import MAX_FACT, Fact, Tone
from nbgate.core.text import one_line
from nbgate.diffs.changed import Changed, shown
from nbgate.diffs.inside.finding import NOT_COMPARED, listed, named
from nbgate.diffs.items import Item
from nbgate.tables.formats import format_by_name
from nbgate.tables.partitions import PART_FORMATS, partition_of
from nbgate.tools.formatting import counted, size_of

_MAX_PARTITION_COLUMNS = 10


def node_facts(item: Item) -> Iterator[Fact]:
    changed = item.changed
    before, after = (item.origin or changed).entry.before, changed.entry.after
    if item.origin:
        yield Fact(text=f"From {shown(item.origin.name)}")
        if listing := changed.entry.listing:
            sizes = listing.sizes.values()
            yield Fact(text=f"With its {counted(len(sizes), 'file')}, {size_of(sum(sizes))}")
        yield from partition_facts([item])
    elif changed.origin:
        origin = shown(changed.origin)
        yield Fact(
            text=f"Replaced by {origin}, which is renamed to this"
            if changed.renamed
            else f"A hard link to {origin}"
        )
    if changed.entry.changes_other_names and before:
        yield Fact(text=f"This changes {counted(before.links - 1, 'hard link')} to it too")
    if before and after:
        yield from _altered(before, after)
    elif (node := before or after) and node.form is not Form.FILE:
        yield Fact(text=f"A {_noun(node)}")
    elif after and after.mode != USUAL_MODE and after.mode & stat.S_IXUSR:
        yield Fact(text="Executable")
    if changed.entry.raced and not changed.renamed:
        yield Fact(text="Something else changed it while the call ran", tone=Tone.LOSS)


def partition_facts(renamed: Iterable[Item]) -> Iterator[Fact]:
    """A folder like `year=2024` gives a column to the tables in it, so a move can edit them."""
    moves: dict[str, Counter[str]] = defaultdict(Counter)
    for old_name, new_name in (pair for item in renamed for pair in _renamed_files(item)):
        if "=" in old_name + new_name and format_by_name(new_name) in PART_FORMATS:
            old, new = partition_of(old_name), partition_of(new_name)
            for column in old | new:
                if (was := _partition_value(old, column)) != (now := _partition_value(new, column)):
                    moves[column][f"{named(was)} → {named(now)}"] += 1
    for column, changes in islice(moves.items(), _MAX_PARTITION_COLUMNS):
        rows = f"every row of {counted(changes.total(), 'file')}"
        text = f"The column {named(column)} changes in {rows}: {listed(list(changes))}"
        yield Fact(text=one_line(text, MAX_FACT), tone=Tone.LOSS)


def _renamed_files(item: Item) -> Iterator[tuple[str, str]]:
    """The old and new name of a file, or of each file in a folder that has a listing."""
    if item.origin:
        listing = item.changed.entry.listing
        for inner in listing.sizes if listing else [""]:
            yield item.origin.name + inner, item.changed.name + inner


def _partition_value(partition: dict[str, str | None], column: str) -> str:
    return (partition[column] or "(empty)") if column in partition else "(no such column)"


def uncompared(changed: Changed, why: str) -> Fact:
    """That a file was not compared is a loss, since anything may be. Not so if it is new."""
    if changed.entry.before is None:
        return Fact(text=f"There is no summary: {why}", tone=Tone.NOTE)
    return Fact(text=f"{NOT_COMPARED}: {why}", tone=Tone.LOSS)


def has_new_content(changed: Changed) -> bool:
    if changed.entry.in_place or (changed.origin and not changed.entry.loses_content):
        return False
    files = [node for node in changed.nodes if node.form is Form.FILE]
    if len(files) < 2:
        return bool(files)
    return not files[0].digest or files[0].digest != files[1].digest


def size_fact(changed: Changed, what: str = "") -> Fact:
    sizes = [node.size for node in changed.nodes if node.form is Form.FILE]
    emptied = len(sizes) == 2 and sizes[0] > 0 and sizes[1] == 0
    text = " → ".join(map(size_of, sizes))
    if what:
        text = f"{what[0].upper()}{what[1:]}, {text}"
    return Fact(text=f"Emptied: {text}", tone=Tone.LOSS) if emptied else Fact(text=text)


def _altered(before: Node, after: Node) -> Iterator[Fact]:
    if before.form is not after.form or before.target != after.target:
        tone = Tone.PLAIN if before.form is Form.LINK else Tone.LOSS
        yield Fact(text=f"Was a {_noun(before)}", tone=tone)
        yield Fact(text=f"Now a {_noun(after)}", tone=tone)
    elif (old := stat.S_IMODE(before.mode)) != (new := stat.S_IMODE(after.mode)):
        remark = ", now executable" if new & ~old & stat.S_IXUSR else ""
        yield Fact(text=f"Mode {old:03o} → {new:03o}{remark}")
    if before.attributes != after.attributes and None not in (before.attributes, after.attributes):
        yield Fact(text="Its extended attributes change")
    if before.owner and after.owner and before.owner != after.owner:
        yield Fact(text="Its owner or group changes")


def _noun(node: Node) -> str:
    if node.form is Form.LINK:
        return f"link to {shown(node.target)}"
    return "pipe, socket or device" if node.form is Form.SPECIAL else str(node.form)
