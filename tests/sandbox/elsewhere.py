"""A script that prints the doctor's report, for tests that need a process of their own.

Its arguments are a backend and, optionally, `container` or `listener-taken`. With `writes`, it
reports on staging and pausing instead.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from nbgate.sandbox import Confinement, Sandboxes, WriteReply
from nbgate.sandbox.conformance.canaries import probe
from nbgate.sandbox.launcher.seccomp import bpf
from nbgate.sandbox.launcher.seccomp.baseline import BASELINE

_CALLS = """
true & echo ready; read <&3
cd $PWD; echo more >> d/file; mv d/sub d/moved
echo x > out/new; exec 4>> out/new; echo done; read <&3
"""


def try_writes(sandbox, root):
    """Two calls of one program, suspended after each."""
    folder = root / "w"
    for name in ("w/d/sub", "w/out", "layer-1", "layer-2", "layer-3"):
        (root / name).mkdir(parents=True)
    (folder / "d/file").touch()
    can_stage = sandbox.can_stage(folder, root / "layers")
    report = {"pauses": sandbox.pauses, "can_stage": can_stage}
    if not sandbox.pauses:
        return report
    layers = [{folder: root / f"layer-{n}"} if can_stage else {} for n in (1, 2, 3)]
    confinement = Confinement(
        folder, {}, writable=(folder,), staged=layers[0], paused=(folder / "out",)
    )
    reader, writer = os.pipe()
    argv = ["/bin/bash", "-c", _CALLS]
    with sandbox.start(
        argv, confinement, pass_fds=[reader], on_write=lambda _: WriteReply.GO
    ) as process:
        for layer in layers[1:]:
            os.read(process.stdout, 100)
            process.suspend(layer)
            report["held"] = [os.path.basename(path) for path in process.settled()]
            process.wake()
            os.write(writer, b"\n")
    report["staged"] = sorted(path.name for path in root.glob("layer-2/upper/d/*"))
    shutil.rmtree(root / "layer-2")
    kinds = ["staged", "paused"] if can_stage else ["paused"]
    return report | {"found": [probe(sandbox, writes=kind) for kind in kinds]}


if __name__ == "__main__":
    if "container" in sys.argv:
        # As Docker's default profile has it.
        refused = ["clone", "clone3", "unshare", "setns", "mount", "pidfd_getfd", "keyctl", "bpf"]
        bpf.install(bpf.assemble({name: BASELINE[name] for name in refused}))
    if "listener-taken" in sys.argv:
        bpf.install_with_listener(bpf.assemble({"acct": bpf.TRAP}))
    if "writes" in sys.argv:
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps(try_writes(Sandboxes().get(sys.argv[1]), Path(folder).resolve())))
        sys.exit()
    checks = Sandboxes().doctor(sys.argv[1])
    report = {check.name: [check.health, check.detail] for check in checks}
    print(json.dumps({"uid": os.getuid(), "report": report}))
