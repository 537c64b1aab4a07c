"""One review: a few rounds with the model, which may or may not end in a decision."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from nbgate import llm
from nbgate.core.arguments import parse_arguments
from nbgate.core.cancellation import Cancellation
from nbgate.core.errors import GateError
from nbgate.core.model import JsonObject
from nbgate.core.review import Opinion, ReviewState
from nbgate.core.text import one_line
from nbgate.llm import prompt_size
from nbgate.reviewer import instructions
from nbgate.reviewer.commands import ReviewerCommands
from nbgate.reviewer.fence import Fence
from nbgate.reviewer.instructions import DECIDE, RUN
from nbgate.reviewer.review_input import ReviewInput
from nbgate.reviewer.setup import NoReview, Setup

MAX_REASON = 600
MAX_COMMANDS = 5
"""The most commands in one round."""

_MAX_COMMAND = 10_000
_RETRIES = 2
_DECISIONS = {"approved": ReviewState.APPROVED, "rejected": ReviewState.REJECTED}
_NOT_YET = "Not counted. Read what your commands printed, then decide in a turn of its own."


@dataclass
class ReviewLoop:
    """Talks with the reviewer model, and runs its commands, until it decides or runs out."""

    setup: Setup
    commands: ReviewerCommands | None
    """None where there is no sandbox to run them in."""
    scrub: Callable[[str], str]
    """Redacts secrets. It is applied to everything that is sent or stored."""
    until: Cancellation = field(default_factory=Cancellation)
    report: Callable[[Opinion], None] = lambda _: None
    """Called before each command."""

    def __post_init__(self) -> None:
        self.opinion = Opinion(model=self.scrub(self.setup.model))
        self.failure: llm.Cause | None = None
        self.messages: list[JsonObject] = []
        self._reasoning: dict[int, str] = {}
        self._endpoint, self._fence = self.setup, Fence()
        self._started = time.monotonic()
        self._prompt_tokens = 0

    @property
    def seconds_left(self) -> float:
        return self.setup.timeout_seconds - (time.monotonic() - self._started)

    @property
    def transcript(self) -> list[JsonObject]:
        """All messages, with the model's reasoning. The model's own are not redacted."""
        return [
            {name: value for name, value in message.items() if name != llm.NATIVE}
            | ({"reasoning": self._reasoning[n]} if self._reasoning.get(n) else {})
            for n, message in enumerate(self.messages)
        ]

    def run(self, gather: Callable[[], ReviewInput]) -> Opinion:
        """Run the review. `gather` builds its input, and counts towards the timeout."""
        try:
            state, reason = self._converse(gather())
        except llm.ModelError as error:
            self.failure = error.cause
            late = error.cause is llm.Cause.TIMEOUT
            state, reason = (
                ReviewState.UNDECIDED,
                self._timeout_message() if late else error.message,
            )
        except (NoReview, GateError) as error:
            state, reason = ReviewState.UNDECIDED, str(error)
        if self.until.reason is not None:
            state, reason = ReviewState.STOPPED, self.until.reason
        reason = one_line(" ".join(self.scrub(reason).split()), MAX_REASON)
        reason += "." if reason[-1:].isalnum() and not state.decides else ""
        self._update_opinion(seconds=round(time.monotonic() - self._started, 3))
        return self.opinion.ended(state, reason)

    def _converse(self, review_input: ReviewInput) -> tuple[ReviewState, str]:
        rounds = self.setup.max_rounds if self.commands else 0
        text = review_input.text(self._fence, self.setup.max_characters)
        self._add_message("system", instructions.brief(self._fence, rounds))
        self._add_message("user", text)
        # A server that is short of context drops the oldest messages, so the last repeats the call.
        again = f"{instructions.AGAIN}\n\n{text}"
        for round_number in range(1, rounds + 1):
            turn = self._turn(instructions.RUN_TOOL, instructions.DECIDE_TOOL)
            if all(call.name != RUN for call in turn.tool_calls):
                return self._decision(turn)
            for number, call in enumerate(turn.tool_calls):
                reply = self._run_command(call, number)
                is_last = call is turn.tool_calls[-1] and round_number < rounds
                self._add_message(
                    "tool", f"{reply}\n\n{again}" if is_last else reply, tool_call_id=call.id
                )
        if rounds:
            self._add_message("user", f"{again}\n\n{instructions.LAST_CALL}")
        return self._decision(self._turn(instructions.DECIDE_TOOL))

    def _turn(self, *tools: JsonObject) -> llm.Turn:
        turn = self._complete(tools)
        tokens = turn.usage.input_tokens if turn.usage else 0
        was_cut = prompt_size.was_cut(self.messages, tokens, self._prompt_tokens)
        self._prompt_tokens = tokens
        self._reasoning[len(self.messages)] = turn.reasoning
        self.messages.append(turn.message())
        if usage := turn.usage:
            self._update_opinion(
                input_tokens=self.opinion.input_tokens + usage.input_tokens,
                output_tokens=self.opinion.output_tokens + usage.output_tokens,
            )
        if was_cut:
            raise NoReview(
                f"Its endpoint counted {tokens:,} tokens, so it seems to have cut the prompt, and "
                "the model may not have seen the call. Give the model a larger context."
            )
        if turn.finish_reason == "length":
            raise NoReview("Its answer was cut off at the model's limit on tokens.")
        if turn.is_cut_off:
            raise NoReview(f"Its answer was cut off ({turn.finish_reason}).")
        return turn

    def _complete(self, tools: tuple[JsonObject, ...]) -> llm.Turn:
        """Drop only the `extra_params` that an error names: another may forbid data retention."""
        while True:
            try:
                return llm.complete(
                    self._endpoint,
                    self.messages,
                    tools=tools,
                    timeout=self._check_time_left(),
                    retries=_RETRIES,
                    cancellation=self.until,
                )
            except llm.ModelError as error:
                settings = self._endpoint.extra_params
                kept = {k: v for k, v in settings.items() if k not in error.refused_fields}
                if kept == settings:
                    raise
                self._endpoint = self._endpoint.model_copy(update={"extra_params": kept})

    def _run_command(self, call: llm.ToolCall, number: int) -> str:
        assert self.commands is not None
        if call.name != RUN:
            return _NOT_YET if call.name == DECIDE else "There is no such tool."
        if number >= MAX_COMMANDS:
            return f"It was not run: a round has {MAX_COMMANDS} commands at most."
        command = _fields(call).get("command")
        if not isinstance(command, str) or "\0" in command or not 0 < len(command) <= _MAX_COMMAND:
            return f"It was not run: `command` must be text of 1 to {_MAX_COMMAND:,} characters."
        seconds = min(self.setup.max_command_timeout, self._check_time_left())
        self._update_opinion(commands=(*self.opinion.commands, self.scrub(command)))
        self.report(self.opinion)
        how, output = self.commands.run(command, seconds, self.until, self.scrub)
        return f"{how}\n{self._fence.around(output)}" if output else how

    def _decision(self, turn: llm.Turn) -> tuple[ReviewState, str]:
        if not turn.tool_calls:
            said = f"in prose: {one_line(self.scrub(turn.text), 200)}" if turn.text else "nothing."
            raise NoReview(f"It did not call {DECIDE}, and answered {said}")
        if [call.name for call in turn.tool_calls] != [DECIDE]:
            names = ", ".join(call.name for call in turn.tool_calls)
            raise NoReview(f"It was to call {DECIDE} once, but called {names}.")
        fields = _fields(turn.tool_calls[0])
        decision, reason = fields.get("decision"), fields.get("reason")
        if not isinstance(decision, str) or decision not in _DECISIONS:
            given = one_line(self.scrub(turn.tool_calls[0].arguments), 200)
            raise NoReview(f"Its decision was neither `approved` nor `rejected`: {given}")
        if not isinstance(reason, str) or not reason.strip():
            raise NoReview("It gave no reason for its decision.")
        return _DECISIONS[decision], reason

    def _check_time_left(self) -> float:
        if self.until.reason is not None or (left := self.seconds_left) <= 0:
            raise NoReview(self._timeout_message())
        return left

    def _timeout_message(self) -> str:
        seconds = self.setup.timeout_seconds
        return f"It timed out after {seconds:g} s (`timeout_seconds` under [reviewer])."

    def _add_message(self, role: str, text: str, **more: str) -> None:
        self.messages.append({"role": role, "content": self.scrub(text), **more})

    def _update_opinion(self, **fields: object) -> None:
        self.opinion = self.opinion.model_copy(update=fields)


def _fields(call: llm.ToolCall) -> JsonObject:
    try:
        return parse_arguments(call.arguments)
    except GateError:
        return {}
