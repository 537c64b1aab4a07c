"""Recognise a command that installs into the kernel's environment, or removes from it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from nbgate.core.action import Action, ActionKind
from nbgate.core.call import Interpreter
from nbgate.core.enums import Risk
from nbgate.tools.formatting import short

_PIP = re.compile(r"pip[\d.]*")
_PYTHON = re.compile(r"python[\d.]*")
_VERBS = ("install", "uninstall", "sync")
_ELSEWHERE = ("--target", "-t", "--prefix", "--root", "--user", "--dry-run", "--help", "-h")
# None of these can write a file or start a program, whatever its arguments.
_HARMLESS = ("cat", "cd", "echo", "grep", "head", "tail", "true", "wc", "yes")
_QUERIES = ("check", "freeze", "list", "show")

Words = Sequence[str | None]


@dataclass(frozen=True)
class Installs:
    """The package installs found in a shell command."""

    actions: tuple[Action, ...]
    """All of the command's actions, with its installs at L3."""
    found: bool
    obstacle: str | None
    """Why the environment cannot be made writable for this command, if an install is found."""

    @property
    def go_ahead(self) -> bool:
        return self.found and self.obstacle is None


def find_installs(actions: Sequence[Action], interpreter: Interpreter) -> Installs:
    """Only harmless commands may run beside an install, which makes the environment writable."""
    # After `source other/bin/activate`, say, there is no telling whose pip it is.
    if not all(action.certain for action in actions):
        return Installs(tuple(actions), False, None)
    commands = [action for action in actions if action.kind is ActionKind.COMMAND]
    installs = [action for action in commands if _is_install(action.words, interpreter)]
    others = (a for a in commands if a not in installs and not _is_harmless(a.words, interpreter))
    obstacle = next(map(_obstacle, others), None) if installs else None
    change = {"risk": Risk.L3, "note": "it changes the kernel's Python environment"}
    marked = (a.model_copy(update=change) if a in installs else a for a in actions)
    return Installs(tuple(marked), bool(installs), obstacle)


def _obstacle(other: Action) -> str:
    return (
        f"An install must be a call of its own, since `{short(other.subject)}` could change the "
        "kernel's environment too. Nothing ran. Install first, and run the rest in the next call."
    )


def _is_install(words: Words, interpreter: Interpreter) -> bool:
    rest = _pip_arguments(words, interpreter)
    options = [(word or "").partition("=") for word in rest]
    for (name, _, value), following in zip(options, [*rest[1:], None], strict=False):
        python = value or following or ""
        if name in _ELSEWHERE or (
            name in ("--python", "-p") and not _is_kernels(python, interpreter)
        ):
            return False
    return _verb(rest) in _VERBS


def _is_harmless(words: Words, interpreter: Interpreter) -> bool:
    rest = _pip_arguments(words, interpreter)
    # `pip list --log FILE` writes, so a query may have no option.
    is_query = _verb(rest) in _QUERIES and all(w and not w.startswith("-") for w in rest)
    return is_query or (bool(words) and words[0] in _HARMLESS)


def _verb(arguments: Words) -> str | None:
    verbs = (*_VERBS, *_QUERIES, "download", "wheel", "help", "config", "cache", "index", "compile")
    return next((word for word in arguments if word in verbs), None)


def _pip_arguments(words: Words, interpreter: Interpreter) -> Words:
    """What follows `pip`, `python -m pip` or `uv pip`, if that acts on the kernel's environment."""
    program, *rest = words or [None]
    if program is None or not _is_kernels(program, interpreter):
        return ()
    name = os.path.basename(program)
    while _PYTHON.fullmatch(name) and rest[:1] in (["-u"], ["-I"], ["-B"], ["-q"]):
        rest = rest[1:]
    if _PYTHON.fullmatch(name) and rest[:2] in (["-m", "pip"], ["-m", "uv"]):
        name, rest = str(rest[1]), rest[2:]
    if name == "uv" and rest[:1] == ["pip"]:
        return rest[1:]
    return rest if _PIP.fullmatch(name) else ()


def _is_kernels(program: str, interpreter: Interpreter) -> bool:
    """A bare name leads to the kernel's Python, whose folder is first on the path."""
    folder = os.path.dirname(interpreter.executable)
    if program in ("pip", "pip3", "python", "python3", "uv"):
        return True
    path = os.path.join(folder, program) if "/" not in program else program
    return os.path.dirname(path) == folder and os.path.exists(path)
