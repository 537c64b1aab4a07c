"""The ways in which shell text can change what a word runs, or run text held in a variable."""

import re
from collections.abc import Sequence
from itertools import pairwise

from nbgate.policy.shell.simple import ShellWord
from nbgate.policy.shell.words import ARITHMETIC, MISREAD

_HAZARDOUS_VARIABLE = re.compile(
    # Variables of the shell and the dynamic loader. The last few are evaluated as arithmetic.
    r"(|CD|F|GCONV_|LOC|NLS)PATH|(LD|DYLD|BASH|GLIBC)\w*|ENV|HOME|(OLD)?PWD|SHELL(OPTS)?|PS[0-4]"
    r"|(EXEC|GLOB)IGNORE|POSIXLY_CORRECT|TEXTDOMAIN\w*|ZDOTDIR|S?RANDOM|OPTIND|HISTCMD|SECONDS"
    # Variables from which programs take helper commands, start-up code and options.
    r"|\w*(PAGER|EDITOR|ASKPASS|BROWSER|_COMMAND|_OPTIONS|_OPTS|_PRELOAD)|VISUAL|LESS\w*|XDG_\w+"
    r"|GIT_(?!AUTHOR_|COMMITTER_)\w+|PYTHON(PATH|HOME|STARTUP|USERBASE|WARNINGS|BREAKPOINT|INSPECT)"
    r"|PYTHON(PLATLIBDIR|PYCACHEPREFIX)|PYTEST_\w+|PERL\w*|RUBY\w*|NODE_\w+|CLASSPATH|AWK\w*PATH"
    r"|R_(PROFILE|ENVIRON|LIBS)\w*|MAKE\w+|CC|CXX|RSYNC_RSH|\w*_CONFIG\w*|npm_config_\w+"
)
_NAME = re.compile(r"([A-Za-z_]\w*)(\+?=|\Z)", re.ASCII)
_KEYWORDS = {
    *("!", "{", "}", "[[", "]]", "if", "then", "elif", "else", "fi", "case", "esac", "in"),
    *("for", "select", "while", "until", "do", "done", "function", "coproc"),
}
_REDEFINES = {"alias", "enable", "hash", "shopt", "source", "."}
_EVALUATES = {"let", "compgen", "complete", "bind", "fc", "jobs"}
_DECLARES = {"declare", "typeset", "local", "export", "readonly"}
# The builtins that take variable names, each with the letters of its harmless options: first those
# with no value, then those that take one.
_NAMES_VARIABLES = {
    **dict.fromkeys(_DECLARES, ("xrgp", "")),
    "unset": ("vf", ""),
    "read": ("rsa", "dnNptu"),
    "mapfile": ("t", "dnOsu"),
    "readarray": ("t", "dnOsu"),
}
_HARMLESS_SET = re.compile(r"[-+][euxvfCEo]*|errexit|nounset|pipefail|xtrace|noglob|noclobber")
_COUNTING_FORMAT = re.compile(r"%[-+ #'\d.*hjlLtz]*n")
_COMPARES_NUMBERS = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}


def assignment_hazard(name: str) -> str | None:
    return (
        f"it sets {name}, which can change what runs"
        if _HAZARDOUS_VARIABLE.fullmatch(name)
        else None
    )


def command_hazard(argv: Sequence[ShellWord]) -> str | None:
    program, arguments = argv[0].value, argv[1:]
    if program is None:
        return f"the program `{argv[0].text[:40]}` is known only when it runs"
    if program in _KEYWORDS:
        return MISREAD
    if program in _REDEFINES or (program == "set" and not _harmless_set(arguments)):
        return f"`{program}` can change what a word runs"
    if program in _NAMES_VARIABLES:
        return _variables_hazard(program, arguments)
    if program == "getopts" and arguments:
        return _evaluates(program) if arguments[0].splits else _name_hazard(program, arguments[1:2])
    if program == "printf" and arguments and arguments[0].value == "-v":
        return _name_hazard(program, arguments[1:2]) or command_hazard([argv[0], *arguments[2:]])
    return _evaluates(program) if _may_evaluate(program, arguments) else None


def condition_hazard(words: Sequence[ShellWord]) -> str | None:
    """Why the words between `[[` and `]]` could run a command, or None."""
    if any(word.value == "]]" or word.text.startswith("#") for word in words):
        return MISREAD
    for pair in pairwise(words):
        values = [word.value for word in pair]
        numbers = any(_is_count(word) for word in pair)
        if values[0] == "-v" or (_COMPARES_NUMBERS.intersection(values) and not numbers):
            return ARITHMETIC
    return None


def _is_count(word: ShellWord) -> bool:
    return word.text.isdigit() or word.text in ("$?", "$#")


def _evaluates(program: str) -> str:
    return f"`{program}` can run commands held in its arguments"


def _harmless_set(arguments: Sequence[ShellWord]) -> bool:
    for word in arguments:
        if word.value == "--":
            break
        if not _HARMLESS_SET.fullmatch(word.value or ""):
            return False
    return True


def _may_evaluate(program: str, arguments: Sequence[ShellWord]) -> bool:
    """Whether a builtin may evaluate a variable name, whose subscript can run a substitution."""
    if program == "printf":
        return _printf_may_assign(arguments)
    if program == "wait":
        return any(word.may_be_option and word.text not in ("$!", '"$!"') for word in arguments)
    if program in ("test", "["):
        return any(word.splits and not _is_count(word) for word in arguments) or any(
            first.value in ("-v", None) and (not second.known or "[" in second.head)
            for first, second in pairwise(arguments)
        )
    return program in _EVALUATES


def _printf_may_assign(arguments: Sequence[ShellWord]) -> bool:
    """Both the option -v and the format %n set a variable."""
    ended = bool(arguments) and arguments[0].value == "--"
    if len(arguments) <= ended:
        return False
    form, *values = arguments[ended:]
    if not form.known:
        return form.splits or bool(values)
    return (form.may_be_option and not ended) or bool(_COUNTING_FORMAT.search(form.head))


def _variables_hazard(program: str, arguments: Sequence[ShellWord]) -> str | None:
    alone, valued = _NAMES_VARIABLES[program]
    rest = list(arguments)
    while rest and (option := rest[0].value or "").startswith("-"):
        letters = option[1:].lstrip(alone)
        takes_next = len(letters) == 1
        if (letters and letters[0] not in valued) or (takes_next and rest[1:] and rest[1].splits):
            return _evaluates(program)
        del rest[: 1 + takes_next]
    # If the variable is an array, `declare` expands a value in parentheses a second time.
    if program in _DECLARES - {"export"} and any(not w.known or "(" in w.head for w in rest):
        return _evaluates(program)
    return _name_hazard(program, rest)


def _name_hazard(program: str, words: Sequence[ShellWord]) -> str | None:
    for word in words:
        match = _NAME.match(word.head)
        if match is None or not (word.known or word.assigns):
            return _evaluates(program)
        if note := assignment_hazard(match[1]):
            return note
    return None
