"""`scripts/test --as-user` must work where the checkout and all settings are closed to the user."""

import configparser
import os
import pwd
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.site import REPOSITORY

pytestmark = pytest.mark.root

NOBODY = pwd.getpwnam("nobody")
BECOME = """
import os, pathlib, pwd, sys, _user
home, checkout, pip_config, command = sys.argv[1:]
name, password, uid, gid, gecos, _, shell = pwd.getpwnam("nobody")
user = pwd.struct_passwd((name, password, uid, gid, gecos, home, shell))
_user.become(user, pathlib.Path(checkout), pip_config)
os.execv("/bin/sh", ["sh", "-ec", command])
"""


@pytest.fixture
def home():
    # Not under pytest's folder, which another user cannot enter.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chown(folder, NOBODY.pw_uid, NOBODY.pw_gid)
        yield Path(folder)


@pytest.fixture
def closed(tmp_path):
    """Root's home, with a checkout in it."""
    tmp_path.chmod(0o700)
    subprocess.run(["git", "init", "--quiet", tmp_path / "checkout"], check=True)
    return tmp_path


def as_user(command, home, closed, pip_config="", **variables):
    env = {"PATH": f"{closed}/bin:/usr/bin:/bin", "HOME": str(closed), **variables}
    argv = [sys.executable, "-Bc", BECOME, home, closed / "checkout", pip_config, command]
    return subprocess.check_output(argv, cwd=REPOSITORY / "scripts", env=env, text=True).split()


def test_the_copy_follows_the_working_tree_and_keeps_what_git_ignores(home, closed):
    checkout = closed / "checkout"
    for name, text in {".gitignore": ".venv*", ".venv-root": "", "gone": "", "edited": "1"}.items():
        (checkout / name).write_text(text)
    ids = [str(NOBODY.pw_uid), str(NOBODY.pw_gid)]
    assert as_user("id -u; id -G; mkdir .venv; cat edited", home, closed) == [*ids, "1"]
    (checkout / "gone").unlink()
    (checkout / "edited").write_text("#!/bin/sh\necho 2")
    (checkout / "edited").chmod(0o700)
    listed = as_user("./edited; LC_ALL=C ls -A", home, closed)
    assert listed == ["2", ".git", ".gitignore", ".venv", "edited"]
    assert {path.lstat().st_uid for path in home.rglob("*")} == {NOBODY.pw_uid}
    assert closed.stat().st_mode & 0o777 == 0o700


def test_install_settings_are_handed_on_and_roots_other_files_are_not(home, closed):
    (closed / "ca.pem").write_text("certificate\n")
    (closed / "key").write_text("secret\n")
    (closed / ".npmrc").write_text(f"cafile={closed}/ca.pem\n")
    (closed / "bin").mkdir()
    (closed / "bin/micromamba").write_text("#!/bin/sh\necho mamba")
    (closed / "bin/micromamba").chmod(0o700)
    index = "https://ada:a=b%40@example.org/simple"
    pip_config = f"global.cert='{closed}/ca.pem'\ninstall.index-url='{index}'\n:env:.retries='9'"
    variables = {"SSL_CERT_FILE": f"{closed}/ca.pem", "KEY": f"{closed}/key", "PIP_RETRIES": "9"}
    command = 'cat "$SSL_CERT_FILE"; echo ${KEY-unset} $PIP_RETRIES $HOME; micromamba'
    printed = as_user(command, home, closed, pip_config, **variables)
    assert printed == ["certificate", "unset", "9", str(home), "mamba"]
    (copy,) = home.rglob("ca.pem")
    config = configparser.RawConfigParser()
    config.read(home / ".config/pip/pip.conf")
    assert {name: dict(config[name]) for name in config.sections()} == {
        "global": {"cert": str(copy)},
        "install": {"index-url": index},
    }
    assert (home / ".npmrc").read_text() == f"cafile={copy}\n"
    assert not list(home.rglob("key"))
