"""A list of entries as text. It is ASCII JSON, which can hold any file's name."""

import dataclasses
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from nbgate.changes.entries import Entry, FolderListing, Form, InodeFate, Node
from nbgate.changes.files.disk import write_whole
from nbgate.core import progress

VERSION = 2
"""Version 1 had fewer fields. Those that a record lacks have their defaults."""

_DIGEST = "sha256"
"""The key of `Node.digest`, whatever its kind. Version 1 had only that kind."""
_DEFAULTS = {
    kind: {field.name: field.default for field in dataclasses.fields(kind)}
    for kind in (Entry, Node)
}
_PLAIN: dict[str, Any] = {
    field.name: field.type
    for kind in (Entry, Node)
    for field in dataclasses.fields(kind)
    if field.type in (str, int)
}


def encode(entry: Entry) -> dict[str, Any]:
    sides = {"before": entry.before, "after": entry.after}
    return _fields(entry) | {side: node and encode_node(node) for side, node in sides.items()}


def decode(fields: dict[str, Any]) -> Entry:
    known = {name: value for name, value in fields.items() if name in _DEFAULTS[Entry]}
    known |= {side: decode_node(fields[side]) for side in ("before", "after")}
    known["way"] = InodeFate(fields.get("way", ""))
    return Entry(**_checked(known))


def encode_node(node: Node) -> dict[str, Any]:
    fields = _fields(node)
    if node.digest:
        fields[_DIGEST] = fields.pop("digest")
    if node.listing:
        fields["listing"] = node.listing.text
    return fields


def decode_node(fields: dict[str, Any] | None) -> Node | None:
    if fields is None:
        return None
    known = {name: _frozen(value) for name, value in fields.items() if name in _DEFAULTS[Node]}
    known |= {"form": Form(fields["form"]), "digest": fields.get(_DIGEST, "")}
    if "listing" in fields:
        known["listing"] = _listing(fields["listing"])
    return Node(**_checked(known))


def write(file: Path, entries: Iterable[Entry], **more: object) -> None:
    write_whole(file, json.dumps({"version": VERSION, "entries": [*map(encode, entries)], **more}))


def read(file: Path) -> list[Entry]:
    """Empty if there is no such file."""
    with parsing(file):
        records = read_whole(file).get("entries", ())
        progress.expect(len(records))
        return list(map(decode, progress.checked(records)))


def read_whole(file: Path) -> dict[str, Any]:
    try:
        data = file.read_bytes()
    except FileNotFoundError:
        return {}
    with parsing(file):
        found: dict[str, Any] = json.loads(data)
        if found["version"] > VERSION:
            raise OSError(0, f"the record {file} is from a newer nbgate")
    return found


@contextmanager
def parsing(file: Path) -> Iterator[None]:
    """Whatever a damaged record leads its reader into becomes an `OSError`."""
    try:
        yield
    except (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError):
        raise OSError(0, f"the record {file} is damaged") from None


def _checked(fields: dict[str, Any]) -> dict[str, Any]:
    for name in fields.keys() & _PLAIN.keys():
        if not isinstance(fields[name], _PLAIN[name]):
            raise TypeError(name)
    return fields


def _fields(value: Entry | Node) -> dict[str, Any]:
    defaults = _DEFAULTS[type(value)]
    return {name: each for name, each in vars(value).items() if each != defaults[name]}


@lru_cache(maxsize=1)  # The two ends of a rename share one.
def _listing(text: str) -> FolderListing:
    listing = FolderListing(text)
    if not all(name.startswith("/") for name in listing.nodes):
        raise ValueError(text)
    return listing


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
