"""A Delta log that both nbgate and delta-rs can read names the same files for both."""

import json
import shutil
from contextlib import nullcontext
from urllib.parse import unquote

from deltalake import DeltaTable

from nbgate.tables.delta import read_log
from nbgate.tables.errors import Unreadable
from nbgate.tables.formats import DELTA_LOG
from tests.fuzz.targets import JSON_WORDS

_SCHEMA = {"type": "struct", "fields": [{"name": "a", "type": "long", "nullable": True}]}
_SCHEMA["fields"][0]["metadata"] = {}
_TABLE = {"id": "t", "format": {"provider": "parquet", "options": {}}, "partitionColumns": []}
_FIRST = [
    {"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}},
    {"metaData": {**_TABLE, "schemaString": json.dumps(_SCHEMA), "configuration": {}}},
]


def _add(path):
    fields = {"partitionValues": {}, "size": 1, "modificationTime": 1, "dataChange": True}
    return json.dumps({"add": {"path": path, **fields, "stats": '{"numRecords":2}'}})


def _remove(path):
    return json.dumps({"remove": {"path": path, "dataChange": True}})


SEEDS = [
    f"{_add('a')}\n{_add('b')}\n\n{_remove('a')}\n{_add('c')}",
    f"{_add('a%20b')}\n\n{_remove('a%20b')}\n\n{_add('a%20b')}\n\n{_remove('c')}",
    f'{_add("d=1/a")}\n{{"commitInfo": {{"operation": "WRITE"}}}}',
]
WORDS = [*JSON_WORDS, "\n", "\n\n", "%", "%25", "/", f"\n{_remove('b')}\n", f"\n{_add('a')}\n"]
# The comparer reports any of these as a damaged table.
_DAMAGED = (Unreadable, ValueError, KeyError, TypeError, AttributeError)


def target(folder):
    return nullcontext(lambda data: check(folder / "table", data))


def check(folder, data):
    """An empty line ends a commit."""
    shutil.rmtree(folder, ignore_errors=True)
    (folder / DELTA_LOG).mkdir(parents=True)
    commits = ["\n".join(map(json.dumps, _FIRST)).encode(), *data.split(b"\n\n")]
    files = {f"{number:020}.json": commit for number, commit in enumerate(commits)}
    for name, commit in files.items():
        (folder / DELTA_LOG / name).write_bytes(commit)
    try:
        version = read_log({name: str(folder / DELTA_LOG / name) for name in files})
    except _DAMAGED:
        return False
    if not all(map(_is_lawful, commits)):
        return True
    try:
        table = DeltaTable(folder)
        paths = table.get_add_actions().column("path").to_pylist() if table.file_uris() else []
    except Exception:  # delta-rs wants every field, where nbgate reads only some.
        return True
    assert (version.number, set(version.files)) == (table.version(), set(map(unquote, paths)))
    return True


def _is_lawful(commit):
    """The protocol allows a commit only one action on a file, and readers differ on more."""
    actions = (json.loads(line) for line in commit.split(b"\n") if line.strip())
    named = (action.get(kind) for action in actions for kind in ("add", "remove"))
    paths = [unquote(each["path"]) for each in named if each]
    return len(set(paths)) == len(paths) and not any(":" in path for path in paths)
