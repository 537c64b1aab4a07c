"""One real server: a small load, a reader that stalls, a locked store, and its own death."""

import base64
import hashlib
import json
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from benchmarks.load import books, gauges, soak
from benchmarks.load.rig import Rig
from nbgate.server.call_events import BACKLOG_BYTES
from tests.support.server import Response
from tests.support.site import Site, eventually, finish


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("site"))) as site:
        # With room for one spare sandbox, all that has a bound reaches it in the first round.
        (site.config / "jupyter_server_config.py").write_text(
            "from nbgate.tools.programs import sandbox_pool\n"
            "sandbox_pool.MAX_SPARES, c.NbGate.retention_days = 1, 0"
        )
        with closing(Rig(site)) as made:
            yield made


@pytest.mark.slow
def test_kernels_and_workspaces_that_come_and_go_lose_nothing_and_leave_nothing(rig):
    run = soak.Soak(rig)
    for _ in range(2):
        run.round(soak.VISIT_CALLS, workspaces=1)
    assert run.faults() == []
    assert len(run.receipts) == len(books.query(rig.site, "SELECT 1 FROM calls")) == 129
    # Pools of threads, and the sockets that ipykernel opens for each, vary by themselves.
    first, second = (gauges.counts(sample) for sample in run.samples)
    grown = {name for name in second if second[name] > first[name]}
    assert grown <= {"server: threads", "kernel: threads", "kernel: descriptors"}, (first, second)


def test_a_reader_that_stalls_holds_up_nobody_and_is_told_what_it_missed(rig):
    server, size = rig.server, 8 * BACKLOG_BYTES
    gauges.forget_peak(pid := server.process.pid)
    before = gauges.megabytes(pid)
    body = {"input": {"command": f"head -c {size} /dev/zero; echo done"}, "run_id": "stalled"}
    with server.open("POST", "nbgate/api/tools/shell/invoke/stream", body) as stream:
        ended = "SELECT 1 FROM calls WHERE run_id = 'stalled' AND status = 'ok'"
        eventually(lambda: books.query(rig.site, ended))
        assert server.invoke("shell", {"command": "echo next"}).json["result"]["stdout"] == "next\n"
        assert gauges.megabytes(pid, "VmHWM") - before < 50
        *output, (last, _) = Response(200, stream.read().decode(), None).events
    got = b"".join(base64.b64decode(event["data"]) for _, event in output)
    skipped = sum(event.get("skipped", 0) for _, event in output)
    assert (last, got[-5:], len(got) + skipped) == ("tool.completed", b"done\n", size + 5)
    assert skipped


def test_jupyter_answers_while_a_save_waits_for_a_locked_store(rig):
    server, file = rig.server, rig.site.write("nbgate.toml", "# First\n")
    trust = {"sha256": hashlib.sha256(file.read_bytes()).hexdigest()}
    assert server.request("POST", "nbgate/inbox/policy/trust", trust).status == 200
    edit = {"type": "file", "format": "text", "content": "# Second\n"}
    with (
        ThreadPoolExecutor(1) as pool,
        closing(sqlite3.connect(rig.site.store / "journal.db")) as db,
    ):
        db.execute("BEGIN IMMEDIATE")
        saving = pool.submit(server.request, "PUT", "api/contents/nbgate.toml", edit)
        eventually(lambda: file.read_text() == "# Second\n")
        for _ in range(10):
            assert server.request("GET", "api/contents").status == 200
    assert saving.result().status == 200
    trusted = books.query(rig.site, "SELECT value FROM governance WHERE kind = 'trust'")
    assert trusted == [(f'"{hashlib.sha256(file.read_bytes()).hexdigest()}"',)]
    file.unlink()


def test_a_caller_is_told_of_its_servers_death_and_the_next_server_closes_its_call(rig):
    site, server = rig.site, rig.server
    member = rig.members[0] if rig.members else rig.join("resident")
    # A script, since a kernel goes down with its server.
    variables = json.loads(member.run("import json; print(json.dumps(dict(os.environ)))"))
    code = """
        nbgate.invoke("write_file", {"path": "told", "content": "x"}, call_id="told")
        try: nbgate.invoke("shell", {"command": "echo x > cut; sleep 99"}, call_id="cut")
        except nbgate.GateUnreachable as error: print(error)
    """
    script = site.start(code, env=variables)
    eventually(lambda: any(f.read_text() for f in site.store.glob("layers/*/*/upper/cut")))
    server.stop(signal.SIGKILL)
    assert "restart the kernel. `%tool log` then shows what became of" in finish(script)

    server.start()
    assert (server.result("told")["status"], site.read("told")) == ("ok", "x")
    assert (server.result("cut")["status"], site.read("cut")) == ("cancelled", None)
    assert server.api("POST", "tools/calls/cut/apply", {}).status == 200
    assert site.read("cut") == "x\n"
