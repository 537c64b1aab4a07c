import time

import pytest

from nbgate.core.events import Output, Started
from nbgate.masking.stream import MaskedStream
from tests.support.site import eventually, running


def test_it_asks_about_a_change_and_runs_the_code_once(on_each, site):
    on_each.policy(mode="ask")
    assert on_each.driver.call("python", {"code": "open('x', 'w')"}).status == "denied"
    assert site.read("x") is None
    on_each("x = 500")
    call = on_each.start("x /= 100; open('x', 'a').write(str(x));").approve()
    assert (call.confirmation.risk_level, call.result().status) == ("L1", "ok")
    assert site.read("x") == "5.0"


def test_each_caller_has_variables_of_its_own_that_last(on_each):
    on_each("x = 41")
    assert on_each("x + 1").text == "42"
    assert "NameError" in on_each("x", caller=on_each.driver.caller("kernel-b")).text


def test_the_last_expression_is_shown_as_in_a_notebook(python):
    cells = {
        "1\n'a'": "'a'",
        "_ + 'b'": "'ab'",
        "'é'; # silent": "(no output)",
        "None": "(no output)",
        "# only a comment": "(no output)",
        "import asyncio\nawait asyncio.sleep(0, 7)": "7",
        "async def f(): return 8\nasyncio.run(f())": "8",
        "import sys; print('bye'); sys.exit(0)": "bye",
        "__name__": "'__main__'",
    }
    assert {code: python(code).text for code in cells} == cells


def test_output_keeps_its_order_while_the_gate_is_held_up(on_each, monkeypatch):
    add = MaskedStream.add

    def slow(stream, data, **more):
        time.sleep(0.8 if data.strip() == b"two" else 0)
        return add(stream, data, **more)

    monkeypatch.setattr(MaskedStream, "add", slow)
    result = on_each("""
        import sys
        for n, word in enumerate(["one", "two", "three", "four", "five"]):
            (sys.stdout if n % 2 else sys.stderr).write(word + "\\n")
    """)
    assert result.text.split() == ["one", "two", "three", "four", "five"]


def test_output_from_python_c_and_subprocesses_comes_in_order_and_in_full(on_each):
    result = on_each("""
        import ctypes, subprocess, sys
        for n in range(50):
            print(n, file=sys.stderr if n % 2 else sys.stdout)
        ctypes.CDLL(None).printf(b"from C\\n")
        subprocess.run(["echo", "from echo"])
        print("last", file=sys.stderr)
    """)
    assert result.text.split("\n") == [*map(str, range(50)), "from C", "from echo", "last"]
    assert result.stderr.split() == [*map(str, range(1, 50, 2)), "last"]
    assert on_each("print('x' * 200_000)").stdout == "x" * 200_000 + "\n"
    assert on_each("pass").stdout == ""


def test_output_streams_while_the_code_runs(python, site):
    go = site.write("go", "")
    call = python.start("print('early')\nwhile not open('go').read(): pass")
    eventually(lambda: call.of_kind(Output))
    go.write_text("now")
    assert call.result().text == "early"


def test_an_exception_gives_a_traceback_of_the_code_alone(python):
    python("def half(n):\n    return n / 0")
    result = python("kept = 1\nhalf(4)")
    assert (result.status, result.error_code) == ("error", "tool_failed")
    files = [line.split('"')[1] for line in result.stderr.split("\n") if "File" in line]
    assert files == ["<call 2>", "<call 1>"]
    assert "return n / 0" in result.stderr
    assert result.text.endswith("\nIt raised ZeroDivisionError: division by zero.")
    assert python("kept").text == "1"


def test_a_traceback_has_the_users_modules_but_no_librarys_frames(python, site):
    module = site.write("loading.py", "import json\ndef load(): json.loads('{')")
    result = python("import loading; loading.load()")
    files = [line.split('"')[1] for line in result.stderr.split("\n") if "File" in line]
    assert files == ["<call 1>", str(module)]


def test_a_current_folder_outside_the_workspace_is_pointed_out(on_each, site):
    (site.folder / "far").mkdir()
    caller = on_each.driver.caller().model_copy(update={"cwd": str(site.folder / "far")})
    assert 'write=["./"]' in on_each("1", caller=caller).text
    assert on_each("open('a', 'w').write('x')", {"write": ["./"]}, caller=caller).stdout == "1\n"
    assert (site.folder / "far/a").read_text() == "x"


