"""Keeps a program under Landlock from signalling, limiting or slowing any process but its own."""

import errno
import os
from functools import partial

from .. import process_tree
from ..seccomp.bpf import ABSENT, ALLOW, REFUSE, TRAP, Rule, each, switch
from ..seccomp.traps import Handler, Trap, error

_SIGNALS = "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo".split()  # noqa: SIM905
_SETTINGS = """
    prlimit64 sched_setaffinity sched_setparam sched_setscheduler sched_setattr
    migrate_pages move_pages
""".split()  # noqa: SIM905
_PRIO_PROCESS, _IOPRIO_PROCESS = 0, 1

SETTINGS_OF_OTHERS = each(_SETTINGS, switch(0, {0: ALLOW}, TRAP))
"""Traps changes to another process's settings. Pid 0, the caller itself, is allowed."""


def rules(signals_are_scoped: bool) -> dict[str, Rule]:
    return {
        **each(_SIGNALS, ALLOW if signals_are_scoped else TRAP),
        "pidfd_send_signal": ALLOW if signals_are_scoped else ABSENT,
        **SETTINGS_OF_OTHERS,
        "setpriority": switch(0, {_PRIO_PROCESS: TRAP}, REFUSE),
        "ioprio_set": switch(0, {_IOPRIO_PROCESS: TRAP}, REFUSE),
    }


def handlers() -> dict[str, Handler]:
    first, second = partial(_only_own, 0), partial(_only_own, 1)
    by_first = dict.fromkeys(_SIGNALS + _SETTINGS, first)
    return {**by_first, "kill": _kill, "setpriority": second, "ioprio_set": second}


def _only_own(index: int, trap: Trap) -> None:
    pid = trap.integer(index)
    if pid and not process_tree.is_descendant(pid):
        raise error(errno.EPERM if os.path.exists(f"/proc/{pid}") else errno.ESRCH)
    trap.proceed()


def _kill(trap: Trap) -> None:
    """Allow signals only within the tree. A group cannot span sessions, so one member suffices."""
    pid = trap.integer(0)
    if pid >= 0:
        _only_own(0, trap)
    elif pid != -1 and any(
        process_tree.status(own)[2:3] == [b"%d" % -pid] for own in process_tree.descendants()
    ):
        trap.proceed()
    else:
        raise error(errno.ESRCH)
