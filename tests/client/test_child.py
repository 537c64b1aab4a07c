"""The gate that a script or kernel with no server starts as its child."""

import json
import os
import signal
import stat
import sys
import textwrap
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from tests.support.kernel import Kernel
from tests.support.site import WAIT, eventually, finish, has_ended, running

FREE = 'mode = "unrestricted"\n'
STARTED = """
import nbgate, os, sys, time
from nbgate.client.link import link
def python(code): return nbgate.invoke("python", {"code": code}).text
def shell(command): return nbgate.invoke("shell", {"command": command}).stdout.strip()
assert nbgate.invoke("list_files").ok
gate = link().child.pid
print(gate, flush=True)
"""


def start(site, code, before="", **options):
    """A script that has made its first call, and its gate's process id."""
    whole = f"{textwrap.dedent(before)}\n{STARTED}{textwrap.dedent(code)}"
    script = site.start(whole, **options)
    line = b""
    while not line.endswith(b"\n"):  # Unbuffered, since `communicate` reads the rest.
        byte = os.read(script.stdout.fileno(), 1)
        assert byte, script.stderr.read()
        line += byte
    return script, int(line)


def plugins(site, *names):
    settings = json.dumps({"NbGate": {"plugins": names}})
    (site.config / "jupyter_nbgate_config.json").write_text(settings)


def test_the_caller_imports_no_gate_and_reaps_its_child_at_exit(site):
    script, gate = start(site, "print({'sqlalchemy', 'nbgate.policy'} & sys.modules.keys())")
    assert finish(script) == "set()\n"
    assert not psutil.pid_exists(gate)


def test_it_holds_no_descriptor_of_the_callers_and_listens_nowhere(site):
    before = "import os; os.set_inheritable(os.open('mine', os.O_CREAT), True)"
    script, gate = start(site, "sys.stdin.read()", before, stdin=-1)
    held = {os.readlink(each) for each in Path(f"/proc/{gate}/fd").iterdir()}
    callers = {os.readlink(each) for each in Path(f"/proc/{script.pid}/fd").iterdir()}
    assert str(site.workspace / "mine") in callers
    assert {name for name in held & callers if "nbgate-values" not in name} == set()
    assert [c for c in psutil.Process(gate).net_connections("all") if c.laddr] == []


def test_it_follows_the_callers_environment_and_umask(site):
    site.policy(FREE + 'sandbox.env = ["COLOUR"]')
    script, _ = start(
        site,
        """
        os.environb[b"NOT_UTF8"] = b"caf\\xe9"
        for colour in ("red", "blue"):
            os.environ["COLOUR"] = colour
            print(shell("echo $COLOUR"))
        del os.environ["COLOUR"]
        print(shell("echo ${COLOUR-unset}"))
        os.umask(0o077)
        nbgate.invoke("write_file", {"path": "private", "content": ""})
        """,
    )
    assert finish(script).split() == ["red", "blue", "unset"]
    assert stat.S_IMODE((site.workspace / "private").stat().st_mode) == 0o600


def test_a_policys_variable_can_be_set_after_the_first_call(site):
    site.write("a.txt", "a")
    site.write("b.txt", "b")
    site.policy('rule = [{decision = "deny", reads = "${SECRET_FILE}"}]')
    printed = site.script("""
        import os
        print(nbgate.invoke("read_file", {"path": "b.txt"}).error_code)
        os.environ["SECRET_FILE"] = "a.txt"
        print(*(nbgate.invoke("read_file", {"path": name}).status for name in ("a.txt", "b.txt")))
    """)
    assert printed.split() == ["policy_invalid", "denied", "ok"]


def test_it_imports_nothing_from_the_current_folder(site):
    """One module would shadow a library, and the others are optional imports of libraries."""
    site.variables["PYTHONPATH"] = os.pathsep.join([".", str(site.workspace)])
    site.variables["NBGATE_STORE"] = "sqlite:///" + str(site.folder / "other.db")
    for name in ("sqlalchemy", "traitlets", "tomllib", "_winapi", "winreg", "msvcrt"):
        site.write(f"{name}.py.later", f"open('imported', 'a').write('{name} ')")
    printed = site.script("""
        import pathlib
        invoke = nbgate.invoke
        for file in pathlib.Path().glob("*.later"): file.rename(file.stem)
        print(invoke("list_files").status)
    """)
    assert (printed, site.read("imported")) == ("ok\n", None)


@pytest.mark.parametrize("folder", ["lib", "."])
def test_a_plugin_is_found_on_the_callers_path_and_prints_to_the_log(site, folder):
    site.write(f"{folder}/verdicts.py", "NO = {'decision': 'deny'}")
    hook = "def before_tool(*_):\n    print('vetoed')\n    import verdicts\n    return verdicts.NO"
    site.write(f"{folder}/veto.py", hook)
    plugins(site, "veto")
    code = f"import sys; sys.path.append({folder!r}); print(nbgate.invoke('list_files').text)"
    assert "The plugin veto denies" in site.script(code)
    assert "vetoed\n" in (site.store / "gate.log").read_text()


