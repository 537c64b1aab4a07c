"""Where the sandbox would change a result, it either does not, or says so."""

import json
import os
import subprocess
import sys
import time

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from nbgate.core.events import Shown
from nbgate.sandbox.backends import SandboxBackend
from nbgate.tools.programs import pump
from tests.support.site import running
from tests.support.workspace_harness import WAYS, WorkspaceHarness

KILLED = "killed when the command ended"
SECONDS = f"271{os.getpid()}"
"""A time to sleep for, by which this test run's processes can be told from any other's."""
POOL = """\
import multiprocessing, joblib
from multiprocessing import shared_memory

if __name__ == "__main__":
    block = shared_memory.SharedMemory(create=True, size=8)
    block.close()
    block.unlink()
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        print(sum(pool.map(abs, [-1, -2])))
    print(sum(joblib.Parallel(n_jobs=2)(joblib.delayed(abs)(n) for n in (-3, -4))))
"""
PLOT = "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()\n"
NOTEBOOK = nbformat.writes(new_notebook(cells=[new_code_cell("x = 1", id="a")]))


def _harness(request, driver, way):
    harness = WorkspaceHarness(driver, f"w{len(list(driver.site.workspace.iterdir()))}", way)
    harness.configure(mode="unrestricted")
    request.addfinalizer(lambda: driver.gate.detach(harness.name))
    return harness


@pytest.fixture(params=WAYS)
def harness(request, shared_driver):
    return _harness(request, shared_driver, request.param)


@pytest.fixture
def overlay(request, shared_driver):
    return _harness(request, shared_driver, "overlay")


@pytest.fixture(params=["spare", "fresh"])
def either_sandbox(request, monkeypatch):
    if request.param == "fresh":
        monkeypatch.setattr(SandboxBackend, "can_stand_by", False)


@pytest.fixture
def long_grace(monkeypatch):
    """For processes that end by themselves, however busy the machine is."""
    monkeypatch.setattr(pump, "GRACE_SECONDS", 60)


@pytest.mark.every_variant
@pytest.mark.usefixtures("either_sandbox")
def test_a_background_job_that_is_killed_is_named_in_the_result(harness):
    result = harness.unasked(f"nohup sleep {SECONDS} > log & sleep 0.1")
    assert (result.ok, result.exit_code) == (True, 0)
    assert f"A background process was {KILLED}: `sleep {SECONDS}`." in result.text
    assert not running(f"sleep\x00{SECONDS}")
    assert harness.unasked("echo next").text == "next\nExit code 0."


@pytest.mark.parametrize("way", ["overlay", "overlay-landlock"])
def test_the_card_names_a_killed_job_before_its_files_are_applied(overlay, way):
    overlay.go(way)
    overlay.put("job.sh", "echo started; sleep 900; echo done\n")
    pending = overlay.start("nohup sh job.sh > log & sleep 0.1")
    pending.approve()
    (warning,) = (each for each in pending.confirmation.question.warnings if KILLED in each)
    assert "`sh job.sh`, `sleep 900`" in warning
    assert pending.result().ok
    assert overlay.read("log") == "started\n"


@pytest.mark.usefixtures("either_sandbox")
def test_a_daemon_is_named_and_the_exit_code_stays_the_commands(harness):
    result = harness.unasked(f"setsid -f sleep {SECONDS} >/dev/null 2>&1; exit 3")
    assert result.exit_code == 3
    assert f"{KILLED}: `sleep {SECONDS}`." in result.text
    assert not running(f"sleep\x00{SECONDS}")


def test_many_jobs_are_counted_and_a_few_named(overlay):
    command = "for n in 1 1 2 3 4 5 6 7; do sleep 900$n & done"
    assert (
        f"8 background processes were {KILLED}: `sleep 9001` (2 times), `sleep 9002`, "
        "`sleep 9003`, `sleep 9004`, `sleep 9005` and 2 more."
    ) in overlay.unasked(command).text


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("{ sleep 900; :; } &", "a subshell, `sleep 900`"),
        (f"sleep 900 {'0' * 200} &", "`sleep 900 …`"),
        (r"exec -a $'two\nlines' sleep 900 &", "`sleep`"),
    ],
    ids=["subshell", "long", "unprintable"],
)
def test_a_name_is_short_and_on_one_line(overlay, command, name):
    assert f"{KILLED}: {name}." in overlay.unasked(command).text


