import pytest

from tests.tools.diffs.diff_harness import Desk


@pytest.fixture
def desk(tmp_path, sandboxes):
    desk = Desk(tmp_path.resolve(), sandboxes)
    yield desk
    desk.policies.close()
