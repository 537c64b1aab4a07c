"""The agent loop: ask the model, run its calls as a batch, and repeat until it answers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Protocol

from nbgate import llm
from nbgate.agents import catalog
from nbgate.agents.chat import prompt
from nbgate.agents.chat.asking import Asker
from nbgate.agents.chat.conversation import Conversation
from nbgate.agents.chat.variables import Variables
from nbgate.agents.providers import CHAT
from nbgate.client.batch import Batch, parse_calls
from nbgate.client.link import link
from nbgate.client.presenter import Surface
from nbgate.core.arguments import parse_arguments
from nbgate.core.chat import KeepTurn, Recalled, RecallTurn
from nbgate.core.enums import Decider
from nbgate.core.errors import GateError
from nbgate.core.fence import unfenced
from nbgate.core.lifecycle import Status
from nbgate.core.result import Result
from nbgate.core.run import FINISH, MAX_BATCH
from nbgate.core.stop_reasons import nothing_ran

AGENT = "notebook"
"""The agent name that policy rules see."""

_MAX_REMINDERS = 2
_TOO_MANY = f"A turn takes {MAX_BATCH:,} calls at most, so this one did not run."
_NOT_RUN = "Nothing ran."
_BASIS = "basis"
"""The field of a journaled turn that holds the notebook facts that it may depend on."""
_FETCH = llm.ToolCall(id="", name="python", arguments='{"code": "# Get the variables for --out"}')


class Stopped(Exception):
    """The loop ended before the request was done. The message is for the user."""

    def __init__(self, message: str, values: dict[str, Any] | None = None) -> None:
        """`values` are the `--out` variables that the notebook still gets."""
        super().__init__(message)
        self.values = values or {}


class LoopView(Protocol):
    """Shows a request's progress."""

    surface: Surface

    def progress(self, progress: llm.Progress) -> None: ...

    def said(self, turn: llm.Turn, said_at: datetime | None) -> None:
        """Show a finished turn. `said_at` is set if it was replayed from the journal."""

    def calling(self, calls: Sequence[llm.ToolCall]) -> None: ...

    def called(self, results: Sequence[Result]) -> None: ...

    def say(self, text: str) -> None: ...

    def note(self, text: str) -> None: ...


