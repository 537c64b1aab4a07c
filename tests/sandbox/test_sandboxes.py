import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from nbgate.core.errors import ErrorCode, GateError
from nbgate.sandbox import Sandboxes
from nbgate.sandbox.launcher import process_tree
from tests.sandbox.harness import Box, drain, eventually, finish, line

DETACH = "(setsid sleep 600 &); echo $TMPDIR; sleep 600"


@pytest.fixture
def own(tmp_path):
    """Sandboxes that a test may break, and a way to find their launcher."""
    before = set(children_of(os.getpid()))
    sandboxes = Sandboxes()
    yield sandboxes, lambda: next(iter(set(children_of(os.getpid())) - before))
    sandboxes.close()


def children_of(parent):
    return [
        pid
        for pid in process_tree.descendants()
        if process_tree.status(pid)[1:2] == [b"%d" % parent]
    ]


def test_auto_prefers_bubblewrap_and_remembers_it(sandboxes):
    assert sandboxes.get("auto").name == "bubblewrap"
    assert sandboxes.get("auto") is sandboxes.get("auto")


def test_without_bubblewrap_auto_takes_landlock_and_a_failure_is_not_remembered(own, monkeypatch):
    sandboxes, _ = own
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        assert sandboxes.get("auto").name == "landlock"
        with pytest.raises(GateError, match=r"not installed.*apt install bubblewrap"):
            sandboxes.get("bubblewrap")
    assert sandboxes.get("bubblewrap").confined


@pytest.mark.parametrize(
    ("name", "words"), [("docker", "Choose one of auto, bubblewrap"), ("seatbelt", "only on macOS")]
)
def test_a_backend_that_cannot_be_had_is_refused_with_the_reason(sandboxes, name, words):
    with pytest.raises(GateError, match=words) as raised:
        sandboxes.get(name)
    assert raised.value.code is ErrorCode.SANDBOX_UNAVAILABLE


def test_none_says_that_it_is_no_sandbox(sandboxes):
    assert not sandboxes.get("none").confined
    (check,) = sandboxes.doctor("none")
    assert check.health == "warning"
    assert "not sandboxed" in check.detail


def test_many_threads_can_start_programs_at_once(any_box):
    with ThreadPoolExecutor(8) as pool:
        said = list(pool.map(lambda n: any_box.bash(f"echo {n}").out, range(24)))
    assert said == [f"{n}\n" for n in range(24)]


def test_a_program_outlives_the_thread_that_started_it(any_box):
    reader, writer = os.pipe()
    with ThreadPoolExecutor(1) as pool:
        process = pool.submit(any_box.start, ["bash", "-c", "cat <&3"], pass_fds=[reader]).result()
    with process:
        os.close(reader)
        os.write(writer, b"alive")
        os.close(writer)
        assert finish(process).out == "alive"


def test_a_launcher_that_died_is_started_again(own, tmp_path):
    sandboxes, launcher = own
    box = Box(sandboxes.get("auto"), tmp_path)
    os.kill(launcher(), signal.SIGKILL)
    assert box.bash("echo again").out == "again\n"


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock", "none"])
def test_when_a_keeper_is_killed_its_tree_dies_and_its_folder_goes(own, tmp_path, backend):
    sandboxes, launcher = own
    with Box(sandboxes.get(backend), tmp_path).start(["bash", "-c", DETACH]) as process:
        scratch = Path(line(process.stdout))
        assert eventually(lambda: len(children_of(launcher())) == 1)
        os.kill(children_of(launcher())[0], signal.SIGKILL)
        assert finish(process).code == 137
    assert not scratch.exists()


def test_closing_kills_what_still_runs(own, tmp_path):
    sandboxes, _ = own
    with Box(sandboxes.get("auto"), tmp_path).start(["bash", "-c", DETACH]) as process:
        line(process.stdout)
        sandboxes.close()
        assert finish(process).code == 137


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock", "none"])
def test_every_process_dies_with_a_killed_gate_even_if_a_fork_of_it_lives(backend):
    code = f"""
        import os, sys, pathlib
        from nbgate.sandbox import Confinement, Sandboxes
        confinement = Confinement(pathlib.Path("/"), {{"PATH": "/usr/bin:/bin"}})
        sandboxes = Sandboxes()
        argv = ["bash", "-c", "exec >&3; {DETACH}"]
        process = sandboxes.get("{backend}").start(argv, confinement, pass_fds=[1])
        os.close(1)
        if os.fork():
            os.write(2, b"forked\\n")
        sys.stdin.read()
        os._exit(0)
    """
    pipe = subprocess.PIPE
    argv = [sys.executable, "-c", textwrap.dedent(code)]
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe) as gate:
        scratch = Path(line(gate.stdout.fileno()))
        assert line(gate.stderr.fileno()) == "forked"
        assert scratch.is_dir()
        gate.kill()
        assert drain(gate.stdout.fileno()) == ""
        assert eventually(lambda: not scratch.exists())


def test_importing_the_package_loads_nothing_that_is_only_for_unix():
    code = """
        import sys, nbgate.sandbox
        print(*sorted(n.split(".")[-1] for n in sys.modules if "nbgate.sandbox.launcher." in n))
    """
    loaded = subprocess.check_output([sys.executable, "-c", textwrap.dedent(code)], text=True)
    assert loaded == "filesystem layout scratch wire\n"
