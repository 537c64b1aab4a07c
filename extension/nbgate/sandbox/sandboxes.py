"""Choose a sandbox backend by trying it out."""

import os
import sys
import tempfile
import threading
from pathlib import Path

from nbgate.core.check import Check, Health
from nbgate.core.errors import GateError
from nbgate.sandbox import conformance
from nbgate.sandbox.backends import BACKENDS, REMEDIES, SandboxBackend, unavailable
from nbgate.sandbox.base import Confinement, Sandbox
from nbgate.sandbox.launch import Launcher
from nbgate.sandbox.launcher.wire import ForbiddenPattern

_LAST_RESORT = 'To run with no sandbox, set `backend = "none"` under `[sandbox]` in nbgate.toml.'
_MAKES_NAMES = "The program can create a protected or denied path that does not exist yet."


class Sandboxes:
    """A gate's sandbox backends. Every program that they start dies when the gate does."""

    def __init__(self) -> None:
        self._launcher = Launcher()
        self._lock = threading.Lock()
        self._chosen: dict[str, Sandbox] = {}

    def get(self, backend: str) -> Sandbox:
        """Return a backend that passed a trial run.

        Failures are not cached, as they may be fixed.
        """
        with self._lock:
            if backend not in self._chosen:
                self._chosen[backend] = self._choose(backend)
            return self._chosen[backend]

    def doctor(self, backend: str) -> list[Check]:
        """Which backend is in use, and which guarantees it is seen to give on this machine."""
        try:
            sandbox = self.get(backend)
            if not sandbox.confined:
                return [Check(name="Sandbox", health=Health.WARNING, detail=sandbox.lacks[0])]
            found = conformance.examine(sandbox)
        except GateError as error:
            return [Check(name="Sandbox", health=Health.FAILED, detail=error.message)]
        detail = " ".join((f"{sandbox.name}.", *sandbox.lacks)) if sandbox.lacks else sandbox.name
        return [Check(name="Sandbox", health=Health.OK, detail=detail), *found]

    def close(self) -> None:
        """Kill whatever still runs."""
        self._launcher.close()

    def _choose(self, backend: str) -> Sandbox:
        causes = []
        for name in _candidates(backend):
            try:
                sandbox = BACKENDS[name](self._launcher)
                _try_out(sandbox)
                if name == "seatbelt":
                    conformance.require_confinement(sandbox)
            except GateError as error:
                causes += [error.message, REMEDIES.get(name, "")]
            else:
                return sandbox
        sentences = ["No sandbox works here, so nothing ran.", *causes, _LAST_RESORT]
        raise unavailable(" ".join(filter(None, sentences)))


def _candidates(backend: str) -> list[str]:
    if sys.platform == "win32":
        raise unavailable("nbgate cannot run programs on Windows. Run Jupyter under WSL 2.")
    if backend == "auto":
        return ["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]
    if backend not in BACKENDS:
        known = ", ".join(["auto", *BACKENDS])
        raise unavailable(f"There is no sandbox backend {backend!r}. Choose one of {known}.")
    return [backend]


def _try_out(sandbox: SandboxBackend) -> None:
    """Run a trial program, and find out whether this machine lets new names be forbidden."""
    argv = ["/bin/sh", "-c", '(: > barred) 2>/dev/null; : > "$TMPDIR/written"']
    with tempfile.TemporaryDirectory(prefix="nbgate-trial-") as name:
        folder = Path(name).resolve()
        pattern = ForbiddenPattern(str(folder), "barred", "this is a trial.")
        confinement = Confinement(cwd=folder, env={}, writable=(folder,), barred=(pattern,))
        with sandbox.start(argv, confinement) as process:
            if code := process.wait():
                said = os.read(process.stderr, 2000).decode(errors="replace").strip()
                raise unavailable(f"A trial under {sandbox.name} exited with {code}: {said}.")
        if sandbox.confined and (folder / "barred").exists():
            sandbox.lacks += (_MAKES_NAMES,)
            sandbox.pauses = False
