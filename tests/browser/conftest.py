import json
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import browser as support
from tests.support.server import Server
from tests.support.site import Site

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


def start_lab(site):
    support.add_old_kernel(site)
    settings = site.config / "lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text(json.dumps({"fetchNews": "false"}))
    exposed = [f"--{app}.expose_app_in_browser=True" for app in ("LabApp", "JupyterNotebookApp")]
    return Server(site, *exposed, app="jupyterlab")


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


@pytest.fixture
def page(chromium):
    with closing(chromium.new_context(viewport={"width": 1200, "height": 1000})) as context:
        context.set_default_timeout(PATIENCE_MS)
        opened = context.new_page()
        opened.on("dialog", lambda dialog: dialog.accept())
        yield opened
