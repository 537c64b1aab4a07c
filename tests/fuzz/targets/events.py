"""What a client reads from a gate is a message or a named failure, however it is cut up."""

import socket
from contextlib import closing, nullcontext

from nbgate.client.connection import Connection
from nbgate.core import events, protocol
from nbgate.core.errors import GateError, GateUnreachable
from nbgate.core.exhibit import TableExhibit
from tests.fuzz.targets import JSON_WORDS
from tests.fuzz.targets.streams import stream_of

_MESSAGES = [
    events.Decided(summary="Read a.csv", risk="L0"),
    events.Output(stream="stdout", data=b"\xff\0\n", skipped=3),
    events.Shown(exhibit=TableExhibit(columns=("a",), rows=(("1",),), caption="")),
    events.RunFunction(arguments={"a": [1.5, None]}, idempotency_key="k"),
    protocol.Reply(value=["é"]),
    protocol.Refusal(code="conflict", message="No."),
]
_FINISHED = (
    '{"type":"finished","ran_at":"2024-01-01T00:00:00Z",'
    '"result":{"call_id":"c","trace_id":"t","tool":"shell","status":"ok","text":"Done."}}'
)
SEEDS = [message.model_dump_json() for message in _MESSAGES]
SEEDS += [_FINISHED, "\n".join(SEEDS[:-1])]
WORDS = [*JSON_WORDS, "\n", "\n\0\0\0", '"type":"seen",', "started", "settled", "notice"]


def target(folder):
    return nullcontext(check)


def check(data):
    stream = stream_of(data)
    frames, end = _read([stream])
    assert (frames, end) == _read(stream[n : n + 7] for n in range(0, len(stream), 7))
    again, _ = _read(frames)
    assert again == frames
    return bool(frames)


def _read(pieces):
    """The messages, framed anew, and the error that ended them."""
    gate, ours = socket.socketpair()
    frames = []
    with closing(gate), closing(Connection(ours)) as connection:
        try:
            for piece in pieces:
                gate.sendall(piece)
                while (message := connection.receive(0)) is not None:
                    frames.append(protocol.frame(message))
            gate.close()
            message = connection.receive(60)
        except (GateError, GateUnreachable) as error:
            return frames, str(error)
    raise AssertionError(f"A closed socket gave {message}")
