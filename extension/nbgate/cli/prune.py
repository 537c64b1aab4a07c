"""`jupyter nbgate prune`."""

from argparse import Namespace
from contextlib import suppress

from nbgate.client.reports import TableReport
from nbgate.core.errors import ErrorCode, GateError
from nbgate.gate.gate import Gate
from nbgate.gate.retention.pruner import DAY
from nbgate.gate.retention.report import Pruned
from nbgate.tools.formatting import counted, size_of

_WHY = {
    "unsettled": "unfinished or unknown",
    "on_offer": "an undo or an unapplied change set is still on offer (see --unapplied)",
    "named_run": "a named run replays from them (see --named-runs)",
}


def run(gate: Gate, options: Namespace) -> Pruned:
    if options.older_than is None and not gate.retention.days:
        message = "c.NbGate.retention_days is 0, which keeps everything. Give --older-than."
        raise GateError(ErrorCode.INVALID_ARGUMENTS, message)
    days = gate.retention.days if options.older_than is None else options.older_than
    if not options.dry_run:
        with suppress(GateError):  # Pruning must work on a full disk too.
            gate.recover()
    return gate.admin.prune(
        days * DAY,
        dry_run=options.dry_run,
        named_runs=options.named_runs,
        unapplied=options.unapplied,
    )


def report(pruned: Pruned) -> TableReport:
    age = f"{pruned.older_than_days:g} day{'s' if pruned.older_than_days != 1 else ''}"
    title = f"A dry run on what is older than {age}. Nothing was removed." if pruned.dry_run else ""
    rows = [(kind.replace("_", " "), f"{count:,}") for kind, count in pruned.removed.items()]
    size = size_of(pruned.freed_bytes)
    notes = [f"Files of {size} would go." if pruned.dry_run else f"That freed {size}."]
    notes += [f"Kept {counted(n, 'old call')}: {_WHY[why]}." for why, n in pruned.kept.items()]
    columns = ("what", "would go" if pruned.dry_run else "removed")
    return TableReport(title or f"Pruned what is older than {age}.", columns, rows, tuple(notes))
