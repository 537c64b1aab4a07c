"""Find the commands that a command runs: the program after `env`, the text after `bash -c`."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from nbgate.policy.shell.hazards import assignment_hazard
from nbgate.policy.shell.options import USAGES, ParsedOptions, parse_options
from nbgate.policy.shell.simple import ShellWord, SimpleCommand

_BASH = {"bash", "rbash"}
_POSIX_SHELLS = {"sh", "dash", "ash"}
_OTHER_SHELLS = {"zsh", "ksh", "mksh", "fish", "csh", "tcsh"}
_BASH_ONLY = re.compile(r"\$['\"]|&>|\[\[|\(\(|\+=")
_SHELL_OPTIONS = re.compile(r"[-+][ceuxvfnoli]+|--noprofile|--norc")
_SET_OPTIONS = {"errexit", "nounset", "pipefail", "xtrace"}
# These run other commands too, by rules that are not worth following.
_OPAQUE = {
    *("parallel", "su", "runuser", "sg", "chroot", "unshare", "nsenter", "setpriv", "prlimit"),
    *("script", "strace", "ltrace", "unbuffer", "fakeroot", "bwrap", "setarch", "numactl"),
}
_IN_THIS_SHELL = {"builtin", "command", "eval", "time", "trap"}
_FIND_RUNS = {"-exec", "-execdir", "-ok", "-okdir"}
_MAX_FIND_RUNS = 16
_ANY_WORDS = ShellWord("…", "", known=False, splits=True)


@dataclass(frozen=True)
class Wrapped:
    """What a wrapper runs: commands or a script, and a `doubt` if that is not certain."""

    commands: tuple[tuple[ShellWord, ...], ...] = ()
    script: str | None = None
    doubt: str | None = None
    elsewhere: bool = False
    """Whether it runs in a folder that is not known."""
    same_shell: bool = False
    """Whether it runs in the wrapper's own shell, so that a `cd` in it lasts."""


def unwrap(command: SimpleCommand) -> Wrapped:
    name = posixpath.basename(command.argv[0].value or "")
    arguments = command.argv[1:]
    if name in _BASH | _POSIX_SHELLS | _OTHER_SHELLS:
        return _shell(name, command)
    if name == "find":
        return _find(arguments)
    if name in _OPAQUE:
        return _unclear(name)
    if name not in USAGES or [word.value for word in arguments] in (["--help"], ["--version"]):
        return Wrapped()
    parsed = parse_options(USAGES[name], arguments)
    return _unclear(name) if parsed is None else _after_options(name, parsed)


def _unclear(name: str) -> Wrapped:
    note = f"what `{name}` runs is known only when it runs"
    return Wrapped(doubt=note, same_shell=name in _IN_THIS_SHELL)


def _after_options(name: str, parsed: ParsedOptions) -> Wrapped:
    options, rest = parsed.options, parsed.rest
    if name == "xargs":
        return _xargs(parsed)
    if name in ("env", "sudo"):
        return _with_assignments(name, parsed)
    if name == "trap":
        return Wrapped() if options or len(rest) < 2 else _script(name, rest[:1])
    if name == "eval" or (name == "watch" and not options.keys() & {"-x", "--exec"}):
        return _script(name, rest)
    if name == "command" and options.keys() & {"-v", "-V"}:
        return Wrapped()
    if rest and rest[0].may_be_option:
        return _unclear(name)
    return Wrapped((rest,), same_shell=name in _IN_THIS_SHELL)


def _script(name: str, words: Sequence[ShellWord]) -> Wrapped:
    if not all(word.known for word in words):
        return _unclear(name)
    script = " ".join(word.head for word in words)
    as_bash = name in _BASH | _IN_THIS_SHELL or not (
        name in _OTHER_SHELLS or _BASH_ONLY.search(script)
    )
    return Wrapped(
        script=script,
        doubt=None if as_bash else f"`{name}` may not read its text as bash does",
        elsewhere=name == "trap",
        same_shell=name in _IN_THIS_SHELL,
    )


