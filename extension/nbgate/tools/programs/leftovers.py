"""Tell the model and the user about background processes that were killed at a command's end."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from nbgate.sandbox import Leftover

BASH_OPTIONS = ("--noprofile", "--norc", "-c", "--")
"""How `shell` starts bash. A subshell has the same arguments, which say nothing about it."""

_MAX_NAMED = 5


def for_model(killed: Sequence[Leftover]) -> str:
    return (
        f"{_what_happened(killed)} Nothing keeps running after a call. To let a job finish, run it "
        "in the foreground or end the command with `wait`, and give a `timeout` that is long "
        "enough. Start a server in the same call that uses it."
    )


def for_user(killed: Sequence[Leftover]) -> str:
    return f"{_what_happened(killed)} Files that were still being written may be incomplete."


def _what_happened(killed: Sequence[Leftover]) -> str:
    counts = list(Counter(map(_name, killed)).items())
    names = [f"{name} ({count:,} times)" if count > 1 else name for name, count in counts]
    listed = ", ".join(names[:_MAX_NAMED])
    if unnamed := sum(count for _, count in counts[_MAX_NAMED:]):
        listed += f" and {unnamed:,} more"
    if len(killed) == 1:
        return f"A background process was killed when the command ended: {listed}."
    return f"{len(killed):,} background processes were killed when the command ended: {listed}."


def _name(process: Leftover) -> str:
    if tuple(process.argv[1 : 1 + len(BASH_OPTIONS)]) == BASH_OPTIONS:
        return "a subshell"
    # A process chooses its own arguments, so none with a line end or a control code is shown.
    shown = list(takewhile(str.isprintable, process.argv))
    if not any(shown):
        return f"`{''.join(filter(str.isprintable, process.name))}`"
    if process.is_cut or shown != process.argv:
        shown.append("…")
    return f"`{' '.join(shown)}`"
