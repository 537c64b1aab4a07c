"""The command line, in a fork of a process that has imported it. Importing is most of its time.

The manual's examples run the installed program.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["nbgate.cli.commands", "nbgate.gate.standalone", __name__])


def command_line(argv, cwd, env):
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, "stdout"), Path(folder, "stderr")]
        process = _FORKS.Process(target=_main, args=(argv, cwd, env, outputs))
        process.start()
        process.join(120)
        if process.exitcode is None:
            process.kill()
            raise subprocess.TimeoutExpired(argv, 120)
        return subprocess.CompletedProcess(argv, process.exitcode, *map(Path.read_text, outputs))


def _main(argv, cwd, env, outputs):
    from nbgate import _origin
    from nbgate.cli import main

    os.chdir(cwd)
    _origin.remember()
    os.environ.clear()
    os.environ.update(env)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.exit(main(argv))
