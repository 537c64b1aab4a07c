import asyncio

from nbgate.core.events import Output, Started
from nbgate.gate.feed import Feed


def test_a_reader_that_falls_behind_loses_only_old_output_and_is_told_how_much():
    feed = Feed()
    feed.put(Started())
    for number in range(100):
        feed.put(Output(stream="stdout", data=b"%09d\n" % number))
    feed.close()

    async def read():
        return [event async for batch in feed.follow(30) for event in batch]

    started, output = asyncio.run(read())
    assert started == Started()
    assert (output.data, output.skipped) == (b"000000097\n000000098\n000000099\n", 970)
