"""Read a run from the journal, and hand it to the exporter."""

from nbgate.core.protocol import ExportRun
from nbgate.core.timeline import Export
from nbgate.export.notebook import notebook_of
from nbgate.export.recorded_run import RecordedRun
from nbgate.gate.admin.timeline import find_run
from nbgate.gate.services import Services


def export(services: Services, query: ExportRun) -> Export:
    timelines, policy = services.journal.timelines, services.policy(query.caller)
    run_id, root = find_run(services, query) or "", str(policy.root)
    settings = services.journal.runs.settings(run_id)
    named = services.journal.runs.since_start(settings.name, root) if settings.name else []
    passes = [
        [record for record, _ in timelines.calls(each) if record.workspace == root]
        for each in (named if run_id in named else [run_id])
    ]
    start = min((record.created_at for records in passes for record in records), default=None)
    commands = timelines.commands(root, start) if start else []
    run = RecordedRun(settings, passes, commands, services.workspaces.change_store(policy))
    return notebook_of(run, policy, query.folder, with_reads=query.reads)
