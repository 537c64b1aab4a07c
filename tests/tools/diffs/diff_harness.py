"""Makes change sets out of contents, and describes them with a real policy and sandbox."""

import hashlib
from itertools import count

from nbgate.changes.entries import Entry, Form, Node
from nbgate.core.call import Call, Caller
from nbgate.core.cancellation import Cancellation
from nbgate.core.governance import Governance
from nbgate.diffs import Changed, complete, outline
from tests.support.site import REPOSITORY
from tests.tools.bench import TOOLS, Bench, scene_in

PENGUINS = (REPOSITORY / "notebooks/data/penguins.csv").read_text()


def node(content, mode=0o644):
    return Node(Form.FILE, mode, len(content), hashlib.sha256(content).hexdigest())


def facts(section):
    return [fact.text for fact in section.facts]


def losses(section):
    return [fact.text for fact in section.facts if fact.tone == "loss"]


class Desk(Bench):
    _numbers = count()

    def changed(self, name, before, after, **more):
        """Each side is text, bytes, a `Node` that has no content, or None."""
        nodes, paths = zip(*map(self._side, (before, after)), strict=True)
        return Changed(name, Entry(f"{self.root}/{name}", *nodes), *paths, **more)

    def _side(self, content):
        if content is None or isinstance(content, Node):
            return content, None
        content = content.encode() if isinstance(content, str) else content
        return node(content), self.put(self.top / "store" / str(next(self._numbers)), content)

    def scene(self):
        root = str(self.root)
        caller = Caller(id="kernel", start=root, cwd=root, interpreter=self.interpreter)
        call = Call(
            call_id="c", run_id="r", trace_id="t", tool="shell", arguments={}, caller=caller
        )
        policy = self.policies.load(caller, Governance())
        return scene_in(self.top, call, TOOLS["shell"].spec, policy, self.sandboxes)

    def diff(self, *changed, seconds=60, until=None):
        return complete(changed, outline(changed), self.scene(), until or Cancellation(), seconds)

    def section(self, name, before, after):
        (section,) = self.diff(self.changed(name, before, after)).sections
        return section
