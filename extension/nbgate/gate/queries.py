"""Answer a client's queries: everything that it can ask for besides a call."""

from typing import assert_never

from nbgate.core import protocol
from nbgate.gate import doctor, inquiry
from nbgate.gate.gate import Gate

_BY = "kernel"


def answer(gate: Gate, query: protocol.Query) -> object:
    services, governor = gate.services, gate.governor
    match query:
        case protocol.ListTools():
            return inquiry.tools(services, query.caller, connect=query.connect, wanted=query.wanted)
        case protocol.ListTroubles():
            return inquiry.troubles(services, query.caller)
        case protocol.ListPending():
            return gate.pending()
        case protocol.ListCalls():
            return gate.log(
                query.limit, services.policy(query.caller).root if query.caller else None
            )
        case protocol.Doctor():
            return doctor.examine(services, query.caller)
        case protocol.Explain():
            return inquiry.explain(services, query)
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
