"""A home folder, a workspace and the policy files of every layer, in a temporary folder."""

import hashlib
import textwrap
from pathlib import Path

from nbgate.core.action import Action, ActionKind
from nbgate.core.call import Call, Caller, Interpreter
from nbgate.core.enums import Effect, Risk
from nbgate.core.governance import Governance
from nbgate.core.tool import ToolSpec
from nbgate.policy import Places, Policies
from nbgate.policy.shell.commands import shell_actions
from nbgate.tools.builtins import traits_of


def spec_of(name, risk, **fields):
    fields |= {"effect": Effect.NON_IDEMPOTENT, "traits": traits_of(name)}
    return ToolSpec(name=name, description="", input_schema={}, risk=risk, **fields)


READ = spec_of("read_file", Risk.L0)
WRITE = spec_of("write_file", Risk.L1)
SHELL = spec_of("shell", Risk.L2)
REPORT = spec_of("send_report", Risk.L2, source="function")


def rule(decision, **keys):
    """A rule as TOML. Python's repr of plain strings and lists is valid TOML."""
    lines = [f"{key} = {value!r}" for key, value in keys.items()]
    return "\n".join(["[[rule]]", f"decision = {decision!r}", *lines, ""])


class World:
    def __init__(self, top: Path):
        self.top = top = top.resolve()
        self.home, self.share = top / "home", top / "share"
        self.root = self.start = self.cwd = self.home / "project"
        self.venv = top / "venv"
        self.packages = self.venv / "lib/site-packages"
        self.import_paths = [self.packages]
        self.places = Places(
            operator=(top / "etc",),
            user=self.home / ".jupyter",
            home=self.home,
            private=(top / "store",),
        )
        for folder in (self.root / ".git", self.share, self.packages):
            folder.mkdir(parents=True)
        self.changes = []
        self.stored = Governance()
        self.policies = Policies(self.places, self.changes.append)

    def put(self, path, content="x"):
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        data = textwrap.dedent(content).encode() if isinstance(content, str) else content
        path.write_bytes(data)
        return path

    def operator(self, text):
        return self.put(self.top / "etc/nbgate.toml", text)

    def user(self, text):
        return self.put(self.places.user / "nbgate.toml", text)

    def workspace(self, text, trusted=True):
        file = self.put("nbgate.toml", text)
        if trusted:
            self.store(trusted={str(file): hashlib.sha256(file.read_bytes()).hexdigest()})
        return file

    def store(self, **fields):
        self.stored = self.stored.model_copy(update=fields)

    def start_in(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.start = self.cwd = folder

    @property
    def caller(self):
        python = Interpreter(
            executable=str(self.venv / "bin/python"),
            prefixes=(str(self.venv),),
            import_paths=tuple(map(str, self.import_paths)),
        )
        return Caller(id="kernel", start=str(self.start), cwd=str(self.cwd), interpreter=python)

    @property
    def policy(self):
        return self.policies.load(self.caller, self.stored)

    def call(self, spec, arguments=None, **fields):
        ids = {"call_id": "call", "run_id": "run", "trace_id": "trace"} | fields
        return Call(tool=spec.name, arguments=arguments or {}, caller=self.caller, **ids)

    def judge(self, spec, *actions, **fields):
        return self.policy.judge(self.call(spec, **fields), spec, actions)

    def read(self, path, **fields):
        return self.judge(READ, self.policy.reading(str(path)), **fields)

    def write(self, path, **fields):
        return self.judge(WRITE, self.policy.writing(str(path)), **fields)

    def shell(self, text, **fields):
        policy = self.policy
        actions = shell_actions(text, policy.reading, policy.writing, SHELL.risk)
        return self.judge(SHELL, *actions, **fields)

    def invoke(self, spec=REPORT, **fields):
        action = Action(kind=ActionKind.CALL, subject=spec.name, risk=spec.risk)
        return self.judge(spec, action, **fields)

    def bounds(self, approved=(), widen=()):
        return self.policy.bounds(self.call(SHELL), SHELL, [*approved, *widen], widen)
