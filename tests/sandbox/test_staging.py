import os
import stat
import subprocess
import sys

import pytest

from nbgate.core.errors import GateError
from tests.sandbox.harness import Asked, Ran, tree

RENAMES = """
import ctypes, os
def attempt(move, *paths):
    try:
        print(move(*paths) or "moved", *paths)
    except OSError as error:
        print(error.strerror, *paths)
def exchange(one, other):
    return ctypes.CDLL(None).renameat2(-100, one.encode(), -100, other.encode(), 2)
for paths in ["a full", "a file", "a a/b/in", "a z", "z/b empty", "full z/full"]:
    attempt(os.rename, *paths.split())
attempt(exchange, "left", "right")
for folder, _, files in sorted(os.walk(".")):
    print(folder, oct(os.stat(folder).st_mode), sorted(files))
print(open("empty/locked/deep").read(), os.stat("empty/locked").st_mtime, os.readlink("z/link"))
print(os.getxattr("empty", "user.note"))
"""


def upper(staged):
    (layer,) = staged.values()
    return layer / "upper"


def test_changes_go_to_the_layer_and_the_folder_stays_as_it_was(box):
    for name in ("kept", "edited", "deleted", "replaced/old"):
        box.file(name, "old\n")
    box.workspace.chmod(0o750)
    before, staged = tree(box.workspace), box.layer()
    script = """
        echo new >> edited; rm -r deleted replaced; mkdir replaced; echo made > made
        cat kept edited made; stat -c %a .; pwd
    """
    assert box.bash(script, staged=staged) == Ran(
        0, f"old\nold\nnew\nmade\n750\n{box.workspace}\n", ""
    )
    assert tree(box.workspace) == before
    assert sorted(os.listdir(upper(staged))) == ["deleted", "edited", "made", "replaced"]
    assert (upper(staged) / "edited").read_text() == "old\nnew\n"
    whiteout = (upper(staged) / "deleted").lstat()
    assert (stat.S_ISCHR(whiteout.st_mode), whiteout.st_rdev) == (True, 0)
    assert os.getxattr(upper(staged) / "replaced", "user.overlay.opaque") == b"y"


def test_folders_are_renamed_as_they_are_outside(box):
    for name in ("a/b/locked/deep", "a/top", "full/x", "file", "left/l", "right/r"):
        box.file(name)
    (box.workspace / "empty").mkdir()
    (box.workspace / "a/link").symlink_to("top")
    os.setxattr(box.workspace / "a/b", "user.note", b"kept")
    os.utime(box.workspace / "a/b/locked", (1000, 1000))
    (box.workspace / "a/b/locked").chmod(0o555)
    ran = box.python(RENAMES, staged=box.layer())
    plain = subprocess.check_output([sys.executable, "-c", RENAMES], cwd=box.workspace, text=True)
    assert ran == Ran(0, plain, "")
    assert plain.count("moved") == 4


def test_the_most_specific_place_wins(box):
    names = ("venv/tool", "venv/open/file", "out/file", "log", ".state/cache/file")
    venv, opened, out, log, cache = (box.file(name, "") for name in names)
    staged, asked = box.layer(), Asked(box)
    ran = box.bash(
        f"for f in {' '.join(names)}; do echo x >> $f; done; stat -c %d venv",
        staged=staged,
        paused=(out.parent, log),
        read_only=(venv.parent,),
        writable=(box.workspace, opened.parent),
        hidden=(cache.parents[1],),
        cache=cache.parent,
        on_write=asked,
    )
    assert ran.out == f"{venv.stat().st_dev}\n"
    assert "venv/tool: Read-only" in ran.err
    assert [path for path in (venv, opened, out, log, cache) if path.read_text()] == [
        out,
        log,
        cache,
    ]
    assert list(tree(upper(staged))) == [".", "venv", "venv/open", "venv/open/file"]
    assert asked == ["change out/file", "change log"]


def test_a_pinned_folder_in_a_view_stays_even_when_empty(box):
    pinned = (box.file("data/a").parent,)
    ran = box.bash("mv data/a .; rmdir data; mv data x; ls", pinned=pinned, staged=box.layer())
    assert (ran.out, ran.err.count("busy")) == ("a\ndata\n", 2)


def test_a_program_in_the_view_can_be_started(box):
    box.file("run.sh", "#!/bin/sh\necho ran").chmod(0o755)
    assert box.bash("./run.sh", staged=box.layer(), hidden=(box.file(".env"),)).out == "ran\n"


@pytest.mark.root
def test_root_can_stage_what_belongs_to_others(box):
    for path in (box.workspace, box.file("theirs", "old")):
        os.chown(path, 1234, 5678)
        path.chmod(0o777)
    staged = box.layer()
    assert box.sandbox.can_stage(box.workspace, box.root / "layers")
    assert box.bash("echo new >> theirs", staged=staged) == Ran(0, "", "")
    assert [facts[1] for facts in tree(upper(staged)).values()] == [1234, 1234]


def test_a_view_that_cannot_be_mounted_starts_nothing(box):
    with pytest.raises(GateError, match="cannot be staged"):
        box.bash("touch made", staged={box.workspace: box.root / "absent"})
    assert os.listdir(box.workspace) == []


def test_finding_out_whether_a_folder_can_be_staged_leaves_nothing_behind(box):
    layers = box.root / "layers"
    assert box.sandbox.can_stage(box.workspace, layers)
    assert not box.sandbox.can_stage(box.root / "absent", layers)
    assert os.listdir(layers) == os.listdir(box.workspace) == []


def test_with_no_sandbox_nothing_is_staged_or_paused(box_named):
    box = box_named("none")
    assert not box.sandbox.pauses
    assert not box.sandbox.can_stage(box.workspace, box.root / "layers")
    for places in ({"staged": box.layer()}, {"paused": (box.workspace,)}):
        with pytest.raises(GateError, match="neither stage nor pause"):
            box.bash("true", **places)


def test_a_later_mount_in_the_folder_is_noticed(tmp_path):
    code = """if True:
        import pathlib, subprocess, sys
        from nbgate.sandbox import Sandboxes
        folder, sandbox = pathlib.Path(sys.argv[1]), Sandboxes().get("landlock")
        for change in (["true"], ["mount", "-t", "tmpfs", "none", "in"], ["umount", "in"]):
            subprocess.run(change, cwd=folder, check=True)
            print(sandbox.can_stage(folder, folder.parent / "layers"))
    """
    (tmp_path / "a b/in").mkdir(parents=True)
    argv = ["unshare", "-Urm", sys.executable, "-c", code, tmp_path.resolve() / "a b"]
    assert subprocess.check_output(argv, text=True).split() == ["True", "False", "True"]
