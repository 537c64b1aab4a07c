"""Run each script and its child gate as forks of one process that has imported them.

Importing would otherwise be most of a trial's time.
"""

import ctypes
import gc
import json
import multiprocessing
import os
import signal
import subprocess
import sys
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path

from nbgate import _origin
from nbgate.client import child
from nbgate.client.link import link
from nbgate.core import protocol
from nbgate.core.model import Frozen
from nbgate.gate.transport.child_process import serve
from nbgate.masking import tokens
from nbgate.tools.builtins import builtin_tools
from tests.runs.crashes import jobs, killer
from tests.support.site import REPOSITORY

_PRELOADED = (
    *("nbgate._api", "nbgate.tools.sql.remote", "nbgate.tools.sql.rows.restore"),
    *("nbgate.tools.sql.plan", "pandas", "jsonschema_rs", "tree_sitter_bash", "watchfiles"),
    *("psycopg", "pymysql", "sqlalchemy.dialects.mysql", "sqlalchemy.dialects.postgresql"),
    *("sqlalchemy.dialects.sqlite", "sqlglot.dialects.mysql", "sqlglot.dialects.postgres"),
)
_FORKS = multiprocessing.get_context("fork")
PR_SET_CHILD_SUBREAPER = 36
_PATIENCE = 120


class Forks:
    def __init__(self, site):
        self._log = site.folder / "forks.log"
        with self._log.open("a") as log:
            options = {"cwd": REPOSITORY, "stdin": subprocess.PIPE, "stderr": log}
            self._process = site.spawn(sys.executable, "-m", __name__, **options)

    def run(self, folder, job, review, victim=None, when=None):
        """Whether it was killed. Returns when it has ended, with all that it started."""
        self._log.write_text("")
        request = json.dumps([str(folder), job, review, victim, when])
        print(request, file=self._process.stdin, flush=True)
        code = self._process.stdout.readline()
        assert code, f"some process outlived the script\n{self._log.read_text()}"
        assert int(code) in (0, -signal.SIGKILL), self._log.read_text()
        return bool(int(code))

    def close(self):
        self._process.stdin.close()
        self._process.wait(_PATIENCE)


class _Gate(_FORKS.Process):
    """With as much of `Popen` as `ChildGate` uses."""

    wait, returncode = _FORKS.Process.join, _FORKS.Process.exitcode

    def poll(self):
        return self.exitcode


def _gate(caller_id, control, stderr, victim, when):
    os.setsid()
    os.dup2(control, 0)
    os.dup2(stderr, 2)
    os.close(control)
    if victim:
        killer.arm(when, [os.getppid(), os.getpid()] if victim == "both" else [os.getppid()])
    serve(caller_id, sys.path[:])


def _script(folder, job, review, victim, when):
    def spawn(caller_id, state, control, stderr):
        kept = os.dup(control.fileno())  # A fork closes the client's sockets.
        gate = _Gate(target=_gate, args=(caller_id, kept, stderr, victim, when))
        gate.start()
        os.close(kept)
        if victim:
            killer.arm(when, [os.getpid(), gate.pid] if victim == "both" else [os.getpid()])
        return gate

    child._spawn = spawn
    os.dup2(2, 1)
    os.chdir(Path(folder))
    _origin.remember()
    with closing(link()):
        getattr(jobs, job)(review)


def _warm_up():
    """Do once what each gate would do for itself on first use."""
    for name in _PRELOADED:
        import_module(name)
    builtin_tools()
    tokens._scanner()
    models = [Frozen]
    for model in models:
        model.model_rebuild(raise_errors=False)
        models += model.__subclasses__()
    protocol.from_client()
    protocol.from_gate()
    gc.freeze()


def main():
    _warm_up()
    assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1) == 0
    for line in sys.stdin:
        signal.alarm(_PATIENCE)
        script = _FORKS.Process(target=_script, args=json.loads(line))
        script.start()
        script.join()
        with suppress(ChildProcessError):
            while True:
                os.wait()
        signal.alarm(0)
        print(script.exitcode, flush=True)


if __name__ == "__main__":
    main()
