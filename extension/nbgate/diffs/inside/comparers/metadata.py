"""What Parquet and Arrow files keep in their schema, such as a DataFrame's `attrs`."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import pyarrow as pa

from nbgate.diffs.inside.finding import DiffFinding, listed, named
from nbgate.tables.table import Table

# These name the writer, or repeat the columns and their types.
_WRITERS_OWN = re.compile(
    r"ARROW:.*|pandas\..*|org\.apache\.spark\..*|com\.databricks\.spark\..*|writer\..*|_PL_.*"
    r"|(parquet\.)?avro\.schema|iceberg\.schema|geo\.(creator|version)|PARQUET:field_id"
)
_ATTRS = ("PANDAS_ATTRS", "pandas.attributes")


def compare(found: DiffFinding, old: Sequence[Table], new: Sequence[Table]) -> None:
    """Each version is one file, or the parts of a dataset."""
    if not (old and new):
        return
    schemas = [[table.schema for table in side if table.schema] for side in (old, new)]
    shared = {name for t in old for name in t.names} & {name for t in new for name in t.names}
    before, after = (dict(e for s in side for e in _entries(s, shared)) for side in schemas)
    changes = {
        "lost": [key for key in before if key not in after],
        "changed": [key for key in before if after.get(key, before[key]) != before[key]],
        "added": [key for key in after if key not in before],
    }
    for how, keys in changes.items():
        if keys:
            found.say(
                f"Metadata {how}: {listed(list(map(named, keys)))}",
                loss=how == "lost",
                keeps=how == "added",
            )
    rows = [(key, before.get(key, ""), after.get(key, "")) for k in changes.values() for key in k]
    found.contrast("change", ("metadata", "value"), rows)
    ordered = [{f.name for s in side for f in s if _is_ordered(f.type)} for side in schemas]
    if names := sorted(shared & ordered[0] - ordered[1]):
        found.say(f"Categories no longer ordered: {listed(list(map(named, names)))}", loss=True)
    if names := sorted(shared & ordered[1] - ordered[0]):
        found.say(f"Categories now ordered: {listed(list(map(named, names)))}")


def _is_ordered(kind: pa.DataType) -> bool:
    return bool(pa.types.is_dictionary(kind) and kind.ordered)


def _entries(schema: pa.Schema, columns: set[str]) -> Iterator[tuple[str, str]]:
    """Those of the table, and of these columns."""
    yield from _flattened(schema.metadata or {})
    for field in schema:
        if field.name in columns:
            yield from (
                (f"{key} of {field.name}", v) for key, v in _flattened(field.metadata or {})
            )


def _flattened(metadata: Mapping[bytes, bytes]) -> Iterator[tuple[str, str]]:
    """A JSON object stands for its members, so that the loss of one of them is seen."""
    for pair in metadata.items():
        key, value = (each.decode(errors="backslashreplace") for each in pair)
        for name, text in _members(key, value):
            if name in _ATTRS:
                yield from _members("attrs", text)
            elif not _WRITERS_OWN.fullmatch(name):
                yield name, text


def _members(key: str, value: str) -> list[tuple[str, str]]:
    with suppress(ValueError):
        if key not in _ATTRS and isinstance(members := json.loads(value), dict):
            return [
                (f"{key}.{name}", json.dumps(member, ensure_ascii=False, sort_keys=True))
                for name, member in members.items()
            ]
    return [(key, value)]
