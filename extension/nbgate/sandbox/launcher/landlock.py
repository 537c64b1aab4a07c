"""The Landlock backend, for machines that allow no user namespaces.

Landlock lets the program read, but change nothing. seccomp traps every call that opens or changes
a file, and the keeper, which has given up any power that the program lacks, carries out those that
the layout allows.
"""

import errno
import os

from . import linux, network, seccomp, targets
from .attributes import Attributes
from .bars import Bars
from .home import layout_with_home
from .job import Job
from .names import Names
from .opening import Opener
from .resolve import Resolver
from .rights import LandlockRights
from .ruleset import SCOPES_SIGNALS, Ruleset, kernel_abi
from .seccomp import ABSENT, ALLOW, REFUSE, TRAP, Rule, each, if_any_bit, switch
from .syscalls import BASELINE, TERMINAL_INPUT
from .traps import Listener

# These change a file through a descriptor that was opened only to read it, or aim SIGIO.
_REFUSED_IOCTLS = {
    "FS_IOC_SETFLAGS": 0x40086602,
    "FS_IOC_SETVERSION": 0x40087602,
    "EXT4_IOC_SETVERSION": 0x40086604,
    "FS_IOC_FSSETXATTR": 0x401C5820,
    "FS_IOC_ENABLE_VERITY": 0x40806685,
    "FS_IOC_SET_ENCRYPTION_POLICY": 0x800C6613,
    "FIOSETOWN": 0x8901,
    "SIOCSPGRP": 0x8902,
}
_BTRFS_IOCTLS = 0x9400
_F_SETOWN, _F_SETOWN_EX = 8, 15

_RULES: dict[str, Rule] = {
    **each("shmget shmat shmctl semget semop semctl semtimedop", REFUSE),
    **each("msgget msgsnd msgrcv msgctl mq_open mq_unlink", REFUSE),
    "openat2": ABSENT,
    "open": if_any_bit(1, os.O_PATH, ALLOW, TRAP),
    "openat": if_any_bit(2, os.O_PATH, ALLOW, TRAP),
    "fcntl": switch(1, {_F_SETOWN: REFUSE, _F_SETOWN_EX: REFUSE}, ALLOW),
    "ioctl": switch(
        1,
        TERMINAL_INPUT | dict.fromkeys(_REFUSED_IOCTLS.values(), REFUSE),
        # Btrfs makes and removes subvolumes by `ioctl`. A refused clone becomes a plain copy.
        switch(1, {_BTRFS_IOCTLS: seccomp.fail(errno.EOPNOTSUPP)}, ALLOW, mask=0xFF00),
    ),
}


def start(job: Job) -> None:
    linux.drop_capabilities()
    request = job.request
    abi = min(kernel_abi(), request.max_abi or SCOPES_SIGNALS)
    layout = layout_with_home(job)
    ruleset, resolver, bars = Ruleset(job, layout, abi), Resolver(layout), Bars(job, layout)
    rights = LandlockRights(layout, bars)
    job.cleanup.callback(rights.remove_made)
    handlers = {
        **Opener(resolver, rights, bars, ruleset.grants).handlers(),
        **Names(resolver, rights, bars, job.scratch.path).handlers(),
        **Attributes(resolver, rights).handlers(),
        **network.Network(job).handlers(),
        **targets.handlers(),
    }
    rules = BASELINE | each(handlers, TRAP) | _RULES
    rules |= network.rules(request.proxied) | targets.rules(abi >= SCOPES_SIGNALS)
    program = seccomp.assemble(rules)

    def confine() -> list[int]:
        ruleset.enforce()
        return [seccomp.install_with_listener(program)]

    (listener,) = job.spawn(request.argv, job.env, request.cwd, confine)
    job.readers[listener] = Listener(listener, handlers).answer_next
