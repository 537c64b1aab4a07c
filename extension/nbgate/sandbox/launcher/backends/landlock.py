"""The Landlock backend, for machines that allow no user namespaces.

Landlock lets the program read, but change nothing. seccomp traps every syscall that opens or
changes a file. The keeper, which has dropped any capability that the program lacks, performs those
that the layout allows.
"""

import contextlib
import os
from collections.abc import Callable
from functools import partial

from .. import linux
from ..filesystem import views
from ..filesystem.bind_mounts import Mount, carry
from ..filesystem.forbidden_names import ForbiddenNames
from ..filesystem.home import layout_with_home
from ..filesystem.layout import Layout
from ..filesystem.namespaces import Namespaces
from ..filesystem.resolve import Resolver
from ..filesystem.rights import LandlockRights
from ..job import SandboxJob
from ..pause import reserved_fds, writable_files
from ..pause.placeholder_fds import PlaceholderFds
from ..pause.write_approval import WriteApproval
from ..seccomp import bpf
from ..seccomp.baseline import BASELINE, FILE_IOCTLS, TERMINAL_INPUT
from ..seccomp.bpf import ABSENT, ALLOW, REFUSE, TRAP, Rule, each, if_any_bit, switch
from ..seccomp.traps import Handler, Listener, Trap
from ..staging.write_log import StagedWriteLog, trapping_locks
from ..syscalls import network_calls, process_calls, read_tracer
from ..syscalls.attribute_calls import AttributeCalls
from ..syscalls.name_calls import NameCalls
from ..syscalls.open_calls import Opener
from .landlock_ruleset import SCOPES_SIGNALS, Ruleset, kernel_abi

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


def start(job: SandboxJob) -> None:
    request = job.request
    abi = min(kernel_abi(), request.max_abi or SCOPES_SIGNALS)
    layout = layout_with_home(job)
    resolver = Resolver(layout)
    if request.staged:
        _stage(job, layout, resolver)
    else:
        linux.drop_capabilities()
    ruleset, forbidden = Ruleset(job, layout, abi), ForbiddenNames(job, layout)
    rights, pauses = (
        LandlockRights(layout, forbidden, job.views),
        WriteApproval(layout, job),
    )
    job.cleanup.callback(rights.remove_made)
    staged = StagedWriteLog(job, resolver, rights)
    handlers = {
        **Opener(resolver, rights, forbidden, pauses, staged, ruleset.grants).handlers(),
        **NameCalls(resolver, rights, forbidden, pauses, staged, job).handlers(),
        **AttributeCalls(resolver, rights, pauses, staged).handlers(),
        **network_calls.Network(job).handlers(),
        **process_calls.handlers(),
    }
    rules = BASELINE | each(handlers, TRAP) | (read_tracer.RULES if job.reads else {}) | _RULES
    rules |= network_calls.rules(request.proxied) | process_calls.rules(abi >= SCOPES_SIGNALS)
    if request.paused:
        job.still_writable = partial(writable_files.still_writable, layout)
    if request.has_stand_ins:
        stand_ins = PlaceholderFds(job, resolver, rights, pauses, staged, contextlib.nullcontext)
        handlers |= stand_ins.handlers()
        rules |= reserved_fds.RULES
    if request.staged:
        otherwise = handlers.get("fcntl", Trap.proceed)
        handlers["fcntl"] = staged.lock_handler(contextlib.nullcontext, otherwise)
        rules["fcntl"] = trapping_locks(rules.get("fcntl", ALLOW))
    rules["fcntl"] = switch(1, {_F_SETOWN: REFUSE, _F_SETOWN_EX: REFUSE}, rules.get("fcntl", ALLOW))
    program = bpf.assemble(rules)

    def confine() -> list[int]:
        linux.drop_capabilities()
        ruleset.enforce()
        return [bpf.install_with_listener(program)]

    (listener,) = job.spawn(request.argv, job.env, request.cwd, confine)
    admit: Handler = job.questions.admit
    if job.reads:
        reads = read_tracer.ReadTracer(request, job.reads, resolver, contextlib.nullcontext)
        admit = reads.before(admit)
    job.readers[listener] = Listener(listener, handlers | read_tracer.HANDLERS, admit).answer_next


def _stage(job: SandboxJob, layout: Layout, resolver: Resolver) -> None:
    """Set up overlays. The keeper shares the program's mounts, using capabilities only to mount."""
    namespaces = Namespaces.made()
    linux.forbid_new_privileges()
    linux.set_power_aside()
    with linux.with_power(), namespaces.outside():
        shown = views.OverlayMounts(
            job, layout, namespaces, resolver, partial(views.unmasked, layout)
        )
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
