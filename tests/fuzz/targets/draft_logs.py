"""A draft's log, or a list of changes, is read as usable entries or called damaged.

A log that is cut off at any byte has the steps before the cut.
"""

import json
from contextlib import nullcontext, suppress

from nbgate.changes.drafts.draft import STEPS, read_steps
from nbgate.changes.drafts.net_change import net_change
from nbgate.changes.entries import Entry, Form, InodeFate, Node
from nbgate.changes.store import manifest
from tests.fuzz.targets import JSON_WORDS

_FILE = Node(Form.FILE, 0o644, 3, "a" * 64, stamp=(1, 3, 5, 7))
_STEPS = [
    [Entry("/w/a", None, _FILE), Entry("/w/d", None, Node(Form.FOLDER, 0o755))],
    [Entry("/w/a", _FILE, None, moved_to="/w/d/b"), Entry("/w/d/b", None, _FILE, origin="/w/a")],
    [Entry("/w/c\udcff", _FILE, Node(Form.LINK, target="d"), way=InodeFate.REWRITE)],
]
_LINES = [
    json.dumps({"key": f"k{n}", "entries": list(map(manifest.encode, entries))}) + "\n"
    for n, entries in enumerate(_STEPS)
]
SEEDS = ["".join(_LINES), *_LINES, _LINES[1].replace('"key": "k1"', '"version": 2')]
WORDS = [*JSON_WORDS, "\n", '"raced":true,', '"links":2,', '"origin":"/w/a",', b"\xff"]


def target(folder):
    return nullcontext(lambda data: check(folder, data))


def check(home, data):
    (home / STEPS).write_bytes(data)
    with suppress(OSError):
        _use(manifest.read(home / STEPS))
    try:
        steps = read_steps(home)
    except OSError:
        return False
    _use(net_change(step.entries for step in steps))
    cut = data[: len(data) * 2 // 3]
    (home / STEPS).write_bytes(cut)
    assert repr(read_steps(home, repair=True)) == repr(steps[: cut.count(b"\n")])
    assert (home / STEPS).read_bytes() == cut[: cut.rfind(b"\n") + 1]
    return True


def _use(entries):
    for entry in entries:
        assert isinstance(entry.path, str)
        assert manifest.decode(json.loads(json.dumps(manifest.encode(entry)))) == entry
        assert sum(node.size for node in (entry.before, entry.after) if node) is not None
