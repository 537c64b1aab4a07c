from contextlib import closing

import pytest

from tests.support.user import User
from tests.support.workspace_harness import WAYS, WorkspaceHarness


def _desk(request, driver, way):
    desk = WorkspaceHarness(driver, f"w{len(list(driver.site.workspace.iterdir()))}", way)
    desk.configure(mode="auto")
    request.addfinalizer(lambda: driver.gate.detach(desk.name))
    return desk


@pytest.fixture(params=WAYS)
def desk(request, shared_driver):
    """In auto mode, staged and paused on both backends."""
    return _desk(request, shared_driver, request.param)


@pytest.fixture(params=["overlay", "overlay-landlock"])
def staged(request, shared_driver):
    return _desk(request, shared_driver, request.param)


@pytest.fixture
def user(request):
    desk = request.getfixturevalue("staged" if "staged" in request.fixturenames else "desk")
    with closing(User(desk.root)) as started:
        yield started
