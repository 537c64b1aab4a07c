"""The part of the catalogue that MCP servers fill."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from nbgate.core.action import ActionKind
from nbgate.core.call import Call, Caller
from nbgate.core.cancellation import Cancellation
from nbgate.core.check import Check, Health
from nbgate.core.enums import Effect, Risk
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.tool import ToolSource, ToolSpec
from nbgate.gate.registry.plan_contexts import PlanContexts
from nbgate.gate.secret_masking import Scrubber
from nbgate.gate.workspaces import Workspaces
from nbgate.journal.governance import GovernanceStore
from nbgate.policy import Policy
from nbgate.tools.base import PlanContext, Tool
from nbgate.tools.formatting import counted
from nbgate.tools.mcp.failures import Failure
from nbgate.tools.mcp.server import McpServer, McpServers
from nbgate.tools.mcp.specs import SEPARATOR, OfferedTools
from nbgate.tools.mcp.tool import McpTool

LISTING_SECONDS = 10
"""How long servers that are slow to start can hold up a list of all tools."""


def server_of(tool: str, policy: Policy) -> str | None:
    name, separator, _ = tool.partition(SEPARATOR)
    return name if separator and name in policy.mcp else None


def bare_call(caller: Caller, tool: str) -> Call:
    """A stand-in, to ask policy about a tool that is not being called."""
    return Call(call_id="", run_id="", trace_id="", tool=tool, arguments={}, caller=caller)


class McpCatalog:
    """The tools of one caller's MCP servers under one policy. Constructing it starts no server."""

    def __init__(
        self,
        workspaces: Workspaces,
        contexts: PlanContexts,
        governance: GovernanceStore,
        caller: Caller,
        policy: Policy,
    ) -> None:
        self._workspaces, self._contexts, self._governance = workspaces, contexts, governance
        self._caller, self._policy = caller, policy
        self._root = str(policy.root)
        self._names = () if policy.refusal else tuple(policy.mcp)
        make = partial(McpServers, workspaces.logins)
        self._servers = contexts.resources_of(caller, policy).get(caller.id, "mcp", make)
        self._servers.keep_only(self._root, self._names)

    def of(self, name: str, stop: Cancellation) -> dict[str, Tool]:
        """One server's tools, however long it takes to start. Raises if it does not."""
        server, context = self._server_and_context(name)
        with self._explaining(name):
            server.ready(context, stop)
        return _tools(server, context)

    def look_ahead(self, name: str) -> None:
        server, context = self._server_and_context(name)
        with self._explaining(name):
            server.look_ahead(context)

    def all(self, *, connect: bool) -> dict[str, Tool]:
        """The tools of the servers that answer in time, or else of those that are known."""
        servers = [self._server_and_context(name) for name in self._names]
        for server, context in servers if connect else ():
            server.begin(context)
        deadline = time.monotonic() + LISTING_SECONDS if connect else None
        for server, context in servers:
            server.update_offer(context, deadline)
        return {name: tool for server in servers for name, tool in _tools(*server).items()}

    def starting(self) -> list[str]:
        return [name for name in self._names if self._server_and_context(name)[0].starting]

    def left_out(self, name: str) -> dict[str, str]:
        return self._server_and_context(name)[0].offer.left_out

    def checks(self) -> Iterator[Check]:
        """What is known of each server since it was last asked."""
        for name in self._names:
            server, settings = self._server_and_context(name)[0], self._policy.mcp[name]
            check = partial(Check, name=f"mcp {name}")
            if server.problem:
                yield check(health=Health.FAILED, detail=server.problem)
                continue
            how = (
                "at a URL" if settings.url else "sandboxed" if settings.sandbox else "not sandboxed"
            )
            hints = "its hints count" if settings.trusted else "its hints are ignored"
            count = counted(len(server.offer.specs), "tool")
            yield check(health=Health.OK, detail=f"{count}, {how}, {hints}")
            for sentence in server.offer.left_out.values():
                yield check(health=Health.WARNING, detail=sentence)

    @contextmanager
    def _explaining(self, name: str) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            message = Scrubber.of(self._policy).text(f"The MCP server {name} {failure}")
            raise GateError(ErrorCode.TOOL_FAILED, f"Nothing ran. {message}") from None

    def _server_and_context(self, name: str) -> tuple[McpServer, PlanContext]:
        spec = ToolSpec(
            name=name + SEPARATOR,
            description="",
            input_schema={},
            risk=Risk.L2,
            effect=Effect.NON_IDEMPOTENT,
            source=ToolSource.MCP,
        )
        cache = self._workspaces.cache_of(self._root, name)
        call = bare_call(self._caller, spec.name)
        context = replace(self._contexts.build(call, spec, self._policy), cache=cache)
        on_offer = partial(_drop_stale_grants, self._governance, self._root, name)
        return self._servers.get(self._root, name, on_offer), context


def _tools(server: McpServer, context: PlanContext) -> dict[str, Tool]:
    return {name: McpTool(spec, server, context.cache) for name, spec in server.offer.specs.items()}


def _drop_stale_grants(store: GovernanceStore, root: str, server: str, offer: OfferedTools) -> None:
    """Revoke grants for older revisions of a tool, so that they stay void if it changes back."""
    current = {f"{spec.name}@{spec.revision}" for spec in offer.specs.values()}
    with suppress(GateError):  # The call itself will say what is wrong with the store.
        for grant in store.snapshot().grants:
            subject = grant.permit.subject
            is_ours = subject.startswith(server + SEPARATOR) and "@" in subject
            is_here = grant.workspace == root and grant.permit.kind is ActionKind.CALL
            if is_ours and is_here and subject not in current:
                store.set_grant(grant.grant_id, None, "the tool changed")
