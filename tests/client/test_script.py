"""A plain script, with no server."""

import json
import os
import pty
import select
import signal
import time
from contextlib import closing

import pytest

from tests.support.site import ASK_FIRST, PAUSE, WAIT, eventually, finish, has_ended, running
from tests.tools.network.servers import Web

FREE = 'mode = "unrestricted"'
WRITE = 'nbgate.invoke("write_file", {"path": "a.txt", "content": "x"})'


def test_importing_nbgate_loads_nothing_heavy(site):
    code = (
        "import sys; print([m for m in ('pydantic', 'sqlalchemy', 'IPython') if m in sys.modules])"
    )
    assert site.script(code) == "[]\n"


def test_the_sync_and_async_calls_work_in_and_out_of_a_running_loop(site):
    site.write("a.txt", "hello")
    printed = site.script("""
        import asyncio
        async def main():
            print(nbgate.invoke("read_file", '{"path": "a.txt"}').text)
            both = nbgate.ainvoke("read_file", {"path": "a.txt"}), nbgate.ainvoke("list_files", "")
            print(*(result.status for result in await asyncio.gather(*both)))
        asyncio.run(main())
    """)
    assert printed == "hello\nok ok\n"


@pytest.mark.parametrize("data", ["data", "project/.local/share/jupyter"])
@pytest.mark.slow
def test_the_very_first_python_call_keeps_its_variables(site, data):
    site.variables["JUPYTER_DATA_DIR"] = str(site.folder / data)
    code = 'for code in ("x = 1", "x"): print(nbgate.invoke("python", {"code": code}).text)'
    assert site.script(code) == "(no output)\n1\n"


def test_bad_input_is_a_journaled_error_and_never_an_exception(site):
    printed = site.script("""
        for raw in ['{"path": ', "[]", '{"path": NaN}', {"path": "a\\0"}, {"path": object()}, 7]:
            print(nbgate.invoke("read_file", raw).status)
        print(nbgate.invoke("list_files", call_id="").status, nbgate.invoke(None).status)
        print(nbgate.invoke("list_files", inputs={"df": 1}).status)
    """)
    assert printed.split() == ["error"] * 9
    assert len(site.listing("log")) == 9


def test_paths_follow_the_current_folder_and_the_workspace_does_not(site):
    site.write("sub/a.txt", "inside")
    (site.home / "a.txt").write_text("outside")
    printed = site.script("""
        import os
        for folder in ("sub", os.path.expanduser("~")):
            os.chdir(folder)
            print(nbgate.invoke("read_file", {"path": "a.txt"}).status)
    """)
    assert printed.split() == ["ok", "denied"]


def test_a_forked_child_makes_its_own_calls(site):
    printed = site.script("""
        import multiprocessing
        nbgate.tool(lambda n: n * 2, name="double", risk="L0")
        def work(n): return nbgate.invoke("double", {"n": n}).value
        work(0)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.map(work, [1, 2]), work(3))
    """)
    assert printed == "[2, 4] 6\n"


def test_an_interrupt_is_raised_and_cancels_the_call(site):
    site.policy(WAIT)
    script = site.start(f"try: {WRITE}\nexcept KeyboardInterrupt: print('interrupted')")
    name = site.waiting()
    script.send_signal(signal.SIGINT)
    assert finish(script) == "interrupted\n"
    assert site.cli("approve", name).returncode == 1
    assert [row["status"] for row in site.listing("log")] == ["cancelled"]


@pytest.mark.parametrize(("victim", "status"), [("script", "cancelled"), ("gate", "unknown")])
def test_a_kill_takes_the_command_with_it_and_the_call_is_closed(site, victim, status):
    site.policy(PAUSE + FREE)
    marker = f"sleeper-{site.folder.name}"
    site.write("job.sh", f"echo x >> log; bash -c 'sleep 99; :' {marker}")
    script = site.start("""
        from nbgate.client.link import link
        nbgate.schemas("openai")
        print(link().child.pid, flush=True)
        nbgate.invoke("shell", {"command": "bash job.sh"})
    """)
    gate = int(script.stdout.readline())
    eventually(lambda: running(marker))
    assert [row["status"] for row in site.listing("log")] == ["running"]
    os.kill(gate if victim == "gate" else script.pid, signal.SIGKILL)
    eventually(lambda: not running(marker) and has_ended(gate))
    assert [row["status"] for row in site.listing("log")] == [status]


