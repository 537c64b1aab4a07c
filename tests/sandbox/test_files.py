import os
import shutil
import stat
import subprocess
import uuid
from pathlib import Path

import pytest

from nbgate.sandbox import system
from tests.sandbox.harness import Asked, Ran, eventually, finish, line

pytestmark = pytest.mark.every_variant

# Prints each outcome, so that two runs can be compared line by line.
OPERATIONS = r"""
exec 2>&1; umask 027
t() { "$@"; echo "$? $*"; }
t mkdir -p a/b/c; t mkdir a; t mkdir a/b/../d/; t mkdir missing/x; t rmdir a/.; t rmdir a
echo one > top; echo two >> top; t cat top; t cat top/; t cat missing/../top
(set -C; echo again > top); t ln top hard; t ln -s top soft; t ln -s nowhere dangling
echo made > dangling; t cat nowhere; t ln -s loop loop; t cat loop; t ln -s a/b dirlink
echo deep > dirlink/../up; t cat a/up; t rmdir dirlink/; t rm dirlink; t rm a
t chmod 755 soft; t touch -d 2020-01-02 top; t touch -h -d 2021-03-04 soft; t date -r top +%F
t truncate -s 3 hard; t cat top; t sed -i s/one/uno/ top; t cat top hard
t mv a/up .; t mv -n up top; t mv top a/b; t mv a z; t cp -a z copy
t tar cf all.tar z soft; t rm -r z soft; t tar xf all.tar; t install -D -m 700 up bin/up
t mkfifo pipe; echo piped > pipe & t cat pipe; wait; t cat <(echo substituted) /dev/stdin <<< here
sh -c 'echo redirected > /dev/stdout' > out; t cat out; t flock lock true
echo x > $TMPDIR/x; mv $TMPDIR/x moved; (cd copy/b && echo rel > ../rel); echo é > $'odd \n\xff'
find . -mindepth 1 ! -name .env -printf '%p %y %m %n %l\n' | LC_ALL=C sort
"""


@pytest.mark.parametrize("writes", ["direct", "staged", "paused"])
def test_file_operations_behave_as_they_do_with_no_sandbox(box, writes):
    plain = box.root / "plain"
    (plain / "tmp").mkdir(parents=True)
    (plain / "w").mkdir()
    env = {**box.confinement().env, "TMPDIR": str(plain / "tmp")}
    expected = subprocess.check_output(["bash", "-c", OPERATIONS], cwd=plain / "w", env=env)
    places = {"staged": {"staged": box.layer()}, "paused": {"paused": (box.workspace,)}}
    options = {"hidden": (box.file(".env"),), "on_write": Asked(box), **places.get(writes, {})}
    ran = box.bash(OPERATIONS, **options)
    assert ran.out.splitlines() == os.fsdecode(expected).splitlines()


def test_a_hidden_path_fails_loudly(box):
    hidden = (box.file(".env"), box.file("keys/a").parent, box.file(".local/share/x").parents[1])
    visible = box.file(".local/lib/module.py", "visible").parent
    script = "cat .env keys/a .local/share/x .local/lib/module.py; ls keys .local"
    ran = box.bash(script, hidden=hidden, readable=(visible,))
    assert (ran.out, ran.err.count("Permission denied")) == ("visible", 5)


def test_the_most_specific_path_wins(box):
    inner = box.file("hidden/open/frozen/free/secret").parent
    ran = box.bash(
        "cd hidden/open; for d in .. . frozen frozen/free; do touch $d/new && echo $d; done;"
        "cat frozen/free/secret",
        hidden=(box.workspace / "hidden", inner / "secret"),
        read_only=(inner.parent,),
        writable=(box.workspace, inner.parents[1], inner),
    )
    assert ran.out == ".\nfrozen/free\n"


def test_a_readable_folder_inside_a_writable_one_stays_writable(box):
    assert box.bash("touch src/new", readable=(box.file("src/a").parent,)).code == 0


def test_protecting_a_path_outside_does_not_make_it_readable(box):
    outside = box.file("../outside/file")
    ran = box.bash(f"cat {outside}", read_only=(outside,), pinned=(outside.parent,))
    assert (ran.code, ran.out) == (1, "")


def test_one_writable_file_gives_nothing_beside_it(box):
    granted = box.file("../outside/granted", "")
    box.bash(f"echo yes >> {granted}; echo no > {granted}.2", writable=(granted,))
    assert [path.read_text() for path in granted.parent.iterdir()] == ["yes\n"]


def test_files_can_be_renamed_in_and_out_of_a_pinned_folder(box):
    code = """
        import os
        os.rename("data/a", "a")
        os.rename("a", "data/b")
        os.unlink("data/b")
        os.rmdir("data")
    """
    ran = box.python(code, pinned=(box.file("data/a").parent,))
    assert ran.err.endswith("Device or resource busy: 'data'\n")
    assert os.listdir(box.workspace / "data") == []


def test_paths_that_do_not_exist_are_skipped_and_leave_no_stub(box):
    def absent(name):
        return (box.workspace / name, box.workspace / "deep" / name, box.home / name)

    kinds = {kind: absent(kind) for kind in ("readable", "read_only", "hidden", "pinned")}
    ran = box.bash("ls -A", writable=(box.workspace, *absent("writable")), **kinds)
    assert ran == Ran(0, "", "")
    assert sorted(box.root.rglob("*")) == [box.home, box.workspace]


