"""What a worker sends is garbled, or is bounded and can be passed on, however it is cut up."""

import json
from base64 import b64encode
from contextlib import nullcontext
from types import SimpleNamespace

from nbgate.core import events, protocol
from nbgate.core.exhibit import TableExhibit
from nbgate.tools.python import result_text
from nbgate.tools.python.messages import Garbled, Replies, WorkerDone
from tests.fuzz.targets import JSON_WORDS
from tests.fuzz.targets.streams import stream_of

_PNG = b64encode(b"\x89PNG\r\n\x1a\n").decode()
_REPLIES = [
    {"exhibit": {"kind": "picture", "mime": "image/png", "data": _PNG, "caption": "A plot"}},
    {"exhibit": {"kind": "table", "columns": ["", "é"], "rows": [["0", "[,{"]], "caption": "1"}},
    {"done": {"failure": None, "count": 2, "names": ["df", "n"]}},
    {"done": {"failure": "KeyError: 'a'", "count": 0, "names": []}},
]
SEEDS = [*map(json.dumps, _REPLIES), "\n".join(map(json.dumps, _REPLIES))]
WORDS = [*JSON_WORDS, '"x",', '["a","b"],', "x" * 2_000, "image/jpeg", '"done":null,', "\n"]


def target(folder):
    return nullcontext(check)


def check(data):
    stream = stream_of(data)
    replies = _read([stream])
    assert replies == _read(stream[n : n + 3] for n in range(0, len(stream), 3))
    gallery = result_text.Gallery(SimpleNamespace(show=_passes_on))
    for reply in replies:
        if isinstance(reply, WorkerDone):
            assert len(result_text.variables(reply) or "") < 400
        elif reply is not Garbled:
            gallery.show(reply)
    assert len(gallery.text().encode().decode()) < 17_000
    return bool(replies) and Garbled not in replies


def _read(pieces):
    reader, found = Replies(), []
    try:
        for piece in pieces:
            reader.add(piece)
            found += iter(reader.next, None)
    except Garbled:
        found.append(Garbled)
    return found


def _passes_on(exhibit):
    if isinstance(exhibit, TableExhibit):
        assert all(len(row) == len(exhibit.columns) for row in exhibit.rows)
        assert all(len(cell) <= 2_000 for row in (exhibit.columns, *exhibit.rows) for cell in row)
    frame = protocol.frame(events.Shown(exhibit=exhibit))
    assert protocol.from_gate().validate_json(frame[protocol.HEADER.size :]).exhibit == exhibit
