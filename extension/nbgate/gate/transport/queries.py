"""Answer a client's queries: everything that it can ask for besides a call."""

from typing import assert_never

from nbgate.core import protocol
from nbgate.core.chat import ChatQuery
from nbgate.gate.admin import doctor, explain
from nbgate.gate.admin.governance import GovernanceService
from nbgate.gate.admin.overrule import overrule
from nbgate.gate.admin.timeline import timeline
from nbgate.gate.gate import Gate
from nbgate.gate.pipeline.batches import open_batch
from nbgate.gate.transport import agent_queries

_BY = "kernel"


def answer(gate: Gate, query: protocol.Query) -> object:
    services = gate.services
    if isinstance(query, ChatQuery):
        return agent_queries.answer(services, query)
    match query:
        case protocol.ListTools():
            run = services.runs.get(query.run_id, query.caller.id) if query.run_id else None
            return explain.tools(
                services, query.caller, connect=query.connect, wanted=query.wanted, run=run
            )
        case (
            protocol.OpenRun()
            | protocol.CloseRun()
            | protocol.HasDraft()
            | protocol.OpenBatch()
            | protocol.Forget()
        ):
            return _about_run(gate, query)
        case protocol.ShowRun() | protocol.ExportRun() | protocol.Why():
            return _look_back(gate, query)
        case protocol.ListTroubles():
            return explain.troubles(services, query.caller)
        case protocol.ListPending() | protocol.FindInbox():
            return gate.pending() if isinstance(query, protocol.ListPending) else gate.inbox()
        case protocol.ListCalls():
            return gate.log(
                query.limit, services.policy(query.caller).root if query.caller else None
            )
        case protocol.Overrule():
            return overrule(services, gate.record(query.call_id), query.caller, _BY)
        case protocol.Doctor():
            return doctor.examine(services, query.caller)
        case protocol.Explain():
            return explain.explain(services, query)
        case protocol.UseMode() | protocol.ListGrants() | protocol.Trust():
            return _about_policy(gate.governor, query)
    assert_never(query)


def _about_run(
    gate: Gate,
    query: protocol.OpenRun
    | protocol.CloseRun
    | protocol.HasDraft
    | protocol.OpenBatch
    | protocol.Forget,
) -> object:
    match query:
        case protocol.OpenRun():
            return gate.open_run(query.caller, query.settings)
        case protocol.OpenBatch():
            return open_batch(gate.services, query)
        case protocol.CloseRun():
            gate.services.runs.close(query.run_id)
        case protocol.HasDraft():
            run_draft = gate.services.runs.open_draft(query.run_id)
            return run_draft is not None and run_draft.draft.has_news
        case protocol.Forget():
            gate.forget(query.call_id)
    return None


def _look_back(gate: Gate, query: protocol.ShowRun | protocol.ExportRun | protocol.Why) -> object:
    from nbgate.gate.admin.export import export

    gate.recover()
    if isinstance(query, protocol.Why):
        return gate.admin.lineage(query.caller, query.path)
    if isinstance(query, protocol.ShowRun):
        return timeline(gate.services, query)
    return export(gate.services, query)


def _about_policy(
    governor: GovernanceService, query: protocol.UseMode | protocol.ListGrants | protocol.Trust
) -> object:
    match query:
        case protocol.UseMode():
            if query.switch_to is None and not query.reset:
                return governor.mode(query.caller)
            return governor.switch_mode(query.caller, query.switch_to, _BY)
        case protocol.ListGrants():
            governor.revoke(query.caller, query.revoke, _BY)
            return governor.grants(query.caller)
        case protocol.Trust():
            if query.accept is None and not query.revoke:
                return governor.trust_report(query.caller)
            return governor.trust(query.caller, query.accept, _BY)
    assert_never(query)