class Terminal:
    def __init__(self, site, code):
        self._ours, theirs = pty.openpty()
        self.process = site.start(code, stdin=theirs, stderr=theirs)
        os.close(theirs)
        self.screen = ""

    def wait_for(self, text, times=1):
        while self.screen.count(text) < times:
            assert select.select([self._ours], [], [], 60)[0], self.screen
            self.screen += os.read(self._ours, 65536).decode()

    def type(self, line, prompt=1):
        self.wait_for("nothing cancels)", prompt)
        os.write(self._ours, f"{line}\n".encode())


def test_a_terminal_shows_the_card_as_text_and_takes_the_answer(site):
    site.policy(ASK_FIRST)
    code = 'print(nbgate.invoke("shell", {"command": "echo $((6 * 7)) # \\x1b[2J"}).decider)'
    terminal = Terminal(site, code)
    terminal.type("maybe")
    terminal.type("yes", prompt=2)
    terminal.wait_for("42\r\n")
    assert finish(terminal.process) == "user\n"
    assert "# ⟨U+001B⟩[2J" in terminal.screen
    assert "\x1b" not in terminal.screen


def test_a_terminals_prompt_gives_way_to_an_answer_from_elsewhere(site):
    terminal = Terminal(site, f"print({WRITE}.reason)")
    site.cli("reject", site.waiting(), "--reason", "Not today")
    assert finish(terminal.process) == "Not today\n"


@pytest.mark.parametrize("runner", ["invoke", "ainvoke"])
def test_function_tools_run_here_and_report_back(site, runner):
    site.policy(FREE)
    script = site.start(f"""
        import asyncio, datetime, json, pathlib, pydantic
        def call(*args, **options):
            result = nbgate.{runner}(*args, **options)
            return asyncio.run(result) if asyncio.iscoroutine(result) else result
        class Point(pydantic.BaseModel): x: int

        @nbgate.tool
        def plan(day: datetime.date, /, where: Point, json: "pathlib.Path" = None, *, n: int = 1):
            return day.weekday(), where, json, n
        @nbgate.tool(risk="L0", effect="read")
        async def wait(ctx, seconds: float):
            await asyncio.sleep(seconds)
            ctx.put_artifact("note.txt", "kept", "text/plain")
            return {{"key": bool(ctx.idempotency_key), "cancelled": ctx.cancelled}}
        @nbgate.tool
        def fail(how: str):
            raise nbgate.ToolError("No such customer.") if how == "kindly" else KeyError("private")
        schema = {{"properties": {{"id": {{"type": "integer"}}}}, "required": ["id"]}}
        nbgate.tool(lambda id: "x" * id, name="lookup", schema=schema)

        value = call("plan", {{"day": "2024-01-02", "where": {{"x": 1}}, "json": "a"}}).value
        assert value == (1, Point(x=1), pathlib.Path("a"), 1), value
        waited = call("wait", {{"seconds": 0.01}}, call_id="w")
        assert waited.value == {{"key": True, "cancelled": False}}, waited.text
        assert open(waited.artifacts[0].path).read() == "kept"
        assert call("wait", {{"seconds": 0.01}}, call_id="w").value == waited.value
        long = call("lookup", {{"id": 100_000}})
        assert long.truncated and len(long.text) < 31_000 and len(long.value) == 100_000
        print(json.dumps([call(*args).text for args in [
            ("fail", {{"how": "kindly"}}), ("fail", {{"how": "badly"}}),
            ("lookup", {{"id": "7", "x": 1}}), ("plan", {{"day": "someday", "where": {{"x": 1}}}}),
            ("lookup", {{"id": 0}}), ("looup",)]]))
    """)
    stdout, stderr = script.communicate(timeout=120)
    assert script.returncode == 0, stderr
    kindly, badly, unfit, no_date, empty, unknown = json.loads(stdout)
    assert kindly == "No such customer."
    assert "private" not in badly
    assert "KeyError: 'private'" in stderr
    assert "execution.py" not in stderr
    assert "`id`" in unfit
    assert "`x` is an unknown field" in unfit
    assert no_date.startswith("Invalid arguments: `day`")
    assert empty == "(no output)"
    assert "Did you mean lookup?" in unknown


