"""Join the changed files that only make sense together: a database, a dataset or a repository."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence

from nbgate.changes.entries import Entry, Form, Node
from nbgate.changes.files.databases import is_database, without_suffix
from nbgate.diffs import registry
from nbgate.diffs.changed import Changed
from nbgate.diffs.registry import Comparer
from nbgate.tables import formats
from nbgate.tables.formats import DELTA_LOG
from nbgate.tables.partitions import PART_FORMATS

# It says which rows of a Delta table's Parquet files are deleted.
_DELETION_VECTOR = re.compile(r".*/deletion_vector_[-0-9a-f]{36}\.bin")
_PARTITION = re.compile(r"[^=]+=.*")
# As Spark, Dask, Arrow, DuckDB and Polars name the files of a dataset.
_PART = re.compile(r"(part[-_.]?\d|data_\d+\.|[0-9a-f]{32}-\d|0{4}\d{4}\.).*")
_MARKER = re.compile(r"_SUCCESS|_(common_)?metadata|\..*\.crc")

_Key = tuple[Comparer, str]
"""A unit's comparer, and the name of its main file or its folder."""


def units_of(changed: Sequence[Changed]) -> list[Changed]:
    """The same changes, with one `Changed` for each unit in place of its files."""
    if any(each.unit is registry.SERVER_TABLE for each in changed):
        return list(changed)
    deltas = {
        each.name.partition(f"/{DELTA_LOG}/")[0]
        for each in changed
        if f"/{DELTA_LOG}/" in each.name
    }
    with_logs = {main for each in changed if (main := without_suffix(each.name)) != each.name}
    databases = {e.name for e in changed if e.name in with_logs and e.comparer is registry.DATABASE}
    groups: dict[_Key, list[Changed]] = defaultdict(list)
    singles: list[Changed] = []
    for each in changed:
        key = _unit_of(each, deltas, databases)
        (groups[key] if key else singles).append(each)
    if not groups:
        return singles
    units, moved = {}, _moved_contents(groups)
    for (comparer, name), parts in groups.items():
        if _is_one_unit(comparer, parts, moved):
            units[comparer, name] = parts
        else:
            singles += parts
    folders = {name: (kind, name) for kind, name in units if kind is not registry.DATABASE}
    rest: list[Changed] = []
    for each in singles:
        key = _owner(each, folders)
        (units[key] if key else rest).append(each)
    return [*rest, *(_joined(*key, parts) for key, parts in units.items())]


def _unit_of(changed: Changed, deltas: set[str], databases: set[str]) -> _Key | None:
    name, entry = changed.name, changed.entry
    if "/.git/" in f"/{name}":
        return registry.GIT, name[: f"/{name}".index("/.git/") + len(".git")]
    if entry.origin or entry.moved_to or any(node.form is not Form.FILE for node in changed.nodes):
        return None
    main = without_suffix(name)
    if main in databases or (main != name and is_database(without_suffix(entry.path))):
        return registry.DATABASE, main
    if entry.in_place:
        return None
    kind = formats.format_by_name(name)
    if root := next((root for root in deltas if name.startswith(f"{root}/")), None):
        is_own = kind is formats.PARQUET or name.startswith(f"{root}/{DELTA_LOG}/")
        return (registry.DELTA, root) if is_own or _DELETION_VECTOR.fullmatch(name) else None
    if kind not in PART_FORMATS:
        return None
    *folders, file = name.split("/")
    depth = next((n for n, folder in enumerate(folders) if _PARTITION.fullmatch(folder)), None)
    if depth is None and (_PART.fullmatch(file) or formats.format_by_name("/".join(folders))):
        depth = len(folders)
    return (registry.DATASET, "/".join(folders[:depth])) if depth else None


def _moved_contents(groups: dict[_Key, list[Changed]]) -> set[str]:
    """The contents that leave one unit and arrive in another."""
    sides: list[dict[str, _Key]] = [{}, {}]
    for key, parts in groups.items():
        for each in parts:
            for side, node in zip(sides, (each.entry.before, each.entry.after), strict=True):
                if node and node.size:
                    side[node.digest] = key
    return {digest for digest, key in sides[0].items() if sides[1].get(digest, key) != key}


def _is_one_unit(comparer: Comparer, parts: list[Changed], moved: set[str]) -> bool:
    """A folder that is copied and then deleted reads better as a rename."""
    if comparer is registry.GIT:
        return True
    if all(node.digest in moved for each in parts for node in each.nodes):
        return False
    if comparer is registry.DATABASE:
        return any(without_suffix(each.name) != each.name for each in parts)
    # Folders like `lr=0.1` also hold the unrelated CSV files of an experiment's runs.
    texts = {os.path.basename(each.name) for each in parts if formats.CSV.is_suffix_of(each.name)}
    are_alike = len(texts) < 2 or all(map(_PART.fullmatch, texts))
    return comparer is registry.DELTA or (len(parts) > 1 and are_alike)


def _owner(changed: Changed, folders: dict[str, _Key]) -> _Key | None:
    """The dataset to which a folder, or a marker such as `_SUCCESS`, belongs."""
    name, forms = changed.name, {node.form for node in changed.nodes}
    is_folder = forms == {Form.FOLDER} and len(changed.nodes) == 1 and not changed.entry.listing
    if folders and (
        is_folder or (forms == {Form.FILE} and _MARKER.fullmatch(os.path.basename(name)))
    ):
        while name and name != "/":
            if name in folders:
                return folders[name]
            name = os.path.dirname(name)
    return None


def _joined(comparer: Comparer, name: str, parts: list[Changed]) -> Changed:
    """One `Changed` for a whole unit, sized as the sum of its changed parts."""
    first = parts[0]
    path = first.entry.path[: len(first.entry.path) - len(first.name) + len(name)]
    stays = Entry(path, Node(Form.FILE), Node(Form.FILE))
    own = next((each.entry for each in parts if each.name == name), stays)

    def side(exists: Node | None, nodes: list[Node | None]) -> Node | None:
        size = sum(node.size for node in nodes if node and node.form is Form.FILE)
        mode = exists.mode if exists and comparer is registry.DATABASE else 0
        return exists and Node(Form.FILE, mode, size)

    before = side(own.before, [each.entry.before for each in parts])
    after = side(own.after, [each.entry.after for each in parts])
    entry = Entry(path, before, after, raced=any(each.entry.raced for each in parts))
    shown = name if comparer is registry.DATABASE else f"{name}/"
    return Changed(shown, entry, unit=comparer, parts=tuple(parts))
