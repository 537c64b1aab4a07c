"""The two Arrow files that hold the changed rows of a table on a database server.

The earlier one has the removed rows and then the edited ones. The later one has the edited rows, in
the same order, and then the added ones. If none is added, it has only the columns that are edited.
"""

import io
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa

_KEY = b"nbgate"
# Arrow's threads are off. For such small buffers they gain little, and on a busy machine lose much.


class RowVersions(NamedTuple):
    """`old` and `new` are the two versions of the edited rows. All four have every column."""

    removed: pa.Table
    old: pa.Table
    new: pa.Table
    added: pa.Table


def encode(rows: RowVersions, facts: Mapping[str, object]) -> tuple[bytes, bytes]:
    """The earlier and the later file. `decode` gives the `facts` back."""
    before, after = pa.concat_tables(rows[:2]), pa.concat_tables(rows[2:])
    edited = [name for name in after.column_names if not rows.old[name].equals(rows.new[name])]
    if edited and not len(rows.added):
        after = after.select(edited)
    metadata = {_KEY: json.dumps({"edited": len(rows.old), **facts})}
    return _file(before.replace_schema_metadata(metadata)), _file(after)


def decode(earlier: Any, later: Any) -> tuple[RowVersions, dict[str, Any]]:
    """Each file is a path or its bytes."""
    options = pa.ipc.IpcReadOptions(use_threads=False)
    before, after = (
        pa.ipc.open_file(file, options=options).read_all() for file in (earlier, later)
    )
    facts = json.loads(before.schema.metadata[_KEY])
    before, edited = before.replace_schema_metadata(), facts["edited"]
    removed, old = before[: len(before) - edited], before[len(before) - edited :]
    names, stored = before.column_names, set(after.column_names)
    after = pa.table([after[name] if name in stored else old[name] for name in names], names)
    return RowVersions(removed, old, after[:edited], after[edited:]), facts


def _file(rows: pa.Table) -> bytes:
    sink = io.BytesIO()
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_file(sink, rows.schema, options=options) as writer:
        writer.write_table(rows)
    return sink.getvalue()