@pytest.mark.usefixtures("either_sandbox", "long_grace")
def test_what_ends_by_itself_gets_to_finish_and_raises_no_alarm(harness):
    for command in (
        "true & sleep 0.1",
        "(true &); sleep 0.1",
        "yes | head -1",
        "echo whole > >(sleep 0.2; tee log)",
        "setsid -f sh -c 'sleep 0.1; (sleep 0.1; echo late > late) &'",
    ):
        result = harness.unasked(command)
        assert (result.ok, KILLED in result.text) == (True, False), command
    assert (harness.read("log"), harness.read("late")) == ("whole\n", "late\n")


@pytest.mark.usefixtures("long_grace")
def test_the_helpers_of_process_pools_raise_no_alarm(harness):
    harness.put("pool.py", POOL)
    assert harness.unasked("python pool.py").text == "3\n7\nExit code 0."


def test_a_command_that_ended_in_time_does_not_time_out_for_its_job(overlay, monkeypatch):
    monkeypatch.setattr(pump, "GRACE_SECONDS", 2.5)
    result = overlay.unasked("sleep 900 &", timeout=2)
    assert (result.ok, KILLED in result.text) == (True, True)


@pytest.mark.parametrize("way", ["pause", "pause-bubblewrap"])
def test_the_grace_stands_still_while_a_card_waits(overlay, way):
    overlay.go(way)
    pending = overlay.start("echo whole > >(tee log)")
    pending.asked()
    time.sleep(pump.GRACE_SECONDS + 0.5)
    result = pending.answer(True).result()
    assert (result.ok, KILLED in result.text, overlay.read("log")) == (True, False, "whole\n")


@pytest.mark.parametrize("way", ["overlay", "pause-bubblewrap"])
def test_a_notebook_that_is_run_in_the_shell_keeps_its_plots(overlay, way):
    overlay.go(way, "unrestricted")
    overlay.put("plot.ipynb", nbformat.writes(new_notebook(cells=[new_code_cell(PLOT)])))
    result = overlay.unasked("jupyter nbconvert --to notebook --execute --inplace plot.ipynb")
    assert result.ok, result.text
    (cell,) = nbformat.reads(overlay.read("plot.ipynb"), 4).cells
    assert [set(output.get("data", ())) for output in cell.outputs] == [{"image/png", "text/plain"}]


@pytest.mark.parametrize("settings", [None, "backend: TkAgg"])
def test_a_script_and_the_python_tool_plot_with_no_window(overlay, settings):
    if settings:
        overlay.put("matplotlibrc", settings)
    overlay.put("plot.py", f"{PLOT}plt.savefig('plot.png')\nprint(plt.get_backend().lower())")
    assert overlay.unasked("python plot.py").stdout == "agg\n"
    assert (overlay.root / "plot.png").read_bytes().startswith(b"\x89PNG")
    pending = overlay.start(PLOT, "python")
    assert pending.result().ok
    assert len(pending.of_kind(Shown)) == 1


def directly(harness, command):
    done = subprocess.run(
        ["bash", "-c", command], cwd=harness.root, capture_output=True, check=True
    )
    return done.stdout.decode()


@pytest.mark.parametrize("names", ["LANG", "LC_ALL", "LC_COLLATE LC_NUMERIC LC_TIME"])
def test_sorting_numbers_and_dates_follow_the_users_locale(overlay, monkeypatch, names):
    directly(overlay, "localedef -i de_DE -f UTF-8 ./de_DE.UTF-8")
    for name in [name for name in os.environ if name.startswith("LC_")]:
        monkeypatch.delenv(name)
    for name in names.split():
        monkeypatch.setenv(name, "de_DE.UTF-8")
    monkeypatch.setenv("LOCPATH", str(overlay.root))
    monkeypatch.setenv("TZ", "JST-9")
    command = "printf '%s\\n' B a c | sort; printf '%.1f\\n' 2; date -d @0 '+%A %H'"
    expected = "a\nB\nc\n2,0\nDonnerstag 09\n"
    assert overlay.unasked(command).stdout == directly(overlay, command) == expected
    assert "No such file or directory" in overlay.unasked("cat absent").stderr


def test_the_users_hash_seed_and_thread_count_hold(overlay, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "7")
    monkeypatch.setenv("OMP_NUM_THREADS", "37")
    command = f"{sys.executable} -c 'print(hash(\"a\"))'; nproc"
    assert overlay.unasked(command).stdout == directly(overlay, command)


