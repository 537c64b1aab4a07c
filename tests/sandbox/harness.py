"""Runs programs in a real sandbox, around a workspace of the test's own."""

import dataclasses
import os
import queue
import stat
import sys
import tempfile
import textwrap
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from nbgate.sandbox import Confinement, Process, Sandbox, WriteReply
from nbgate.sandbox.conformance.canaries import for_python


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

    def layer(self) -> dict[Path, Path]:
        """The workspace with a new layer."""
        return {self.workspace: Path(tempfile.mkdtemp(prefix="layer-", dir=self.root))}

    def start(self, argv, *, pass_fds=(), on_connection=None, on_write=None, **changes) -> Process:
        return self.sandbox.start(
            argv,
            self.confinement(**changes),
            pass_fds=pass_fds,
            on_connection=on_connection,
            on_write=on_write,
        )

    def run(self, argv, **options) -> Ran:
        with self.start(argv, **options) as process:
            return finish(process)

    def bash(self, script: str, **options) -> Ran:
        return self.run(["bash", "-c", textwrap.dedent(script)], **options)

    def python(self, code: str, **options) -> Ran:
        return self.run([sys.executable, "-c", textwrap.dedent(code)], **options)


class Asked(list):
    """An `on_write` that notes each question, with paths as the workspace sees them."""

    def __init__(self, box: Box, reply=WriteReply.GO) -> None:
        self._start = f"{box.workspace}/"
        self._reply = reply

    def __call__(self, write):
        words = filter(None, (write.operation, write.path, write.target))
        self.append(" ".join(words).replace(self._start, ""))
        return self._reply(write) if callable(self._reply) else self._reply


class Slow:
    """An `on_write` whose answers the test gives."""

    def __init__(self):
        self.questions, self.replies = queue.Queue(), queue.Queue()

    def __call__(self, write):
        self.thread = threading.current_thread()
        self.questions.put(write)
        return self.replies.get()

    def next(self):
        return os.path.basename(self.questions.get(timeout=20).path)

    def start(self, box, code, **options):
        argv = [sys.executable, "-uc", textwrap.dedent(code)]
        return box.start(argv, paused=(box.workspace,), on_write=self, **options)


def tree(folder: Path) -> dict[str, tuple]:
    def facts(path):
        status = path.lstat()
        content = path.read_bytes() if stat.S_ISREG(status.st_mode) else None
        return status.st_mode, status.st_uid, status.st_mtime_ns, status.st_ctime_ns, content

    return {str(path.relative_to(folder)): facts(path) for path in (folder, *folder.rglob("*"))}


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
