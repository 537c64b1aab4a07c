"""A real JupyterHub, proxy and PostgreSQL, set up as docs/guide/9-teams.md says."""

import json
import re
import socket
import sys
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import browser
from tests.support.browser import Notebook, click
from tests.support.postgres import sql
from tests.support.site import REPOSITORY, Site, eventually

expect.set_options(timeout=browser.PATIENCE_MS)

LOGIN = "a-password-for-tests"
LOCAL = """
c.JupyterHub.authenticator_class = "shared-password"
c.SharedPasswordAuthenticator.user_password = {login!r}
c.Authenticator.allow_all = True
c.JupyterHub.spawner_class = "simple"
c.SimpleLocalProcessSpawner.home_dir_template = {homes!r} + "/{{username}}"
c.JupyterHub.bind_url = "http://127.0.0.1:{0}"
c.JupyterHub.hub_bind_url = "http://127.0.0.1:{1}"
c.ConfigurableHTTPProxy.api_url = "http://127.0.0.1:{2}"
c.JupyterHub.tornado_settings = {{"slow_spawn_timeout": 0}}
c.Spawner.ip = "127.0.0.1"
c.Spawner.start_timeout = c.Spawner.http_timeout = 150
c.Spawner.args = [
    "--allow-root",
    "--LabApp.expose_app_in_browser=True",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.news_url=None",
    "--LabApp.extension_manager=readonly",
]
"""
POST = """async ([path, body, withXsrf]) => {
    const xsrf = document.cookie.match(/_xsrf=([^;]*)/)[1];
    const headers = { "Content-Type": "application/json" };
    if (withXsrf) headers["X-XSRFToken"] = xsrf;
    return (await fetch(path, { method: "POST", headers, body: JSON.stringify(body) })).status;
}"""


def documented(language):
    page = (REPOSITORY / "docs/guide/9-teams.md").read_text()
    (block,) = re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)
    return block


def free_ports(count):
    with ExitStack() as held:
        probes = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


class Hub:
    def __init__(self, site, cluster):
        self.homes, self.log, ports = site.workspace, site.folder / "hub.log", free_ports(3)
        self.url = f"http://127.0.0.1:{ports[0]}"
        for statement in documented("sql").splitlines():
            sql(cluster.url(), statement)
        self.owner = f"postgresql://nbgate_owner:choose-a-password@127.0.0.1:{cluster.port}/nbgate"
        policies = site.folder / "policy"
        policies.mkdir()
        (policies / "nbgate.toml").write_text(documented("toml"))
        site.variables |= {"NBGATE_STORE": self.owner, "NBGATE_OPERATOR_DIR": str(policies)}
        local = LOCAL.format(*ports, login=LOGIN, homes=str(self.homes))
        (site.config / "jupyterhub_config.py").write_text(documented("python") + local)
        with self.log.open("w") as log:
            argv = (sys.executable, "-m", "jupyterhub")
            self._process = site.spawn(*argv, cwd=site.config, stdout=log, stderr=log)

    def log_in(self, chromium, name):
        """Each user's own file asks for more than the operator allows."""
        eventually(self._is_up, 120)
        config = self.homes / name / ".jupyter"
        (config / "labconfig").mkdir(parents=True)
        (config / "labconfig/page_config.json").write_text(json.dumps({"buildCheck": False}))
        (config / "nbgate.toml").write_text('mode = "unrestricted"')
        page = browser.Tab(chromium).take()
        page.goto(f"{self.url}/hub/login?next=/hub/home")
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(LOGIN)
        page.get_by_label("Password").press("Enter")
        page.wait_for_url("**/hub/home")
        assert page.evaluate(POST, [f"/hub/api/users/{name}/server", {}, True]) == 202
        return page

    def open_inbox(self, page, name):
        """By way of the hub's OAuth."""
        eventually(lambda: f"Route added /user/{name} " in self.log.read_text(), 150)
        page.goto(f"{self.url}/user/{name}/nbgate/")

    def close(self):
        children = psutil.Process(self._process.pid).children(recursive=True)
        self._process.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()

    def _is_up(self):
        assert self._process.poll() is None, self.log.read_text()
        return "JupyterHub is now running" in self.log.read_text()


