"""The first stage: load the policy, and take in a call's arguments."""

from nbgate.core.arguments import parse_arguments
from nbgate.core.enums import Decider, Mode
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.events import Notice
from nbgate.core.model import JsonObject
from nbgate.core.protocol import Invoke
from nbgate.gate.call import outcomes
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.event_stream import EventStream
from nbgate.gate.call.outcomes import CallOutcome
from nbgate.gate.registry.plugins import Plugins
from nbgate.journal.runs import RunStore
from nbgate.policy import Policy

_SWITCH = "%tool mode"


def load_policy(state: CallState, events: EventStream) -> Policy:
    """Load the call's current policy, and show the caller its problems and notices."""
    policy = state.policy()
    state.use_policy(policy)
    notices = [*policy.problems, *policy.notices]
    if policy.mode_source == _SWITCH and policy.mode.rank > Mode.ASK.rank:
        notices.append(f"The mode is {policy.mode} here, until `{_SWITCH} --reset`.")
    for text in notices:
        events.put(Notice(text=text, severe=text in policy.problems))
    return policy


def arguments_of(request: Invoke) -> JsonObject:
    if request.unreadable and not request.withdrawn:
        raise GateError(ErrorCode.INVALID_ARGUMENTS, request.unreadable)
    return parse_arguments(request.arguments)


def take_arguments(state: CallState, arguments: JsonObject, plugins: Plugins) -> None:
    """Record the arguments, then what the plugins normalize them to."""
    state.set_arguments(arguments)
    state.set_arguments(plugins.normalize(state.call, state.log_exception))


def check_run(state: CallState, runs: RunStore) -> CallOutcome | None:
    """Refuse the call if the user has stopped its run. Also copies the run's taint to the call."""
    run = runs.state(state.record.run_id)
    state.set_tainted(run.tainted)
    if run.stopped:
        return outcomes.cancelled(f"{run.stopped} Make no more calls in it.", Decider.USER)
    return None