@dataclass
class Loop:
    """Runs one `%%agent` request to its end."""

    endpoint: llm.Endpoint
    conversation: Conversation
    variables: Variables
    view: LoopView
    run_id: str
    is_named: bool
    has_draft: bool = False

    def run(self) -> dict[str, Any]:
        """Returns the values for the notebook. Raises `Stopped` or `ModelError`."""
        offers = catalog.all_offers()
        for trouble in catalog.troubles():
            self.view.note(trouble)
        spent, reminders = "", 0
        while True:
            turn = self._next_turn(offers)
            results, is_finished = self._answer(turn)
            if spent:
                raise Stopped(spent)
            spent = next(filter(None, (r.details.spent_budget for r in results)), "")
            cancelled = next((r for r in results if r.status is Status.CANCELLED), None)
            if cancelled and not spent:
                raise Stopped(unfenced(cancelled.text).rpartition("\n")[2])
            # A shorter turn can get past a token limit, but not past a filter or a full context.
            may_go_on = not turn.is_cut_off or turn.finish_reason == "length"
            if turn.tool_calls and may_go_on and not is_finished:
                continue
            if spent:
                raise Stopped(spent)
            if turn.is_cut_off:
                raise Stopped(_cut_off(turn))
            if self.variables.are_from_earlier_cells:
                self._run([_FETCH])
                self.view.called([])
            values, problems = self.variables.outputs()
            if not problems:
                return values
            if (reminders := reminders + 1) > _MAX_REMINDERS:
                raise Stopped(f"The agent left no result: {'; '.join(problems.values())}.", values)
            self.conversation.add({"role": "user", "content": prompt.reminder(problems)})

    def _next_turn(self, offers: Sequence[catalog.OfferedTool]) -> llm.Turn:
        names = [offer.name for offer in offers]
        system = {"role": "system", "content": prompt.system(names, self.has_draft)}
        tools, endpoint = [CHAT.schema(offer) for offer in offers], self.endpoint
        added = (offer for offer in offers if not offer.is_builtin)
        user_tools = [CHAT.schema(replace(offer, schema=offer.declared_schema)) for offer in added]
        key = self.conversation.key(
            (endpoint.model, endpoint.extra_params, user_tools), (system, tools)
        )
        about: Any = {"caller": self.view.surface.caller(), "run_id": self.run_id, "key": key}
        recalled = link().query(RecallTurn(**about), Recalled)
        if recalled.over:
            raise Stopped(recalled.over)
        context, stored = self.conversation.context, dict(recalled.turn or {})
        said_at = recalled.said_at if context.agrees_with(stored.pop(_BASIS, {})) else None
        if said_at is not None:
            turn = llm.Turn.model_validate(stored)
        else:
            asker = Asker(endpoint, self.conversation, self.view.progress, self.view.note)
            turn = self._masked(asker.ask(system, tools))
            # An empty or truncated turn is not journaled, so that the next run asks again.
            is_whole = (turn.tool_calls or turn.text) and not turn.is_cut_off
            if self.is_named and is_whole:
                request = self.conversation.messages[self.conversation.request_index]["content"]
                basis = context.basis(f"{request} {turn.text} {turn.tool_calls}")
                stored = turn.model_dump(mode="json") | {_BASIS: basis}
                link().query(KeepTurn(**about, turn=stored), type(None))
        self.view.said(turn, said_at)
        return turn

    def _masked(self, turn: llm.Turn) -> llm.Turn:
        text = turn.model_dump_json()
        clean = self.endpoint.masked(text)
        return turn if clean == text else llm.Turn.model_validate_json(clean)

    def _answer(self, turn: llm.Turn) -> tuple[list[Result], bool]:
        """Run the turn's calls. Returns their results, and whether the model has finished.

        Every call gets a reply message, even on an interrupt, so that the conversation can go on.
        """
        whole = () if turn.is_cut_off else turn.tool_calls[:MAX_BATCH]
        # `finish` ends the request and not the run, which later cells may share.
        finish = next((call for call in whole if call.name == FINISH), None)
        calls = whole[: whole.index(finish)] if finish else whole
        why = nothing_ran(turn.finish_reason) if turn.is_cut_off else _TOO_MANY
        texts = {call.id: why for call in turn.tool_calls[len(whole) :]}
        results: list[Result] = []
        try:
            results = self._run(calls)
        except KeyboardInterrupt as interrupt:
            results = getattr(interrupt, "results", [])
            raise
        finally:
            self.view.called(results)
            by_id = {call.id: result for call, result in zip(calls, results, strict=False)}
            self._record(turn, by_id, texts | ({finish.id: "Finished."} if finish else {}))
        # Ignore `finish` after a failure: its summary was written before the model knew of it.
        is_finished = finish is not None and all(result.ok for result in results)
        if finish and is_finished:
            with suppress(GateError):
                self.view.say(str(parse_arguments(finish.arguments).get("summary", "")))
        return results, is_finished

    def _run(self, calls: Sequence[llm.ToolCall]) -> list[Result]:
        given = [(catalog.real_name(call.name), call.arguments) for call in calls]
        call_requests = [
            replace(call_request, pack=self.variables.pack)
            if call_request.tool == "python"
            else replace(call_request, borrower=self.variables)
            for call_request in parse_calls(given, self.run_id, AGENT, is_for_model=True)
        ]
        self.view.calling(calls)
        return Batch(call_requests, self.view.surface).run()

    def _record(self, turn: llm.Turn, results: dict[str, Result], texts: dict[str, str]) -> None:
        self.conversation.add(_sendable(turn).message())
        for call in turn.tool_calls:
            text, outline_text = texts.get(call.id, _NOT_RUN), None
            if result := results.get(call.id):
                text = self.endpoint.masked(result.text)
                if result.decider is Decider.REVIEWER and not result.ok:
                    self.conversation.rejected_calls += (result.call_id,)
                if result.status in (Status.OK, Status.ERROR):
                    outline_text = result.status
            reply = CHAT.reply(call.id, text, True, ())
            if result and result.images:
                reply["images"] = [{"mime": i.mime, "data": i.base64()} for i in result.images]
            self.conversation.add(reply, outline_text)


def _cut_off(turn: llm.Turn) -> str:
    if turn.finish_reason == "length":
        return "The model's answer was cut off at its token limit."
    return f"The model's answer was cut off ({turn.finish_reason[:60]}), so nothing in it ran."


def _sendable(turn: llm.Turn) -> llm.Turn:
    """Repair an empty turn or broken JSON, which many servers reject in a conversation."""

    def repaired(call: llm.ToolCall) -> llm.ToolCall:
        try:
            parse_arguments(call.arguments or "{")
        except GateError:
            return call.model_copy(update={"arguments": "{}"})
        return call

    text = turn.text or ("" if turn.tool_calls else "(no answer)")
    return turn.model_copy(
        update={"text": text, "tool_calls": tuple(map(repaired, turn.tool_calls))}
    )
