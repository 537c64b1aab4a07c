from contextlib import closing

import pytest

from tests.support.user import User
from tests.support.workspace_harness import WAYS, WorkspaceHarness


def _harness(request, driver, way):
    harness = WorkspaceHarness(driver, f"w{len(list(driver.site.workspace.iterdir()))}", way)
    harness.configure(mode="auto")
    request.addfinalizer(lambda: driver.gate.detach(harness.name))
    return harness


@pytest.fixture(params=WAYS)
def harness(request, shared_driver):
    """In auto mode, staged and paused on both backends."""
    return _harness(request, shared_driver, request.param)


@pytest.fixture(params=["overlay", "overlay-landlock"])
def staged(request, shared_driver):
    return _harness(request, shared_driver, request.param)


@pytest.fixture
def user(request):
    harness = request.getfixturevalue("staged" if "staged" in request.fixturenames else "harness")
    with closing(User(harness.root)) as started:
        yield started
