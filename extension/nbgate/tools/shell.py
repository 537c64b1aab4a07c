"""`shell`: run bash in the sandbox."""

import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from pydantic import Field

from nbgate.core.action import ActionKind
from nbgate.core.enums import Effect, Risk
from nbgate.core.errors import ErrorCode, GateError, ToolError
from nbgate.core.reads import ReadSet, digest_of
from nbgate.core.tool import ExportForm, ToolTraits
from nbgate.policy import Writes
from nbgate.policy.shell.commands import shell_actions
from nbgate.sandbox import Confinement, Process, Sandbox, request
from nbgate.tools.base import Builtin, Context, Outcome, Plan, PlanContext, Preview
from nbgate.tools.caller_resources import EVERY_CALLER
from nbgate.tools.formatting import headline
from nbgate.tools.network.proxy import Proxy, Service
from nbgate.tools.programs import leftovers
from nbgate.tools.programs.access import ProgramAccess, ProgramArguments
from nbgate.tools.programs.blocked_hints import blocked
from nbgate.tools.programs.environment import find_program
from nbgate.tools.programs.installs import find_installs
from nbgate.tools.programs.lost_writes import LostWrites
from nbgate.tools.programs.missing_access import wanted
from nbgate.tools.programs.pump import ProgramExit, pump
from nbgate.tools.programs.sandbox_pool import SandboxPool, SandboxSpec
from nbgate.tools.programs.scripts import named_scripts
from nbgate.tools.programs.staging import staging, temporary_view
from nbgate.tools.programs.tracing import traced
from nbgate.tools.programs.tracking import READ_ONLY

# Linux takes 128 KiB in one argument. A longer command is read from a descriptor.
_MAX_ARGUMENT = 100_000
_FROM_DESCRIPTOR = 'eval "$(cat <&3)" 3<&-'
_INSTALLS = (
    "This changes the kernel's Python environment, and cannot be undone. What it installs will "
    "run outside the sandbox, with all of your access."
)


class ShellArguments(ProgramArguments):
    command: str = Field(pattern=r"\S")
    """The bash command or script."""


class Shell(Builtin[ShellArguments]):
    """Run a bash command in a sandbox that holds the workspace. `python` is the notebook's Python.
    Each call is a new shell in the current folder, with no input. Background jobs, and files in
    /tmp, do not outlast it. The only network is an HTTP proxy that is already set up, and the user
    may be asked about each host. Changes to files take effect only if policy or the user accepts
    them, and the result says whether they did. To add a package, run `pip install` as a call of its
    own."""

    name = "shell"
    kind = "execute"
    risk = Risk.L1
    effect = Effect.NON_IDEMPOTENT
    main_argument = "command"
    traits = ToolTraits(
        starts_program=True, runs_code=True, runs_alone=True, exported_as=ExportForm.COMMAND
    )
    model = ShellArguments

    def plan_with(self, arguments: ShellArguments, plan_context: PlanContext) -> Plan:
        return _ShellPlan(arguments, plan_context)


