"""Past calls over HTTP, and what the inbox's other views read and do."""

import os
import signal
import sys
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from itertools import count
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from nbgate.server.app import public_url
from tests.support.kernel import Kernel
from tests.support.server import BASE_URL, TOKEN
from tests.support.site import WAIT, eventually, finish

AUTO = 'mode = "auto"\n'


def inbox(server, path, body=None):
    return server.request("GET" if body is None else "POST", f"nbgate/inbox/{path}", body)


def act(server, verb, call_id, **body):
    return server.api("POST", f"tools/calls/{call_id}/{verb}", body)


def past(server, call_id):
    rows = server.api("GET", "tools/calls").json["calls"]
    return inbox(server, f"calls/{next(r for r in rows if r['call_id'] == call_id)['key']}").json


def test_calls_are_listed_by_filter_and_page(server):
    for name in "abc":
        server.invoke("read_file", {"path": name}, run_id="pages & more")
    query = "tools/calls?run=pages%20%26%20more&status=error&tool=&limit=2"
    first = server.api("GET", query).json
    second = server.api("GET", f"{query}&before={first['older']}").json
    assert [r["summary"] for r in first["calls"] + second["calls"]] == [
        "Read c",
        "Read b",
        "Read a",
    ]
    assert (first["newer"], second["older"]) == (None, None)


@pytest.mark.parametrize(
    "query",
    [
        "status=fine",
        "limit=0",
        "limit=501",
        "before=x",
        f"after={2**64}",
        "tol=shell",
        "search=%3E",
    ],
)
def test_a_bad_filter_is_named(server, query):
    response = server.api("GET", f"tools/calls?{query}")
    assert response.status == 422
    assert query.partition("=")[0] in response.json["error_message"]


def test_undo_takes_back_the_named_runs_call_unless_the_file_has_changed(server):
    server.site.policy(AUTO)
    with closing(server.kernel()) as kernel:
        write = "nbgate.invoke('write_file', {{'path': '{}', 'content': 'x'}}, call_id='same').ok"
        for name in "ab":
            assert kernel.run(f"import nbgate; print({write.format(name)})").printed == "True\n"
        shown = kernel.run("%load_ext nbgate\n%tool pending")
    assert f'href="{BASE_URL}nbgate/"' in str(shown.outputs)
    b, a = server.api("GET", "tools/calls?limit=2").json["calls"]

    undone = act(server, "undo", "same", run_id=a["run_id"]).json["result"]
    assert (server.site.read("a"), server.site.read("b")) == (None, "x")
    remains = inbox(server, f"calls/{a['key']}").json["remains"]
    assert (remains["in_effect"], remains["undone"]) == (False, True)
    assert act(server, "undo", undone["call_id"]).status == 200
    assert server.site.read("a") == "x"

    server.site.write("b", "the user's own edit")
    refused = act(server, "undo", "same", run_id=b["run_id"])
    assert (refused.status, server.site.read("b")) == (409, "the user's own edit")
    assert act(server, "undo", "same", run_id="another").status == 404


def test_kept_changes_can_be_applied_but_not_past_a_deny_rule(server):
    asked = server.invoke("shell", {"command": "echo new > kept.txt"}).json
    assert act(server, "apply", asked["call_id"]).status == 409
    server.answer(asked, "reject")
    server.result(asked["call_id"])
    assert past(server, asked["call_id"])["remains"]["kept"] == [
        {"path": "kept.txt", "kind": "added"}
    ]
    server.site.policy('[[rule]]\nid = "no"\ndecision = "deny"\nwrites = "kept.txt"')
    assert (act(server, "apply", asked["call_id"]).status, server.site.read("kept.txt")) == (
        403,
        None,
    )
    server.site.policy("")
    assert act(server, "apply", asked["call_id"]).status == 200
    assert server.site.read("kept.txt") == "new\n"


@pytest.mark.parametrize("verb", ["undo", "apply"])
def test_no_invocation_reaches_the_users_own_acts(server, verb):
    server.site.policy('mode = "unrestricted"')
    made = server.invoke("write_file", {"path": "a", "content": "x"}).json["result"]
    assert server.invoke(verb, {"call_id": made["call_id"]}).status == 404
    assert server.invoke(verb, {"call_id": made["call_id"]}, own=True).status == 422
    assert server.site.read("a") == "x"


def test_trust_is_bound_to_the_content_that_was_shown(server):
    server.site.write("repo/nbgate.toml", AUTO)
    shown = inbox(server, "policy?workspace=repo").json
    assert (shown["mode"]["mode"], shown["trust"]["loosens"]) == ("ask", ['line 1: mode = "auto"'])
    assert [(x["role"], x["only_tightens"]) for x in shown["layers"]][-1] == ("workspace", True)
    server.site.write("repo/nbgate.toml", 'mode = "unrestricted"')
    accept = {"sha256": shown["trust"]["sha256"]}
    assert inbox(server, "policy/trust?workspace=repo", accept).status == 409
    assert inbox(server, "policy?workspace=repo").json["mode"]["mode"] == "ask"


