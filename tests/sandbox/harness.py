"""Runs programs in a real sandbox, around a workspace of the test's own."""

import dataclasses
import os
import sys
import textwrap
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from nbgate.sandbox import Confinement, Process, Sandbox
from nbgate.sandbox.conformance.stage import for_python


@dataclass(frozen=True)
class Ran:
    code: int
    out: str
    err: str


class Box:
    def __init__(self, sandbox: Sandbox, root: Path) -> None:
        self.sandbox = sandbox
        self.root = root
        self.workspace = root / "workspace"
        self.home = root / "home"
        self.workspace.mkdir()
        self.home.mkdir()

    def file(self, name: str, text: str = "canary") -> Path:
        path = Path(os.path.normpath(self.workspace / name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def confinement(self, *, readable=(), env=(), **changes) -> Confinement:
        base = for_python(self.workspace)
        path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
        return dataclasses.replace(
            base,
            env={**base.env, "PATH": path, "HOME": str(self.home), "LANG": "C.UTF-8", **dict(env)},
            readable=(*base.readable, Path(sys.prefix).resolve(), *readable),
            **{"writable": (self.workspace,), **changes},
        )

    def start(self, argv, *, pass_fds=(), on_connection=None, **changes) -> Process:
        return self.sandbox.start(
            argv, self.confinement(**changes), pass_fds=pass_fds, on_connection=on_connection
        )

    def run(self, argv, **options) -> Ran:
        with self.start(argv, **options) as process:
            return finish(process)

    def bash(self, script: str, **options) -> Ran:
        return self.run(["bash", "-c", textwrap.dedent(script)], **options)

    def python(self, code: str, **options) -> Ran:
        return self.run([sys.executable, "-c", textwrap.dedent(code)], **options)


def finish(process: Process) -> Ran:
    with ThreadPoolExecutor(1) as pool:
        err = pool.submit(drain, process.stderr)
        out = drain(process.stdout)
        return Ran(process.wait(), out, err.result())


def drain(fd: int) -> str:
    return b"".join(iter(lambda: os.read(fd, 65536), b"")).decode(errors="surrogateescape")


def line(fd: int) -> str:
    return b"".join(iter(lambda: os.read(fd, 1) or b"\n", b"\n")).decode()


def eventually(holds: Callable[[], object]) -> bool:
    deadline = time.monotonic() + 20
    while not holds():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True
