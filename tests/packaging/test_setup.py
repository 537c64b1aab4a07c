"""The scripts install with uv, which must go where the user has told pip to go."""

import os
import shutil
import subprocess
import sys

from scripts._uv import uv_settings
from tests.support.site import REPOSITORY

CONFIG = """
[global]
index-url = https://global.example.org/simple
cert = /certificates/global.pem
find-links =
    /wheels/a
    /wheels/b
[install]
index-url = https://ada:a=b@install.example.org/simple
[download]
no-binary = :all:
"""


def test_pips_settings_are_handed_on_with_its_own_precedence(tmp_path):
    (tmp_path / "pip.conf").write_text(CONFIG)
    env = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    env |= {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "PIP_CERT": "/certificates/mine.pem"}
    listed = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], env=env)
    settings = uv_settings(listed.decode())
    assert settings["UV_INDEX_URL"] == "https://ada:a=b@install.example.org/simple"
    assert settings["SSL_CERT_FILE"] == "/certificates/mine.pem"
    assert settings["UV_FIND_LINKS"] == "/wheels/a,/wheels/b"


def test_a_setting_that_uv_is_not_given_leaves_the_install_to_pip():
    assert uv_settings("global.no-index='true'") is None


def test_a_clone_that_was_moved_is_told_to_remove_its_environment(tmp_path):
    clone = tmp_path / "moved"
    shutil.copytree(REPOSITORY / "scripts", clone / "scripts")
    (clone / ".venv/bin").mkdir(parents=True)
    (clone / ".venv/bin/python").symlink_to(sys.executable)
    (clone / ".venv/bin/pip").write_text(f"#!{tmp_path}/before/.venv/bin/python3\n")
    done = subprocess.run([sys.executable, clone / "scripts/lab"], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.endswith("or its Python is gone. Remove it, and retry.\n")
