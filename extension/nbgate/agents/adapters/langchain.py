"""Gate LangChain tools. The hook is on the tool class, so it also covers hand-written nodes."""

import sys
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_core.utils.pydantic import get_fields
from pydantic import ValidationError

from nbgate.agents.adapters import langchain_outputs as outputs
from nbgate.agents.adapters.langchain_images import content_of
from nbgate.agents.adapters.langchain_refusals import check_tool
from nbgate.agents.calls import Edit, FrameworkCall
from nbgate.agents.catalog import OfferedTool
from nbgate.agents.guards import GuardScope, scope
from nbgate.agents.hooks import Method, wrap
from nbgate.agents.specs import FrameworkTool
from nbgate.client.execution import FunctionOutput
from nbgate.core.model import JsonObject
from nbgate.core.result import Result

_BOOKKEEPING = {"langchain.agents.middleware.todo", "langchain.agents.middleware.tool_search"}


class _GateTool(BaseTool):
    offer: OfferedTool
    handle_tool_error: bool = True

    def _run(self, /, **arguments: Any) -> Any:
        return _content(self.offer.call(arguments, _agent_name(None)))

    async def _arun(self, /, **arguments: Any) -> Any:
        return _content(await self.offer.acall(arguments, _agent_name(None)))


def _content(result: Result) -> object:
    if not result.ok:
        raise ToolException(result.text)
    return content_of(result)


def offer(offer: OfferedTool) -> BaseTool:
    return _GateTool(
        name=offer.name, description=offer.description, args_schema=offer.schema, offer=offer
    )


def _agent_name(config: RunnableConfig | None) -> str | None:
    within = scope()
    name: str | None = ensure_config(config)["metadata"].get("lc_agent_name")
    return name or (within.agent if within else None)


def hook_tool_class(kind: type[BaseTool]) -> None:
    """Hook `invoke`, `run` and their async forms on a tool class, including its overrides."""
    for name in ("invoke", "run"):
        wrap(kind, name, _enter)
        wrap(kind, f"a{name}", _aenter)


def _enter(original: Method, tool: BaseTool, /, *args: Any, **options: Any) -> Any:
    if (within := _pending(tool)) is None:
        return original(tool, *args, **options)
    call = _Call(within, tool, args, options)
    return call.run(lambda edit: original(tool, call.input(edit), *args[1:], **options))


async def _aenter(original: Method, tool: BaseTool, /, *args: Any, **options: Any) -> Any:
    if (within := _pending(tool)) is None:
        return await original(tool, *args, **options)
    call = _Call(within, tool, args, options)
    return await call.arun(lambda edit: original(tool, call.input(edit), *args[1:], **options))


def _pending(tool: BaseTool) -> GuardScope | None:
    """The guard scope, if this tool's call must still go through the gate. Otherwise None."""
    within = scope()
    if within is None or isinstance(tool, _GateTool):
        return None
    check_tool(tool)
    return None if within.passed == tool.name else within


class _Call(FrameworkCall):
    def __init__(
        self, within: GuardScope, tool: BaseTool, args: tuple[Any, ...], options: dict[str, Any]
    ) -> None:
        self._name = tool.name
        self._input = (
            args[0] if args else options.pop("input", None) or options.pop("tool_input", {})
        )
        self._enveloped = isinstance(self._input, dict) and self._input.get("type") == "tool_call"
        self._id = self._input.get("id") if self._enveloped else options.get("tool_call_id")
        given = self._input["args"] if self._enveloped else self._input
        schema = _schema(tool)
        self._is_bare = not isinstance(given, dict)
        self._first = next(iter(schema.get("properties", ())), "input")
        if self._is_bare:
            given = {self._first: given}
        hidden = _injected(tool)
        self._injected = {name: value for name, value in given.items() if name in hidden}
        shown = {name: value for name, value in given.items() if name not in hidden}
        config: Any = options.get("config") or next(
            (a for a in args[1:2] if isinstance(a, dict)), None
        )
        definition = FrameworkTool(tool.name, tool.description, schema, _is_inert(tool))
        super().__init__(within.guard, definition, shown, _agent_name(config))

    def input(self, edit: Edit) -> Any:
        if edit is None:
            return self._input
        bare = self._is_bare and edit.keys() == {self._first}
        given = edit[self._first] if bare else {**edit, **self._injected}
        return {**self._input, "args": given} if self._enveloped else given

    def record(self, output: Any) -> FunctionOutput:
        return outputs.record(output, self._id) or super().record(output)

    def restore(self, value: Any) -> Any:
        restored = outputs.restore(value, self._id, self._name)
        if restored is not None or self._id is None:
            return value if restored is None else restored
        return self.with_text(super().record(value).text, True, None)

    def is_failure(self, output: Any) -> bool:
        return isinstance(output, ToolMessage) and output.status == "error"

    def with_text(self, text: str, ok: bool, output: Any) -> Any:
        if outputs.is_envelope(output):
            return outputs.reworded(output, self._id, lambda _: text)
        if self._id is None:
            return text
        status = "success" if ok else "error"
        return ToolMessage(text, tool_call_id=self._id, name=self._name, status=status)

    def with_note(self, note: str, output: Any) -> Any:
        def prefixed(content: Any) -> Any:
            if isinstance(content, list):
                return [{"type": "text", "text": note}, *content]
            return f"{note}\n{content}"

        if outputs.is_envelope(output):
            return outputs.reworded(output, self._id, prefixed)
        return super().with_note(note, output)

    def failed(self, text: str, error: Exception) -> Any:
        errors = sys.modules.get("langgraph.errors")
        if errors and isinstance(error, errors.GraphBubbleUp):  # A LangGraph interrupt or command.
            raise error
        if isinstance(error, ValidationError):  # A ToolNode would give it to the model.
            return self.with_text(text, False, None)
        return super().failed(text, error)


def _schema(tool: BaseTool) -> JsonObject:
    if isinstance(tool, Tool) and not tool.args_schema:
        # A plain `Tool` takes one value, under any name.
        return {"properties": {"__arg1": {"type": "string"}}, "additionalProperties": True}
    model: Any = tool.tool_call_schema
    if isinstance(model, dict):
        return model
    schema: JsonObject = convert_to_openai_tool(tool)["function"]["parameters"]
    return schema


def _injected(tool: BaseTool) -> set[str]:
    """The arguments that the framework fills, such as the graph's state. No model sees them."""
    shown: Any = tool.tool_call_schema
    if isinstance(shown, dict):
        return set(tool._injected_args_keys).difference(shown.get("properties", ()))
    every = {*get_fields(tool.get_input_schema()), *tool._injected_args_keys}
    return every - get_fields(shown).keys()


def _is_inert(tool: BaseTool) -> bool:
    return getattr(getattr(tool, "func", None), "__module__", None) in _BOOKKEEPING


for _kind in (BaseTool, StructuredTool, Tool):
    hook_tool_class(_kind)
