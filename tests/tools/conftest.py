import pytest

from nbgate.gate.pipeline import access_retry
from nbgate.tools.programs.tracking import UNTRACKED, Tracking
from tests.tools.project import GatedProject


@pytest.fixture
def project(driver, monkeypatch):
    """The gate offers no second run with more access, so a result shows what the first was told."""
    monkeypatch.setattr(access_retry, "MAX_RETRIES", 0)
    return GatedProject(driver)


@pytest.fixture
def direct(monkeypatch):
    """`shell` as a commit's hooks are run: no write is judged, so the sandbox bars it."""
    monkeypatch.setattr(Tracking, "of", lambda *_: UNTRACKED)
