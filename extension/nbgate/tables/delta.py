"""Replay the log of a Delta table, to find the files that hold its rows."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from nbgate.tables.errors import Unreadable

_COMMIT = re.compile(r"(\d{20})\.json")
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(\.\d{10}\.\d{10})?\.parquet")


@dataclass
class DeltaVersion:
    """The latest state in a Delta log."""

    number: int = -1
    files: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The log's entry for each file that holds rows, by its path from the table's folder."""
    metadata: dict[str, Any] = field(default_factory=dict)

    @property
    def columns(self) -> dict[str, object]:
        """The type of each."""
        fields = json.loads(self.metadata.get("schemaString", "{}")).get("fields", ())
        return {each["name"]: each["type"] for each in fields}

    def rows_in(self, path: str) -> int | None:
        """None if the writer did not note it."""
        entry = self.files[path]
        count: int | None = json.loads(entry.get("stats") or "{}").get("numRecords")
        return count and count - (entry.get("deletionVector") or {}).get("cardinality", 0)


def read_log(log: Mapping[str, str]) -> DeltaVersion:
    """`log` has the path of each file in the log's folder, by its name."""
    commits = {int(found[1]): log[name] for name in log if (found := _COMMIT.fullmatch(name))}
    parts = {name: int(found[1]) for name in log if (found := _CHECKPOINT.fullmatch(name))}
    start = max(parts.values(), default=-1)
    version = DeltaVersion(max([start, *commits]))
    for name in (name for name, number in parts.items() if number == start):
        _replay(version, _checkpoint(log[name]))
    for number in range(start + 1, version.number + 1):
        if number not in commits:
            raise Unreadable(f"its log lacks version {number:,}")
        with open(commits[number], "rb") as file:
            _replay(version, (json.loads(line) for line in file if line.strip()))
    mapping = dict(version.metadata.get("configuration") or {}).get("delta.columnMapping.mode")
    if mapping not in (None, "none"):
        raise Unreadable("it uses Delta's column mapping")
    return version


def _checkpoint(path: str) -> Iterator[dict[str, Any]]:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(path)
    wanted = [name for name in ("add", "metaData", "sidecar") if name in file.schema_arrow.names]
    for batch in file.iter_batches(columns=wanted):
        yield from batch.to_pylist()


def _replay(version: DeltaVersion, actions: Iterator[dict[str, Any]]) -> None:
    # One commit can remove a file and add it again, in either order.
    added = {}
    for action in actions:
        if action.get("sidecar"):
            raise Unreadable("its log has a checkpoint with sidecar files")
        if removed := action.get("remove"):
            version.files.pop(unquote(removed["path"]), None)
        if add := action.get("add"):
            added[unquote(add["path"])] = add
        version.metadata = action.get("metaData") or version.metadata
    version.files |= added
