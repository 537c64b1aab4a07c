"""The public API in the test's own process, on a child gate that a module's tests share."""

import logging
import threading
from contextlib import closing, contextmanager
from itertools import count

import pytest

from nbgate import _origin
from nbgate.client import link as links
from nbgate.core.confirmation import Answer
from tests.support.driver import Driver
from tests.support.site import Site

_numbers = count()


class Kernel:
    def __init__(self, site, folder, gate):
        """`gate` is another on the same store, as the inbox's or the command line's would be."""
        self.site, self.root, self.gate = site, folder, gate
        self.cards = []
        self.configure()

    def configure(self, text="", mode="ask", waits=False):
        headless = "wait" if waits else "deny"
        self._policy = (text, mode)
        self.site.policy(f'mode = "{mode}"\napproval.headless = "{headless}"\n{text}')

    def put(self, name, text):
        return self.site.write(f"{self.root.name}/{name}", text)

    def read(self, name):
        return self.site.read(f"{self.root.name}/{name}")

    def log(self):
        return self.gate.log(1000, self.root)[::-1]

    @contextmanager
    def person(self, *answers, together=1):
        """Gives these answers in turn: True, False, or an answer's fields. Each must be needed."""
        with self._attending(answers, together, {"approved": False, "reason": "UNEXPECTED"}):
            yield
        assert len(self.cards) == len(answers), [card.summary for card in self.cards]

    def approving(self):
        return self._attending((), 1, True)

    @contextmanager
    def _attending(self, answers, together, otherwise):
        left, over, gate, self.cards = list(answers), threading.Event(), self.gate, []

        def attend():
            while not over.wait(0.005):
                pending = gate.pending()
                for card in pending if len(pending) >= together or self.cards else ():
                    self.cards.append(card)
                    given = left.pop(0) if left else otherwise
                    fields = {"approved": given} if isinstance(given, bool) else given
                    gate.answer(card.confirmation_id, Answer(**{"approved": True, **fields}))

        self.configure(*self._policy, waits=True)
        thread = threading.Thread(target=attend)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
            self.configure(*self._policy)


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    with (
        closing(Site(tmp_path_factory.mktemp("runs"))) as site,
        pytest.MonkeyPatch.context() as patch,
    ):
        site.enter(patch)
        patch.setattr(links, "_link", links.Link({}))
        yield site
        links.link().close()


@pytest.fixture(scope="module")
def other_gate(shared_site):
    with closing(Driver(shared_site, logging.getLogger("nbgate.test"))) as driver:
        yield driver.gate


@pytest.fixture
def kernel(shared_site, other_gate, monkeypatch):
    folder = shared_site.workspace / f"w{next(_numbers)}"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(_origin, "folder", str(folder))
    return Kernel(shared_site, folder, other_gate)
