import gc
import logging
import os
import signal
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from nbgate.sandbox import Sandboxes
from tests.support import variants
from tests.support.driver import Driver
from tests.support.mariadb import MariaDb
from tests.support.postgres import Postgres
from tests.support.site import RULE_CACHE, Site

# A shell starts a background job with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["KF_RULE_CACHE_DIR"] = RULE_CACHE

# Property tests are seeded and untimed, so that a commit passes or fails on every machine alike.
settings.register_profile(
    "nbgate",
    derandomize="NBGATE_EXAMPLES" not in os.environ,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("nbgate")


def pytest_addoption(parser):
    text = "leave out slow tests, and run the rest on one sandbox, store or kernel each"
    parser.addoption("--quick", action="store_true", help=text)
    parser.addoption("--agents", action="store_true", help="as scripts/test --agents gives it")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    left_out = set()
    if config.getoption("quick"):
        left_out.update(variants.repeats(items), _marked(items, "slow"))
    if not config.getoption("agents"):
        left_out.update(_marked(items, "agents"))
    if os.geteuid() != 0:
        left_out.update(_marked(items, "root"))
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]
    # A file stays with one worker, and so do all that share the kernel with every framework in it.
    for item in items:
        group = "lab" if "shared_lab" in item.fixturenames else item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(group))


def _marked(items, name):
    return [item for item in items if item.get_closest_marker(name)]


def pytest_collection():
    gc.disable()


def pytest_collection_finish():
    # Or each full collection would go through every framework that any test has imported.
    gc.freeze()
    gc.enable()


@pytest.fixture(scope="session")
def cluster():
    with closing(Postgres()) as started:
        yield started


@pytest.fixture(scope="session")
def mariadb():
    with closing(MariaDb()) as started:
        yield started


@pytest.fixture
def site(tmp_path):
    with closing(Site(tmp_path)) as made:
        yield made


@pytest.fixture
def driver(site, monkeypatch):
    """A gate in this process, with the site's folders."""
    site.enter(monkeypatch)
    with closing(Driver(site, logging.getLogger("nbgate.test"))) as made:
        yield made


@pytest.fixture(scope="module")
def shared_driver(tmp_path_factory):
    """As `driver`, but one for a whole module."""
    with (
        closing(Site(tmp_path_factory.mktemp("site"))) as site,
        pytest.MonkeyPatch.context() as env,
    ):
        site.enter(env)
        with closing(Driver(site, logging.getLogger("nbgate.test"))) as made:
            yield made


@pytest.fixture(scope="module")
def sandboxes():
    sandboxes = Sandboxes()
    yield sandboxes
    sandboxes.close()
