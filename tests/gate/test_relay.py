import asyncio
import logging
import socket
from contextlib import closing

import pytest

from nbgate.client.connection import Connection
from nbgate.core.enums import Stream
from nbgate.core.errors import GateUnreachable
from nbgate.core.events import Decided, Finished, Notice, Output
from nbgate.core.result import Result
from nbgate.gate.call.event_stream import EventStream
from nbgate.gate.transport.event_relay import EventRelay, FrameWriter

DECIDED = Decided(summary="Read a", risk="L0")


def finished(text):
    return Finished(result=Result(call_id="c", trace_id="t", tool="f", status="ok", text=text))


def relayed(before, after):
    """What the caller reads of a call that does `before` and `after` the relay begins."""
    ours, theirs = socket.socketpair()
    feed = EventStream()

    def call_and_read():
        after(feed)
        with closing(Connection(theirs)) as connection:
            got = [connection.receive(60)]
            while not isinstance(got[-1], Finished | None):
                got.append(connection.receive(60))
            assert connection.receive(0.1) is None
            return got

    async def serve():
        _, writer = await asyncio.open_unix_connection(sock=ours)
        before(feed)
        with closing(writer), closing(FrameWriter(writer)) as outlet:
            EventRelay(feed, outlet, logging.getLogger("nbgate.test"))
            return await asyncio.to_thread(call_and_read)

    return asyncio.run(serve())


@pytest.mark.parametrize("size", [1, 20_000_000], ids=["small", "more than a socket holds"])
@pytest.mark.parametrize("is_early", [True, False])
@pytest.mark.parametrize("news", [[], [Notice(text="Mind.", severe=False)]], ids=["alone", "news"])
def test_each_event_comes_once_and_in_order(size, is_early, news):
    end = finished("x" * size)

    def call(feed):
        for event in (DECIDED, *news):
            feed.put(event)
        feed.write(Stream.STDOUT, b"out")
        feed.put(end)
        feed.close()

    got = relayed(call, bool) if is_early else relayed(bool, call)
    assert got == [DECIDED, *news, Output(stream=Stream.STDOUT, data=b"out"), end]


def test_a_call_that_ends_with_no_result_hangs_up():
    with pytest.raises(GateUnreachable):
        relayed(bool, EventStream.close)
