"""Staging and applying gives the tree that running directly gives, and undo gives the first."""

import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.trees import tree

EXAMPLES = int(os.environ.get("NBGATE_EXAMPLES", "15"))
paths = st.lists(st.sampled_from("abd"), min_size=1, max_size=3).map("/".join)
text = st.sampled_from(["", "one", "two", "was a"])
STEPS = st.one_of(
    st.builds("open({!r}, {!r}).write({!r})".format, paths, st.sampled_from("wax"), text),
    st.builds("open({!r}, 'r+').write({!r})".format, paths, text),
    st.builds("os.truncate({!r}, {})".format, paths, st.integers(0, 9)),
    st.builds("os.chmod({!r}, {})".format, paths, st.sampled_from([0o700, 0o755, 0o750])),
    st.builds("os.symlink({!r}, {!r})".format, paths, paths),
    *(
        st.builds(f"{f}({{!r}}, {{!r}})".format, paths, paths)
        for f in ("os.rename", "os.rename", "shutil.copy")
    ),
    st.builds("os.link({!r}, {!r}, follow_symlinks=False)".format, paths, paths),
    st.builds("os.utime({!r}, (5, 5))".format, paths),
    *(
        st.builds(f"{f}({{!r}})".format, paths)
        for f in ("os.mkdir", "os.makedirs", "os.unlink", "os.rmdir", "shutil.rmtree")
    ),
)


def test_random_file_operations(any_harness):
    harness, direct = any_harness, any_harness.site.folder / f"direct-{any_harness.name}"
    harness.configure(mode="auto")
    for name in ("a", "d/a", "d/b/a", "d/d/d"):
        harness.put(name, f"was {name}")
    (harness.root / "b").symlink_to("d/b")
    first = tree(harness.root)
    original = shutil.copytree(harness.root, f"{direct}-original", symlinks=True)

    @settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck))
    @given(st.lists(STEPS, min_size=8, max_size=25))
    def check(steps):
        if tree(harness.root) != first:  # An example has failed, and is being shrunk.
            shutil.rmtree(harness.root)
            shutil.copytree(original, harness.root, symlinks=True)
        attempts = (f"try: {step}\nexcept OSError: print({n})" for n, step in enumerate(steps))
        script = "\n".join(["import os, shutil", *attempts])
        shutil.rmtree(direct, ignore_errors=True)
        shutil.copytree(harness.root, direct, symlinks=True)
        argv = [sys.executable, "-SI", "-c", script]
        failed = subprocess.run(argv, cwd=direct, capture_output=True, text=True, check=True).stdout
        result = harness.unasked(f'python -SI - <<"END"\n{script}\nEND')
        applied = tree(harness.root)
        undone = harness.undo(result) if result.changes else result
        assert (result.status, result.stdout, applied) == ("ok", failed, tree(direct)), result.text
        assert (undone.status, tree(harness.root)) == ("ok", first), undone.text

    check()


@pytest.mark.parametrize("edited", ["d/a", "d/b/a"])
@pytest.mark.parametrize("name", ["link", "file"])
def test_an_edited_folder_takes_the_place_of_another_kind_and_goes_back(harness, name, edited):
    harness.configure(mode="auto")
    for path in ("file", "d/a", "d/b/a"):
        harness.put(path, f"was {path}")
    (harness.root / "link").symlink_to("d/b")
    first = tree(harness.root)
    result = harness.unasked(f"echo > {edited}; rm {name}; mv d {name}")
    assert harness.read(edited.replace("d", name, 1)) == "\n"
    undone = harness.undo(result)
    assert (undone.ok, tree(harness.root)) == (True, first), undone.text


@pytest.mark.parametrize("source", ["b", "a"])
@pytest.mark.parametrize("is_linked_before", [False, True])
def test_a_rename_onto_another_name_of_the_same_file_does_nothing(
    any_harness, source, is_linked_before
):
    harness = any_harness
    harness.configure(mode="auto")
    for name in ("a", "d/b/a"):
        harness.put(name, f"was {name}")
    (harness.root / "b").symlink_to("d/b")
    linking = f"os.link('{source}', 'b/b', follow_symlinks=False);"
    if is_linked_before:
        os.link(harness.root / source, harness.root / "b/b", follow_symlinks=False)
        linking = ""
    result = harness.unasked(f"python -SI -c \"import os; {linking} os.rename('{source}', 'b/b')\"")
    assert result.ok, result.text
    assert os.path.samestat(os.lstat(harness.root / source), os.lstat(harness.root / "d/b/b"))