def test_a_folder_outside_the_root_can_be_picked_only_if_it_has_had_calls(server):
    outside = server.site.folder / "elsewhere"
    outside.mkdir()
    for view in ("policy", "doctor"):
        assert inbox(server, f"{view}?workspace={outside}").status == 422
    server.site.script("nbgate.invoke('list_files', {})", cwd=outside)
    assert str(outside) in inbox(server, "workspaces").json
    assert inbox(server, f"policy?workspace={outside}").json["workspace"] == str(outside)


def test_the_server_leaves_its_address_without_its_token(server):
    (note,) = eventually(lambda: list((server.site.store / "inboxes").glob("*")))
    assert f'"url":"{server.url}"' in note.read_text()


@pytest.mark.parametrize(
    ("variables", "custom", "expected"),
    [
        ({}, "https://me:pw@example.org/lab?token=t", "https://example.org/user/ada/"),
        ({"SERVICE_PREFIX": BASE_URL}, "", None),
        (
            {"SERVICE_PREFIX": BASE_URL, "PUBLIC_URL": "https://hub.example.org/user/ada/"},
            "",
            "https://hub.example.org/user/ada/",
        ),
    ],
)
def test_a_port_behind_a_hub_is_never_given_as_the_address(
    monkeypatch, variables, custom, expected
):
    for name, value in variables.items():
        monkeypatch.setenv(f"JUPYTERHUB_{name}", value)
    own = {"connection_url": f"http://localhost:4321{BASE_URL}", "base_url": BASE_URL}
    assert public_url(SimpleNamespace(custom_display_url=custom, **own)) == expected


def test_some_files_can_be_approved_applied_and_undone(server):
    command = "mkdir part; cd part; echo 1 | tee a b c d"
    asked = server.invoke("shell", {"command": command}, run_id="in part").json
    call_id, folder = asked["call_id"], server.site.workspace / "part"

    def files():
        return "".join(sorted(path.name for path in folder.iterdir()))

    assert server.answer(asked, "approve", only=["part/e"]).status == 422
    refused = server.site.cli("approve", asked["confirmation_id"], "--only", "a")
    assert (refused.returncode, "part/a, part/b" in refused.stderr) == (1, True)
    done = server.site.cli("approve", asked["confirmation_id"], "--only", "part/a", "part/b")
    assert done.stdout.startswith("Approved in part")
    server.result(call_id)
    assert files() == "ab"
    assert (act(server, "apply", call_id, paths=["part/c"]).status, files()) == (200, "abc")
    assert past(server, call_id)["remains"]["apply_choices"] == []
    assert act(server, "undo", call_id, paths=[]).status == 422
    assert (act(server, "undo", call_id, paths=["part/a"]).status, files()) == (200, "bc")
    assert past(server, call_id)["remains"]["undone_part"] == [{"path": "part/a", "kind": "added"}]
    server.site.write("part/b", "mine")
    refused = act(server, "undo", call_id, skip_changed=True, whole_run=True)
    assert (refused.status, "NOT undone: part/b" in refused.json["error_message"]) == (409, True)


def listed(server, query):
    return server.api("GET", f"tools/calls?{query}").json["calls"]


def test_history_names_files_filters_by_them_and_titles_a_script_by_what_it_did(server):
    server.site.policy(AUTO)
    server.site.write("titled/in.csv", "n\n1\n")
    scripts = (
        "text = open('in.csv').read()\nopen('out.csv', 'w').write(text)",
        "import math\n# Check the constant\nprint(math.pi)",
    )
    for code in scripts:
        assert server.invoke("python", {"code": code}, workspace="titled", run_id="t").status == 200
    idle, wrote = listed(server, "run=t")
    assert (wrote["title"], idle["title"]) == (
        "Python: read in.csv; wrote out.csv",
        "Python: Check the constant",
    )
    assert (wrote["files"], wrote["file_count"]) == ([{"path": "out.csv", "kind": "added"}], 1)
    (server.site.workspace / "titled/link.csv").symlink_to("out.csv")
    absolute = server.site.workspace / "titled/out.csv"
    for path in ("titled/out.csv", "./titled//out.csv", "titled/link.csv", absolute):
        assert listed(server, f"path={path}") == [wrote]
    (server.site.workspace / "titled/link.csv").unlink()
    assert listed(server, "path=out.csv") == listed(server, "path=titled/in.csv") == []
    assert listed(server, "run=t&changed=true") == [wrote]
    assert listed(server, "search=math.pi") == [idle]
    lineage = inbox(server, "lineage?path=titled/out.csv").json
    assert [source["path"] for source in lineage["writer"]["sources"]] == ["in.csv"]
    assert inbox(server, "lineage?path=../outside").status == 422


