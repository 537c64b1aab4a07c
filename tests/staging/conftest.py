import pytest

from tests.support.workspace_harness import WAYS, WorkspaceHarness


def _desk(request, shared_driver, way):
    desk = WorkspaceHarness(
        shared_driver, f"w{len(list(shared_driver.site.workspace.iterdir()))}", way
    )
    request.addfinalizer(lambda: shared_driver.gate.detach(desk.name))
    return desk


@pytest.fixture(params=["overlay", "pause"])
def desk(request, shared_driver):
    return _desk(request, shared_driver, request.param)


@pytest.fixture(params=WAYS)
def any_desk(request, shared_driver):
    return _desk(request, shared_driver, request.param)


@pytest.fixture
def overlay(request, shared_driver):
    return _desk(request, shared_driver, "overlay")


@pytest.fixture
def paused(request, shared_driver):
    return _desk(request, shared_driver, "pause")
