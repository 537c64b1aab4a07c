"""The Landlock backend, for machines that allow no user namespaces.

Landlock lets the program read, but change nothing. seccomp traps every call that opens or changes
a file, and the keeper, which has given up any power that the program lacks, carries out those that
the layout allows.
"""

import contextlib
import os
from collections.abc import Callable
from functools import partial

from . import holding, linux, network, reserved, seccomp, targets, views
from .attributes import Attributes
from .bars import Bars
from .binding import Mount, carry
from .home import layout_with_home
from .job import Job
from .layout import Layout
from .names import Names
from .namespaces import Namespaces
from .opening import Opener
from .pauses import Pauses
from .resolve import Resolver
from .rights import LandlockRights
from .ruleset import SCOPES_SIGNALS, Ruleset, kernel_abi
from .seccomp import ABSENT, ALLOW, REFUSE, TRAP, Rule, each, if_any_bit, switch
from .staged import Staged, trapping_locks
from .standins import StandIns
from .syscalls import BASELINE, FILE_IOCTLS, TERMINAL_INPUT
from .traps import Listener, Trap

_FIOSETOWN, _SIOCSPGRP = 0x8901, 0x8902
_F_SETOWN, _F_SETOWN_EX = 8, 15

_RULES: dict[str, Rule] = {
    **each("shmget shmat shmctl semget semop semctl semtimedop", REFUSE),
    **each("msgget msgsnd msgrcv msgctl mq_open mq_unlink", REFUSE),
    "openat2": ABSENT,
    "open": if_any_bit(1, os.O_PATH, ALLOW, TRAP),
    "openat": if_any_bit(2, os.O_PATH, ALLOW, TRAP),
    "ioctl": switch(1, TERMINAL_INPUT | {_FIOSETOWN: REFUSE, _SIOCSPGRP: REFUSE}, FILE_IOCTLS),
}


def start(job: Job) -> None:
    request = job.request
    abi = min(kernel_abi(), request.max_abi or SCOPES_SIGNALS)
    layout = layout_with_home(job)
    resolver = Resolver(layout)
    if request.staged:
        _stage(job, layout, resolver)
    else:
        linux.drop_capabilities()
    ruleset, bars = Ruleset(job, layout, abi), Bars(job, layout)
    rights, pauses = LandlockRights(layout, bars, job.views), Pauses(layout, job.questions)
    job.cleanup.callback(rights.remove_made)
    staged = Staged(job, resolver, rights)
    handlers = {
        **Opener(resolver, rights, bars, pauses, staged, ruleset.grants).handlers(),
        **Names(resolver, rights, bars, pauses, staged, job).handlers(),
        **Attributes(resolver, rights, pauses, staged).handlers(),
        **network.Network(job).handlers(),
        **targets.handlers(),
    }
    rules = BASELINE | each(handlers, TRAP) | _RULES
    rules |= network.rules(request.proxied) | targets.rules(abi >= SCOPES_SIGNALS)
    if request.paused:
        job.still_writable = partial(holding.still_writable, layout)
        handlers |= StandIns(job, resolver, rights, pauses, contextlib.nullcontext).handlers()
        rules |= reserved.RULES
    if request.staged:
        otherwise = handlers.get("fcntl", Trap.proceed)
        handlers["fcntl"] = staged.lock_handler(contextlib.nullcontext, otherwise)
        rules["fcntl"] = trapping_locks(rules.get("fcntl", ALLOW))
    rules["fcntl"] = switch(1, {_F_SETOWN: REFUSE, _F_SETOWN_EX: REFUSE}, rules.get("fcntl", ALLOW))
    program = seccomp.assemble(rules)

    def confine() -> list[int]:
        linux.drop_capabilities()
        ruleset.enforce()
        return [seccomp.install_with_listener(program)]

    (listener,) = job.spawn(request.argv, job.env, request.cwd, confine)
    job.readers[listener] = Listener(listener, handlers, job.questions.admit).answer_next


def _stage(job: Job, layout: Layout, resolver: Resolver) -> None:
    """The keeper shares the program's mounts, and takes up its power only to change them."""
    namespaces = Namespaces.made()
    linux.forbid_new_privileges()
    linux.set_power_aside()
    with linux.with_power(), namespaces.outside():
        shown = views.Views(job, layout, namespaces, resolver, partial(views.unmasked, layout))
        carry([Mount(job.scratch.base, folder) for folder in layout.staged], namespaces)
        shown.show(job.request.staged)
        shown.refresh()

    def outside(work: Callable[..., None], *arguments: object) -> None:
        with linux.with_power(), namespaces.outside():
            work(*arguments)

    def tidy() -> None:
        with linux.with_power():
            namespaces.leave()

    job.swap, job.refresh = partial(outside, shown.show), partial(outside, shown.refresh)
    job.cleanup.callback(tidy)
