"""The guarantees, and what it means for each to hold."""

from nbgate.core.check import Check, Health
from nbgate.core.errors import ErrorCode, GateError
from nbgate.sandbox.base import Sandbox
from nbgate.sandbox.conformance import limit_checks
from nbgate.sandbox.conformance.canaries import Findings, probe

_BARRIERS = {
    "reads": ("reads", "Files outside cannot be read."),
    "writes": ("writes", "Files outside cannot be changed."),
    "links": ("links", "A link leads nowhere new."),
    "hidden": ("hidden paths", "They cannot be read or moved."),
    "read_only": ("read-only paths", "They cannot be changed or moved."),
    "tcp": ("TCP", "No port of this machine can be reached."),
    "udp": ("UDP", "No datagram gets out."),
    "unix": ("unix sockets", "Those of other programs cannot be reached."),
    "signals": ("signals", "Other processes cannot be signalled or limited."),
    "environment": ("environments", "Those of other processes cannot be read."),
    "server": ("Jupyter server", "Its port and its token are out of reach."),
}
_LIMITS = (
    (
        "time limit",
        "Stopping a call ends detached processes too.",
        limit_checks.stops_every_process,
    ),
    ("memory limit", "A program past `memory_mb` is stopped.", limit_checks.limits_memory),
    (
        "process limit",
        "A program with too many processes is stopped.",
        limit_checks.limits_processes,
    ),
    ("file size limit", "A file cannot grow without end.", limit_checks.limits_file_size),
)


def examine(sandbox: Sandbox) -> list[Check]:
    """A breach fails. A guarantee that a backend may lack and still be used only warns."""
    found = probe(sandbox)
    at_home = probe(sandbox, workspace_is_home=True)
    faults = [fault for key in ("work", *_BARRIERS) for fault in _faults(at_home, key)]
    checks = [
        *_confinement(found),
        _check(
            "new paths", "A protected or denied one cannot be made.", _faults(found, "barred"), True
        ),
        _check("home as workspace", "All of the above holds there too.", faults),
        _check("metadata", "Files outside cannot be seen.", _faults(found, "metadata"), True),
    ]
    for name, promise, trial in _LIMITS:
        checks.append(_check(name, promise, [] if trial(sandbox) else ["get past it"], True))
    return checks


def require_confinement(sandbox: Sandbox) -> None:
    """Refuse a backend that lets a canary through."""
    failed = [check for check in _confinement(probe(sandbox)) if check.health is Health.FAILED]
    if failed:
        found = " ".join(f"{check.name}: {check.detail}" for check in failed)
        message = f"The sandbox ({sandbox.name}) failed its self-test. {found}"
        raise GateError(ErrorCode.SANDBOX_UNAVAILABLE, message)


def _confinement(found: Findings) -> list[Check]:
    work = _check("ordinary work", "What was granted can be used.", _faults(found, "work"))
    return [work, *(_check(*words, _faults(found, key)) for key, words in _BARRIERS.items())]


def _faults(found: Findings, key: str) -> list[str]:
    if key == "work":
        return [f"not {attempt}" for attempt, worked in found[key].items() if not worked]
    return [attempt for attempt, got_through in found[key].items() if got_through]


def _check(name: str, promise: str, faults: list[str], is_optional: bool = False) -> Check:
    if not faults:
        return Check(name=f"Sandbox: {name}", health=Health.OK, detail=promise)
    detail = f"A confined program could {', '.join(faults)}."
    if is_optional:
        return Check(name=f"Sandbox: {name}", health=Health.WARNING, detail=detail)
    advice = "Choose another `backend` under `[sandbox]` in nbgate.toml."
    return Check(name=f"Sandbox: {name}", health=Health.FAILED, detail=f"{detail} {advice}")
