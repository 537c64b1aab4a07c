"""Programs and their changes through a real gate, on an overlay or paused at each write."""

from nbgate.core.call import Route, new_id
from nbgate.core.confirmation import QuestionKind
from nbgate.core.events import NeedsConfirmation
from nbgate.core.protocol import Invoke
from tests.support.driver import Pending
from tests.support.site import eventually

WAYS = {
    "overlay": ("bubblewrap", "auto"),
    "pause": ("landlock", "pause"),
    "overlay-landlock": ("landlock", "auto"),
    "pause-bubblewrap": ("bubblewrap", "pause"),
}


class WorkspaceHarness:
    """A workspace of its own on a gate that a module's tests share."""

    def __init__(self, driver, name, way):
        self.driver, self.site, self.name = driver, driver.site, name
        self.root = self.site.workspace / name
        self.root.mkdir()
        self.caller = driver.caller(id=name, folder=name)
        self.go(way)

    def go(self, way, mode="ask"):
        self.backend, self.method = WAYS[way]
        self.pauses = self.method == "pause"
        self.kind = QuestionKind.WRITE if self.pauses else QuestionKind.CHANGES
        self.configure(mode=mode)

    def configure(self, text="", mode="ask", changes=""):
        self.site.policy(
            f'mode = "{mode}"\nsandbox.backend = "{self.backend}"\n'
            f'changes = {{ method = "{self.method}"{changes} }}\n{text}'
        )

    def rule(self, decision, condition, pattern, mode="ask"):
        self.configure(f'[[rule]]\ndecision = "{decision}"\n{condition} = "{pattern}"\n', mode)

    def put(self, name, text):
        return self.site.write(f"{self.name}/{name}", text)

    def read(self, name):
        return self.site.read(f"{self.name}/{name}")

    def start(self, text, tool="shell", **more):
        main = {"shell": "command", "python": "code", "sql": "query"}.get(tool, "content")
        route = more.pop("route", Route.CARD)
        run = more.pop("run_id", None) or new_id()
        arguments = {main: text, **more}
        return self.driver.start(tool, arguments, caller=self.caller, route=route, run_id=run)

    def unasked(self, text, tool="shell", **more):
        return self.start(text, tool, route=Route.NOBODY, **more).result()

    def approved(self, text, tool="shell", **more):
        """With exactly one card."""
        pending = self.start(text, tool, **more)
        pending.answer(True, whole_call=pending.asked().offers_whole_call)
        eventually(lambda: pending.job.done.is_set() or pending.of_kind(NeedsConfirmation)[1:])
        assert len(pending.of_kind(NeedsConfirmation)) == 1
        return pending.result()

    def own(self, tool, **arguments):
        request = Invoke(
            caller=self.caller,
            route=Route.NOBODY,
            tool=tool,
            arguments=arguments,
            run_id="own",
            own=True,
        )
        return Pending(self.driver, self.driver.gate.submit(request)).result()

    def undo(self, result):
        return self.own("undo", call_id=result.call_id)
