"""Bound a call's output: its head and tail stay in memory, and the whole becomes an artifact."""

from nbgate.core.enums import Stream
from nbgate.core.events import Shown
from nbgate.core.exhibit import MAX_EXHIBITS, Exhibit
from nbgate.core.result import MAX_TEXT, Artifact
from nbgate.gate.call.event_stream import EventStream
from nbgate.gate.call.head_tail_buffer import HeadTailBuffer
from nbgate.gate.secret_masking import Scrubber
from nbgate.journal.artifacts import Artifacts, ArtifactWriter

MAX_STREAM_BYTES = 256 * 2**10
MAX_ARTIFACT_BYTES = 64 * 2**20
_TEXT_BYTES = MAX_TEXT - 2_000


class OutputCapture:
    """Masks a tool's output, streams it to the caller, and keeps it for the result."""

    def __init__(self, feed: EventStream, scrubber: Scrubber, artifacts: Artifacts) -> None:
        self._feed = feed
        self._scrubber = scrubber
        self._store = artifacts
        self._masked = {stream: scrubber.stream() for stream in Stream}
        self._writer: ArtifactWriter | None = None
        self._exhibits = 0
        self.streams = {stream: HeadTailBuffer(MAX_STREAM_BYTES) for stream in Stream}
        self.screen = HeadTailBuffer(_TEXT_BYTES)
        self.artifacts: list[Artifact] = []
        self.remark = ""
        """What became of output that was too long for the model."""

    def add(self, stream: Stream, data: bytes) -> None:
        self._take(stream, self._masked[stream].add(data))

    def show(self, exhibit: Exhibit) -> None:
        self._exhibits += 1
        if self._exhibits <= MAX_EXHIBITS:
            self._feed.put(Shown(exhibit=self._scrubber.clean(exhibit)))
        elif self._exhibits == MAX_EXHIBITS + 1:
            self.add(Stream.STDERR, f"[Only {MAX_EXHIBITS} plots and tables are shown.]\n".encode())

    def put_artifact(self, name: str, mime: str, data: bytes) -> None:
        masked = self._scrubber.stream().add(data, is_last=True)
        self.artifacts.append(self._store.put([masked], name, mime))

    def finish(self) -> None:
        for stream, masked in self._masked.items():
            self._take(stream, masked.add(b"", is_last=True))
        if self._writer is None:
            return
        try:
            artifact = self._writer.keep("output.txt", "text/plain")
        except OSError as error:
            self._lose(error)
            return
        self.artifacts.append(artifact)
        whole = artifact.size == self.screen.size
        part = "All of it is" if whole else f"Its first {MAX_ARTIFACT_BYTES // 2**20} MiB are"
        self.remark = (
            f"The output was cut. {part} kept as the artifact {artifact.sha256}. To page on, call "
            f"read_artifact with that sha256 and offset={self.screen.first_left_out}."
        )

    def _take(self, stream: Stream, data: bytes) -> None:
        if not data:
            return
        if self.screen.size + len(data) > _TEXT_BYTES and not self.remark:
            self._spool(data)
        newlines = data.count(b"\n")
        self.screen.add(data, newlines)
        self.streams[stream].add(data, newlines)
        self._feed.write(stream, data)

    def _spool(self, data: bytes) -> None:
        try:
            if self._writer is None:
                self._writer = self._store.writer()
                self._writer.write(self.screen.whole())
            self._writer.write(data[: MAX_ARTIFACT_BYTES - self._writer.size])
        except OSError as error:
            self._lose(error)

    def _lose(self, error: OSError) -> None:
        why = f"the rest could not be kept in {self._store.folder} ({error.strerror})"
        self.remark = f"The output was cut, and {why}."
        if self._writer is not None:
            self._writer.discard()
            self._writer = None
