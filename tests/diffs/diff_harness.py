"""Makes change sets out of contents, and describes them with a real policy and sandbox."""

import hashlib
from itertools import count

from nbgate.changes.capture.layers import Layers
from nbgate.changes.change_store import ChangeStore
from nbgate.changes.entries import Entry, Form, Node
from nbgate.core.cancellation import Cancellation
from nbgate.core.governance import Governance
from nbgate.diffs import Changed, complete, outline
from nbgate.policy import Places, Policies
from nbgate.tools.base import PlanContext
from nbgate.tools.builtins import builtin_tool
from tests.support.site import REPOSITORY
from tests.tools.project import Project

PENGUINS = (REPOSITORY / "notebooks/data/penguins.csv").read_text()


def node(content, mode=0o644):
    return Node(Form.FILE, mode, len(content), hashlib.sha256(content).hexdigest())


def facts(section):
    return [fact.text for fact in section.facts]


def losses(section):
    return [fact.text for fact in section.facts if fact.tone == "loss"]


class DiffHarness(Project):
    _numbers = count()

    def __init__(self, top, sandboxes):
        super().__init__(top)
        places = Places((), self.config, self.home, private=(top / "store",))
        self.policies, self.sandboxes = Policies(places, lambda change: None), sandboxes

    def changed(self, name, before, after, **more):
        """Each side is text, bytes, a `Node` that has no content, or None."""
        nodes, paths = zip(*map(self._side, (before, after)), strict=True)
        return Changed(name, Entry(f"{self.root}/{name}", *nodes), *paths, **more)

    def _side(self, content):
        if content is None or isinstance(content, Node):
            return content, None
        content = content.encode() if isinstance(content, str) else content
        return node(content), self.put(self.top / "store" / str(next(self._numbers)), content)

    def plan_context(self):
        call, store = self.call("shell", {}), self.top / "store"
        policy, spec = self.policies.load(call.caller, Governance()), builtin_tool("shell").spec
        change_store = ChangeStore(store / "changes/all", 2**30, 3600)
        layers = Layers(store / "layers", "gate", lambda: None)
        return PlanContext(
            call,
            spec,
            policy,
            self.sandboxes,
            store / "cache",
            change_store.change_set("unused"),
            change_store,
            layers,
        )

    def diff(self, *changed, seconds=60, until=None):
        return complete(
            changed, outline(changed), self.plan_context(), until or Cancellation(), seconds
        )

    def section(self, name, before, after):
        (section,) = self.diff(self.changed(name, before, after)).sections
        return section
