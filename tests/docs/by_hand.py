"""The commands that the suite cannot run. It checks that their files and flags exist."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.site import REPOSITORY

REASONS = {
    r"scripts/test": "it runs this suite",
    r"scripts/lab": "it installs into the checkout, and serves until it is stopped",
    r"scripts/fuzz": "it runs for minutes",
    r"benchmarks/\S+": "they take minutes, and install their rivals",
    r"\.venv/bin/uv": "it asks the package index, and rewrites constraints.txt",
}


def check(commands):
    for line in commands.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        program, *arguments = words[1:] if words[0].endswith("python") else words
        assert any(re.fullmatch(known, program) for known in REASONS), f"nothing runs {line}"
        usage = _usage(program, arguments)
        for word in arguments:
            if word.startswith("-"):
                assert re.search(rf"(?<![\w-]){word.partition('=')[0]}(?![\w-])", usage), line
            elif re.search(r"/|\.[a-z]+$", word):
                assert (REPOSITORY / word).exists(), line


def _usage(program, arguments):
    here = Path(sys.executable).parent
    if program == ".venv/bin/uv":
        return subprocess.check_output([here / "uv", *arguments[:2], "--help"], text=True)
    if program == "scripts/test" and arguments:
        return subprocess.check_output([here / "pytest", "--noconftest", "--help"], text=True)
    return (REPOSITORY / program).read_text()
