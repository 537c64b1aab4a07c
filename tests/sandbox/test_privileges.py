import errno
import os

import pytest

from nbgate.sandbox.launcher.linux import NUMBERS
from tests.sandbox.harness import Ran

pytestmark = pytest.mark.every_variant

# With no filter, each of these either does nothing or fails in another way.
CALLS = {
    "unshare": ((0x10000000,), errno.EPERM),
    "clone3": ((0, 0), errno.ENOSYS),
    "io_uring_setup": ((0, 0), errno.ENOSYS),
    "keyctl": ((-1,), errno.EPERM),
    "ptrace": ((-1, 0), errno.EPERM),
    "setns": ((-1, 0), errno.EPERM),
    "ioctl": ((1, 0x5412, 0), errno.EPERM),
    "socket": ((40, 1, 0), errno.EAFNOSUPPORT),
}


@pytest.fixture(params=["bubblewrap", "landlock", "landlock-2"])
def box(request, box_named):
    return box_named(request.param)


def test_a_program_has_no_capabilities_and_can_gain_none(box):
    ran = box.bash("grep -E 'CapPrm|CapEff|NoNewPrivs' /proc/self/status")
    assert ran.out.split()[1::2] == ["0" * 16, "0" * 16, "1"]


def test_calls_that_reach_past_the_sandbox_are_refused(box):
    calls = [(NUMBERS[name], *arguments) for name, (arguments, _) in CALLS.items()]
    calls.append((NUMBERS["ioctl"], 1, 1 << 32 | 0x5412, 0))
    code = f"""
        import ctypes
        libc = ctypes.CDLL(None, use_errno=True)
        for call in {calls}:
            print(libc.syscall(*map(ctypes.c_long, call)), ctypes.get_errno())
    """
    expected = [*(code for _, code in CALLS.values()), errno.EPERM]
    assert box.python(code).out.splitlines() == [f"-1 {code}" for code in expected]


def test_a_program_can_signal_and_inspect_its_own_tree(box):
    script = """
        set -m
        sleep 600 & grep -c ^Name: /proc/$!/status; renice -n 5 -p $! > /dev/null
        kill $!; wait $!; echo $?
        sleep 600 & kill -- -$!; wait $!; echo $?
        timeout 0.05 sleep 600; echo $?
    """
    assert box.bash(script).out.split() == ["1", "143", "143", "124"]


def test_a_program_cannot_see_or_signal_the_gate(box):
    script = f"kill -0 {os.getpid()} || cat /proc/{os.getpid()}/cmdline"
    ran = box.bash(script)
    assert (ran.code, ran.out) == (1, "")


def test_under_landlock_a_program_cannot_signal_or_read_its_keeper(box_named):
    ran = box_named("landlock-4").bash("kill -0 $PPID || cat /proc/$PPID/{maps,fd/0}")
    assert (ran.code, ran.out) == (1, "")


def test_reserved_and_shared_memory_do_not_count_against_the_limit(box):
    code = """
        import mmap, os, time
        reserved = mmap.mmap(-1, 2**30, mmap.MAP_PRIVATE)
        held = b"x" * 60 * 2**20
        for _ in range(3):
            if os.fork() == 0:
                break
        time.sleep(0.5)
    """
    assert box.python(code, memory_mb=150) == Ran(0, "", "")


def test_memory_is_counted_over_the_whole_tree_and_the_setting_is_named(box):
    code = "import os, time; os.fork(); os.fork(); held = b'x' * 50 * 2**20; time.sleep(60)"
    ran = box.python(code, memory_mb=150)
    assert ran.code == 137
    assert "more than 150 MB of memory" in ran.err
    assert "`memory_mb`" in ran.err


def test_a_file_cannot_be_stretched_past_the_size_limit(box):
    ran = box.python("open('f', 'w'); import os; os.truncate('f', 2**21)", max_file_mb=1)
    assert "File too large" in ran.err
    assert (box.workspace / "f").stat().st_size == 0
