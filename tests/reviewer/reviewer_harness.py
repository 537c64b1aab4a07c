"""A workspace of its own in auto mode, on a gate that a module's tests share."""

import json
from itertools import count

from nbgate.core.events import Reviewed
from nbgate.core.run import RunSettings
from tests.reviewer.scripts import policy
from tests.support.site import eventually

_numbers = count()


class Desk:
    def __init__(self, driver, model):
        self.driver, self.model, self.site, self.gate = driver, model, driver.site, driver.gate
        self.journal = self.gate.services.journal
        name = f"w{next(_numbers)}"
        self.root, self.outside = self.site.workspace / name, self.site.folder / f"share-{name}"
        self.root.mkdir()
        self.outside.mkdir()
        self.caller = driver.caller(id=f"kernel-{name}", folder=name)
        self.shared = self.outside / "orders.csv"
        self.shared.write_text("order,total\n1,19.5\n")
        self.configure()

    def configure(self, more="", **settings):
        self.site.policy(policy(self.model, more, **settings))

    def run(self, **settings):
        return self.gate.open_run(self.caller, RunSettings(**settings))

    def start(self, tool="read_file", arguments=None, **fields):
        """By default an L2 call, with a card."""
        arguments = arguments or {"path": str(self.shared)}
        return self.driver.start(tool, arguments, caller=self.caller, **fields)

    def call(self, *call, **fields):
        """With nobody there."""
        return self.start(*call, route="nobody", **fields).result()

    def reviews(self, result):
        return self.journal.reviews.of_call(self.gate.record(result.call_id).key)

    def audit(self, result, kind):
        entries = (e for e in self.journal.audit.entries() if e.kind == kind)
        return [data for e in entries if (data := json.loads(e.data))["call_id"] == result.call_id]

    def stored(self):
        """Every byte that the store holds."""
        return b"".join(self.site.stored().values())


def opinion(pending, stand):
    """The call's first opinion that stands so, once there is one."""

    def found():
        return [e.opinion for e in pending.of_kind(Reviewed) if e.opinion.stand == stand]

    return eventually(found)[0]
