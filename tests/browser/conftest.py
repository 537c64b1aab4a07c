import json
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import browser as support
from tests.support.site import Site

expect.set_options(timeout=support.PATIENCE_MS)


def start_lab(site):
    support.add_old_kernel(site)
    settings = site.config / "lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text(json.dumps({"fetchNews": "false"}))
    (site.config / "labconfig").mkdir()
    (site.config / "labconfig/page_config.json").write_text(json.dumps({"buildCheck": False}))
    exposed = [f"--{app}.expose_app_in_browser=True" for app in ("LabApp", "JupyterNotebookApp")]
    return support.LabServer(site, *exposed, app="jupyterlab")


@pytest.fixture(scope="module")
def chromium():
    # For a module only: while Playwright is open, this thread can start no event loop.
    with sync_playwright() as playwright, closing(support.launch(playwright)) as launched:
        yield launched


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("lab"))) as site, closing(start_lab(site)) as server:
        yield server


@pytest.fixture
def lab(shared_lab):
    yield shared_lab
    shared_lab.site.policy("")
    for kernel in shared_lab.request("GET", "api/kernels").json:
        shared_lab.request("DELETE", f"api/kernels/{kernel['id']}")


@pytest.fixture
def own_lab(site):
    with closing(start_lab(site)) as server:
        yield server


@pytest.fixture(scope="module")
def tab(chromium):
    with closing(support.Tab(chromium)) as shared:
        yield shared


@pytest.fixture
def page(tab, request):
    """It may hold an empty Lab from the test before. `fresh_page` never does."""
    if "own_lab" in request.fixturenames:
        yield request.getfixturevalue("fresh_page")
        return
    if "lab" in request.fixturenames:
        # So that the notebooks are closed before their kernels go.
        request.getfixturevalue("lab")
    failures = request.session.testsfailed
    yield tab.take()
    if request.session.testsfailed == failures:
        tab.tidy()
    else:
        tab.close()


@pytest.fixture
def fresh_page(chromium):
    with closing(support.Tab(chromium)) as own:
        yield own.take()
