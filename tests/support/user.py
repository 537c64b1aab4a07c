"""The user's own process, as a kernel is, which keeps files open while the agent works."""

import json
import subprocess
import sys

_SERVING = """
import json, mmap, os, sqlite3, sys, threading, time, traceback
names = dict(globals())
for line in sys.stdin:
    try:
        names["reply"] = None
        exec(json.loads(line), names)
        print(json.dumps([names["reply"], None]), flush=True)
    except Exception:
        print(json.dumps([None, traceback.format_exc()]), flush=True)
"""


class User:
    def __init__(self, folder):
        self._folder = folder
        self._start()

    def _start(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        argv = [sys.executable, "-c", _SERVING]
        self._process = subprocess.Popen(argv, cwd=self._folder, text=True, **pipes)
        self.pid = self._process.pid

    def do(self, code):
        """Run code, and return what it assigned to `reply`."""
        print(json.dumps(code), file=self._process.stdin, flush=True)
        reply, problem = json.loads(self._process.stdout.readline())
        assert problem is None, problem
        return reply

    def crash(self):
        """It is killed with all that it has open, and a new one starts."""
        self.close()
        self._start()

    def close(self):
        with self._process:
            self._process.kill()


def bash(folder, script):
    """Run it directly, and return what it printed."""
    identity = {f"GIT_{who}_NAME": "A" for who in ("AUTHOR", "COMMITTER")}
    identity |= {f"GIT_{who}_EMAIL": "a@example.org" for who in ("AUTHOR", "COMMITTER")}
    exports = "".join(f"export {name}={value}\n" for name, value in identity.items())
    argv = ["bash", "-ec", exports + script]
    done = subprocess.run(argv, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