def test_nbgate_itself_may_be_found_only_through_the_callers_path(site):
    code = f"""
        import sys
        sys.path += {[path for path in sys.path if os.path.isabs(path)]!r}
        import nbgate
        print(nbgate.invoke("list_files").status)
    """
    bare = site.spawn(sys._base_executable, "-I", "-c", textwrap.dedent(code))
    assert finish(bare) == "ok\n"


def test_ctrl_c_cancels_the_call_and_spares_the_gate(site):
    site.policy(WAIT)
    code = """
        python("kept = 42")
        try: nbgate.invoke("write_file", {"path": "a", "content": ""})
        except KeyboardInterrupt: print(python("kept"), link().child.pid == gate)
    """
    script, _ = start(site, code, start_new_session=True)
    site.waiting()
    os.killpg(script.pid, signal.SIGINT)
    assert finish(script) == "42 True\n"
    assert [row["status"] for row in site.listing("log")].count("cancelled") == 1


def test_a_kernels_interrupt_stops_the_program_and_spares_the_gate(site):
    marker = f"sleeper-{site.folder.name}"
    site.write("job.sh", f"bash -c 'sleep 99; :' {marker}")
    with closing(Kernel.start(site)) as kernel:
        gate = kernel.run(STARTED).printed
        cell = kernel.send("shell('bash job.sh')")
        eventually(lambda: running(marker))
        kernel.manager.interrupt_kernel()
        assert cell.finish().error["ename"] == "KeyboardInterrupt"
        eventually(lambda: not running(marker))
        assert kernel.run("print(shell('echo 1'), link().child.pid)").printed == f"1 {gate}"
    eventually(lambda: has_ended(int(gate)))


def test_it_ends_with_a_killed_caller_whose_fork_keeps_the_socket_open(site):
    """A fork that C code makes runs none of Python's handlers."""
    code = """
        import ctypes
        if ctypes.PyDLL(None).fork(): os.kill(os.getpid(), 9)
        os.read(0, 1)
        os._exit(0)
    """
    _, gate = start(site, code, stdin=-1)
    eventually(lambda: has_ended(gate))


def test_its_death_fails_the_call_in_flight_and_the_next_starts_another(site):
    site.policy(WAIT)
    code = """
        nbgate.tool(lambda: "still here", name="mine", risk="L0", effect="read")
        try: nbgate.invoke("write_file", {"path": "a", "content": ""})
        except nbgate.GateUnreachable as error: print(error)
        print(nbgate.invoke("mine").text)
        os.kill(second := link().child.pid, 9)
        while os.path.exists(f"/proc/{second}"): time.sleep(.02)
        print(nbgate.invoke("mine").text)
    """
    script, gate = start(site, code)
    site.waiting()
    os.kill(gate, signal.SIGKILL)
    error, *later = finish(script).splitlines()
    assert error.startswith("The gate's process was killed by SIGKILL. The next call starts")
    assert later == ["still here"] * 2
    assert sorted(row["status"] for row in site.listing("log")) == ["cancelled", "ok", "ok", "ok"]


@pytest.mark.parametrize(
    ("breakage", "cause"),
    [
        ("sys.executable = '/no/python'", "No such file or directory: '/no/python'"),
        ("sys.path.insert(0, 'broken')", "ImportError: a broken install"),
        ("os.environ['JUPYTER_CONFIG_PATH'] = 'broken'", "config.json cannot be read"),
    ],
)
def test_a_failure_to_start_names_its_cause_and_can_be_mended(site, breakage, cause):
    site.write("broken/sqlalchemy.py", "raise ImportError('a broken install')")
    site.write("broken/jupyter_nbgate_config.json", '{"NbGate":')
    printed = site.script(f"""
        import os, sys
        good = sys.executable, sys.path[:]
        {breakage}
        try: nbgate.invoke("list_files")
        except nbgate.GateUnreachable as error: print(error)
        sys.executable, sys.path[:] = good
        os.environ.pop("JUPYTER_CONFIG_PATH", None)
        print(nbgate.invoke("list_files").status)
    """)
    assert cause in printed
    assert printed.endswith("\nok\n")


def test_an_atexit_handler_has_the_same_gate(site):
    before = "import atexit; atexit.register(lambda: print(python('kept')))"
    script, _ = start(site, "python('kept = 42')", before)
    assert finish(script) == "42\n"


@pytest.mark.parametrize(
    "late",
    [
        "import atexit; atexit.register(call); import nbgate",
        "import nbgate; threading.Thread(target=lambda: (main.join(), call())).start()",
    ],
    ids=["atexit", "thread"],
)
def test_the_first_call_can_come_after_the_main_thread_has_ended(site, late):
    code = "import threading; main = threading.main_thread()\n"
    code += f"def call(): print(nbgate.invoke('list_files').status)\n{late}"
    assert finish(site.spawn(sys.executable, "-c", code)) == "ok\n"


def test_a_function_that_kills_its_caller_is_closed_as_unknown(site):
    site.policy(FREE)
    code = "nbgate.tool(lambda: os.kill(os.getpid(), 9), name='die'); nbgate.invoke('die')"
    script, gate = start(site, code)
    assert script.communicate(timeout=120) == ("", "")
    eventually(lambda: has_ended(gate))
    statuses = {row["tool"]: row["status"] for row in site.listing("log")}
    assert statuses == {"list_files": "ok", "die": "unknown"}
