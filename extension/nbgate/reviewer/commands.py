"""Run the reviewer's commands in a read-only, offline sandbox that shows what the agent sees."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from nbgate.core.call import Call
from nbgate.core.cancellation import Cancellation
from nbgate.core.enums import Decision, Risk
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.text import plain
from nbgate.core.tool import ToolSpec
from nbgate.policy import Policy, Writes
from nbgate.policy.shell.commands import shell_actions
from nbgate.sandbox import Confinement, Sandbox, Sandboxes
from nbgate.tools.programs.collect import collect
from nbgate.tools.programs.environment import SYSTEM_PATH, find_program
from nbgate.tools.shell import Shell

MAX_OUTPUT = 12_000
_MAX_ERRORS = 2_000
_MEMORY_MB = 2_048
_ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "PAGER": "cat",
    "GIT_OPTIONAL_LOCKS": "0",
    # Otherwise `python -c "import csv"` would run a csv.py that the agent wrote.
    "PYTHONSAFEPATH": "1",
}


@dataclass(frozen=True)
class ReviewerCommands:
    """Runs the shell commands with which the reviewer inspects the workspace."""

    sandbox: Sandbox
    policy: Policy
    call: Call
    """The call under review."""
    spec: ToolSpec
    private: tuple[str, ...] = ()
    """Further paths to hide."""
    mask: Callable[[str], str] = str
    """Puts placeholders in place of private values."""
    on_view: Callable[[Confinement], AbstractContextManager[Confinement]] = nullcontext
    """Mounts the draft of the call's run in the sandbox."""

    @classmethod
    def of(
        cls, sandboxes: Sandboxes, policy: Policy, call: Call, spec: ToolSpec | None = None
    ) -> "ReviewerCommands | None":
        """Returns None if no confining sandbox is available."""
        try:
            sandbox = sandboxes.get(policy.sandbox.backend)
        except GateError:
            return None
        return cls(sandbox, policy, call, spec or Shell().spec) if sandbox.confined else None

    def run(
        self, command: str, seconds: float, until: Cancellation, scrub: Callable[[str], str]
    ) -> tuple[str, str]:
        """Return how the command ended, and its output. Raises `GateError` if the sandbox fails."""
        policy, shell = self.policy, Shell().spec
        shell_call = self.call.model_copy(
            update={"tool": shell.name, "arguments": {"command": command}}
        )
        actions = shell_actions(command, policy.reading, policy.writing, Risk.L0)
        findings = policy.judge(shell_call, shell, actions).findings
        if any(rule.decision is not Decision.ALLOW for f in findings for rule in f.rules):
            return "It was not run: a rule of the user's policy denies it, or asks first.", ""
        bash = find_program("bash", policy.root) or "/bin/sh"
        with (
            self.on_view(self._confinement(shell_call, shell)) as confinement,
            self.sandbox.start([bash, "-c", "--", command], confinement) as child,
            until.calling(child.kill),
        ):
            ended = collect(child, until, seconds, 8 * MAX_OUTPUT)
        # Scrubbed before it is cut, since half a secret would not be recognised.
        output = self.mask(scrub(plain(scrub(ended.stdout.decode(errors="replace")))))
        errors = self.mask(scrub(plain(scrub(ended.stderr))))[-_MAX_ERRORS:]
        late = ended.stopped is ErrorCode.TIMEOUT
        how = f"It was stopped after {seconds:.3g} s." if late else f"Exit code {ended.exit_code}."
        if ended.cut or len(output) > MAX_OUTPUT:
            how += f" You see only the first {MAX_OUTPUT:,} characters of its output."
        return how, f"{output[:MAX_OUTPUT]}{errors}"

    def _confinement(self, shell_call: Call, shell: ToolSpec) -> Confinement:
        """Hide everything that policy hides from `shell` or from the call under review."""
        policy, caller = self.policy, self.call.caller
        for_shell, for_call = (
            policy.bounds(call, spec, (), (), writes=Writes.ON_REQUEST)
            for call, spec in ((shell_call, shell), (self.call, self.spec))
        )
        # A policy file can hold a key.
        files = (Path(file).resolve() for file in policy.files if os.path.isfile(file))
        private = map(Path, filter(os.path.exists, self.private))
        hidden = {*for_shell.hidden, *for_call.hidden, *files, *private}
        given = (*for_shell.readable, *for_shell.writable, *for_shell.read_only)
        barred = {*for_call.hidden} - {*for_shell.hidden}
        folders = (os.path.dirname(caller.interpreter.executable), *SYSTEM_PATH)
        home = str(policy.reading("~").written)
        return Confinement(
            cwd=Path(caller.cwd).resolve(),
            env={**_ENVIRONMENT, "PATH": os.pathsep.join(folders), "HOME": home},
            readable=tuple(p for p in given if not any(map(p.is_relative_to, barred))),
            hidden=tuple(sorted(hidden)),
            links=for_shell.links,
            memory_mb=min(policy.sandbox.memory_mb or _MEMORY_MB, _MEMORY_MB),
        )
