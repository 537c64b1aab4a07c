"""Find the paths in a program's error messages, and what access its sandbox had to each."""

import os
import re
from pathlib import Path

from nbgate.core.enums import Stream
from nbgate.sandbox import Confinement
from nbgate.sandbox.launcher.scratch import Scratch
from nbgate.sandbox.system import system
from nbgate.tools.programs.pump import ProgramExit

_MAX_LINES = 40
_REFUSED = re.compile(
    r"(?P<write>read-only file system|device or resource busy)|(?P<denied>permission denied)"
    r"|operation not permitted|(?P<absent>no such file or directory|non-existent directory)",
    re.IGNORECASE,
)
_QUOTED = re.compile("['\"\u2018`]([^'\"\u2018\u2019`]{1,4096})['\"\u2019`]")
_INTERPRETER = re.compile(r": [^:]+: bad interpreter(?=: Permission denied)")
_OWN = tuple(map(Path, ("/dev", "/proc", "/sys")))


def error_output(ending: ProgramExit) -> str:
    """The end of stderr, and of stdout too if the program failed."""
    streams = list(Stream) if ending.exit_code else [Stream.STDERR]
    return "\n".join(ending.tails[stream] for stream in streams)


def refusal_lines(output: str) -> list[tuple[str, re.Match[str]]]:
    """The last lines with an error such as `Permission denied`, each with its match."""
    found = [(line, match) for line in output.splitlines() if (match := _REFUSED.search(line))]
    return found[-_MAX_LINES:]


def real_path(text: str, confinement: Confinement) -> Path:
    """Resolve a path from a message. One in the sandbox's scratch `HOME` maps to the real home."""
    path = Path(os.path.realpath(confinement.cwd / text))
    scratch = Scratch.around(str(path))
    if scratch and path.is_relative_to(scratch.home) and "HOME" in confinement.env:
        return Path(os.path.realpath(confinement.env["HOME"] / path.relative_to(scratch.home)))
    return path


def paths_in(line: str) -> list[str]:
    """What is quoted, or else the part before the last colon, as in `cat: PATH: the error`."""
    line = _INTERPRETER.sub("", line)
    parts = _QUOTED.findall(line) or line.split(": ")[-2:-1]
    return [part for part in parts[:2] if "\0" not in part]


def access_to(path: Path, confinement: Confinement) -> str:
    """The group of the nearest root above a path, or `outside`. `own` is the sandbox's scratch."""
    if Scratch.around(str(path)):
        return "own"
    groups = {
        "own": (*_OWN, *filter(None, [confinement.cache])),
        "readable": (*map(Path, system(confinement.gpu).readable), *confinement.readable),
        "writable": confinement.writable,
        "read_only": confinement.read_only,
        "hidden": confinement.hidden,
    }
    by_root = {root: access for access, roots in groups.items() for root in roots}
    return next((by_root[each] for each in (path, *path.parents) if each in by_root), "outside")
