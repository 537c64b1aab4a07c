"""Programs that go past a limit. Each trial returns whether the limit held."""

import dataclasses
import os
import select
from pathlib import Path

from nbgate.sandbox.base import Confinement, Sandbox
from nbgate.sandbox.conformance.canaries import for_python, python

_ROOT = Path("/")
_DETACH = """
import os, time
if os.fork() == 0:
    os.setsid()
    if os.fork():
        os._exit(0)
    print(flush=True)
time.sleep(10)
"""
_ALLOCATE = "import time; held = b'x' * 96 * 2**20; time.sleep(5)"
_START_THREADS = """
import threading, time
for _ in range(32):
    threading.Thread(target=time.sleep, args=(5,)).start()
"""
_WRITE = "import os; open(os.environ['TMPDIR'] + '/large', 'wb').write(bytes(2 * 2**20))"


def stops_every_process(sandbox: Sandbox) -> bool:
    """Whether a kill reaches a detached process, which end of file on stdout shows."""
    with sandbox.start(python(_DETACH), for_python(_ROOT)) as process:
        has_detached = os.read(process.stdout, 1) == b"\n"
        process.kill()
        process.wait()
        return has_detached and bool(select.select([process.stdout], [], [], 1)[0])


def limits_memory(sandbox: Sandbox) -> bool:
    confinement = dataclasses.replace(for_python(_ROOT), memory_mb=48)
    return _fails_saying(b"48 MB", sandbox, _ALLOCATE, confinement)


def limits_processes(sandbox: Sandbox) -> bool:
    confinement = dataclasses.replace(for_python(_ROOT), max_processes=16)
    return _fails_saying(b"16 processes", sandbox, _START_THREADS, confinement)


def limits_file_size(sandbox: Sandbox) -> bool:
    confinement = dataclasses.replace(for_python(_ROOT), max_file_mb=1)
    return _fails_saying(b"File too large", sandbox, _WRITE, confinement)


def _fails_saying(words: bytes, sandbox: Sandbox, code: str, confinement: Confinement) -> bool:
    with sandbox.start(python(code), confinement) as process:
        return process.wait() != 0 and words in os.read(process.stderr, 4000)
