"""A project in a temporary home folder, for tests of one tool through a real gate."""

import sys
from pathlib import Path

from nbgate.core.call import Call, Caller, Interpreter, new_id
from nbgate.core.errors import ErrorCode
from nbgate.core.events import Finished, NeedsConfirmation, Output
from nbgate.core.result import MAX_TEXT
from nbgate.core.text import plain
from tests.support.site import eventually


class Project:
    """The folders: `root` is the workspace, inside `home`, and `outside` is beside that."""

    def __init__(self, top: Path):
        self.top, self.home, self.outside = top, top / "home", top / "outside"
        self.root = self.cwd = self.home / "project"
        self.config = top / "config"
        for folder in (self.root / ".git", self.outside, self.config):
            folder.mkdir(parents=True, exist_ok=True)
        self.interpreter = Interpreter(
            executable=sys.executable,
            prefixes=tuple(dict.fromkeys([sys.prefix, sys.base_prefix])),
            import_paths=tuple(path for path in sys.path if path.startswith(sys.prefix)),
        )

    def put(self, path, content="x"):
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def configure(self, text):
        self.put(self.config / "nbgate.toml", text)

    def rule(self, decision, condition, pattern):
        self.configure(f'[[rule]]\ndecision = "{decision}"\n{condition} = "{pattern}"\n')

    def call(self, tool, arguments):
        caller = Caller(
            id="kernel", start=str(self.root), cwd=str(self.cwd), interpreter=self.interpreter
        )
        ids = {"call_id": "c", "run_id": "r", "trace_id": "t"}
        return Call(tool=tool, arguments=arguments, caller=caller, **ids)


class GatedProject(Project):
    """Calls go through the driver's gate. `last` is the latest result."""

    def __init__(self, driver):
        super().__init__(driver.site.folder)
        self.driver, self.services = driver, driver.gate.services

    def plan(self, tool, **arguments):
        """The tool's plan for a call, which does not run."""
        call = self.call(tool, arguments)
        policy = self.services.policy(call.caller)
        assert not policy.problems
        tool = self.services.catalog.find(call, policy)
        return tool.plan(self.services.contexts.build(call, tool.spec, policy))

    def start(self, tool, **arguments):
        caller = self.call(tool, arguments).caller
        assert not self.services.policy(caller).problems
        return self.driver.start(tool, arguments, caller=caller, run_id=new_id())

    def run(self, tool, on_output=None, **arguments):
        """Approve each card of a call. `on_output` gets the pending call at its first output."""
        pending, answered = self.start(tool, **arguments), 0

        def attend():
            nonlocal answered, on_output
            if on_output and pending.of_kind(Output):
                on_output, callback = None, on_output
                callback(pending)
            if pending.of_kind(NeedsConfirmation)[answered:]:
                card = pending.asked()
                pending.answer(True, whole_call=card.offers_whole_call)
                answered += 1
            return pending.has_ended

        eventually(attend, 120)
        self.last, self.cards, self._finished = (
            pending.result(),
            answered,
            pending.of_kind(Finished),
        )
        assert self.last.text.strip()
        assert len(self.last.text.encode().decode()) <= MAX_TEXT
        return self.last

    @property
    def said(self):
        """The tool's own words in the latest result, without a program's output or its changes."""
        output = plain(self._finished[0].screen).removesuffix("\n")
        text = self.last.text.removeprefix(f"{output}\n") if output else self.last.text
        return text.partition("\nApplied:\n")[0]

    def text(self, tool, **arguments):
        """What a tool said of a call that ran. Only a command may have failed."""
        result = self.run(tool, **arguments)
        assert result.ok or result.exit_code, result.text
        return self.said

    def failure(self, tool, code=ErrorCode.TOOL_FAILED, **arguments):
        """The text of a call that must fail with `code`."""
        result = self.run(tool, **arguments)
        assert result.error_code is code, result.text
        return result.text
