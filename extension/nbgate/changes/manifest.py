"""A list of entries as text. It is ASCII JSON, which can hold any file's name."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nbgate.changes.disk import write_whole
from nbgate.changes.entries import Entry, Form, Node

VERSION = 1


def encode(entry: Entry) -> dict[str, Any]:
    sides = {"before": entry.before, "after": entry.after}
    return {**vars(entry), **{side: node and vars(node) for side, node in sides.items()}}


def decode(fields: dict[str, Any]) -> Entry:
    return Entry(fields["path"], _node(fields["before"]), _node(fields["after"]), fields["raced"])


def write(file: Path, entries: Iterable[Entry], **more: object) -> None:
    write_whole(file, json.dumps({"version": VERSION, "entries": [*map(encode, entries)], **more}))


def read(file: Path) -> list[Entry]:
    """Empty if there is no such file."""
    return [decode(fields) for fields in read_whole(file).get("entries", ())]


def read_whole(file: Path) -> dict[str, Any]:
    try:
        found: dict[str, Any] = json.loads(file.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError:
        raise OSError(0, f"the record {file} is damaged") from None
    if found["version"] > VERSION:
        raise OSError(0, f"the record {file} is from a newer nbgate")
    return found


def _node(fields: dict[str, Any] | None) -> Node | None:
    if fields is None:
        return None
    known = {name: fields[name] for name in Node.__dataclass_fields__}
    stamp = known["stamp"] and tuple(known["stamp"])
    return Node(**{**known, "form": Form(known["form"]), "stamp": stamp})
