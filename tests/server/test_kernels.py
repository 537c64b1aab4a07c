"""Kernels that the server starts."""

import signal

import pytest

from tests.support.kernel import Kernel
from tests.support.site import PAUSE, eventually, running

WRITE = "import nbgate\nprint(nbgate.invoke('write_file', {'path': 'a', 'content': ''}).decider)"


@pytest.mark.slow
def test_a_grant_for_this_kernel_ends_with_its_restart(server):
    kernel = server.kernel()
    cell = kernel.send(WRITE)
    server.answer(server.waiting()[0], "approve", remember="kernel")
    assert cell.finish().printed == "user\n"
    assert kernel.run(WRITE).printed == "grant\n"

    server.request("POST", f"api/kernels/{kernel.id}/restart", {})
    kernel.close()
    kernel = Kernel.attach(server.site.folder / f"runtime/kernel-{kernel.id}.json", kernel.id)
    assert "in the Jupyter server" in kernel.run("%load_ext nbgate\n%tool doctor").text
    assert kernel.run(WRITE, stdin=False).printed == "headless\n"


def test_a_kernels_death_ends_its_command_though_a_forked_child_lives(server):
    server.site.policy(PAUSE + 'mode = "unrestricted"')
    marker = f"sleeper-{server.process.pid}"
    code = f"""
        import nbgate, os, threading, time
        command = "echo so far; touch began; bash -c 'sleep 99; :' {marker}"
        threading.Thread(target=nbgate.invoke, args=("shell", {{"command": command}})).start()
        while not os.path.exists("began"): time.sleep(.02)
        if os.fork() == 0:
            os.setsid()
            while os.path.exists("began"): time.sleep(.02)
            os._exit(0)
        os._exit(1)
    """
    server.kernel().send(code)
    eventually(lambda: server.site.read("began") is not None)
    result = server.result(server.site.listing("log")[0]["call_id"])
    assert (result["status"], result["stdout"]) == ("cancelled", "so far\n")
    assert not running(marker)


def test_a_function_cut_off_by_its_kernels_death_is_unknown(server):
    server.site.policy('mode = "unrestricted"')
    code = "import nbgate, os\nnbgate.tool(lambda: os._exit(1), name='die')\nnbgate.invoke('die')"
    server.kernel().send(code)
    eventually(lambda: [r for r in server.site.listing("log") if r["status"] == "unknown"])


def test_vs_code_on_a_server_is_asked_by_text(server):
    cell = server.kernel().run(WRITE, answers=["yes"], cellId="vscode-notebook-cell:/a.ipynb#W0")
    assert cell.printed == "user\n"
    assert server.site.listing("log")[0]["answered_by"] == "prompt"


def test_a_kernel_never_falls_back_from_a_server_that_is_gone(own_server):
    site, kernel = own_server.site, own_server.kernel()
    names = "'NBGATE_SOCKET', 'NBGATE_TOKEN'"
    socket, token = kernel.run(f"import os; print(*map(os.getenv, [{names}]))").printed.split()
    own_server.stop(signal.SIGTERM)
    site.variables |= {"NBGATE_SOCKET": socket, "NBGATE_TOKEN": token}
    code = 'try: nbgate.invoke("list_files")\nexcept nbgate.GateUnreachable as e: print(e)'
    assert "does not answer" in site.script(code)
    assert site.listing("log") == []


def test_a_forked_child_that_makes_the_first_call_shows_no_card(server):
    code = """
        import multiprocessing, nbgate
        def work(_): return nbgate.invoke("write_file", {"path": "a", "content": ""}).decider
        with multiprocessing.get_context("fork").Pool(1) as pool: print(pool.map(work, [0]))
    """
    assert server.kernel().run(code).printed == "['headless']\n"


@pytest.mark.slow
def test_a_mode_moves_with_its_notebook_and_a_new_one_inherits_none(server):
    def mode_of(path, code=""):
        session = {"path": path, "name": path, "type": "notebook"}
        made = server.request("POST", "api/sessions", session).json
        name = made["kernel"]["id"]
        kernel = Kernel.attach(server.site.folder / f"runtime/kernel-{name}.json", name)
        text = kernel.run(f"%load_ext nbgate\n{code}\n%tool mode\n%tool invoke list_files").text
        server.request("DELETE", f"api/sessions/{made['id']}")
        return text

    def new_notebook():
        return server.request("POST", "api/contents", {"type": "notebook"}).json["path"]

    first = new_notebook()
    mode_of(first, "%tool mode unrestricted")
    server.request("PATCH", f"api/contents/{first}", {"path": "kept.ipynb"})
    assert "The mode is unrestricted here, until" in mode_of("kept.ipynb")
    assert new_notebook() == first
    assert "The mode is ask" in mode_of(first)
