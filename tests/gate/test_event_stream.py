import asyncio
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbgate.core.enums import Stream
from nbgate.core.events import Started
from nbgate.gate.call.event_stream import EventStream


def read(feed, limit):
    async def follow():
        return [event async for batch in feed.follow(limit) for event in batch]

    feed.close()
    return asyncio.run(follow())


def test_a_reader_that_falls_behind_loses_only_old_output_and_is_told_how_much():
    feed = EventStream()
    feed.put(Started())
    for number in range(100):
        feed.write(Stream.STDOUT, b"%09d\n" % number)
    started, output = read(feed, 30)
    assert started == Started()
    assert (output.data, output.skipped) == (b"000000097\n000000098\n000000099\n", 970)


@pytest.mark.parametrize("streams", [[Stream.STDOUT], [*Stream]])
@pytest.mark.slow
def test_output_that_comes_a_byte_at_a_time_costs_little_to_keep(streams):
    feed, count = EventStream(), 80_000
    tracemalloc.start()
    for number in range(count):
        feed.write(streams[number % len(streams)], b"%c" % (number % 256))
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    events = read(feed, 2**20)
    assert kept < 3 * 2**20
    sent = bytes(number % 256 for number in range(count))
    assert b"".join(event.data for event in events) == sent[events[0].skipped :]


@given(st.lists(st.tuples(st.sampled_from(Stream), st.binary(max_size=40))), st.integers(0, 60))
def test_a_reader_gets_exactly_the_last_bytes_each_in_its_stream(writes, limit):
    feed = EventStream()
    for stream, data in writes:
        feed.write(stream, data)
    sent = [(stream, byte) for stream, data in writes for byte in data]
    got = [(event.stream, byte) for event in read(feed, limit) for byte in event.data]
    assert got == sent[max(len(sent) - limit, 0) :]
