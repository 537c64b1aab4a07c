"""Workspaces that are deleted, or left."""

import re
import shutil

import pytest

from nbgate.gate.registry import http_resource_pool
from tests.support.workspace_harness import WorkspaceHarness

CALLS = {
    "list_files": {},
    "write_file": {"path": "a", "content": "x"},
    "shell": {"command": "echo x > a"},
    "python": {"code": "open('a', 'w')"},
}


@pytest.fixture
def harness(shared_driver, request):
    harness = WorkspaceHarness(shared_driver, re.sub(r"\W", "", request.node.name)[-60:], "overlay")
    harness.put("data.csv", "1\n")
    return harness


def test_calls_in_a_deleted_workspace_are_refused_until_it_is_back(harness):
    harness.configure(mode="auto")
    assert harness.unasked("kept = 1", "python").ok
    shutil.rmtree(harness.root)
    for tool, arguments in CALLS.items():
        result = harness.driver.call(tool, arguments, caller=harness.caller)
        assert f"the workspace {harness.root} no longer exists. Put it back" in result.text
        assert harness.driver.gate.record(result.call_id).status == "error"
    assert not harness.root.exists()

    harness.put("data.csv", "2\n")
    assert harness.unasked("cat data.csv").stdout == "2\n"
    assert harness.unasked("print(open('data.csv').read(), end='')", "python").stdout == "2\n"


def test_a_yes_to_a_write_does_not_bring_a_deleted_workspace_back(harness):
    pending = harness.start("x", "write_file", path="a")
    pending.asked()
    shutil.rmtree(harness.root)
    assert "no longer exists" in pending.answer(True).result().text
    assert not harness.root.exists()


def test_changes_that_wait_as_their_workspace_goes_are_kept_until_it_is_back(harness):
    pending = harness.start("echo 2 >> data.csv; echo 3 > new.csv")
    pending.asked()
    shutil.rmtree(harness.root)
    result = pending.answer(True).result()
    assert (result.status, "NOT applied" in result.text) == ("error", True)
    assert not harness.root.exists()

    harness.put("data.csv", "1\n")
    assert harness.own("apply", call_id=result.call_id).ok
    assert (harness.read("data.csv"), harness.read("new.csv")) == ("1\n2\n", "3\n")


def test_http_callers_keep_workers_in_only_so_many_workspaces(shared_driver, monkeypatch):
    def call(workspace, tool, **arguments):
        (shared_driver.site.workspace / workspace).mkdir(exist_ok=True)
        caller = shared_driver.caller(http_resource_pool.HTTP_CALLER, workspace)
        return shared_driver.call(tool, arguments, caller=caller)

    monkeypatch.setattr(http_resource_pool, "MAX_WORKSPACES", 2)
    call("a", "python", code="kept = 1")
    call("b", "list_files")
    assert call("a", "python", code="kept").ok
    call("c", "list_files")
    assert call("a", "python", code="kept").ok
    call("d", "list_files")
    call("e", "list_files")
    assert "NameError" in call("a", "python", code="kept").text
