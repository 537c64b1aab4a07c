"""One attempt at a turn, with pydantic-ai. The client prefixes its errors with the model."""

from collections.abc import Callable, Collection, Sequence

from pydantic_ai import direct
from pydantic_ai import messages as ai
from pydantic_ai.exceptions import ModelAPIError, UnexpectedModelBehavior
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from nbgate.core.model import JsonObject
from nbgate.core.stop_reasons import is_cut_off
from nbgate.llm import failures, tool_limit
from nbgate.llm.messages import to_library, to_turn, well_formed
from nbgate.llm.models import model_for
from nbgate.llm.route import Api, ApiRoute
from nbgate.llm.turn import Cause, Endpoint, ModelError, Progress, Reasoning, Text, Turn
from nbgate.llm.wire import EndpointClient


async def attempt(
    endpoint: Endpoint,
    route: ApiRoute,
    messages: Sequence[JsonObject],
    tools: Sequence[JsonObject],
    omitted: Collection[str],
    report: Callable[[Progress], None],
) -> Turn:
    async with EndpointClient(endpoint, route, messages, omitted) as wire:
        model = model_for(route, endpoint.model, wire)
        history = to_library(messages, model.system, route.api is Api.CHAT)
        parameters = ModelRequestParameters(function_tools=_definitions(tools, route))
        # `instrument=False`, or tracing that the user set up for their own agents would get this.
        try:
            if route.api is not Api.CHAT and endpoint.extra_params.get("stream") is False:
                response = await direct.model_request(
                    model, history, model_request_parameters=parameters, instrument=False
                )
            else:
                async with direct.model_request_stream(
                    model, history, model_request_parameters=parameters, instrument=False
                ) as stream:
                    relay = _TextRelay(report)
                    async for event in stream:
                        relay.take(event)
                response = stream.get()
        except Exception as error:
            if wire.failure is not None:
                raise wire.failure from None
            if isinstance(error, ModelAPIError | UnexpectedModelBehavior):
                raise failures.in_mid_answer(error.message) from None
            raise
    reason = wire.chunks.finish_reason if route.api is Api.CHAT else _finish_reason(response, wire)
    if not reason:
        raise ModelError(Cause.UNREACHABLE, "ended its stream before the turn was over.")
    turn = to_turn(response, reason, wire.chunks.signatures)
    return turn.model_copy(update={"tool_calls": tuple(map(tool_limit.unfolded, turn.tool_calls))})


def _definitions(tools: Sequence[JsonObject], route: ApiRoute) -> list[ToolDefinition]:
    functions = [tool["function"] for tool in tools]
    return [
        # Strict mode would make every optional argument required.
        ToolDefinition(
            name=function["name"],
            description=function.get("description"),
            parameters_json_schema=function["parameters"],
            strict=False,
        )
        for function in (functions if route.api is Api.ANTHROPIC else tool_limit.folded(functions))
    ]


def _finish_reason(response: ai.ModelResponse, wire: EndpointClient) -> str:
    """The provider's finish reason, with each name for the token limit mapped to `length`."""
    own = wire.cut_by or str((response.provider_details or {}).get("finish_reason") or "")
    if own.lower() in ("max_tokens", "max_output_tokens"):
        return "length"
    if own in ("in_progress", "queued"):
        return ""
    return own if is_cut_off(own) else response.finish_reason or own


class _TextRelay:
    """Reports text as it arrives. A high surrogate is held until its pair comes."""

    def __init__(self, report: Callable[[Progress], None]) -> None:
        self._report = report
        self._held = ""

    def take(self, event: object) -> None:
        match event:
            case ai.PartStartEvent(part=ai.TextPart(content=text)):
                self._pass(Text, text)
            case ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text)):
                self._pass(Text, text)
            case ai.PartStartEvent(part=ai.ThinkingPart(content=text)):
                self._pass(Reasoning, text)
            case ai.PartDeltaEvent(delta=ai.ThinkingPartDelta(content_delta=thought)):
                self._pass(Reasoning, thought or "")

    def _pass(self, kind: type[Text | Reasoning], text: str) -> None:
        text, self._held = self._held + text, ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._held = text[:-1], text[-1]
        if text:
            self._report(kind(delta=well_formed(text)))
