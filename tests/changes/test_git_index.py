import shutil
import subprocess
import time

import pytest

from nbgate.changes.files.git_index import is_refreshed_index


@pytest.mark.parametrize(("version", "digest"), [(2, "sha1"), (4, "sha1"), (3, "sha256")])
def test_a_git_index_is_the_same_until_what_it_stages_differs(tmp_path, version, digest):
    def after(script):
        shutil.copy(index, tmp_path / "before")
        subprocess.run(script, shell=True, cwd=tmp_path / "r", check=True)
        assert index.read_bytes() != (tmp_path / "before").read_bytes()
        return is_refreshed_index(str(index), str(tmp_path / "before"))

    index, long = tmp_path.resolve() / "r/.git/index", "d/" + "n" * 200
    subprocess.run(
        f"git init -q --object-format={digest} r; cd r; mkdir d; touch a {long}1 {long}2 z;"
        f"git add a d; git add -N z; git update-index --index-version {version}",
        shell=True,
        cwd=tmp_path,
        check=True,
    )
    assert after(f"touch -d @{time.time() - 99:.0f} a; git update-index -q --refresh; true")
    assert not after("echo x > a; git add a")
    assert not after("git update-index --chmod=+x a")
    assert not after("git update-index --assume-unchanged a")
    assert not after("git rm -qf --cached z")