def test_a_function_that_is_not_approved_never_runs(site):
    code = 'nbgate.tool(lambda: open("ran", "w"), name="act"); print(nbgate.invoke("act").decider)'
    assert site.script(code) == "headless\n"
    assert site.read("ran") is None


def test_a_function_is_judged_with_its_defaults_and_whole_numbers(site):
    site.policy("""
        mode = "unrestricted"
        rule = [{decision = "deny", args.table = "prod"}, {decision = "deny", args.pid = "1"}]
    """)
    printed = site.script("""
        def drop(table: str = "prod", pid: int = 0): return table
        nbgate.tool(drop)
        nbgate.tool(drop, name="raw", schema={"properties": {"table": {}, "pid": {}}})
        for call in [("drop", {}), ("raw", {}), ("drop", {"table": "t", "pid": 1.0})]:
            print(nbgate.invoke(*call).status)
        print(nbgate.invoke("drop", {"table": "t"}).arguments)
    """)
    assert printed == "denied\ndenied\ndenied\n{'table': 't'}\n"


def test_a_child_that_outlives_its_parent_loses_no_record(site):
    site.script("""
        import os, time
        nbgate.invoke("list_files")
        parent = os.getpid()
        if os.fork():
            while not os.path.exists("ready"): time.sleep(.02)
        else:
            nbgate.invoke("list_files")
            open("ready", "w")
            while os.getppid() == parent: time.sleep(.02)
            for _ in range(3): nbgate.invoke("list_files")
            os._exit(0)
    """)
    assert [row["status"] for row in site.listing("log")] == ["ok"] * 5


def test_a_current_folder_that_cannot_be_used_is_an_error_result(site):
    printed = site.script("""
        import os
        for name in (b"caf\\xe9", b"gone"):
            os.mkdir(name); os.chdir(name)
            if name == b"gone": os.rmdir("../gone")
            print(nbgate.invoke("list_files").text)
            os.chdir("..")
    """)
    assert ["not UTF-8" in printed, "no longer exists" in printed] == [True, True]


def test_a_function_whose_thread_runs_on_after_a_timeout_is_unknown(site):
    site.policy(FREE)
    site.script("""
        import asyncio, time
        @nbgate.tool
        def slow(ctx):
            loop.call_soon_threadsafe(call.cancel)
            while not ctx.cancelled: time.sleep(.02)
        async def main():
            global loop, call
            loop, call = asyncio.get_running_loop(), asyncio.create_task(nbgate.ainvoke("slow"))
            await asyncio.wait([call])
        asyncio.run(main())
    """)
    assert [row["status"] for row in site.listing("log")] == ["unknown"]


def test_a_thread_can_be_answered_after_the_main_thread_has_ended(site):
    code = f"""
        import threading
        nbgate.invoke("list_files")
        threading.Thread(target=lambda: print({WRITE}.status)).start()
    """
    terminal = Terminal(site, code)
    terminal.type("yes")
    assert finish(terminal.process) == "ok\n"


def test_in_a_terminals_ipython_each_input_is_a_run(site):
    code = f"""
        from IPython import InteractiveShell
        shell = InteractiveShell.instance(user_ns={{"nbgate": nbgate}})
        shell.run_cell('r = {WRITE}; print(nbgate.invoke("list_files").status)')
        shell.run_cell('print(nbgate.invoke("list_files").status)')
    """
    terminal = Terminal(site, code)
    terminal.type("stop")
    assert finish(terminal.process) == "cancelled\nok\n"


def test_a_program_that_keeps_printing_can_be_answered_about_a_host(site):
    site.policy(FREE + '\nrule = [{decision = "ask", host = "127.0.0.1"}]')
    with closing(Web(site.folder / "www")) as web:
        web.page("/", b"hello")
        command = f"while sleep .02; do echo busy >&2; done & curl -s {web.url()}"
        terminal = Terminal(
            site, f'print(nbgate.invoke("shell", {{"command": {command!r}}}).stdout)'
        )
        terminal.wait_for("nothing cancels)")
        time.sleep(0.5)
        terminal.type("yes")
        assert finish(terminal.process) == "hello\n"
