"""Which tools there are: built-in ones, callers' functions, MCP servers' tools and skills.

Of two with one name, the earlier in that order wins.
"""

import difflib
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from nbgate.core.call import Call, Caller, Route
from nbgate.core.cancellation import Cancellation
from nbgate.core.check import Check, Health
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.text import one_line
from nbgate.core.tool import ToolSource, ToolSpec
from nbgate.gate.call.job import Jobs
from nbgate.gate.registry.mcp import McpCatalog, bare_call, server_of
from nbgate.gate.registry.plan_contexts import PlanContexts
from nbgate.gate.workspaces import Workspaces
from nbgate.journal import Journal
from nbgate.policy import Policy
from nbgate.tools.base import Tool
from nbgate.tools.builtins import NEED_KERNEL, PLACES, RESERVED_NAMES, builtin_tool, builtin_tools
from nbgate.tools.formatting import counted
from nbgate.tools.function import FunctionTool
from nbgate.tools.read_artifact import ReadArtifact
from nbgate.tools.skills.library import Library, library_of
from nbgate.tools.skills.tool import LoadSkill, bare_spec

_MAX_LISTED = 100


class Catalog:
    """Finds the tool for a call, and lists the tools that a caller has."""

    def __init__(
        self, workspaces: Workspaces, contexts: PlanContexts, jobs: Jobs, journal: Journal
    ) -> None:
        self._workspaces, self._contexts = workspaces, contexts
        self._jobs, self._journal = jobs, journal
        self._functions: dict[str, dict[str, Tool]] = {}
        self._lock = threading.Lock()

    @cached_property
    def _builtins(self) -> dict[str, Tool]:
        tools = (*builtin_tools(), ReadArtifact(self._journal.artifacts))
        return {tool.spec.name: tool for tool in tools}

    def register(self, caller_id: str, spec: ToolSpec) -> None:
        tool = _function_tool(spec, spec.name)
        with self._lock:
            self._functions.setdefault(caller_id, {})[spec.name] = tool

    def forget(self, caller_id: str) -> None:
        with self._lock:
            self._functions.pop(caller_id, None)

    def of(self, caller_id: str) -> dict[str, Tool]:
        """The built-in tools, and one caller's functions."""
        with self._lock:
            functions = dict(self._functions.get(caller_id, {}))
        return self._builtins | functions

    def everything(self) -> dict[str, Tool]:
        """The built-in tools, and all callers' functions."""
        with self._lock:
            functions = {n: t for tools in self._functions.values() for n, t in tools.items()}
        return {**self._builtins, **functions}

    def configured(
        self, caller: Caller, policy: Policy, *, connect: bool, wanted: str | None = None
    ) -> dict[str, Tool]:
        """The tools that come with a workspace. Without `connect`, no server is started.

        With `wanted`, only that tool's server is, and its failure is raised.
        """
        remote, library = self._mcp(caller, policy), self.skills(caller, policy)
        server = server_of(wanted or "", policy)
        if server and connect and not policy.refusal and wanted not in self.of(caller.id):
            remote.look_ahead(server)
        skills: dict[str, Tool] = {LoadSkill.name: LoadSkill(library)} if library.skills else {}
        return skills | remote.all(connect=connect and wanted is None)

    def skills(self, caller: Caller, policy: Policy) -> Library:
        """The skills of the caller's workspace."""
        if policy.refusal or not policy.skills:
            return Library()
        return library_of(policy, bare_call(caller, LoadSkill.name), bare_spec())

    def may_offer(self, caller: Caller, name: str) -> bool:
        """Whether a name is this caller's to call, if it exists. It starts no server."""
        if name in PLACES or name == LoadSkill.name or name in self.of(caller.id):
            return True
        return server_of(name, self._workspaces.policy(caller)) is not None

    def find(self, call: Call, policy: Policy) -> Tool:
        """The call's tool. If the request carries a function's spec, that function is the tool."""
        name, caller, hint = call.tool, call.caller, ""
        job = self._jobs.find(call.call_id, call.run_id)
        if job and job.request.spec:
            return _function_tool(job.request.spec, name)
        remote = self._mcp(caller, policy)  # It stops servers that policy has dropped.
        if name in PLACES and name in RESERVED_NAMES:
            return builtin_tool(name)
        tools = self.of(caller.id)
        if name in tools:
            return tools[name]
        if server := server_of(name, policy):
            if tool := remote.of(server, job.cancellation if job else Cancellation()).get(name):
                return tool
            hint = remote.left_out(server).get(name, "")
        tools = self.configured(caller, policy, connect=False) | tools
        if name in tools:
            return tools[name]
        library = self.skills(caller, policy)
        if name in library.skills:
            hint = f"It is a skill: give that name to {LoadSkill.name}."
        elif name == LoadSkill.name:
            hint = " ".join(library.notices[:3]) or "There are no skills here."
        if job and job.request.route in (Route.MCP, Route.HTTP):
            tools = {each: tool for each, tool in tools.items() if each not in NEED_KERNEL}
        raise _unknown(name, hint, tools)

    def checks(self, caller: Caller, policy: Policy, *, connect: bool) -> Iterator[Check]:
        """The MCP and skill rows for `doctor`.

        With `connect`, it waits for each server to start.
        """
        remote, library = self._mcp(caller, policy), self.skills(caller, policy)
        offered = remote.all(connect=connect)
        for name in remote.starting() if connect else ():
            with suppress(GateError):
                offered |= remote.of(name, Cancellation())
        yield from remote.checks()
        if library.skills:
            detail = f"{counted(len(library.skills), 'skill')}: {', '.join(library.skills)}"
            yield Check(name="skills", health=Health.OK, detail=detail)
        for notice in library.notices:
            yield Check(name="skills", health=Health.WARNING, detail=notice)
        names = [*offered, LoadSkill.name] if library.skills else list(offered)
        for name in filter(self.of(caller.id).__contains__, names):
            detail = f"The function {name} hides the tool of the same name."
            yield Check(name="tools", health=Health.WARNING, detail=detail)

    def _mcp(self, caller: Caller, policy: Policy) -> McpCatalog:
        return McpCatalog(
            self._workspaces, self._contexts, self._journal.governance, caller, policy
        )


def _function_tool(spec: ToolSpec, name: str) -> Tool:
    if name in RESERVED_NAMES or name != spec.name or spec.source is not ToolSource.FUNCTION:
        raise GateError(ErrorCode.CONFLICT, f"{one_line(name, 80)} is kept for another tool.")
    return FunctionTool(spec)


def _unknown(name: str, hint: str, tools: Mapping[str, Tool]) -> GateError:
    if not hint and (close := difflib.get_close_matches(name[:200], tools, n=1)):
        hint = f"Did you mean {close[0]}?"
    ordered = sorted(tools, key=lambda each: tools[each].spec.source.rank)
    names = ordered[:_MAX_LISTED] + (["…"] if len(tools) > _MAX_LISTED else [])
    sentences = (
        f"There is no tool named `{one_line(name, 80)}`.",
        hint,
        f"The tools are: {', '.join(names)}. Nothing ran.",
    )
    return GateError(ErrorCode.UNKNOWN_TOOL, " ".join(filter(None, sentences)))
