import os
import select
import sys
from pathlib import Path

import pytest

from nbgate.core.errors import GateError
from tests.sandbox.harness import Ran, drain, finish, line


def test_output_and_exit_code_come_back_and_stdin_is_empty(any_box):
    assert any_box.bash("cat; echo out; echo err >&2; exit 3") == Ran(3, "out\n", "err\n")


def test_death_by_a_signal_is_128_plus_its_number(any_box):
    assert any_box.bash("kill -TERM $$").code == 143


def test_a_missing_program_exits_with_127_and_is_named(any_box):
    ran = any_box.run(["no-such-program"])
    assert ran.code == 127
    assert "no-such-program" in ran.err


def test_a_closed_pipe_ends_its_writer_quietly(any_box):
    assert any_box.bash("yes | head -1") == Ran(0, "y\n", "")


def test_arguments_and_environment_arrive_exactly(any_box):
    odd = 'it\'s "$(x)" `y`\n\\ } é \udcff\udc81'
    assert any_box.run(["printf", "%s|", odd, ""]).out == f"{odd}||"
    env = {"ODD": odd, "dotted.name": "1"}
    found = dict(x.split("=", 1) for x in any_box.run(["env", "-0"], env=env).out.split("\0")[:-1])
    assert found.keys() == {*any_box.confinement(env=env).env, "TMPDIR"}
    assert found["ODD"] == odd


def test_passed_descriptors_are_3_and_4_and_no_other_is_open(any_box):
    (first, feed), (collect, second) = os.pipe(), os.pipe()
    os.write(feed, b"through")
    os.close(feed)
    script = "cat <&3 >&4; for n in {0..40}; do [ -e /proc/$$/fd/$n ] && echo -n $n; done"
    ran = any_box.bash(script, pass_fds=[first, second])
    os.close(first)
    os.close(second)
    assert (drain(collect), ran.out) == ("through", "01234")
    os.close(collect)


def test_the_keeper_holds_no_copy_of_a_passed_descriptor(any_box):
    reader, writer = os.pipe()
    with any_box.start(["bash", "-c", "exec 3>&-; sleep 600"], pass_fds=[writer]):
        os.close(writer)
        assert drain(reader) == ""
    os.close(reader)


def test_an_interrupt_can_be_caught_and_the_program_goes_on(any_box):
    code = """
import time
for _ in range(2):
    try:
        print("ready", flush=True)
        time.sleep(600)
    except KeyboardInterrupt:
        pass
"""
    with any_box.start([sys.executable, "-c", code]) as process:
        for _ in range(2):
            assert line(process.stdout) == "ready"
            process.interrupt()
        assert process.wait() == 0


def test_kill_keeps_partial_output_and_may_be_repeated_even_after_closing(any_box):
    with any_box.start(["bash", "-c", "echo a; echo b >&2; echo c; sleep 600"]) as process:
        assert [line(process.stdout), line(process.stdout)] == ["a", "c"]
        assert not select.select([process], [], [], 0)[0]
        process.kill()
        process.kill()
        assert select.select([process], [], [], 20)[0]
        assert finish(process) == Ran(137, "", "b\n")
    process.kill()
    process.interrupt()
    assert process.wait() == 137


def test_what_a_program_leaves_running_ends_with_it(any_box):
    assert any_box.bash("(setsid sleep 600 &); sleep 600 & echo done") == Ran(0, "done\n", "")


def test_the_temporary_folder_goes_whatever_was_left_in_it(any_box):
    kept = any_box.file("kept/file")
    script = f"cd $TMPDIR; mkdir -p a/b; ln -s {kept.parent} a/b/link; chmod 0 a/b a; pwd"
    assert not Path(any_box.bash(script).out.strip()).parent.exists()
    assert kept.exists()


def test_calls_leave_no_descriptor_open(any_box):
    any_box.bash("true")
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(5):
        any_box.bash("true")
    assert len(os.listdir("/proc/self/fd")) <= before


@pytest.mark.parametrize(
    ("argv", "changes", "words"),
    [
        ([], {}, "empty"),
        (["echo", "a\0b"], {}, "NUL"),
        (["true"], {"env": {"A=B": "c"}}, "holds '='"),
        (["true"], {"cwd": Path("/no/such/folder")}, "/no/such/folder does not exist"),
    ],
)
def test_what_cannot_be_started_is_refused_with_the_cause(box_named, argv, changes, words):
    with pytest.raises(GateError, match=words):
        box_named("auto").start(argv, **changes)


def test_a_path_that_is_not_resolved_is_a_programming_error(box_named):
    with pytest.raises(ValueError, match="absolute, resolved"):
        box_named("auto").start(["true"], hidden=(Path(".env"),))
