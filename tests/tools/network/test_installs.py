import os
import re
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pip
import pytest

from nbgate.core.call import Interpreter
from tests.policy.world import rule
from tests.tools.network.rules import LOOPBACK, said


class Environment:
    """A throwaway one, which borrows this Python's pip and uv."""

    def __init__(self, folder, driver):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        (self.packages,) = folder.glob("lib/*/site-packages")
        borrowed = Path(pip.__file__).parent
        (self.packages / "pip").symlink_to(borrowed)
        self.python, self._driver = str(folder / "bin/python"), driver
        self._interpreter = Interpreter(
            executable=self.python,
            prefixes=(str(folder), sys.base_prefix),
            import_paths=(str(self.packages), str(borrowed)),
        )

    @property
    def caller(self):
        return self._driver.caller().model_copy(update={"interpreter": self._interpreter})

    def start(self, command):
        return self._driver.start("shell", {"command": command}, caller=self.caller)

    def call(self, command):
        return self._driver.call("shell", {"command": command}, caller=self.caller)

    @property
    def has_bird(self):
        return (
            subprocess.run([self.python, "-c", "import bird"], capture_output=True).returncode == 0
        )


@pytest.fixture
def env(site, driver, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    return Environment(site.folder / "venv", driver)


@pytest.fixture
def index(site, secure, monkeypatch):
    """The user's pip.conf and uv.toml name it, with a login."""
    with zipfile.ZipFile(secure.folder / "bird-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("bird.py", "name = 'Adélie'")
        info = {
            "METADATA": "Metadata-Version: 2.1\nName: bird\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "bird.py,,\nbird-1.0.dist-info/METADATA,,\nbird-1.0.dist-info/WHEEL,,\n",
        }
        for name, text in info.items():
            wheel.writestr(f"bird-1.0.dist-info/{name}", text)
    link = b'<a href="/bird-1.0-py3-none-any.whl">bird-1.0-py3-none-any.whl</a>'
    secure.page("/simple/bird/", link, Content_Type="text/html")
    url = secure.url("/simple", "ada:index-password@127.0.0.1")
    settings = f"index-url = {url}\ncert = {site.folder}/authority.crt\n"
    site.write(
        site.home / ".config/pip/pip.conf", f"[global]\ndisable-pip-version-check = 1\n{settings}"
    )
    site.write(site.home / ".config/uv/uv.toml", f'index-url = "{url}"\n')
    monkeypatch.delenv("PIP_CONFIG_FILE")
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    return secure


@pytest.mark.parametrize(
    ("install", "uninstall"),
    [
        ("pip install bird 2>&1 | tail -5", "python -m pip uninstall -y bird"),
        ("uv pip install bird", "uv pip uninstall bird"),
    ],
)
def test_an_approved_install_changes_the_kernels_environment(
    site, env, index, backend, install, uninstall
):
    site.policy(backend + LOOPBACK)
    site.write("pip.py", "raise SystemExit('the workspace stood in for pip')")
    call = env.start(install)
    card = call.asked()
    assert (card.risk_level, card.scopes) == ("L3", ())
    assert "changes the kernel's Python environment" in card.warnings[0]
    result = call.answer(True).result()
    assert env.has_bird, result.text
    assert index.seen[-1][1]["Authorization"] is not None
    said(env.start(uninstall).approve().result())
    assert not env.has_bird


def test_an_indexs_login_reaches_only_an_install_and_is_redacted_there(site, env, index):
    site.policy('mode = "unrestricted"')
    assert said(env.call('echo "$PIP_INDEX_URL"')) == "\n"
    shown = env.call('echo "$PIP_INDEX_URL"; pip uninstall -y bird').stdout
    assert re.match(r"https://ada:\$\{\w+_LOGIN\}@127.0.0.1", shown)


def test_the_environment_is_read_only_for_anything_else(site, env, backend):
    site.policy('mode = "unrestricted"\n' + backend)
    assert "`pip install`" in env.call(f"touch {env.packages}/x").text
    assert not env.call(f"source absent; pip uninstall -y bird; touch {env.packages}/x").ok
    assert not (env.packages / "x").exists()


@pytest.mark.parametrize(
    "rest", ["&& touch {}", "; echo x > {}", "$(touch {})", "| tee {}", "; pip list --log {}"]
)
def test_nothing_rides_along_with_an_install(site, env, rest):
    site.policy('mode = "unrestricted"')
    result = env.call("pip uninstall -y bird " + rest.format(env.packages / "x.pth"))
    assert ("Nothing ran" in result.text, (env.packages / "x.pth").exists()) == (True, False)


def test_pip_outwaits_its_own_timeout_while_the_card_for_its_index_is_open(
    site, env, index, monkeypatch
):
    monkeypatch.setenv("PIP_DEFAULT_TIMEOUT", "0.2")
    monkeypatch.setenv("PIP_RETRIES", "0")
    site.policy(rule("ask", host="127.0.0.1"))
    call = env.start("pip install bird").approve()
    assert "127.0.0.1" in call.asked().summary
    time.sleep(0.5)
    assert "Successfully installed bird-1.0" in said(call.answer(True).result())


def test_no_command_rule_lifts_an_install(site, env):
    site.policy('mode = "auto"\n' + rule("allow", command=["pip", "pip uninstall"]))
    assert env.call("pip uninstall -y bird").decider == "headless"


@pytest.mark.parametrize(
    ("command", "risk"),
    [
        ("pip3 -q install -U 'pandas>=2' polars[all]", "L3"),
        ("python -u -m pip --isolated install -r requirements.txt", "L3"),
        (f"{sys.executable} -m pip install bird && pip show bird", "L3"),
        ("cd src && uv pip sync requirements.txt", "L3"),
        ("pip show install", "L0"),
        ("pip install --target=vendor bird", "L0"),
        ("pip install --dry-run bird", "L0"),
        ("other/bin/pip install bird", "L0"),
        ("uv pip install --python other/bin/python bird", "L0"),
        ("echo pip install bird", "L0"),
    ],
)
def test_an_install_is_told_from_what_only_looks_like_one(project, command, risk):
    plan = project.plan("shell", command=command)
    assert max(action.risk for action in plan.actions) == risk
    assert any("kernel's Python environment" in text for text in plan.warnings()) == (risk == "L3")
