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
    r"scripts/bench|benchmarks/\S+": "they take minutes, and install their rivals",
    r"tests/releases/stores": "it adds a file to the repository",
    r"\.venv/bin/uv": "it asks the package index, and rewrites constraints.txt",
}


def check(commands):
    for line in commands.replace("\\\n", " ").splitlines():
        program, arguments = _split(line)
        assert any(re.fullmatch(known, program) for known in REASONS), f"nothing runs {line}"
        usage = _usage(program, arguments)
        for word in arguments:
            if word.startswith("-"):
                assert re.search(rf"(?<![\w-]){word.partition('=')[0]}(?![\w-])", usage), line
            elif re.search(r"/|\.[a-z]+$", word):
                assert (REPOSITORY / word).exists(), line


def _split(line):
    """The program, by its path in the repository, and its arguments."""
    match shlex.split(line, comments=True):
        case [python, "-m", module, *arguments] if python.endswith("python"):
            return module.replace(".", "/"), arguments
        case [python, script, *arguments] if python.endswith("python"):
            return script, arguments
        case ["scripts/bench", name, *arguments]:
            return f"benchmarks/{name}", arguments
        case [program, *arguments]:
            return program, arguments


def _usage(program, arguments):
    """A text that holds each of its flags."""
    here = Path(sys.executable).parent
    if program == ".venv/bin/uv":
        return subprocess.check_output([here / "uv", *arguments[:2], "--help"], text=True)
    if program == "scripts/test":
        pytest = subprocess.check_output([here / "pytest", "--noconftest", "--help"], text=True)
        return pytest + (REPOSITORY / program).read_text()
    files = [REPOSITORY / f"{program}{ending}" for ending in ("", ".py", "/__main__.py")]
    sources = [file.read_text() for file in files if file.is_file()]
    assert sources, f"there is no {program}"
    return f"--help {sources[0]}"
