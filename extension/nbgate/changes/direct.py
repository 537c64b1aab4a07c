"""A log of the real files that a program is let write, and what became of them."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from nbgate.changes import disk, manifest
from nbgate.changes.databases import is_idle_sidecar
from nbgate.changes.entries import Entry, Form, Node
from nbgate.changes.looking import ALWAYS_READ, hashed, is_still, look

WRITING = "writing.jsonl"


def log(home: Path, entries: Sequence[Entry]) -> None:
    with (home / WRITING).open("a", encoding="ascii") as file:
        file.writelines(json.dumps(manifest.encode(entry)) + "\n" for entry in entries)
    if any(entry.before for entry in entries):
        disk.sync([home / WRITING])


def logged(home: Path) -> dict[str, Node | None]:
    """What was at each path. A last line that is cut short is of a write that never began."""
    try:
        lines = (home / WRITING).read_text("ascii").split("\n")[:-1]
    except FileNotFoundError:
        return {}
    entries = (manifest.decode(json.loads(line)) for line in lines)
    return {entry.path: entry.before for entry in entries}


def content_at(path: str) -> Node | None:
    """The files that SQLite makes just to read count as absent."""
    node = look(path)
    is_idle = node is not None and node.form is Form.FILE and is_idle_sidecar(path, node.size)
    return None if is_idle else node


def outcomes(earlier: Mapping[str, Node | None]) -> list[Entry]:
    found = (_outcome(path, before) for path, before in earlier.items())
    return sorted(filter(None, found), key=lambda entry: entry.path.split("/"))


def _outcome(path: str, before: Node | None) -> Entry | None:
    try:
        now = content_at(path)
    except PermissionError:
        return None
    if now is not None and now.form is Form.SPECIAL:
        now = None
    if is_still(path, now, before) and (now and now.mode) == (before and before.mode):
        return None
    if now is not None and (now.size <= ALWAYS_READ or (before and before.size == now.size)):
        with suppress(OSError):
            now = hashed(path, now)
    return Entry(path, before, now)
