"""Forward a program's stdout and stderr to its call."""

import os

from nbgate.core.enums import Stream
from nbgate.sandbox import Process
from nbgate.tools.base import Context

READ_BYTES = 2**16
_TAIL_BYTES = 2**14


class ProgramOutput:
    """Reads a program's two pipes, and keeps the end of each."""

    def __init__(self, process: Process, context: Context) -> None:
        self.streams = {process.stdout: Stream.STDOUT, process.stderr: Stream.STDERR}
        self._tails = dict.fromkeys(Stream, b"")
        self._context = context

    def forward(self, descriptor: int) -> int:
        """Read once and emit. Returns the number of bytes, which is 0 at the end of the stream."""
        data, stream = os.read(descriptor, READ_BYTES), self.streams[descriptor]
        if data:
            self._tails[stream] = (self._tails[stream] + data)[-_TAIL_BYTES:]
            self._context.emit(stream, data)
        return len(data)

    def tails(self) -> dict[Stream, str]:
        return {stream: tail.decode(errors="replace") for stream, tail in self._tails.items()}
