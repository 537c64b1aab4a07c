"""With no server, the same gate runs on a thread of the caller's own process."""

import atexit
import os
from contextlib import suppress

from nbgate.core.errors import GateError
from nbgate.gate.door import Door
from nbgate.gate.standalone import standalone_gate


def start(caller_id: str) -> Door:
    gate = standalone_gate()
    door = Door(gate)
    owner = os.getpid()

    def stop() -> None:
        if os.getpid() == owner:
            gate.detach(caller_id)
            gate.close()
            door.close()

    atexit.register(stop)
    with suppress(GateError):  # Each call will say what is wrong with the store.
        gate.recover()
    return door
