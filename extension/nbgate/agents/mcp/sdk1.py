"""Serve over stdio with version 1 of the MCP SDK."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from importlib.metadata import version
from typing import Any

import anyio

from nbgate.agents.mcp.service import ToolService
from nbgate.core.errors import GateError

# Untyped, since mypy runs beside version 2.
mcp: Any = import_module("mcp")
lowlevel: Any = import_module("mcp.server.lowlevel")
types: Any = import_module("mcp.types")


async def serve(service: ToolService) -> None:
    server = lowlevel.Server("nbgate", version("nbgate"), service.instructions)

    async def list_tools(_: object) -> Any:
        try:
            listed = await service.list_tools(server.request_context.session.send_tool_list_changed)
        except GateError as error:
            failure = types.ErrorData(code=types.INTERNAL_ERROR, message=error.message)
            raise mcp.McpError(failure) from None
        return types.ServerResult(types.ListToolsResult.model_validate(listed))

    async def call_tool(request: Any) -> Any:
        context, call = server.request_context, request.params
        token = context.meta.progressToken if context.meta else None

        async def report(step: float, message: str) -> None:
            if token is not None:
                await context.session.send_progress_notification(token, step, None, message)

        answer = await service.call_tool(context.request_id, call.name, call.arguments, report)
        return types.ServerResult(types.CallToolResult.model_validate(answer))

    # The SDK's decorators would validate arguments before the gate has journaled them.
    server.request_handlers[types.ListToolsRequest] = list_tools
    server.request_handlers[types.CallToolRequest] = call_tool
    options = server.create_initialization_options(lowlevel.NotificationOptions(tools_changed=True))
    async with _stdio() as (reader, writer), service.reading(reader) as messages:
        try:
            await server.run(messages, writer, options)
        except* anyio.ClosedResourceError:
            pass  # Some versions raise this for a reply to a client that has gone.


@asynccontextmanager
async def _stdio() -> AsyncIterator[Any]:
    """Send stdout to stderr, so that stray prints cannot reach the client."""
    with open(os.dup(1), "w", encoding="utf-8") as output:
        os.dup2(2, 1)
        async with mcp.stdio_server(stdout=anyio.wrap_file(output)) as streams:
            yield streams
