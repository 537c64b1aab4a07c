from contextlib import closing

import pytest

from tests.tools.mcp.mcp_harness import Desk


@pytest.fixture
def harness(shared_driver):
    with closing(Desk(shared_driver)) as made:
        yield made
