import pytest

from tests.tools.diffs.desk import Desk


@pytest.fixture
def desk(tmp_path, sandboxes):
    desk = Desk(tmp_path.resolve(), sandboxes)
    yield desk
    desk.policies.close()
