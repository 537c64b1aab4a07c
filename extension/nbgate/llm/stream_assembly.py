"""Put a turn together from chunks, which each compatible server shapes a little differently."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ValidationError

from nbgate.core.call import new_id
from nbgate.llm.turn import Cause, ModelError, Progress, Reasoning, Text, ToolCall, Turn, Usage

NO_COMPLETION = "answered with something that is not a chat completion. Check the URL."


class _Function(BaseModel):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _CallPart(BaseModel):
    index: int | None = None
    id: str | None = None
    function: _Function = _Function()
    extra_content: dict[str, Any] | None = None


class _Delta(BaseModel):
    content: str | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_CallPart] | None = None


class _Choice(BaseModel):
    index: int | None = None
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Chunk(BaseModel):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None


@dataclass
class _Call:
    index: int | None
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: dict[str, Any] | None = None


class TurnAssembler:
    """Accumulates streamed chunks into a `Turn`, and reports text as it arrives."""

    def __init__(self, report: Callable[[Progress], None]) -> None:
        self._report = report
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._echoes = False
        self._calls: list[_Call] = []
        self._usage: Usage | None = None
        self.finish_reason: str | None = None

    def add(self, data: object) -> None:
        """Add a chunk, or a whole completion from a server that does not stream."""
        try:
            chunk = _Chunk.model_validate(data)
        except ValidationError:
            raise ModelError(Cause.MALFORMED, NO_COMPLETION) from None
        if usage := chunk.usage:
            self._usage = Usage(
                input_tokens=usage.prompt_tokens or 0, output_tokens=usage.completion_tokens or 0
            )
        for choice in chunk.choices or ():
            if not choice.index:
                self._extend(choice.delta or choice.message or _Delta())
                whole = "stop" if choice.message and not choice.delta else None
                self.finish_reason = choice.finish_reason or self.finish_reason or whole

    def turn(self) -> Turn:
        calls: dict[str, ToolCall] = {}
        for call in self._calls:
            name = call.id if call.id and call.id not in calls else f"call_{new_id()}"
            calls[name] = ToolCall(
                id=name, name=call.name, arguments="".join(call.arguments), extra_content=call.extra
            )
        return Turn(
            text="".join(self._text),
            reasoning="".join(self._reasoning),
            tool_calls=tuple(calls.values()),
            finish_reason=self.finish_reason or "",
            usage=self._usage,
            echo={"reasoning_content": "".join(self._reasoning)} if self._echoes else {},
        )

    def _extend(self, delta: _Delta) -> None:
        if thought := delta.reasoning_content or delta.reasoning:
            self._reasoning.append(thought)
            self._echoes = bool(delta.reasoning_content)
            self._report(Reasoning(delta=thought))
        if text := delta.content or delta.refusal:
            self._text.append(text)
            self._report(Text(delta=text))
        for part in delta.tool_calls or ():
            call, given = self._call_for(part), part.function.arguments
            call.extra = part.extra_content or call.extra
            call.name = call.name or part.function.name or ""
            call.arguments.append(json.dumps(given) if isinstance(given, dict) else given or "")

    def _call_for(self, part: _CallPart) -> _Call:
        last = next((c for c in reversed(self._calls) if part.index in (None, c.index)), None)
        # Some servers give no index, or 0 to every call. A new id, or else a name, starts the next.
        renamed = part.function.name and part.index is None
        if last is None or renamed or (part.function.name and part.id not in (None, "", last.id)):
            last = _Call(part.index, part.id)
            self._calls.append(last)
        return last