@pytest.mark.parametrize("kind", ["readable", "writable", "read_only", "pinned"])
def test_a_path_that_has_become_a_link_does_not_expose_its_target(box, kind):
    secret = box.file("../outside/folder/secret", "secret")
    links = [box.root / "swapped", box.workspace / "swapped"]
    for link in links:
        link.symlink_to(secret.parents[1])
    paths = (*links, *(link / "folder" for link in links))
    changes = {kind: (box.workspace, *paths) if kind == "writable" else paths}
    ran = box.bash(f"cat {{..,.}}/swapped/folder/secret {secret}; echo ran", **changes)
    assert ran.out == "ran\n"


def test_thousands_of_paths_are_all_enforced(box):
    hidden = tuple(box.file(f"h{n % 40}/{n}") for n in range(3000))
    read_only = tuple(box.file(f"r/{n}", "r") for n in range(1500))
    readable = tuple(box.file(f"../visible/{n}", "s") for n in range(1500))
    script = "cat h*/* r/* ../visible/{0..1499}; rm r/*"
    ran = box.bash(script, hidden=hidden, read_only=read_only, readable=readable)
    assert ran.out == "r" * 1500 + "s" * 1500
    assert ran.err.count("Permission denied") == 3000
    assert all(path.exists() for path in read_only)


def test_protection_returns_after_the_host_replaces_a_file(box):
    secret, config = box.file(".env"), box.file(".git/config")
    reader, writer = os.pipe()
    script = (
        "while read <&3; do [ $(cat .env) ] || : >> .git/config && echo open || echo shut; done"
    )
    with box.start(
        ["bash", "-c", f"exec 2>/dev/null; {script}"],
        pass_fds=[reader],
        hidden=(secret,),
        read_only=(config,),
    ) as process:
        for path in (secret, config):
            box.file("saved").rename(path)
        assert eventually(lambda: os.write(writer, b"\n") and line(process.stdout) == "shut")
    os.close(reader)
    os.close(writer)


def test_the_home_is_empty_private_and_shows_what_was_granted(box):
    box.file("../home/.ssh/key")
    granted = box.file("../home/.config/git/config", "granted")
    script = "ls -A ~; cat ~/.config/git/config; mkdir ~/.config/tool ~/.cache"
    assert box.bash(script, readable=(granted,)) == Ran(0, ".config\ngranted", "")
    assert sorted(os.listdir(box.home)) == [".config", ".ssh"]
    assert os.listdir(box.home / ".config") == ["git"]


def test_a_home_behind_a_link_is_usable(box):
    (box.root / "link").symlink_to(box.home)
    assert box.bash("echo a > ~/a; cat ~/a", env={"HOME": str(box.root / "link")}).out == "a\n"
    assert os.listdir(box.home) == []


def test_a_write_beside_the_workspace_fails_rather_than_vanishes(box):
    assert box.bash("touch ../beside || touch /at-root || touch /etc/new").code == 1


def test_a_workspace_is_reached_through_the_links_that_are_named(box):
    link = box.root / "links" / "project"
    link.parent.mkdir()
    link.symlink_to(box.workspace)
    box.file("data.csv", "rows")
    assert box.bash(f"cat {link}/data.csv", links={link: box.workspace}).out == "rows"


@pytest.mark.parametrize("folder", ["/tmp", "/dev/shm"])
def test_shared_folders_can_be_used_but_keep_nothing_and_show_nothing(box, folder):
    mine, theirs = (Path(folder, f"nbgate-test-{uuid.uuid4().hex}") for _ in range(2))
    theirs.write_text("theirs")
    try:
        script = (
            f"cat {theirs}; mkdir {mine}; echo a > {mine}/a; cat {mine}/a; mv {mine}/a {theirs}"
        )
        assert box.bash(script).out == "a\n"
        assert (mine.exists(), theirs.read_text()) == (False, "theirs")
    finally:
        theirs.unlink()


@pytest.mark.parametrize("name", [".git", "nbgate.toml"])
def test_under_landlock_a_name_that_marks_a_workspace_is_not_free(box_named, name):
    box = box_named("landlock")
    assert "Permission denied" in box.bash(f"mkdir /dev/shm/{name}").err


def test_the_cache_is_made_private_and_lasts(box):
    cache = box.root / "store" / "cache"
    box.bash("echo kept > $XDG_CACHE_HOME/file", cache=cache)
    assert box.bash("cat $XDG_CACHE_HOME/file", cache=cache).out == "kept\n"
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700


@pytest.mark.parametrize("readable", [(), (Path("/etc"),), (Path("/"),)])
def test_the_system_keeps_its_secrets_whatever_is_readable(box, readable):
    script = "for f in passwd shadow; do (: < /etc/$f) && echo $f; done"
    assert Path("/etc/shadow").exists()
    assert box.bash(script, readable=readable).out == "passwd\n"


def test_a_program_in_the_workspace_runs_beside_a_hidden_file(box):
    shutil.copy("/bin/echo", box.workspace / "echo")
    box.file("bin/keep")
    script = "./echo old; cp echo bin/echo; bin/echo new"
    assert box.bash(script, hidden=(box.file(".env"),)) == Ran(0, "old\nnew\n", "")


def test_devices_are_passed_through_only_with_gpu(box, monkeypatch):
    stand_in = box.file("../devices/gpu0", "device")
    monkeypatch.setattr(system, "_GPU_DEVICES", f"{stand_in.parent}/gpu*")
    script = f"cat {stand_in}; ls /sys/class > /dev/null"
    assert box.bash(script, gpu=True) == Ran(0, "device", "")
    assert box.bash(script).out == ""


def test_two_calls_do_not_see_each_others_temporary_files(box):
    with box.start(["bash", "-c", "echo a > $TMPDIR/a; echo $TMPDIR/a; sleep 600"]) as first:
        path = line(first.stdout)
        assert box.bash(f"cat {path}").code == 1
        first.kill()
        assert finish(first).err == ""
