"""The head and the tail of output that may be too long to hold."""


class HeadTailBuffer:
    """The first and last bytes of a stream, `limit` in all."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head = bytearray()
        self._tail = bytearray()
        self._lines = 0
        self.size = 0

    @property
    def cut(self) -> bool:
        return self.size > 2 * self._half

    @property
    def lines(self) -> int:
        return self._lines + (bytes((self._tail or self._head)[-1:]) not in (b"", b"\n"))

    @property
    def first_left_out(self) -> int:
        """The number of the first line that `text` does not give whole."""
        return len(self._head[: self._head.rfind(b"\n") + 1].splitlines()) + 1

    def add(self, data: bytes, newlines: int) -> None:
        if room := self._half - len(self._head):
            self._head += data[:room]
        self._tail += data[max(room, len(data) - self._half) :]
        del self._tail[: -self._half]
        self._lines += newlines
        self.size += len(data)

    def whole(self) -> bytes:
        """Everything, for as long as nothing is cut."""
        return bytes(self._head + self._tail)

    def text(self) -> str:
        if not self.cut:
            return self.whole().decode(errors="replace")
        # Cut between lines, unless that would cost more than a long line's worth.
        head = self._head[: self._head.rfind(b"\n", -1_000) + 1 or None]
        tail = bytes(self._tail[self._tail.find(b"\n", 0, 1_000) + 1 :]) or bytes(self._tail)
        lines = self._lines - head.count(b"\n") - tail.count(b"\n")
        gap = f"[… {lines:,} lines ({self.size - len(head) - len(tail):,} bytes) left out …]"
        first = head.decode(errors="replace").removesuffix("\n")
        return f"{first}\n{gap}\n{tail.decode(errors='replace')}"
