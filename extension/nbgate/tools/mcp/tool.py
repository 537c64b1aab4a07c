"""A tool of an MCP server."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.model import JsonObject
from nbgate.core.schema import check_arguments
from nbgate.core.tool import ToolSpec
from nbgate.tools.base import Context, Outcome, Plan, PlanContext, Stale
from nbgate.tools.function import whole_call
from nbgate.tools.mcp.cancellable_wait import check_cancelled, wait_until_done
from nbgate.tools.mcp.connection import McpConnection
from nbgate.tools.mcp.failures import CutOff, Failure, NotSent
from nbgate.tools.mcp.forms import Forms
from nbgate.tools.mcp.launch import host_of
from nbgate.tools.mcp.results import outcome_of
from nbgate.tools.mcp.server import McpServer
from nbgate.tools.network.permissions import NetworkPermissions

_TICK = 0.1
_UNSURE = "The call may have taken effect, and was not sent again. Check before you repeat it."


class McpTool:
    """One tool of an MCP server, behind the pipeline's `Tool` protocol."""

    def __init__(self, spec: ToolSpec, server: McpServer, cache: Path) -> None:
        """`cache` is the server's alone: no other program may leave code where it looks."""
        self.spec = spec
        self._server, self._cache = server, cache

    def validate(self, arguments: JsonObject) -> None:
        check_arguments(self.spec.input_schema, arguments)

    def plan(self, plan_context: PlanContext) -> Plan:
        return _McpPlan(self._server, replace(plan_context, cache=self._cache))


class _McpPlan(Plan):
    sees_draft = False

    def __init__(self, server: McpServer, plan_context: PlanContext) -> None:
        self.actions = (whole_call(plan_context.spec),)
        self.summary = f"Call {plan_context.spec.name}"
        self._server, self._plan_context = server, plan_context
        self._settings = plan_context.policy.mcp[server.name]
        self._who = f"The MCP server {server.name}"
        self._changes_things = plan_context.policy.spec(plan_context.spec).effect.changes_things

    def warnings(self) -> tuple[str, ...]:
        name, settings = self._server.name, self._settings
        if settings.url:
            return (
                f"Not sandboxed: this is sent to the MCP server {name}, at {host_of(settings)}.",
            )
        if not settings.sandbox:
            return (f"Not sandboxed: the MCP server {name} runs with all of your access.",)
        return self._plan_context.sandbox().lacks

    def run(self, context: Context) -> Outcome:
        try:
            with self._locked(context) if self._settings.sandbox else nullcontext():
                try:
                    return self._send(self._ready(context), context)
                except NotSent:
                    # It died while idle, or forgot the session, and never saw this call.
                    return self._send(self._ready(context), context)
        except NotSent as failure:
            return Outcome(f"Nothing ran. {self._who} {failure}", ErrorCode.TOOL_FAILED)
        except CutOff as failure:
            if self._changes_things:
                return Outcome(f"{self._who} {failure}\n{_UNSURE}", ErrorCode.INTERRUPTED)
            return Outcome(f"{self._who} {failure}", ErrorCode.TOOL_FAILED)
        except Failure as failure:
            return Outcome(f"{self._who} {failure}", ErrorCode.TOOL_FAILED)

    @contextmanager
    def _locked(self, context: Context) -> Iterator[None]:
        while not self._server.call_lock.acquire(timeout=_TICK):
            check_cancelled(context.cancellation)
        try:
            yield
        finally:
            self._server.call_lock.release()

    def _ready(self, context: Context) -> McpConnection:
        try:
            connection = self._server.ready(self._plan_context, context.cancellation, exact=True)
        except Failure as failure:
            raise GateError(ErrorCode.TOOL_FAILED, f"Nothing ran. {self._who} {failure}") from None
        if self._server.offer.specs.get(self._plan_context.spec.name) != self._plan_context.spec:
            raise Stale
        check_cancelled(context.cancellation)
        return connection

    def _send(self, connection: McpConnection, context: Context) -> Outcome:
        plan_context, seconds = self._plan_context, self._settings.timeout_seconds
        own_name = self._server.offer.own_names.get(plan_context.spec.name)
        if own_name is None:
            raise Stale
        serving = connection.proxy.serving(context, NetworkPermissions(plan_context))
        with serving if self._settings.sandbox else nullcontext() as service:
            forms = Forms(self._who, context)
            reply = connection.call(own_name, plan_context.call.arguments, forms.elicit)
            try:
                deadline = context.clock() + seconds
                wait_until_done(reply, context.cancellation, context.clock, deadline, forms.ask)
            finally:
                unanswered = reply.cancel()
                forms.close()
        if unanswered or isinstance(reply.exception(), NotSent | CutOff):
            connection.require_probe()
        outcome = self._given_up(context) if unanswered else outcome_of(reply.result(), context)
        refusals = service.refusals if service else []
        return replace(
            outcome, text=" ".join(filter(None, (outcome.text, *refusals, *forms.notes)))
        )

    def _given_up(self, context: Context) -> Outcome:
        unsure = f" {_UNSURE}" if self._changes_things else ""
        if context.cancellation.cancelled:
            text = f"It was cancelled, and the server was told to stop.{unsure}"
            return Outcome(text, ErrorCode.CANCELLED)
        text = (
            f"It timed out after {self._settings.timeout_seconds:g} s, and the server was told to "
            f"stop.{unsure} The user can raise `timeout_seconds` under [mcp.{self._server.name}]."
        )
        return Outcome(text, ErrorCode.TIMEOUT)
