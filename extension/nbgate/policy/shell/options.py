"""The options of programs that run another program, as far as needed to find that program."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from nbgate.policy.shell.simple import Word


@dataclass(frozen=True)
class Usage:
    flags: str = ""
    """Options that take no value, parted by spaces. One that is not listed makes a doubt."""
    valued: str = ""
    operands: int = 0
    """How many words stand between the options and the wrapped program."""


USAGES = {
    "builtin": Usage(),
    "busybox": Usage(),
    "chrt": Usage("-b -f -i -o -r", operands=1),
    "command": Usage("-p -v -V"),
    "doas": Usage("-n", "-u"),
    "env": Usage("- -i -0 -v --ignore-environment --null", "-u -C --unset --chdir"),
    "eval": Usage(),
    "exec": Usage("-c -l"),
    "flock": Usage("-s -x -e -n -o -u --shared --exclusive --nonblock", "-w -E --timeout", 1),
    "ionice": Usage("-t", "-c -n --class --classdata"),
    "nice": Usage(" ".join(f"-{digit}" for digit in range(10)), "-n --adjustment"),
    "nohup": Usage(),
    "setsid": Usage("-c -f -w --fork --wait"),
    "stdbuf": Usage("", "-i -o -e --input --output --error"),
    "sudo": Usage("-n -E -H -S -b -k --non-interactive --preserve-env", "-u -g -p --user --group"),
    "taskset": Usage("-a -c --cpu-list", operands=1),
    "time": Usage("-p -v -q -a --verbose --portability", "-f -o --format --output"),
    "timeout": Usage(
        "-v --verbose --foreground --preserve-status", "-k -s --kill-after --signal", 1
    ),
    "trap": Usage("- -l -p"),
    "watch": Usage("-b -c -d -e -g -p -t -x --exec --color --no-title", "-n --interval"),
    "xargs": Usage(
        "-0 -r -t -x -p -o --null --no-run-if-empty --verbose --exit",
        "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars",
    ),
}
_ATTACHED = re.compile(r"(--[^=]+)=(.*)", re.DOTALL)


@dataclass(frozen=True)
class Parsed:
    options: dict[str, Word | None]
    rest: tuple[Word, ...]


def parse_options(usage: Usage, arguments: Sequence[Word]) -> Parsed | None:
    """Split off the options and operands, or give None if it is unclear where they end."""
    flags, valued = usage.flags.split(), usage.valued.split()
    options: dict[str, Word | None] = {}
    rest = list(reversed(arguments))
    while rest and rest[-1].may_be_option:
        given = rest.pop().value
        if given == "--":
            break
        if given is None:
            return None
        for name, attached in _options_in(given, valued):
            if name in valued and attached is not None:
                options[name] = Word.literal(attached)
            elif name in valued and rest and not rest[-1].splits:
                options[name] = rest.pop()
            elif name in flags and attached is None:
                options[name] = None
            else:
                return None
    rest.reverse()
    if any(word.splits for word in rest[: usage.operands]):
        return None
    return Parsed(options, tuple(rest[usage.operands :]))


def _options_in(word: str, valued: list[str]) -> list[tuple[str, str | None]]:
    if word == "-" or word.startswith("--"):
        match = _ATTACHED.fullmatch(word)
        return [(match[1], match[2]) if match else (word, None)]
    found: list[tuple[str, str | None]] = []
    for index, letter in enumerate(word[1:], 2):
        if f"-{letter}" in valued:
            return [*found, (f"-{letter}", word[index:] or None)]
        found.append((f"-{letter}", None))
    return found
