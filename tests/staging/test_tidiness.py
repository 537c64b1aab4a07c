"""Overlay layers do not pile up in the store. Only a user other than root can be locked out."""

import os
import stat
import tempfile
from pathlib import Path

import pytest

from tests.support.site import eventually

pytestmark = pytest.mark.every_variant

LOCKED = "mkdir -p a/b; echo x > a/b/c; chmod 0 a/b a"
CALLS = f"""
for tool, arguments in [
    ("shell", {{"command": "ls"}}),
    ("shell", {{"command": "{LOCKED}; cd $TMPDIR; {LOCKED}"}}),
    ("python", {{"code": "open('made', 'w').close()"}}),
]:
    print(nbgate.invoke(tool, arguments, display=False).status)
"""


@pytest.fixture(params=["bubblewrap", "landlock"])
def tmp(request, site):
    """The site's own temporary folder. It is short, to leave room for the names of sockets."""
    site.policy(f'sandbox.backend = "{request.param}"')
    with tempfile.TemporaryDirectory() as folder:
        site.variables["TMPDIR"] = folder
        yield Path(folder)


def layers(site):
    return list(site.store.glob("layers/*")) + list(site.store.glob("changes/unread-*"))


def test_a_gate_that_closes_leaves_nothing(site, tmp):
    # Both changes ran, and were staged, but nobody is there to approve them.
    assert site.script(CALLS).split() == ["ok", "denied", "denied"]
    assert (site.store / "layers").is_dir()
    eventually(lambda: not layers(site) and not os.listdir(tmp))


def test_the_next_gate_removes_what_a_killed_one_left(site, tmp):
    stays = f"nbgate.invoke('shell', {{'command': '{LOCKED}; echo x > ready; sleep 99'}})"
    script = site.start(CALLS + stays)
    eventually(lambda: list(site.store.glob("layers/*/*/upper/ready")))
    (gate,) = layers(site)
    # What a trial leaves if it is cut off just after its mount, too short a moment to aim at.
    (work := gate / "trial-cut/work-0/work").joinpath("incompat").mkdir(parents=True)
    work.chmod(0)
    script.kill()
    script.wait()
    eventually(lambda: not os.listdir(tmp))
    assert eventually(lambda: site.listing("log") and not layers(site))


def test_the_user_can_read_all_of_a_live_layer(site, tmp):
    site.start("nbgate.invoke('shell', {'command': 'echo x > ready; sleep 99'})")
    (ready,) = eventually(lambda: list(site.store.glob("layers/*/*/upper/ready")))
    modes = {path.name: path.lstat().st_mode for path in ready.parents[1].rglob("*")}
    assert "dirty" in modes
    assert [name for name, mode in modes.items() if not mode & stat.S_IRUSR] == []
