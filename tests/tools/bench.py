"""Drives a tool as the pipeline does, with a real policy and sandbox in a temporary folder."""

import sys
import time
from dataclasses import replace
from pathlib import Path

from nbgate import diffs
from nbgate.changes.capture.layers import Layers
from nbgate.changes.change_store import ChangeStore
from nbgate.core.call import Call, Caller, Interpreter, new_id
from nbgate.core.cancellation import Cancellation
from nbgate.core.enums import Stream
from nbgate.core.governance import Governance
from nbgate.core.result import MAX_TEXT
from nbgate.policy import Places, Policies
from nbgate.sandbox.writes import WriteReply
from nbgate.tools.base import PlanContext
from nbgate.tools.builtins import builtin_tools
from nbgate.tools.change_actions import changes_of

TOOLS = {tool.spec.name: tool for tool in builtin_tools()}


def scene_in(top, call, spec, policy, sandboxes, *more):
    draft = ChangeStore(top / "store/changes/all", 2**30, 3600).draft(new_id())
    layers = Layers(top / "store/layers", "gate", lambda: None)
    return PlanContext(call, spec, policy, sandboxes, top / "store/cache", draft, layers, *more)


class Recorder:
    def __init__(self, on_output=lambda recorder: None):
        self.cancellation = Cancellation()
        self.output = dict.fromkeys(Stream, b"")
        self._on_output = on_output
        self.clock = time.monotonic
        self.conceal = {}.update
        self.start_effects = tuple

    def watch(self, places):
        return lambda write: WriteReply.GO

    def emit(self, stream, data):
        self.output[stream] += data
        self._on_output(self)

    @property
    def stdout(self):
        return self.output[Stream.STDOUT].decode()

    @property
    def stderr(self):
        return self.output[Stream.STDERR].decode()


class Bench:
    def __init__(self, top: Path, sandboxes):
        self.top, self.home, self.outside = top, top / "home", top / "outside"
        self.root = self.cwd = self.home / "project"
        for folder in (self.root / ".git", self.outside, self.home / ".jupyter"):
            folder.mkdir(parents=True)
        self.sandboxes = sandboxes
        self.interpreter = Interpreter(
            executable=sys.executable,
            prefixes=tuple(dict.fromkeys([sys.prefix, sys.base_prefix])),
            import_paths=tuple(path for path in sys.path if path.startswith(sys.prefix)),
        )
        places = Places((), self.home / ".jupyter", self.home, private=(top / "store",))
        self.policies = Policies(places, lambda change: None)

    def put(self, path, content="x"):
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def configure(self, text):
        self.put(self.home / ".jupyter/nbgate.toml", text)

    def rule(self, decision, condition, pattern):
        self.configure(f'[[rule]]\ndecision = "{decision}"\n{condition} = "{pattern}"\n')

    def plan(self, tool, **arguments):
        caller = Caller(
            id="kernel", start=str(self.root), cwd=str(self.cwd), interpreter=self.interpreter
        )
        call = Call(
            call_id="c", run_id="r", trace_id="t", tool=tool, arguments=arguments, caller=caller
        )
        policy = self.policies.load(caller, Governance())
        assert not policy.problems
        TOOLS[tool].validate(arguments)
        scene = scene_in(self.top, call, TOOLS[tool].spec, policy, self.sandboxes)
        self.scene, self.draft = scene, scene.draft
        return TOOLS[tool].plan(scene)

    def run(self, tool, context=None, **arguments):
        """Run a call as if it and its changes were approved. What it streamed is in `self.last`."""
        plan, self.last = self.plan(tool, **arguments), context or Recorder()
        plan.preview()
        outcome = plan.run(self.last)
        if self.draft.staged:
            self.draft.apply()
        assert outcome.text.strip()
        assert len(outcome.text.encode().decode()) <= MAX_TEXT
        return replace(outcome, changes=outcome.changes or self.changes(self.draft.made))

    def changes(self, entries):
        return changes_of(entries, self.scene.policy)

    def diff(self, entries):
        files = diffs.files_of(entries, self.scene, [])
        return diffs.complete(files, diffs.outline(files), self.scene, Cancellation(), 60).text(
            samples=True
        )

    def text(self, tool, **arguments):
        return self.run(tool, **arguments).text
