"""The gate's part in `%%agent`: its model, and what a named run remembers of a conversation."""

from datetime import UTC, datetime

from pydantic import ValidationError

from nbgate.core import chat
from nbgate.core.arguments import field_problems
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.model import JsonObject
from nbgate.core.record import CallSummary
from nbgate.core.run import RunSettings
from nbgate.core.text import one_line
from nbgate.gate.registry.plugins import check_usable
from nbgate.gate.runs.history import RunHistory
from nbgate.gate.runs.run_state import ActiveRun
from nbgate.gate.secret_masking import Scrubber
from nbgate.gate.services import Services
from nbgate.journal.turns import KeptTurn, Turns
from nbgate.tools.builtins import traits_of


def answer(services: Services, query: chat.ChatQuery) -> object:
    if isinstance(query, chat.GetModel):
        return _model(services, query)
    if isinstance(query, chat.FindOverruled):
        return {name: said for name in query.call_ids if (said := _overruling(services, name))}
    run = services.runs.get(query.run_id, query.caller.id)
    match query:
        case chat.JoinRun():
            return _join(services, run, query)
        case chat.RecallTurn():
            return _recall_turn(services, run, query)
        case chat.KeepTurn():
            _keep_turn(services, run, query)
        case chat.RecallCorrections():
            return _recall_corrections(services, run, query)
        case chat.KeepCorrection():
            _keep_correction(services, run, query)
    return None


def _model(services: Services, query: chat.GetModel) -> JsonObject:
    policy = services.policy(query.caller)
    check_usable(services.plugins, policy)
    if file := policy.untrusted_model_file:
        # The file may name a local model so that its data stays on this machine.
        raise GateError(
            ErrorCode.POLICY_INVALID,
            f"{file} names a model, but is not trusted as it now reads, so no model was asked. "
            "Review it with `%tool trust` and accept it with `%tool trust --yes`, or remove its "
            "[model] table.",
        )
    try:
        return policy.model.resolved().model_dump(exclude_none=True)
    except GateError as error:
        why = error.message
    except ValidationError as error:
        why = field_problems(error)[0]
    raise GateError(ErrorCode.POLICY_INVALID, f"[model] cannot be used: {why}.")


def _overruling(services: Services, call_id: str) -> str:
    record = services.journal.calls.find(call_id, None)
    reviews = services.journal.reviews.of_call(record.key) if record else []
    if record is None or not any(review.overruled for review in reviews):
        return ""
    if any(review.spent for review in reviews):
        advice = "It has been made since, so check its effect and do not repeat it."
    else:
        advice = "It has not been made. If it is still wanted, make the same call again."
    return (
        f"The user overruled the rejection of your call: {one_line(record.summary, 200)}. {advice}"
    )


def _join(services: Services, run: ActiveRun, query: chat.JoinRun) -> RunSettings:
    before, store = run.settings, services.journal.runs
    run.settings = before.model_copy(update={"intent": query.intent})
    for run_id in query.after:
        if store.state(run_id).tainted:
            store.taint(run.run_id)
            for source in services.runs.get(run_id, run.holder).sources or ["an earlier cell"]:
                run.taint(source)
    if run.draft:
        services.drafts.go_on(run.draft, query.after)
    if run.history:
        _continue_history(run, run.history, query.after)
    return before


def _continue_history(run: ActiveRun, history: RunHistory, after: tuple[str, ...]) -> None:
    """Leave the run as if the earlier cells' calls had been made since it was entered."""
    done = sorted((x for x in _past_calls(history) if x.run_id in after), key=lambda x: x.seq)
    history.matched.update(past.slot for past in done)
    ahead = (x for slot, x in history.standing.items() if slot not in history.matched)
    oldest = min((past.seq for past in ahead if past.effects_started), default=None)
    steps = 0
    for past in done:
        while (turn := run.take_turn(past.request_digest)).occurrence < past.place.occurrence:
            continue
        steps = turn.step
        if past.place.effect is not None and traits_of(past.tool).keeps_variables:
            history.take_settings(history.record(past))
        if past.effects_started and oldest is not None and past.seq > oldest:
            history.changes[past.key] = history.record(past).summary
        elif past.place.outcome and not past.effects_started:
            record = history.record(past)
            history.saw(past.slot, record, past.place.outcome)
    if run.settings.max_calls is not None:
        run.settings = run.settings.model_copy(update={"max_calls": run.settings.max_calls + steps})


def _recall_turn(services: Services, run: ActiveRun, query: chat.RecallTurn) -> chat.Recalled:
    journal, name = services.journal, run.settings.name
    if over := journal.runs.state(run.run_id).stopped or run.over:
        return chat.Recalled(over=over)
    if name is None or run.history is None:
        return chat.Recalled()
    store, history = Turns(journal.database), run.history
    entries = journal.runs.since_start(name, str(services.policy(query.caller).root))
    alike = store.alike(query.key, set(entries))
    kept = next((each for each in alike if each.whole == query.key.whole), None)
    if kept is None and alike and _has_met_nothing_new(history, alike[0]):
        kept = alike[0]
    if kept is None:
        history.has_diverged = True
        return chat.Recalled()
    if kept.whole != query.key.whole:
        store.keep(run.run_id, query.key, kept.said_at, kept.turn)
    return chat.Recalled(turn=kept.turn, said_at=kept.said_at)


def _has_met_nothing_new(history: RunHistory, kept: KeptTurn) -> bool:
    """Reads may differ by what the run itself went on to write, as a listing of its files does."""
    last = max(
        (x for x in _past_calls(history) if x.run_id == kept.run_id),
        key=lambda x: x.seq,
        default=None,
    )
    if last is None or history.changes:
        return False
    return not any(history.new_data(last.model_copy(update={"seq": last.seq + 1})))


def _past_calls(history: RunHistory) -> list[CallSummary]:
    return [past for calls in history.slots.values() for past in calls]


def _keep_turn(services: Services, run: ActiveRun, query: chat.KeepTurn) -> None:
    """Store a model's turn for replay, unless it holds a secret: masking would change its calls."""
    has_no_secret = Scrubber.of(services.policy(query.caller)).clean(query.turn) == query.turn
    if run.settings.name is not None and has_no_secret:
        Turns(services.journal.database).keep(run.run_id, query.key, datetime.now(UTC), query.turn)


def _recall_corrections(
    services: Services, run: ActiveRun, query: chat.RecallCorrections
) -> list[JsonObject]:
    journal, workspace = services.journal, str(services.policy(query.caller).root)
    entries = journal.runs.since_start(run.settings.name, workspace) if run.settings.name else []
    kept = Turns(journal.database).alike(_corrections_key(query.request), set(entries))
    return [each.turn for each in reversed(kept)]


def _keep_correction(services: Services, run: ActiveRun, query: chat.KeepCorrection) -> None:
    key, turn = _corrections_key(query.request), query.correction.model_dump(mode="json")
    kept = chat.KeepTurn(caller=query.caller, run_id=query.run_id, key=key, turn=turn)
    _keep_turn(services, run, kept)


def _corrections_key(request: str) -> chat.TurnKey:
    """Corrections are the user's turns, and are stored with the model's under their request."""
    return chat.TurnKey(whole=request, outline=request)