def _shell(name: str, command: SimpleCommand) -> Wrapped:
    rest = list(reversed(command.argv[1:]))
    given = ""
    while rest and (rest[-1].may_be_option or rest[-1].head.startswith("+")):
        option = rest.pop().value or ""
        if option == "--version":
            return Wrapped()
        if option == "--":
            break
        if not _SHELL_OPTIONS.fullmatch(option):
            return _unclear(name)
        letters = "" if option.startswith("--") else option
        given += letters
        if not all(rest and rest.pop().value in _SET_OPTIONS for _ in range(letters.count("o"))):
            return _unclear(name)
    if "l" in given or "i" in given:
        script = _script(name, rest[-1:]) if "c" in given else Wrapped()
        return replace(script, doubt=f"`{name}` reads start-up files, which can change what runs")
    if "c" in given:
        return _script(name, rest[-1:])
    if rest and rest[-1].known and not re.search(r"(^|/)(dev|proc|fd|stdin)(/|$)", rest[-1].head):
        return Wrapped()
    fed = [each.target.value for each in command.redirects if each.feeds_text]
    return Wrapped(script=fed[-1] if fed else None, doubt=f"`{name}` runs whatever it is fed")


def _with_assignments(name: str, parsed: ParsedOptions) -> Wrapped:
    count = next((n for n, w in enumerate(parsed.rest) if "=" not in w.head), len(parsed.rest))
    assignments = parsed.rest[:count]
    if any(word.splits for word in assignments):
        return _unclear(name)
    names = (word.head.partition("=")[0].rstrip("%") for word in assignments)
    return Wrapped(
        (parsed.rest[count:],),
        doubt=next(filter(None, map(assignment_hazard, names)), None),
        elsewhere=bool(parsed.options.keys() & {"-C", "--chdir"}),
    )


def _xargs(parsed: ParsedOptions) -> Wrapped:
    words = parsed.rest or (ShellWord.literal("echo"),)
    marker = parsed.options.get("-I")
    if marker is None:
        return Wrapped(((*words, _ANY_WORDS),))
    if not marker.value:
        return _unclear("xargs")
    # A later -L or -n cancels -I, and the input is then added at the end.
    tail = (_ANY_WORDS,) if parsed.options.keys() & {"-L", "-n", "--max-args"} else ()
    return Wrapped(((*_filled(words, marker.value, splits=False), *tail),))


def _filled(words: Sequence[ShellWord], marker: str, *, splits: bool) -> tuple[ShellWord, ...]:
    """The words, with those that hold the marker made unknown."""
    return tuple(
        ShellWord(
            word.text, word.head.partition(marker)[0], known=False, splits=splits or word.splits
        )
        if marker in word.head
        else word
        for word in words
    )


def _find(arguments: Sequence[ShellWord]) -> Wrapped:
    values = [word.value for word in arguments]
    if sum(value in _FIND_RUNS for value in values) > _MAX_FIND_RUNS:
        return _unclear("find")
    commands = []
    # Every `-exec` counts as a start, so that one given as another test's value hides nothing.
    for start in (n + 1 for n, value in enumerate(values) if value in _FIND_RUNS):
        end = start
        while end < len(values) and values[end] != ";" and values[end - 1 : end + 1] != ["{}", "+"]:
            end += 1
        commands.append(_filled(arguments[start:end], "{}", splits=values[end : end + 1] == ["+"]))
    # An unknown word may be `-exec` itself, if something after it can end the command.
    last_end = max((n for n, value in enumerate(values) if value in (";", "+", None)), default=0)
    hidden = any(
        not word.known and word.may_be_option and (word.splits or index + 1 < last_end)
        for index, word in enumerate(arguments)
    )
    return Wrapped(
        tuple(commands),
        doubt=_unclear("find").doubt if hidden else None,
        elsewhere="-execdir" in values or "-okdir" in values,
    )
