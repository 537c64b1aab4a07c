import base64
import signal

import pytest
import websocket

from tests.support.server import TOKEN
from tests.support.site import ASK_FIRST, PAUSE, WAIT, eventually, finish

WRITE = {"path": "a.txt", "content": "x"}
FREE = 'mode = "unrestricted"'


def output(events, stream="tool.stdout"):
    return b"".join(base64.b64decode(data["data"]) for name, data in events if name == stream)


def test_an_allowed_call_completes(server):
    server.site.write("a.csv", "x,y\n")
    reply = server.invoke("read_file", {"path": "a.csv"}, character_id="tidy", trace_id="t1").json
    result = reply["result"]
    assert (reply["status"], result["ok"], result["text"]) == ("completed", True, "x,y\n")
    call = server.api("GET", f"tools/calls/{result['call_id']}").json
    assert (call["agent"], call["trace_id"], call["result"]) == ("tidy", "t1", result)


def test_a_tool_that_fails_has_still_completed(server):
    reply = server.invoke("read_file", {"path": "absent.csv"}).json
    assert (reply["status"], reply["result"]["status"]) == ("completed", "error")


@pytest.mark.parametrize(
    ("tool", "body", "status", "code"),
    [
        ("read_file", {"input": {"path": ".env"}}, 403, "permission_denied"),
        ("nothing", {"input": {}}, 404, "unknown_tool"),
        ("read_file", {"input": {"path": 7}}, 422, "invalid_arguments"),
        ("read_file", {"input": [1]}, 422, "invalid_arguments"),
        ("read_file", b'{"input": {"path": NaN}}', 422, "invalid_arguments"),
        ("read_file", b'{"input": ', 422, "invalid_arguments"),
        ("read_file", b"[" * 100_000, 422, "invalid_arguments"),
        ("list_files", {"inptu": {}}, 422, "invalid_arguments"),
        ("list_files", {"run_id": "a\nb"}, 422, "invalid_arguments"),
        ("list_files", {"workspace": ".."}, 422, "invalid_arguments"),
        ("list_files", {"workspace": "/etc"}, 422, "invalid_arguments"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_call_that_cannot_run_says_why(server, tool, body, status, code):
    response = server.api("POST", f"tools/{tool}/invoke", body)
    assert (response.status, response.json["error_code"]) == (status, code)


def test_the_workspace_is_the_root_or_the_folder_named_whatever_lies_above(server):
    server.site.write(".git/HEAD", "")
    server.site.write("top.txt", "top")
    server.site.write("sub/a.txt", "below")
    assert server.invoke("read_file", {"path": "a.txt"}, workspace="sub").json["result"]["ok"]
    above = server.invoke("read_file", {"path": "../top.txt"}, workspace="sub").json
    assert (above["status"], above["risk_level"]) == ("requires_confirmation", "L2")


@pytest.mark.parametrize("policy", ["", PAUSE, ASK_FIRST], ids=["after", "paused", "before"])
def test_only_an_answer_approves_a_call_and_only_once(server, policy):
    server.site.policy(policy)
    asked = server.invoke("shell", {"command": "echo x >> log"}, confirmed=True).json
    assert asked["status"] == "requires_confirmation"
    assert [one["call_id"] for one in server.waiting()] == [asked["call_id"]]
    assert server.answer(asked, "approve", arguments={"command": 5}).status == 422
    assert server.site.read("log") is None

    assert server.answer(asked, "approve").json["call_id"] == asked["call_id"]
    assert [server.answer(asked, verb).status for verb in ("approve", "reject")] == [409, 409]
    assert server.result(asked["call_id"])["decider"] == "user"
    assert server.site.read("log") == "x\n"
    assert server.answer({"confirmation_id": "nothing"}, "approve").status == 404


def test_a_run_can_remember_and_be_stopped(server):
    def write(name):
        return server.invoke("write_file", {**WRITE, "path": name}, run_id="tidy-1")

    first = write("a.txt").json
    server.answer(first, "approve", remember="run")
    server.result(first["call_id"])
    assert write("a.txt").json["result"]["decider"] == "grant"
    second = write("b.txt").json
    server.answer(second, "reject", reason="Enough", stop=True)
    assert server.result(second["call_id"])["reason"] == "Enough"
    assert write("a.txt").json["error_code"] == "cancelled"


def test_output_streams_while_the_command_runs(server):
    server.site.policy(PAUSE + FREE)
    command = r"printf 'one\377\n'; until [ -e go ]; do sleep .02; done; echo two >&2; exit 3"
    body = {"input": {"command": command}}
    with server.open("POST", "nbgate/api/tools/shell/invoke/stream", body) as response:
        assert response.readline() == b"event: tool.stdout\n"
        assert base64.b64encode(b"one\xff\n") in response.readline()
        server.site.write("go", "")
        rest = response.read()
    assert rest.index(b"event: tool.stderr") < rest.index(b"event: tool.completed")
    assert b'"exit_code":3' in rest


def test_a_stream_holds_every_byte(server):
    server.site.policy(FREE)
    events = server.api("POST", "tools/shell/invoke/stream", {"input": {"command": "seq 500000"}})
    assert output(events.events) == "".join(f"{n}\n" for n in range(1, 500_001)).encode()


def test_a_stream_ends_with_a_failure_or_a_confirmation(server):
    def stream(tool, arguments):
        return server.api("POST", f"tools/{tool}/invoke/stream", {"input": arguments}).events

    ((name, data),) = stream("read_file", {"path": ".env"})
    assert (name, data["error_code"]) == ("tool.failed", "permission_denied")
    server.site.policy(ASK_FIRST)
    ((name, asked),) = stream("shell", {"command": "sleep .3; echo done"})
    assert name == "tool.requires_confirmation"

    server.answer(asked, "approve")
    for _ in ("as it runs", "afterwards"):
        events = server.api("GET", f"tools/calls/{asked['call_id']}/stream").events
        assert (output(events), events[-1][0]) == (b"done\n", "tool.completed")


def test_a_waiting_or_running_call_can_be_cancelled(server):
    server.site.policy(PAUSE)
    waiting = server.invoke("write_file", WRITE).json
    started = server.invoke("shell", {"command": "touch began; sleep 99"}).json
    server.answer(started, "approve")
    eventually(lambda: server.site.read("began") is not None)
    for call in (waiting, started):
        path = f"tools/calls/{call['call_id']}/cancel"
        assert server.api("POST", path).json["status"] == "cancelled"
        assert server.api("POST", path).status == 409
    assert server.answer(waiting, "approve").status == 409
    assert server.api("POST", "tools/calls/nothing/cancel").status == 404


def test_the_server_answers_and_cancels_for_a_child_gate(server):
    server.site.policy(WAIT)
    script = server.site.start(f'for _ in "ab": print(nbgate.invoke("write_file", {WRITE}).status)')
    call_id = server.waiting()[0]["call_id"]
    assert server.api("GET", f"tools/calls/{call_id}/stream").events[0][1]["call_id"] == call_id
    server.api("POST", f"tools/calls/{call_id}/cancel")
    server.answer(server.waiting()[0], "approve")
    assert finish(script).split() == ["cancelled", "ok"]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_a_pending_confirmation_survives_a_restart(own_server, how):
    server, site = own_server, own_server.site
    staged = server.invoke("shell", {"command": "echo x >> staged"}).json
    site.policy(PAUSE + ASK_FIRST)
    write = server.invoke("write_file", WRITE).json
    changed = server.invoke("write_file", {**WRITE, "path": "changed.txt"}).json
    question = server.invoke("ask_user", {"question": "Which year?"}).json
    meanwhile = server.invoke("shell", {"command": "echo x >> meanwhile"}).json
    cut = server.invoke("shell", {"command": "echo x >> cut; sleep 99"}).json
    server.answer(cut, "approve")
    eventually(lambda: site.read("cut"))

    server.stop(how)
    site.write("changed.txt", "mine\n")
    assert site.cli("approve", meanwhile["confirmation_id"]).returncode == 0
    server.start()

    assert server.result(meanwhile["call_id"])["ok"]
    assert server.answer(write, "approve").status == 200
    assert server.result(write["call_id"])["ok"]
    server.answer(question, "approve", arguments={"answer": "2024"})
    assert server.result(question["call_id"])["text"] == "2024"
    server.answer(changed, "approve")
    assert "-mine" in server.waiting()[0]["diff"]
    expected = "unknown" if how is signal.SIGKILL else "cancelled"
    assert server.result(cut["call_id"])["status"] == expected
    files = [site.read(name) for name in ("a.txt", "meanwhile", "cut", "changed.txt")]
    assert files == ["x", "x\n", "x\n", "mine\n"]
    # A program is not run twice, so the card about its changes goes, and they are kept.
    assert (server.result(staged["call_id"])["status"], site.read("staged")) == ("cancelled", None)
    assert (site.cli("apply", staged["call_id"]).returncode, site.read("staged")) == (0, "x\n")


def test_metrics_count_calls_under_bounded_labels(server):
    server.invoke("list_files")
    server.invoke("invented-by-a-model")
    server.invoke("finish", {"summary": "Calls are counted in order, a moment after their end."})
    eventually(lambda: 'tool="finish"' in server.request("GET", "metrics").text)
    metrics = server.request("GET", "metrics").text
    assert 'nbgate_calls_total{decider="policy",status="ok",tool="list_files"}' in metrics
    assert 'nbgate_call_duration_seconds_count{tool="list_files"}' in metrics
    assert 'tool="unjudged"' in metrics
    assert "invented-by-a-model" not in metrics


def test_each_call_gives_a_jupyter_event_and_a_log_line(server):
    address = server.url.replace("http", "ws") + f"api/events/subscribe?token={TOKEN}"
    subscription = websocket.create_connection(address, timeout=60, http_no_proxy=["127.0.0.1"])
    call_id = server.invoke("list_files").json["result"]["call_id"]
    while call_id not in (event := subscription.recv()):
        continue
    subscription.close()
    assert "nbgate/call/v1" in event
    assert f'"call_id": "{call_id}"' in server.log.read_text()
