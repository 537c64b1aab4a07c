"""The options of programs that run another program, as far as needed to find that program."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from nbgate.policy.shell.simple import ShellWord


@dataclass(frozen=True)
class OptionSyntax:
    """The options that one wrapper program, such as `env` or `sudo`, accepts."""

    flags: str = ""
    """Options with no value, space-separated. An unlisted option makes the command uncertain."""
    valued: str = ""
    operands: int = 0
    """How many words stand between the options and the wrapped program."""


USAGES = {
    "builtin": OptionSyntax(),
    "busybox": OptionSyntax(),
    "chrt": OptionSyntax("-b -f -i -o -r", operands=1),
    "command": OptionSyntax("-p -v -V"),
    "doas": OptionSyntax("-n", "-u"),
    "env": OptionSyntax("- -i -0 -v --ignore-environment --null", "-u -C --unset --chdir"),
    "eval": OptionSyntax(),
    "exec": OptionSyntax("-c -l"),
    "flock": OptionSyntax(
        "-s -x -e -n -o -u --shared --exclusive --nonblock", "-w -E --timeout", 1
    ),
    "ionice": OptionSyntax("-t", "-c -n --class --classdata"),
    "nice": OptionSyntax(" ".join(f"-{digit}" for digit in range(10)), "-n --adjustment"),
    "nohup": OptionSyntax(),
    "setsid": OptionSyntax("-c -f -w --fork --wait"),
    "stdbuf": OptionSyntax("", "-i -o -e --input --output --error"),
    "sudo": OptionSyntax(
        "-n -E -H -S -b -k --non-interactive --preserve-env", "-u -g -p --user --group"
    ),
    "taskset": OptionSyntax("-a -c --cpu-list", operands=1),
    "time": OptionSyntax("-p -v -q -a --verbose --portability", "-f -o --format --output"),
    "timeout": OptionSyntax(
        "-v --verbose --foreground --preserve-status", "-k -s --kill-after --signal", 1
    ),
    "trap": OptionSyntax("- -l -p"),
    "watch": OptionSyntax("-b -c -d -e -g -p -t -x --exec --color --no-title", "-n --interval"),
    "xargs": OptionSyntax(
        "-0 -r -t -x -p -o --null --no-run-if-empty --verbose --exit",
        "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars",
    ),
}
_ATTACHED = re.compile(r"(--[^=]+)=(.*)", re.DOTALL)


@dataclass(frozen=True)
class ParsedOptions:
    """A wrapper program's options, and the words of the command that it runs."""

    options: dict[str, ShellWord | None]
    rest: tuple[ShellWord, ...]


def parse_options(usage: OptionSyntax, arguments: Sequence[ShellWord]) -> ParsedOptions | None:
    """Split off the options and operands, or give None if it is unclear where they end."""
    flags, valued = usage.flags.split(), usage.valued.split()
    options: dict[str, ShellWord | None] = {}
    rest = list(reversed(arguments))
    while rest and rest[-1].may_be_option:
        given = rest.pop().value
        if given == "--":
            break
        if given is None:
            return None
        for name, attached in _options_in(given, valued):
            if name in valued and attached is not None:
                options[name] = ShellWord.literal(attached)
            elif name in valued and rest and not rest[-1].splits:
                options[name] = rest.pop()
            elif name in flags and attached is None:
                options[name] = None
            else:
                return None
    rest.reverse()
    if any(word.splits for word in rest[: usage.operands]):
        return None
    return ParsedOptions(options, tuple(rest[usage.operands :]))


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
