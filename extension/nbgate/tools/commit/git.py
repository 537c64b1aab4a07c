"""Run git in a sandbox, since a repository's settings and hooks can start any program."""

import os
import tempfile
import time
from collections.abc import Iterable
from dataclasses import replace

from nbgate.core.cancellation import Cancellation
from nbgate.core.errors import ErrorCode, GateError, ToolError
from nbgate.core.text import plain, shortened
from nbgate.sandbox import Confinement
from nbgate.tools.base import PlanContext
from nbgate.tools.programs.collect import Collected, collect
from nbgate.tools.programs.environment import find_program

_MAX_OUTPUT = 256 * 2**20
_MAX_QUOTED_OUTPUT = 6_000
_SETTINGS = (
    # Work that git leaves running would be killed halfway.
    *("gc.auto=0", "maintenance.auto=false", "core.fsmonitor=false"),
    *("core.splitIndex=false", "core.quotePath=false", "user.useConfigOnly=true"),
)


class Git:
    """All the commands of one `Git` share the time limit."""

    def __init__(
        self, plan_context: PlanContext, confinement: Confinement, cancellation: Cancellation
    ) -> None:
        self.confinement = confinement
        self._sandbox = plan_context.sandbox()
        self._cancellation = cancellation
        self._seconds = plan_context.policy.sandbox.timeout_seconds
        self._deadline = time.monotonic() + self._seconds
        self._root = plan_context.policy.root

    def set(self, **variables: str) -> None:
        self.confinement = replace(self.confinement, env={**self.confinement.env, **variables})

    def text(self, *words: str, given: bytes = b"") -> str:
        """What a command prints. Raises if it fails."""
        ended = self.attempt(*words, given=given)
        if ended.exit_code or ended.cut:
            raise ToolError(f"git {words[0]} failed, so nothing was committed.\n{output_of(ended)}")
        return os.fsdecode(ended.stdout).removesuffix("\n")

    def names(self, *words: str) -> list[str]:
        """For a command that ends each name with NUL."""
        return self.text(*words).split("\0")[:-1]

    def attempt(self, *words: str, given: bytes = b"", limit: int = _MAX_OUTPUT) -> Collected:
        """`given` is its standard input."""
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        return self.program("git", *settings, *words, given=given, limit=limit)

    def program(self, name: str, *words: str, given: bytes = b"", limit: int = 0) -> Collected:
        programs = [find_program(each, self._root) for each in ("sh", name)]
        if None in programs:
            raise ToolError(f"{name} is not installed. Ask the user to install it.")
        argv = [str(programs[0]), "-c", 'exec "$0" "$@" <&3 3<&-', str(programs[1]), *words]
        with tempfile.TemporaryFile() as file:
            file.write(given)
            file.seek(0)
            with self._sandbox.start(argv, self.confinement, pass_fds=[file.fileno()]) as process:
                left = self._deadline - time.monotonic()
                ended = collect(process, self._cancellation, left, limit)
        if ended.stopped and ended.exit_code:
            why = f"It timed out after {self._seconds:g} s"
            why = why if ended.stopped is ErrorCode.TIMEOUT else "It was cancelled"
            raise GateError(ended.stopped, f"{why}. See `git log` for whether it had committed.")
        return ended


def output_of(ended: Collected) -> str:
    output = ended.stdout.decode(errors="replace") + ended.stderr
    return shortened(plain(output).strip(), _MAX_QUOTED_OUTPUT)


def nul_separated(names: Iterable[str]) -> bytes:
    """As input for a command that is given `-z`."""
    return b"".join(os.fsencode(name) + b"\0" for name in names)
