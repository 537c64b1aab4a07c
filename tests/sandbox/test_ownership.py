"""Programs that set a file's owner to the user's own, as most that copy files do."""

import errno
import os
import subprocess
import sys

import pytest

from tests.sandbox.harness import Asked, Ran

pytestmark = pytest.mark.every_variant

COPIES = """
set -e
own="$(id -u):$(id -g)"
cp -p d/file kept
cp -a d archived
mkdir unpacked; tar c d | tar x --same-owner -C unpacked
rsync -a d/ synced
install -o "$(id -u)" -g "$(id -g)" -m 640 d/file installed
chown "$own" d/file; chown -h "$own" d/link; chgrp "$(id -g)" d
python -c 'import os, shutil; shutil.chown("d/file", os.getuid(), os.getgid())'
python -c 'import os; os.fchown(os.open("d/file", os.O_RDONLY), os.getuid(), os.getgid())'
find . -mindepth 1 -printf '%p %y %m %U:%G\\n' | LC_ALL=C sort
"""
GIVING_AWAY = """
import os
# An ordinary user is 0 in the keeper's user namespace, so 0 must not pass for their own id.
for other in {0, 1234} - {os.getuid(), os.getgid()}:
    for ids in ((other, -1), (-1, other)):
        try:
            os.chown("file", *ids)
        except OSError as error:
            print(error.errno)
        else:
            print("changed")
"""


@pytest.fixture(params=["staged", "paused"])
def writes(request, box):
    if request.param == "staged":
        return {"staged": box.layer()}
    return {"paused": (box.workspace,), "on_write": Asked(box)}


def test_copying_with_owners_gives_what_it_gives_outside(box, writes):
    outside = box.root / "outside"
    for folder in (box.workspace, outside):
        (folder / "d").mkdir(parents=True)
        (folder / "d/file").write_text("text")
        (folder / "d/link").symlink_to("file")
    env = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    direct = subprocess.check_output(["bash", "-c", COPIES], cwd=outside, env=env, text=True)
    assert f"./installed f 640 {os.getuid()}:{os.getgid()}\n" in direct
    assert box.bash(COPIES, **writes) == Ran(0, direct, "")


def test_a_file_cannot_be_given_to_someone_else(box, writes):
    box.file("file")
    assert set(box.python(GIVING_AWAY, **writes).out.split()) == {str(errno.EPERM)}
