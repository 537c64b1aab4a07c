import pytest

from nbgate.sandbox import Sandboxes
from nbgate.tools.programs.tracking import UNTRACKED, Tracking
from tests.tools.bench import Bench


@pytest.fixture(scope="module")
def sandboxes():
    sandboxes = Sandboxes()
    yield sandboxes
    sandboxes.close()


@pytest.fixture
def bench(tmp_path, sandboxes, monkeypatch):
    bench = Bench(tmp_path.resolve(), sandboxes)
    monkeypatch.setenv("HOME", str(bench.home))
    yield bench
    bench.policies.close()


@pytest.fixture
def direct(monkeypatch):
    """`shell` as a commit's hooks are run: no write is judged, so the sandbox bars it."""
    monkeypatch.setattr(Tracking, "of", lambda *_: UNTRACKED)