@pytest.fixture
def hub(tmp_path, cluster):
    with closing(Site(tmp_path)) as site, closing(Hub(site, cluster)) as started:
        yield started
        print(started.log.read_text())


@pytest.fixture
def chromium():
    with sync_playwright() as playwright, closing(browser.launch(playwright)) as launched:
        yield launched


def history(page):
    page.get_by_role("link", name="History").click()
    return page.get_by_role("table", name="Calls")


@pytest.mark.timeout(400)
@pytest.mark.slow
def test_one_user_approves_a_second_sees_none_of_it_and_an_auditor_sees_both(hub, chromium):
    names = ("ada", "bob.b", "carol")
    ada, bob, carol = pages = [hub.log_in(chromium, name) for name in names]
    for page, name in zip(pages, names, strict=True):
        hub.open_inbox(page, name)

    home = SimpleNamespace(workspace=hub.homes / "ada")
    cells = [
        '%load_ext nbgate\n%tool invoke write_file path=adas.txt content="one"\nprint(6 * 707)',
        "%env NBGATE_STORE",
    ]
    notebook = Notebook(ada, SimpleNamespace(url=f"{hub.url}/user/ada/", site=home), cells)
    notebook.command("notebook:run-all-cells")
    card = notebook.card("adas.txt")
    asked = card.get_attribute("data-confirmation")
    approve = f"nbgate/api/safety/confirmations/{asked}/approve"

    # The second user's inbox holds their own card alone, and no route leads to the first's.
    write = {"input": {"path": "bobs.txt", "content": "two"}}
    assert bob.evaluate(POST, ["api/tools/write_file/invoke", write, False]) == 403
    assert bob.evaluate(POST, ["api/tools/write_file/invoke", write, True]) == 200
    expect(bob.locator(".nbgate-card")).to_contain_text(["bobs.txt"])
    expect(bob.locator(".nbgate-card")).to_have_count(1)
    assert bob.evaluate(POST, [f"../{approve}", {}, True]) == 404
    assert bob.evaluate(POST, [f"/user/ada/{approve}", {}, True]) == 403
    assert carol.evaluate(POST, [f"../{approve}", {}, True]) == 404
    assert ada.evaluate(POST, [f"/user/ada/{approve}", {}, False]) == 403
    assert notebook.read("adas.txt") is None

    click(card, "Approve")
    expect(notebook.output(0)).to_contain_text("4242")
    assert notebook.read("adas.txt") == "one"
    click(bob.locator(".nbgate-card"), "Approve")
    eventually((hub.homes / names[1] / "bobs.txt").exists)

    expect(history(bob)).to_contain_text("bobs.txt")
    assert "adas.txt" not in bob.content()
    calls = history(carol)
    expect(calls.get_by_role("row").filter(has_text="bobs.txt")).to_contain_text(names[1])
    adas = calls.get_by_role("row").filter(has_text="adas.txt")
    expect(adas.get_by_role("cell", name="ada", exact=True)).to_be_visible()
    adas.get_by_role("link").first.click()
    expect(carol.get_by_role("heading", name=re.compile(r"adas\.txt")).first).to_be_visible()
    expect(carol.get_by_role("button", name="Undo")).to_have_count(0)

    answers = sql(
        hub.owner, """SELECT "user", data::json->>'by' FROM audit WHERE kind = 'answer'"""
    )
    assert sorted(answers) == [(name, name) for name in names[:2]]
    expect(notebook.output(1)).to_contain_text("passfile=")
    seen = ada.content() + hub.log.read_text()
    for (password,) in [*sql(hub.owner, "SELECT password FROM members"), ["choose-a-password"]]:
        assert password not in seen
