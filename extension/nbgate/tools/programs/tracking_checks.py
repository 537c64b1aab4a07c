"""For `doctor`: how a program's changes to each folder of the workspace are caught, and why."""

from collections.abc import Iterator
from pathlib import Path

from nbgate.changes.capture.layers import Layers
from nbgate.core.check import Check, Health
from nbgate.core.errors import GateError
from nbgate.policy import Policy
from nbgate.sandbox import Sandbox, Sandboxes
from nbgate.sandbox.overlay_support import obstacle

_NO_OVERLAY = "no overlay can be mounted here, which takes user namespaces and Linux 5.11"


def checks(policy: Policy, sandboxes: Sandboxes, layers: Layers) -> Iterator[Check]:
    try:
        sandbox = sandboxes.get(policy.sandbox.backend)
    except GateError:
        return  # The sandbox's own check says why.
    if not sandbox.pauses:
        how = "run read-only, and then ask" if sandbox.confined else "ask before they run"
        detail = f"not tracked: under {sandbox.name} here, programs {how}, and there is no undo"
        yield Check(name="changes", health=Health.WARNING, detail=detail)
        return
    for folder in policy.folders:
        try:
            why = _why_paused(policy, sandbox, Path(folder), layers.folder)
        except (OSError, GateError) as error:
            yield Check(name="changes", health=Health.WARNING, detail=f"{folder}: {error}")
            continue
        way = f"paused at each write, because {why}" if why else "staged on a copy-on-write view"
        yield Check(name="changes", health=Health.OK, detail=f"{folder}: {way}")


def _why_paused(policy: Policy, sandbox: Sandbox, folder: Path, layers: Path) -> str | None:
    if policy.changes.method == "pause":
        return 'policy sets `changes.method = "pause"`'
    return None if sandbox.can_stage(folder, layers) else obstacle(folder, layers) or _NO_OVERLAY
