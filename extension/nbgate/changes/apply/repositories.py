"""Keep a git repository whole when a change set meets work that the user has done in it since."""

import glob
import mmap
import os
import re
import struct
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from nbgate.changes.apply.rename_plan import TEMPORARY
from nbgate.changes.entries import Conflict, Entry, Form
from nbgate.changes.files import git_index
from nbgate.changes.files.nofollow import look
from nbgate.changes.files.safe_open import open_file
from nbgate.changes.files.view import DISK
from nbgate.changes.store.contents import Contents

_IN_OBJECTS = re.compile(r"(.*\.git(?:/modules/.+)?)/objects/", re.DOTALL)
_NAMED_BY_CONTENT = re.compile(r"/objects/(?:[0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-\w+\.\w+)\Z")
_POINTER = re.compile(
    r"(.*?\.git(?:/modules/.+?)?)(?:/worktrees/[^/]+)?/(?:index|HEAD|packed-refs|refs/.+|logs/.+)\Z",
    re.DOTALL,
)
_OBJECT_ID = re.compile(rb"^\^?([0-9a-f]{40,64})(?: ([0-9a-f]{40,64}) )?", re.MULTILINE)
_CLOCK_TICK_NS = 10_000_000
_PACK_INDEX_COUNT, _PACK_INDEX_IDS = 8 + 255 * 4, 8 + 256 * 4


def is_object(path: str) -> bool:
    """Whether it is a git object. Those are named by content, so any file of that name will do."""
    return ".git/" in path and _NAMED_BY_CONTENT.search(path) is not None


def is_in_objects(path: str) -> bool:
    """Whether it lies in the object store of a repository or a submodule."""
    return _IN_OBJECTS.match(path) is not None


def without_needed_objects(entries: Sequence[Entry]) -> list[Entry]:
    """Leave out the removal of objects from a repository that has been worked in since.

    Any new ref, reflog or index may need them. git collects them by itself if none does.
    """
    going: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        is_removal = entry.after is None and entry.loses_content
        if is_removal and ".git/" in entry.path and (found := _IN_OBJECTS.match(entry.path)):
            going[found[1]].append(entry)
    own, staying = {entry.path: entry for entry in entries}, set[str]()
    for repository, objects in going.items():
        if newer := _first_newer(repository, objects, own):
            head = own.get(f"{repository}/HEAD")
            if head is not None and head.after is None:
                raise Conflict(newer, "is new in a repository that would be deleted")
            staying.update(entry.path for entry in objects)
    return [entry for entry in entries if entry.path not in staying]


def check_repositories(entries: Sequence[Entry], contents: Contents) -> None:
    """Raise `Conflict` if git is at work, or if a ref or index would name a pruned object."""
    own = {entry.path for entry in entries}
    for entry in (entry for entry in entries if ".git/" in entry.path and not entry.in_place):
        if not (found := _POINTER.match(entry.path)):
            continue
        if (lock := f"{entry.path}.lock") not in own and os.path.lexists(lock):
            raise Conflict(lock, "shows that git is at work there")
        if entry.origin or not (new := contents.of(entry.after)):
            continue
        named = _objects_in(str(new), entry.path) - _objects_in(entry.path, entry.path)
        if gone := named and _first_missing(named, found[1], own):
            raise Conflict(entry.path, f"would need the object {gone[:12]}, which git has pruned")


def _first_newer(repository: str, objects: list[Entry], own: dict[str, Entry]) -> str | None:
    nodes = (entry.before for entry in objects if entry.before)
    since = min(node.seen_ns or (node.stamp[3] if node.stamp else 0) for node in nodes)
    for path, node in DISK.below(repository):
        is_newer = node.stamp is not None and node.stamp[3] >= since - _CLOCK_TICK_NS
        if (
            is_newer
            and node.form is not Form.FOLDER
            and path not in own
            and f"/{TEMPORARY}" not in path
        ):
            return path
    return None


def _objects_in(file: str, path: str) -> set[str]:
    """`file` holds a version of what belongs at `path`."""
    if git_index.is_index(path):
        return git_index.objects_in(file)
    with suppress(OSError), open_file(file) as opened:
        ids = (each for pair in _OBJECT_ID.findall(opened.read()) for each in pair)
        return {each.decode() for each in ids if each.strip(b"0")}
    return set()


def _first_missing(ids: Iterable[str], repository: str, own: set[str]) -> str | None:
    objects = f"{repository}/objects"
    packs = glob.glob(f"{glob.escape(objects)}/pack/*")
    comes_with_packs = any(path.startswith(f"{objects}/pack/") for path in own)
    has_others = look(f"{objects}/info/alternates") or any(p.endswith(".promisor") for p in packs)
    if comes_with_packs or has_others or not look(objects):
        return None
    loose = {each: f"{objects}/{each[:2]}/{each[2:]}" for each in ids}
    missing = {each for each, path in loose.items() if path not in own and not look(path)}
    for pack in (pack for pack in packs if pack.endswith(".idx")):
        missing -= _packed(pack, missing)
    return min(missing, default=None)


def _packed(pack_index: str, ids: set[str]) -> set[str]:
    """Which of the ids are in a pack. A pack index lists sorted ids after a 256-entry fan-out
    table.
    """
    with (
        suppress(OSError, ValueError, struct.error),
        open_file(pack_index) as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        (count,) = struct.unpack_from("!I", data, _PACK_INDEX_COUNT)

        def holds(wanted: bytes) -> bool:
            def id_at(number: int) -> bytes:
                start = _PACK_INDEX_IDS + number * len(wanted)
                return data[start : start + len(wanted)]

            return id_at(bisect_left(range(count), wanted, key=id_at)) == wanted

        return {each for each in ids if holds(bytes.fromhex(each))}
    return set()