class _ShellPlan(Plan):
    def __init__(self, arguments: ShellArguments, plan_context: PlanContext) -> None:
        policy = plan_context.policy
        self._plan_context = plan_context
        self._command = arguments.command
        self._seconds = arguments.timeout or policy.sandbox.timeout_seconds
        parsed = shell_actions(self._command, policy.reading, policy.writing, Shell.risk)
        self._installs = find_installs(parsed, plan_context.call.caller.interpreter)
        self._parsed = self._installs.actions
        installing = self._installs.go_ahead
        self._access = access = ProgramAccess(
            plan_context, arguments, installing=installing, tracked=True
        )
        self.actions = tuple(dict.fromkeys((*access.before_running(self._parsed), *access.actions)))
        self.tracked = not installing and all(a.risk is not Risk.L3 for a in self.actions)
        self.tracking_note = access.tracking.tracking_note
        self.sees_draft = access.tracking.shows(plan_context.change_set.draft)
        self.as_written = tuple(
            action
            for action in self._parsed
            if action.kind is ActionKind.COMMAND
            or (action.kind is ActionKind.WRITE and action.risk is not Risk.L2)
        )
        self.summary = headline("Run", self._command, "Run a shell script")

    def warnings(self) -> tuple[str, ...]:
        ours = (*([_INSTALLS] if self._installs.go_ahead else []), *self._access.warnings())
        try:
            return (*ours, *self._plan_context.sandbox().lacks)
        except GateError as error:
            return (error.message,)

    def preview(self) -> Preview:
        self._check()
        return Preview(basis=digest_of(self.scripts()))

    def scripts(self) -> ReadSet:
        return named_scripts(self._command, self._plan_context)

    def run(self, context: Context) -> Outcome:
        self._check()
        sandbox = self._plan_context.sandbox()
        confinement = self._access.confine(self._parsed)
        confinement = replace(confinement, waits_for_leftovers=True, defers_copies=True)
        if context.cancellation.cancelled:
            return Outcome("It was cancelled before it started.", ErrorCode.CANCELLED)
        context.conceal(self._access.lent.secrets)
        with ExitStack() as stack:
            process, service = self._start(stack, sandbox, confinement, context)
            with traced(process, context, self._plan_context.policy):
                ending = pump(process, context, self._seconds)
                display = self._plan_context.policy.display
                lost = LostWrites(process, confinement, display, self._redirected())
        if ending.stopped is ErrorCode.CANCELLED:
            return Outcome("It was cancelled, and killed with all that it started.", ending.stopped)
        if ending.stopped:
            text = (
                f"It timed out after {self._seconds:g} s, and was killed with all that it started. "
                "Give a larger `timeout` if it needs longer."
            )
            return Outcome(" ".join([text, *service.refusals]), ending.stopped)
        return self._outcome(ending, confinement, service.refusals, lost)

    def _check(self) -> None:
        self._plan_context.sandbox()
        if self._installs.obstacle:
            raise ToolError(self._installs.obstacle)

    def _redirected(self) -> list[Path]:
        return [Path(a.subject) for a in self._parsed if a.kind is ActionKind.WRITE and a.certain]

    def _outcome(
        self, ending: ProgramExit, confinement: Confinement, refusals: list[str], lost: LostWrites
    ) -> Outcome:
        plan_context, code, hints, wants = self._plan_context, ending.exit_code, [], {}
        notes = []
        if self._plan_context.sandbox().confined:
            hints = blocked(ending, confinement, plan_context, bool(refusals))
            if not (hints and code):
                hints += lost.for_model()
            notes += lost.for_user()
            wants = wanted(ending, confinement, plan_context, self._redirected())
        if self._access.tracking.writes is Writes.ON_REQUEST and not self._access.writes:
            hints.append(READ_ONLY)
        if code:
            notes.append(f"It failed with exit code {code}, so it may have stopped halfway.")
        if ending.killed:
            hints.append(leftovers.for_model(ending.killed))
            notes.append(leftovers.for_user(ending.killed))
        return Outcome(
            " ".join([f"Exit code {code}.", *refusals, *hints]),
            ErrorCode.TOOL_FAILED if code else None,
            code,
            notes=tuple(notes),
            wants=wants,
        )

    def _start(
        self, stack: ExitStack, sandbox: Sandbox, confinement: Confinement, context: Context
    ) -> tuple[Process, Service]:
        """Leaving the stack kills what still runs, and stages the changes."""
        plan_context, access, tracking = self._plan_context, self._access, self._access.tracking
        argv, descriptors = self._argv(stack)
        on_write = context.watch(tracking.paused)
        # A sandbox with extra access is never kept in the pool.
        if sandbox.can_stand_by and not (descriptors or access.actions or self._installs.go_ahead):
            request.check(argv, confinement)
            spares = plan_context.caller_resources.get(EVERY_CALLER, "spares", SandboxPool)
            recipe = SandboxSpec.of(plan_context, sandbox, tracking, confinement)
            spare = stack.enter_context(spares.lend(recipe))
            stack.enter_context(staging(plan_context, spare.view))
            service = stack.enter_context(spare.proxy.serving(context, access.lent))
            return stack.enter_context(spare.running(argv, on_write)), service
        proxy, view = Proxy(), stack.enter_context(temporary_view(plan_context, tracking))
        service = stack.enter_context(proxy.serving(context, access.lent))
        process = sandbox.start(
            argv,
            tracking.around(confinement, view),
            pass_fds=descriptors,
            on_connection=proxy.on_connection,
            on_write=on_write,
        )
        return stack.enter_context(process), service

    def _argv(self, stack: ExitStack) -> tuple[list[str], list[int]]:
        bash = find_program("bash", self._plan_context.policy.root)
        if bash is None:
            raise ToolError("bash is not installed, so nothing ran. Ask the user to install it.")
        command, encoded, descriptors = self._command, self._command.encode(), []
        if len(encoded) > _MAX_ARGUMENT:
            script = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            script.write(encoded)
            script.seek(0)
            command, descriptors = _FROM_DESCRIPTOR, [script.fileno()]
        return [bash, *leftovers.BASH_OPTIONS, command, "bash"], descriptors
