"""The worker's end of the channel. A message is its length, then JSON."""

import json
import os
import signal
import socket
import threading
from collections.abc import Mapping
from typing import Any

HEADER = 4
_MAX_DESCRIPTORS = 4


def encoded(message: Mapping[str, Any]) -> bytes:
    """For the gate's end. Unlike pydantic, `json` can write a path that is not valid Unicode."""
    body = json.dumps(message).encode()
    return len(body).to_bytes(HEADER) + body


class Channel:
    """Sends and receives messages and descriptors over the socket to the gate."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(True)
        self._sending = threading.Lock()
        self._owner = os.getpid()

    @property
    def is_ours(self) -> bool:
        """False in a process that the code has forked."""
        return os.getpid() == self._owner

    def receive(self) -> tuple[dict[str, Any], list[int]]:
        start, descriptors, _, _ = socket.recv_fds(self._socket, HEADER, _MAX_DESCRIPTORS)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        size = int.from_bytes(start + self._exactly(HEADER - len(start)))
        return json.loads(self._exactly(size)), descriptors

    def send(self, message: dict[str, Any]) -> None:
        body = json.dumps(message, ensure_ascii=False).encode(errors="replace")
        with self._sending:
            self._send_whole(len(body).to_bytes(HEADER) + body)

    def _send_whole(self, data: bytes) -> None:
        """Defer interrupts, since the gate kills a worker that sends half a message."""
        if threading.current_thread() is not threading.main_thread():
            self._socket.sendall(data)
            return
        held = []
        handler = signal.signal(signal.SIGINT, lambda number, _: held.append(number))
        try:
            self._socket.sendall(data)
        finally:
            signal.signal(signal.SIGINT, handler or signal.default_int_handler)
        if held:
            signal.raise_signal(signal.SIGINT)

    def _exactly(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (more := self._socket.recv(min(size - len(data), 2**16))):
                raise EOFError
            data += more
        return data
