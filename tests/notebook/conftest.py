from contextlib import closing

import pytest

from tests.support.kernel import Kernel
from tests.support.site import Site


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("site"))) as site, closing(Kernel.start(site)) as k:
        assert k.run("%load_ext nbgate\nimport nbgate").status == "ok"
        yield site, k


@pytest.fixture
def site(shared):
    shared[0].policy("")
    for path in shared[0].workspace.iterdir():
        path.unlink()
    return shared[0]


@pytest.fixture
def kernel(site, shared):
    """With no server, so that it asks by text."""
    return shared[1]
