import shutil
from contextlib import closing

import pytest

from tests.support.server import Server
from tests.support.site import Site


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("site"))) as site, closing(Server(site)) as server:
        yield server


@pytest.fixture
def server(shared_server):
    yield shared_server
    for confirmation in shared_server.api("GET", "safety/confirmations").json:
        shared_server.answer(confirmation, "reject")
    for kernel in shared_server.request("GET", "api/kernels").json:
        shared_server.request("DELETE", f"api/kernels/{kernel['id']}")
    shared_server.site.policy("")
    for path in shared_server.site.workspace.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.fixture
def own_server(site):
    with closing(Server(site)) as server:
        yield server
