"""Make frames of a fuzzer's bytes, which would seldom get a length right by chance."""

from nbgate.core.protocol import HEADER


def stream_of(data):
    """Each line as a frame. One that starts with a NUL is sent as it is, length and all."""
    return b"".join(map(framed, data.split(b"\n")))


def framed(line):
    return line if line.startswith(b"\0") else HEADER.pack(len(line)) + line
