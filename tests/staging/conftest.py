import pytest

from tests.support.workspace_harness import WAYS, WorkspaceHarness


def _harness(request, shared_driver, way):
    harness = WorkspaceHarness(
        shared_driver, f"w{len(list(shared_driver.site.workspace.iterdir()))}", way
    )
    request.addfinalizer(lambda: shared_driver.gate.detach(harness.name))
    return harness


@pytest.fixture(params=["overlay", "pause"])
def harness(request, shared_driver):
    return _harness(request, shared_driver, request.param)


@pytest.fixture(params=WAYS)
def any_harness(request, shared_driver):
    return _harness(request, shared_driver, request.param)


@pytest.fixture
def overlay(request, shared_driver):
    return _harness(request, shared_driver, "overlay")


@pytest.fixture
def paused(request, shared_driver):
    return _harness(request, shared_driver, "pause")
