"""The backends as the gate sees them. The work of each is done in the launcher."""

import dataclasses
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nbgate.core.errors import ErrorCode, GateError
from nbgate.sandbox import request
from nbgate.sandbox.base import Confinement, OnConnection
from nbgate.sandbox.launch import Launcher
from nbgate.sandbox.launcher.scratch import Scratch
from nbgate.sandbox.process import Process


@dataclass
class Backend:
    launcher: Launcher
    name: str
    lacks: tuple[str, ...] = ()
    confined: bool = True
    helper: str = ""
    """Where the launcher finds the program or package that this backend is built on."""

    def start(
        self,
        argv: Sequence[str],
        confinement: Confinement,
        *,
        pass_fds: Sequence[int] = (),
        on_connection: OnConnection | None = None,
    ) -> Process:
        request.check(argv, confinement)
        try:
            with Scratch.made() as scratch:
                proxied = on_connection is not None
                asked = request.build(self.name, argv, confinement, scratch, proxied)
                asked = dataclasses.replace(asked, helper=self.helper)
                return self.launcher.start(asked, pass_fds, on_connection)
        except (GateError, OSError, EOFError) as error:
            cause = str(error).rstrip(".")
            raise unavailable(f"The sandbox ({self.name}) did not start: {cause}.") from error


def unavailable(message: str) -> GateError:
    return GateError(ErrorCode.SANDBOX_UNAVAILABLE, message)


def bubblewrap(launcher: Launcher) -> Backend:
    _require("linux", "bubblewrap", "Linux")
    program = shutil.which("bwrap")
    if program is None:
        raise unavailable("bubblewrap is not installed.")
    return Backend(launcher, "bubblewrap", helper=program)


def none(launcher: Launcher) -> Backend:
    lacks = ("This is not sandboxed: it can read, change and send anything that you can.",)
    return Backend(launcher, "none", lacks, confined=False)


def _require(platform: str, backend: str, system: str) -> None:
    if sys.platform != platform:
        raise unavailable(f"{backend} works only on {system}.")


BACKENDS: dict[str, Callable[[Launcher], Backend]] = {
    "bubblewrap": bubblewrap,
    "none": none,
}

REMEDIES = {
    "bubblewrap": (
        "bubblewrap needs Linux 5.12 or later and user namespaces. Install it with "
        "`sudo apt install bubblewrap`, `sudo dnf install bubblewrap` or "
        "`conda install -c conda-forge bubblewrap`. On Ubuntu 24.04 and later, allow namespaces "
        "with `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
    ),
}