def test_an_apply_and_an_undo_show_on_both_calls_and_are_offered_only_once(server):
    def since():
        details = past(server, asked["call_id"])
        (row,) = listed(server, "run=later")
        outcome = inbox(server, f"outcomes/{asked['confirmation_id']}").json
        assert row["since"] == details["since"] == outcome["since"]
        assert outcome["kept_count"] == len(details["remains"]["kept"])
        return row["since"], outcome["kept_count"]

    asked = server.invoke("shell", {"command": "echo new > later.txt"}, run_id="later").json
    server.answer(asked, "reject")
    server.result(asked["call_id"])
    assert since() == (None, 1)
    applied = act(server, "apply", asked["call_id"]).json["result"]["call_id"]
    assert since() == ("applied", 0)
    first, second = past(server, asked["call_id"]), past(server, applied)
    assert [(x["when"], x["kind"], x["key"]) for x in first["linked"] + second["linked"]] == [
        ("later", "apply", second["record"]["key"]),
        ("earlier", "apply", first["record"]["key"]),
    ]
    assert second["title"] == "Apply: Run echo new > later.txt"
    act(server, "undo", applied)
    assert (since(), past(server, applied)["since"]) == ((None, 1), "undone")


def test_a_card_and_a_grant_name_files_from_the_workspaces_root(server):
    server.site.write("repo/nbgate.toml", "")
    server.site.write("repo/q1/keep", "")
    with closing(server.kernel(folder="repo/q1")) as kernel:
        write = "nbgate.invoke('write_file', {'path': 'summary.csv', 'content': ''})"
        cell = kernel.send(f"import nbgate; print({write}.text)", cellId="abc")
        (asked,) = server.waiting()
        assert (asked["summary"], asked["cell"]) == ("Write q1/summary.csv", "abc")
        assert "`write q1/summary.csv`" in asked["reason"]
        server.answer(asked, "approve", remember="workspace")
        assert "q1/" not in cell.finish().printed, "the model's paths start from its own folder"
        grants = kernel.run("%load_ext nbgate\n%tool grants").text
        assert "write q1/summary.csv" in grants
        assert "%tool grants revoke" in grants
        kernel.run("%tool grants revoke all")


def test_a_card_and_the_history_name_the_script_that_asks(server):
    server.site.policy(WAIT)
    call = "import nbgate; nbgate.invoke('write_file', {'path': 'a', 'content': ''})"
    script = server.site.write("jobs/nightly.py", call)
    running = server.site.spawn(sys.executable, "jobs/nightly.py")
    (asked,) = server.waiting()
    server.answer(asked, "reject")
    finish(running)
    assert asked["script"] == str(script)
    (row,) = server.request("GET", "nbgate/api/tools/calls?limit=1").json["calls"]
    assert row["script"] == str(script)


def test_a_notebooks_mode_is_switched_for_its_kernel_even_after_a_rename(server):
    def mode(path, body=None):
        route = "mode" if body is None else "mode/switch"
        return inbox(server, f"{route}?path={path}&kernel={session['kernel']['id']}", body).json

    opened = {"path": "old.ipynb", "name": "old.ipynb", "type": "notebook", "kernel": {}}
    session = server.request("POST", "api/sessions", opened).json
    name = session["kernel"]["id"]
    with closing(Kernel.attach(server.site.folder / f"runtime/kernel-{name}.json", name)) as kernel:
        server.request("PATCH", f"api/sessions/{session['id']}", {"path": "new.ipynb"})
        switched = mode("new.ipynb", {"mode": "readonly"})
        assert (switched["mode"], switched["usual"]) == ("readonly", "ask")
        assert "is readonly" in kernel.run("%load_ext nbgate\n%tool mode").text
        kernel.run("%tool mode auto")
        assert mode("new.ipynb")["mode"] == "auto"
        assert mode("new.ipynb", {"mode": None})["is_switched"] is False
        assert "is ask (the default preset)" in kernel.run("%tool mode").text
    assert "root folder" in mode("../outside.ipynb", {"mode": "auto"})["error_message"]


@pytest.mark.slow
def test_a_stopping_server_answers_503_and_a_killed_ones_kernel_grants_lapse(own_server):
    server = own_server
    with closing(server.kernel()) as kernel:
        cell = kernel.send("import nbgate; nbgate.invoke('write_file', dict(path='a', content=''))")
        server.answer(server.waiting()[0], "approve", remember="kernel")
        cell.finish()
        assert len(inbox(server, "policy").json["grants"]) == 1
        pid = int(kernel.run("import os; print(os.getpid())").printed)
        server.stop(signal.SIGKILL)
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    server.start()
    assert inbox(server, "policy").json["grants"] == []

    server.request("POST", "api/kernels", {})  # Its shutdown follows the extension's.
    address, statuses = urlsplit(server.url), set()
    # A browser keeps its connection, which is served after the server has stopped listening.
    with closing(HTTPConnection(address.netloc)) as kept, suppress(OSError, HTTPException):
        for turn in count():
            kept.request("GET", f"{address.path}nbgate/api/safety/confirmations?token={TOKEN}")
            with kept.getresponse() as response:
                statuses.add(response.status)
                response.read()
            if turn == 0:
                server.process.terminate()
    assert statuses - {200} == {503}
