"""`shell`: run bash in the sandbox."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from pydantic import Field

from nbgate.core.action import ActionKind
from nbgate.core.errors import ErrorCode, GateError, ToolError
from nbgate.core.words import Effect, Risk
from nbgate.policy.shell.commands import shell_actions
from nbgate.sandbox import Confinement, Process, Sandbox
from nbgate.tools.base import Builtin, Context, Outcome, Plan, Preview, Scene
from nbgate.tools.network.proxy import Proxy
from nbgate.tools.programs.access import ProgramAccess, ProgramArguments
from nbgate.tools.programs.blocked import blocked, discarded
from nbgate.tools.programs.environment import find_program
from nbgate.tools.programs.installs import find_installs
from nbgate.tools.programs.pump import Ending, pump

# Linux takes 128 KiB in one argument. A longer command is read from a descriptor.
_MAX_ARGUMENT = 100_000
_FROM_DESCRIPTOR = 'eval "$(cat <&3)" 3<&-'
_MAX_HEADLINE = 80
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
    may be asked about each host. To add a package, run `pip install` as a call of its own."""

    name = "shell"
    risk = Risk.L2
    effect = Effect.NON_IDEMPOTENT
    main_argument = "command"
    model = ShellArguments

    def plan_with(self, arguments: ShellArguments, scene: Scene) -> Plan:
        return _ShellPlan(arguments, scene)


class _ShellPlan(Plan):
    def __init__(self, arguments: ShellArguments, scene: Scene) -> None:
        policy = scene.policy
        self._scene = scene
        self._command = arguments.command
        self._seconds = arguments.timeout or policy.sandbox.timeout_seconds
        parsed = shell_actions(self._command, policy.reading, policy.writing, Shell.risk)
        self._installs = find_installs(parsed, scene.call.caller.interpreter)
        self._parsed = self._installs.actions
        self._access = ProgramAccess(scene, arguments, installing=self._installs.go_ahead)
        self.actions = tuple(dict.fromkeys((*self._parsed, *self._access.actions)))
        # Half a command as the headline could mislead. The card shows all of it below.
        text = self._command.strip()
        fits = len(text) <= _MAX_HEADLINE and text.isprintable()
        self.summary = f"Run {text}" if fits else "Run a shell script"

    def warnings(self) -> tuple[str, ...]:
        ours = (*([_INSTALLS] if self._installs.go_ahead else []), *self._access.warnings())
        try:
            return (*ours, *self._sandbox().lacks)
        except GateError as error:
            return (error.message,)

    def preview(self) -> Preview:
        self._sandbox()
        if self._installs.obstacle:
            raise ToolError(self._installs.obstacle)
        return Preview()

    def run(self, context: Context) -> Outcome:
        self.preview()
        sandbox = self._sandbox()
        confinement = self._access.confine(self._parsed)
        if context.cancellation.cancelled:
            return Outcome("It was cancelled before it started.", ErrorCode.CANCELLED)
        context.conceal(self._access.lent.secrets)
        proxy = Proxy()
        with (
            proxy.serving(context, self._access.lent) as service,
            self._start(sandbox, confinement, proxy) as process,
        ):
            ending = pump(process, context, self._seconds)
        if ending.stopped is ErrorCode.CANCELLED:
            return Outcome("It was cancelled, and killed with all that it started.", ending.stopped)
        if ending.stopped:
            text = (
                f"It timed out after {self._seconds:g} s, and was killed with all that it started. "
                "Give a larger `timeout` if it needs longer."
            )
            return Outcome(" ".join([text, *service.refusals]), ending.stopped)
        hints = self._hints(ending, confinement, bool(service.refusals)) if sandbox.confined else []
        text = " ".join([f"Exit code {ending.exit_code}.", *service.refusals, *hints])
        return Outcome(text, ErrorCode.TOOL_FAILED if ending.exit_code else None, ending.exit_code)

    def _hints(self, ending: Ending, confinement: Confinement, explained: bool) -> list[str]:
        display = self._scene.policy.display
        written = [
            Path(a.subject) for a in self._parsed if a.kind is ActionKind.WRITE and a.certain
        ]
        hints = blocked(ending, confinement, self._scene, explained)
        return hints or discarded(written, confinement, display)

    def _sandbox(self) -> Sandbox:
        return self._scene.sandboxes.get(self._scene.policy.sandbox.backend)

    def _start(self, sandbox: Sandbox, confinement: Confinement, proxy: Proxy) -> Process:
        bash = find_program("bash", self._scene.policy.root)
        if bash is None:
            raise ToolError("bash is not installed, so nothing ran. Ask the user to install it.")
        command, encoded, descriptors = self._command, self._command.encode(), []
        with ExitStack() as stack:
            if len(encoded) > _MAX_ARGUMENT:
                script = stack.enter_context(tempfile.TemporaryFile())
                script.write(encoded)
                script.seek(0)
                command, descriptors = _FROM_DESCRIPTOR, [script.fileno()]
            argv = [bash, "--noprofile", "--norc", "-c", "--", command, "bash"]
            return sandbox.start(
                argv, confinement, pass_fds=descriptors, on_connection=proxy.on_connection
            )
