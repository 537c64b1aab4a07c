"""A user's machine in a temporary folder: a home, Jupyter's folders and a workspace."""

import fcntl
import json
import os
import signal
import sqlite3
import subprocess
import sys
import textwrap
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

from tests.support import forked

REPOSITORY = Path(__file__).parents[2]
RULE_CACHE = str(Path(sys.prefix, "token-rules"))
"""Compiling the rules for tokens takes seconds, so all sites share the result."""
WAIT = 'approval.headless = "wait"\n'
PAUSE = 'changes.method = "pause"\n'
"""For a program that must see, and be seen in, the real files as it runs."""
ASK_FIRST = 'rule = [{decision = "ask", tool = "shell"}]\n'


def eventually(probe, seconds=60):
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"gave up on {probe} after {seconds} s"
        time.sleep(0.03)
    return value


def running(marker):
    """Whether any process has `marker` on its command line."""
    for cmdline in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if marker.encode() in cmdline.read_bytes():
                return True
        except OSError:
            continue
    return False


def has_ended(pid):
    """An orphan stays a zombie where the first process reaps none, as in many containers."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True
    return "\nState:\tZ" in status and "\nThreads:\t1\n" in status


def kill(script, *, gate_too):
    """Send SIGKILL to a script, and perhaps to its child gate. Returns when both have ended."""
    gates = []
    if script.poll() is None:
        script.send_signal(signal.SIGSTOP)  # Or it could notice its gate's death.
        for child in psutil.Process(script.pid).children():
            with suppress(psutil.NoSuchProcess):
                if "nbgate.gate.transport.child_process" in " ".join(child.cmdline()):
                    gates.append(child.pid)
                    if gate_too:
                        child.kill()
    script.kill()
    script.wait()
    eventually(lambda: all(map(has_ended, gates)))


class Site:
    def __init__(self, folder):
        self.folder = folder.resolve()
        self.home, self.config = self.folder / "home", self.folder / "config"
        self.workspace, self.store = self.folder / "project", self.folder / "data" / "nbgate"
        for made in (self.home, self.config, self.workspace):
            made.mkdir(exist_ok=True)
        self.variables = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.home),
            "IPYTHONDIR": str(self.home / ".ipython"),
            "JUPYTER_CONFIG_DIR": str(self.config),
            "JUPYTER_DATA_DIR": str(self.store.parent),
            "JUPYTER_RUNTIME_DIR": str(self.folder / "runtime"),
            "KF_RULE_CACHE_DIR": RULE_CACHE,
        }
        self._processes = []

    @property
    def env(self):
        ours = ("NBGATE_", "JPY_", "JUPYTER")
        return {k: v for k, v in os.environ.items() if not k.startswith(ours)} | self.variables

    def enter(self, monkeypatch):
        for name in os.environ.keys() - self.env.keys():
            monkeypatch.delenv(name)
        for name, value in self.variables.items():
            monkeypatch.setenv(name, value)

    def policy(self, text):
        """Write the user's own policy file, which needs no trust."""
        (self.config / "nbgate.toml").write_text(textwrap.dedent(text))

    def write(self, name, text):
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def read(self, name):
        path = self.workspace / name
        return path.read_text() if path.exists() else None

    def stored(self):
        """The content of each file in the store, from which a live gate may be removing layers."""
        contents = {}
        for folder, _, names in os.walk(self.store):
            for path in filter(Path.is_file, (Path(folder, name) for name in names)):
                with suppress(FileNotFoundError):
                    contents[path] = path.read_bytes()
        return contents

    @contextmanager
    def changes_held_up(self):
        """Hold the store's lock, as another gate does while it applies, so that others wait."""
        (self.store / "changes").mkdir(parents=True, exist_ok=True)
        with (self.store / "changes" / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def spawn(self, *argv, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": self.workspace, "env": self.env, "text": True, **pipes, **options}
        self._processes.append(subprocess.Popen(argv, **options))
        return self._processes[-1]

    def start(self, code, **options):
        """Start a script that has imported nbgate."""
        return self.spawn(
            sys.executable, "-c", "import nbgate\n" + textwrap.dedent(code), **options
        )

    def script(self, code, **options):
        """Run a script to its end, and return what it printed."""
        return finish(self.start(code, **options))

    def cli(self, *argv):
        return forked.command_line(argv, self.workspace, self.env)

    def listing(self, *argv):
        done = self.cli(*argv, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def waiting(self):
        """The id of the first confirmation, once there is one."""
        pending = eventually(lambda: self._may_be_waiting() and self.listing("pending"))
        return pending[0]["confirmation_id"]

    def _may_be_waiting(self):
        """Polling with the command line alone would be slow."""
        if "NBGATE_STORE" in self.variables or any(self.config.glob("jupyter_*config*")):
            return True
        query = "SELECT 1 FROM confirmations WHERE state = 'pending'"
        with suppress(sqlite3.OperationalError):
            address = f"{(self.store / 'journal.db').as_uri()}?mode=ro"
            with closing(sqlite3.connect(address, uri=True)) as store:
                return bool(store.execute(query).fetchone())
        return False

    def close(self):
        for process in self._processes:
            with process:
                kill(process, gate_too=False)


def finish(process):
    stdout, stderr = process.communicate(timeout=120)
    assert process.returncode == 0, stderr
    return stdout