def test_git_uses_the_editor_that_a_command_names_and_otherwise_waits_for_none(overlay):
    result = overlay.unasked("""
        cd "$TMPDIR"; git init -q; git config user.name A; git config user.email a@example.org
        git commit -q --allow-empty -m one
        EDITOR="sed -i s/one/two/" git commit -q --allow-empty --amend; git log --format=%s
        git -c core.editor="sed -i s/two/three/" commit -q --allow-empty --amend
        git commit -q --allow-empty --amend && git log --format=%s
    """)
    assert result.stdout == "two\nthree\n"


def edit(harness, old, new, path="a.ipynb"):
    return harness.driver.call(
        "edit_file", {"path": path, "old": old, "new": new}, caller=harness.caller
    )


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("x = 1", 'x = "a"', "JSON is invalid at line 10, column 11"),
        ("x = 1", "x = 1\ny = 2", "a line end as \\n"),
        ('"cells"', '"sells"', "would not open as a notebook"),
        ('"nbformat": 4', '"nbformat": 9', "Unsupported nbformat version 9"),
        (NOTEBOOK, "[]", "does not have a notebook's structure"),
        ('"outputs": [],', "", "at cells/0, 'outputs' is a required property"),
    ],
    ids=["quote", "line end", "no cells", "version", "a list", "schema"],
)
def test_an_edit_that_would_break_a_notebook_is_refused(overlay, old, new, cause):
    overlay.put("a.ipynb", NOTEBOOK)
    result = edit(overlay, old, new)
    assert (result.ok, overlay.read("a.ipynb")) == (False, NOTEBOOK)
    assert cause in result.text


def test_an_edit_that_keeps_a_notebook_whole_is_made(overlay):
    overlay.put("a.ipynb", NOTEBOOK)
    assert edit(overlay, "x = 1", r"x = \"a\"\ny = 2").text.endswith("at line 10.")
    assert nbformat.reads(overlay.read("a.ipynb"), 4).cells[0].source == 'x = "a"\ny = 2'
    assert edit(overlay, '"id": "a",', "").ok


def test_only_notebooks_are_checked(overlay):
    overlay.put("a.json", NOTEBOOK)
    assert edit(overlay, "x = 1", '"', "a.json").ok


def test_a_broken_notebook_can_be_repaired_in_steps_but_not_made_worse(overlay):
    broken = NOTEBOOK.replace("x = 1", 'x = "').replace('"a"', "'a'").replace("outputs", "outpts")
    overlay.put("a.ipynb", broken)
    first, second = edit(overlay, "'a'", '"a"'), edit(overlay, 'x = "', "x = 1")
    assert (first.ok, "would not open" in first.text) == (True, True)
    assert (second.ok, "would not be valid" in second.text) == (True, True)
    assert not edit(overlay, "x = 1", '"').ok
    assert edit(overlay, "outpts", "outputs").ok
    assert overlay.read("a.ipynb") == NOTEBOOK


@pytest.mark.parametrize(
    "content", ["x = 2", "", "[]", "{}", "[" * 10**5], ids=lambda text: text[:5] or "empty"
)
def test_write_file_replaces_a_notebook_only_with_a_notebook(overlay, content):
    overlay.put("a.ipynb", NOTEBOOK)
    result = overlay.unasked(content, "write_file", path="a.ipynb")
    assert (result.ok, overlay.read("a.ipynb")) == (False, NOTEBOOK)
    assert "as a notebook" in result.text
    assert overlay.unasked(json.dumps(new_notebook()), "write_file", path="a.ipynb").ok


def test_a_new_file_that_is_no_notebook_is_written_with_a_warning(overlay):
    overlay.configure()
    pending = overlay.start("x = 2", "write_file", path="new.ipynb").approve()
    assert "would not open" in " ".join(pending.confirmation.question.warnings)
    assert "would not open" in pending.result().text
    assert overlay.read("new.ipynb") == "x = 2"


def test_a_refusal_tells_nothing_of_a_notebook_that_may_not_be_read(overlay):
    overlay.rule("deny", "reads", f"{overlay.root}/a.ipynb", "unrestricted")
    texts = set()
    for content in (NOTEBOOK, "broken"):
        overlay.put("a.ipynb", content)
        texts.add(overlay.unasked("{", "write_file", path="a.ipynb").text)
        assert overlay.read("a.ipynb") == content
    assert len(texts) == 1
