import logging
from contextlib import closing

import pytest

from tests.support.driver import Driver
from tests.support.site import Site
from tests.tools.mcp.desk import Desk


@pytest.fixture(scope="module")
def shared_driver(tmp_path_factory):
    with (
        closing(Site(tmp_path_factory.mktemp("site"))) as site,
        pytest.MonkeyPatch.context() as env,
    ):
        site.enter(env)
        env.setenv("NO_PROXY", "127.0.0.1")
        with closing(Driver(site, logging.getLogger("nbgate.test"))) as driver:
            yield driver


@pytest.fixture
def desk(shared_driver):
    with closing(Desk(shared_driver)) as made:
        yield made
