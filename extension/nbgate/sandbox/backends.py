"""The gate's view of each sandbox backend. The backends themselves run in the launcher."""

import dataclasses
import importlib.util
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nbgate.core.errors import ErrorCode, GateError
from nbgate.sandbox import request
from nbgate.sandbox.base import Confinement, OnConnection
from nbgate.sandbox.launch import Launcher
from nbgate.sandbox.launcher.scratch import Scratch
from nbgate.sandbox.overlay_support import OverlayProbe
from nbgate.sandbox.process import Process
from nbgate.sandbox.writes import OnWrite

_SEES_METADATA = (
    "The program can learn if a file outside the sandbox exists, its size and its date."
)


@dataclass
class SandboxBackend:
    """Implements `Sandbox` by sending requests for the named backend to the launcher."""

    launcher: Launcher
    name: str
    lacks: tuple[str, ...] = ()
    confined: bool = True
    helper: str = ""
    """Where the launcher finds the program or package that this backend is built on."""
    max_abi: int | None = None
    pauses: bool = False
    """Whether it can pause writes. Staging needs the same seccomp traps, so it depends on this."""
    _trials: OverlayProbe = field(default_factory=OverlayProbe)

    def can_stage(self, folder: Path, layers: Path) -> bool:
        return self.pauses and self._trials.can_stage(self, folder, layers)

    def start(
        self,
        argv: Sequence[str],
        confinement: Confinement,
        *,
        pass_fds: Sequence[int] = (),
        on_connection: OnConnection | None = None,
        on_write: OnWrite | None = None,
    ) -> Process:
        request.check(argv, confinement)
        return self._start(argv, confinement, pass_fds, on_connection, on_write)

    @property
    def can_stand_by(self) -> bool:
        return self.name == "bubblewrap" and self.pauses

    def stand_by(
        self, confinement: Confinement, on_connection: OnConnection, on_write: OnWrite
    ) -> Process:
        return self._start((), confinement, (), on_connection, on_write)

    def _start(
        self,
        argv: Sequence[str],
        confinement: Confinement,
        pass_fds: Sequence[int],
        on_connection: OnConnection | None,
        on_write: OnWrite | None,
    ) -> Process:
        if (confinement.staged or confinement.paused) and not self.pauses:
            raise unavailable(f"The sandbox ({self.name}) can neither stage nor pause writes here.")
        try:
            with Scratch.made() as scratch:
                proxied = on_connection is not None
                asked = request.build(self.name, argv, confinement, scratch, proxied)
                asked = dataclasses.replace(asked, helper=self.helper, max_abi=self.max_abi)
                if not self.pauses:  # Tracing needs the same seccomp traps.
                    asked = dataclasses.replace(asked, traced=[])
                return self.launcher.start(asked, pass_fds, on_connection, on_write)
        except (GateError, OSError, EOFError) as error:
            cause = str(error).rstrip(".")
            raise unavailable(f"The sandbox ({self.name}) did not start: {cause}.") from error


def unavailable(message: str) -> GateError:
    return GateError(ErrorCode.SANDBOX_UNAVAILABLE, message)


def bubblewrap(launcher: Launcher) -> SandboxBackend:
    _require_linux("bubblewrap")
    program = shutil.which("bwrap")
    if program is None:
        raise unavailable("bubblewrap is not installed.")
    return SandboxBackend(launcher, "bubblewrap", helper=program, pauses=True)


def landlock(launcher: Launcher, max_abi: int | None = None) -> SandboxBackend:
    """The Landlock backend. `max_abi` disables newer features, to mimic an older kernel."""
    _require_linux("Landlock")
    lacks = (
        _SEES_METADATA,
        "What it makes directly in /tmp or /dev/shm is visible to your other programs as it runs.",
    )
    return SandboxBackend(launcher, "landlock", lacks, max_abi=max_abi, pauses=True)


def seatbelt(launcher: Launcher) -> SandboxBackend:
    if sys.platform != "darwin":
        raise unavailable("Seatbelt works only on macOS.")
    specs = [importlib.util.find_spec(name) for name in ("nono_py", "pydantic")]
    folders = [str(Path(spec.origin).parents[1]) for spec in specs if spec and spec.origin]
    if len(folders) < len(specs):
        raise unavailable("nono-py is not installed.")
    lacks = (
        "The macOS sandbox is experimental.",
        "Memory and the number of processes are not limited.",
        "A process that detaches itself can outlive the call, though it stays confined.",
        _SEES_METADATA,
    )
    return SandboxBackend(launcher, "seatbelt", lacks, helper=os.pathsep.join(folders))


def none(launcher: Launcher) -> SandboxBackend:
    lacks = ("This is not sandboxed: it can read, change and send anything that you can.",)
    return SandboxBackend(launcher, "none", lacks, confined=False)


def _require_linux(backend: str) -> None:
    from nbgate.sandbox.launcher import linux

    if not linux.is_supported():
        raise unavailable(f"{backend} works only on 64-bit Linux, on x86_64 or aarch64.")


BACKENDS: dict[str, Callable[[Launcher], SandboxBackend]] = {
    "bubblewrap": bubblewrap,
    "landlock": landlock,
    "seatbelt": seatbelt,
    "none": none,
}

REMEDIES = {
    "bubblewrap": (
        "bubblewrap needs Linux 5.12 or later and user namespaces. Install it with "
        "`sudo apt install bubblewrap`, `sudo dnf install bubblewrap` or "
        "`conda install -c conda-forge bubblewrap`. On Ubuntu 24.04 and later, allow namespaces "
        "with `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
    ),
    "landlock": (
        "Landlock needs Linux 5.13 or later, with `landlock` in the boot parameter `lsm=`, and "
        "`sysctl kernel.yama.ptrace_scope` at 0 or 1. In a container, it needs Docker 23 or later "
        "or a seccomp profile that allows the `landlock_*` calls."
    ),
    "seatbelt": "Seatbelt needs macOS and `pip install nono-py`.",
}