def test_awkward_code_fails_or_passes_without_costing_the_worker(python):
    python("import io, os, sys; kept = 1")
    cells = {
        "x = (": "It raised SyntaxError: '(' was never closed",
        "%timeit 1": "no % or ! commands",
        "input()": "EOFError",
        "sys.exit(3)": "It raised SystemExit: 3",
        "exit()": "(no output)",
        "raise KeyboardInterrupt": "It raised KeyboardInterrupt",
        "def f(): f()\nf()": "RecursionError",
        "raise ValueError('\\ud800' + 'x' * 9_000)": "It raised ValueError",
        "class A:\n    def __repr__(self): 1 / 0\nA()": "ZeroDivisionError",
        "sys.stdout = io.StringIO()": "(no output)",
        "sys.stdout = io.TextIOWrapper(sys.stdout.detach()); print('new')": "new",
        "sys.stdout.close()": "(no output)",
        "if os.fork(): os.wait(); print('parent')": "parent",
        "big = '" + "x" * 3_000_000 + "'\nlen(big)": "3000000",
    }
    for code, expected in cells.items():
        assert expected in python(code).text, code[:80]
        assert python("kept").text == "1", code[:80]


def test_process_pools_find_functions_that_the_code_defined(on_each):
    result = on_each("""
        import multiprocessing
        def square(n): return n * n
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(square, [2, 3]))
    """)
    assert result.text == "[4, 9]"


def test_it_follows_the_callers_folder_and_imports_what_is_there(on_each, site):
    (site.workspace / ".git").mkdir()
    site.write("ast.py", "raise SystemExit('shadowed')")
    on_each("x = 1")
    site.write("deep/helper.py", "NAME = 'helper'")
    code = "import helper, os; x, helper.NAME, os.path.basename(os.getcwd())"
    result = on_each(code, caller=on_each.driver.caller(folder="deep"))
    assert result.text == "(1, 'helper', 'deep')"


def test_a_folder_that_the_kernel_adds_to_its_path_needs_no_restart(python, site, monkeypatch):
    python("x = 1")
    monkeypatch.syspath_prepend(site.write("src/colorsys.py", "OWN = 2").parent)
    assert python("import colorsys; x + colorsys.OWN").text == "3"


@pytest.mark.parametrize(
    "waiting", ["time.sleep(600)", "while True: pass", "subprocess.run(['sleep', '600'])"]
)
def test_a_timeout_keeps_the_variables(on_each, waiting):
    on_each("import subprocess, time")
    result = on_each(f"x = 1\n{waiting}", {"timeout": 0.5})
    assert (result.status, result.timeout) == ("error", True)
    assert "timed out after 0.5 s" in result.text
    assert on_each("x").text == "1"


def test_a_cancelled_call_keeps_the_variables_and_those_queued_go_on_in_order(on_each):
    first = on_each.start("import time\nseen = [1]\nprint('running')\ntime.sleep(600)")
    eventually(lambda: first.of_kind(Output))
    queued = []
    for n in (2, 3):
        queued.append(on_each.start(f"seen.append({n})"))
        eventually(lambda: queued[-1].of_kind(Started))
    queued[0].job.cancel("Not needed.")
    assert queued[0].result().text == "It was cancelled before it started."
    first.job.cancel("Interrupted.")
    assert (first.result().status, queued[1].result().status) == ("cancelled", "ok")
    assert on_each("seen").text == "[1, 3]"


@pytest.mark.slow
def test_code_that_ignores_interrupts_is_killed_in_the_end(python):
    python("import signal, time; x = 1")
    code = "signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep(600)"
    result = python(code, {"timeout": 0.5})
    assert result.timeout
    assert "was killed, because the code did not stop within 10 s" in result.text
    assert "its variables are gone" in result.text
    assert python("'x' in globals()").text == "False"


@pytest.mark.parametrize("busy", [False, True])
def test_the_worker_and_its_children_go_with_their_caller(python, tmp_path, busy):
    child = f"subprocess.Popen(['sh', '-c', 'sleep 600; :', {str(tmp_path / 'marker')!r}])"
    call = python.start(f"import subprocess\nchild = {child}" + "\nchild.wait()" * busy)
    eventually(lambda: running(str(tmp_path / "marker")))
    if not busy:
        call.result()
    python.driver.gate.detach("kernel-a")
    eventually(lambda: not running(str(tmp_path / "marker")))
    assert call.result().ok is not busy


def test_a_matplotlib_magic_is_passed_over(python):
    assert python("x = 6\n%matplotlib inline\nx * 7").text == "42"
