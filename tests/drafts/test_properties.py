"""A random task in a draft does what it does when it is run directly."""

import os
import shutil
import subprocess
import sys

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.staging.test_properties import STEPS, paths, text
from tests.support.trees import tree

EXAMPLES = int(os.environ.get("NBGATE_EXAMPLES", "8"))
SHOW = """
def show(folder):
    for name in sorted(os.listdir(folder)):
        path = f"{folder}/{name}"
        if os.path.islink(path): print(path, "->", os.readlink(path))
        elif os.path.isdir(path): print(path, oct(os.stat(path).st_mode)); show(path)
        else: print(path, oct(os.stat(path).st_mode), repr(open(path).read()))
show(".")"""


def script(operations):
    attempts = (f"try: {each}\nexcept OSError: print({n})" for n, each in enumerate(operations))
    return "\n".join(["import os, shutil", *attempts, SHOW])


# In a sandbox, a file with two names may be changed through only one of them in a call.
UNLINKED = STEPS.filter(lambda operation: "os.link" not in operation)
SCRIPTS = st.one_of(st.lists(UNLINKED, min_size=2, max_size=7), st.lists(STEPS, max_size=1))
CALLS = st.one_of(
    st.tuples(st.sampled_from(["shell", "python"]), SCRIPTS.map(script)),
    st.tuples(st.sampled_from(["shell", "python"]), SCRIPTS.map(script)),
    st.tuples(st.just("write_file"), st.tuples(paths, text)),
    st.tuples(st.just("read_file"), paths),
)


def directly(folder, tool, given):
    """What a model would learn from the call."""
    try:
        if tool == "read_file":
            return (folder / given).read_text() or True
        if tool == "write_file":
            target = (folder / given[0]).resolve()
            target.parent.mkdir(parents=True, exist_ok=True)
            if not (target.exists() and target.read_text() == given[1]):
                target.write_text(given[1])
            return True
    except (OSError, RuntimeError):
        return False
    argv = [sys.executable, "-SI", "-c", given]
    return subprocess.run(argv, cwd=folder, capture_output=True, text=True, check=True).stdout


def drafted(task, tool, given):
    if tool == "read_file":
        result = task.call(tool, path=given)
        return result.ok and (result.text.endswith("is empty.") or result.text)
    if tool == "write_file":
        return task.call(tool, path=given[0], content=given[1]).ok
    if tool == "python":
        return task.ok(tool, code=given).stdout
    return task.sh(f'python -SI - <<"END"\n{given}\nEND').stdout


def test_approved_it_gives_the_direct_run_and_discarded_the_original(staged_task):
    task, direct = staged_task, staged_task.site.folder / f"direct-{staged_task.name}"

    def fill(top):
        for entry in top.iterdir():
            shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()
        for name in ("a", "d/a", "d/b/a", "d/d/d"):
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(f"was {name}")
        (top / "b").symlink_to("d/b")

    @settings(
        max_examples=EXAMPLES,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.lists(CALLS, min_size=5, max_size=9), st.sampled_from(["all", "step", "discard"]))
    def check(calls, answer):
        direct.mkdir(exist_ok=True)
        fill(task.root), fill(direct)
        first, checkpoints = task.open().tree(), {}
        for call in calls:
            assert drafted(task, *call) == directly(direct, *call), call
            checkpoints[sum(each.steps for each in task.drafts() if each.open)] = tree(direct)
        assert task.tree() == first
        review, expected = task.review(if_needed=True), tree(direct)
        if review.asks():
            review.asked()
            if answer == "discard":
                review.answer(False, discard=True)
                expected = first
            elif answer == "step" and (step := max(checkpoints) // 2):
                review.answer(False, show_step=step).approve()
                expected = checkpoints[step]
            else:
                review.answer(True)
        result = review.result()
        assert task.tree() == expected, result.text
        if result.changes:
            assert task.undo(result).ok
            assert task.tree() == first

    check()
