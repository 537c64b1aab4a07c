import shutil

import pytest

from nbgate.policy.paths import stamp
from nbgate.tools.programs.git_identity import git_identity
from tests.support.site import eventually


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def save(file, text):
    file.write_text(text)
    eventually(lambda: stamp(file.stat()))


def git():
    return shutil.which("git")


def test_git_is_asked_again_only_once_its_settings_change(home):
    save(home / ".gitconfig", "[user]\nname = Ada\n[github]\ntoken = canary\n")
    assert git_identity(home, git).endswith('[user]\nname = "Ada"\n')
    assert git_identity(home, pytest.fail).endswith('[user]\nname = "Ada"\n')
    save(home / ".gitconfig", "[user]\nname = Eve\n")
    assert git_identity(home, git).endswith('[user]\nname = "Eve"\n')


def test_a_change_to_an_included_file_shows_too(home):
    save(home / ".gitconfig", "[include]\npath = work\n")
    for name in ("Ada", "Eve"):
        save(home / "work", f"[user]\nname = {name}\n")
        assert git_identity(home, git).endswith(f'[user]\nname = "{name}"\n')
