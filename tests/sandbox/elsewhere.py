"""A script that prints the doctor's report, for tests that need a process of their own.

Its arguments are a backend and, optionally, `container` or `listener-taken`.
"""

import json
import os
import sys

from nbgate.sandbox import Sandboxes
from nbgate.sandbox.launcher import seccomp
from nbgate.sandbox.launcher.syscalls import BASELINE

if __name__ == "__main__":
    if "container" in sys.argv:
        # As Docker's default profile has it.
        refused = ["clone", "clone3", "unshare", "setns", "mount", "pidfd_getfd", "keyctl", "bpf"]
        seccomp.install(seccomp.assemble({name: BASELINE[name] for name in refused}))
    if "listener-taken" in sys.argv:
        seccomp.install_with_listener(seccomp.assemble({"acct": seccomp.TRAP}))
    checks = Sandboxes().doctor(sys.argv[1])
    report = {check.name: [check.health, check.detail] for check in checks}
    print(json.dumps({"uid": os.getuid(), "report": report}))
