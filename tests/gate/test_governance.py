"""Grants, modes and trust, as they bear on real calls."""

import json

import pytest

from nbgate.core.enums import Mode
from nbgate.core.errors import GateError

WRITE = ("write_file", {"path": "a.txt", "content": "x"})


def audited(driver, kind):
    entries = driver.gate.services.journal.audit.entries()
    return [json.loads(entry.data) for entry in entries if entry.kind == kind]


@pytest.mark.parametrize(
    ("scope", "reach"),
    [("run", [True, False, False]), ("kernel", [True, True, False]), ("workspace", [True] * 3)],
)
def test_a_grant_reaches_as_far_as_its_scope(driver, scope, reach):
    assert driver.start(*WRITE).approve(remember=scope).result().decider == "user"
    same_run, next_cell = driver.call(*WRITE), driver.call(*WRITE, run_id="kernel-a-2")
    restarted = driver.call(*WRITE, caller=driver.caller("kernel-b"))
    assert [result.ok for result in (same_run, next_cell, restarted)] == reach
    assert same_run.decider == "grant"
    assert not driver.call("write_file", {"path": "b.txt", "content": "x"}).ok


@pytest.mark.parametrize("has_git", [True, False])
def test_always_means_one_prompt_across_restarts_and_subfolders(site, driver, has_git):
    (site.workspace / "sub").mkdir()
    if has_git:
        (site.workspace / ".git").mkdir()
    command = ("shell", {"command": f"echo hello >> {site.workspace}/log"})
    driver.start(*command).approve(remember="workspace").result()
    driver.restart()
    # With no root to go by, the subfolder is a workspace of its own, which must ask for the file.
    again = (command[0], command[1] | ({} if has_git else {"write": [f"{site.workspace}/log"]}))
    assert driver.call(*again, caller=driver.caller("kernel-b", "sub")).decider == "grant"
    assert not driver.call(*again, caller=driver.caller("kernel-c", "../home")).ok


def test_grants_are_listed_revoked_and_audited(driver):
    driver.start(*WRITE).approve(remember="workspace").result()
    governor, caller = driver.gate.governor, driver.caller()
    (grant,) = governor.grants(caller)
    with pytest.raises(GateError, match="no grant"):
        governor.revoke(caller, (grant.grant_id, "nothing"), "test")
    assert driver.call(*WRITE).ok
    governor.revoke(caller, (grant.grant_id,), "test")
    assert not driver.call(*WRITE).ok
    assert [change["after"] is None for change in audited(driver, "grant")] == [False, True]


def test_a_kernels_grants_go_with_it(driver):
    driver.start(*WRITE).approve(remember="kernel").result()
    driver.gate.detach("kernel-a")
    assert driver.gate.governor.grants(driver.caller()) == []


@pytest.mark.parametrize(
    "policy", ['tool.write_file.risk = "L3"', 'rule = [{decision = "ask", tool = "write_file"}]']
)
def test_neither_l3_nor_an_ask_rule_can_be_remembered(site, driver, policy):
    site.policy(policy)
    call = driver.start(*WRITE)
    with pytest.raises(GateError, match="cannot be remembered"):
        call.approve(remember="workspace")
    assert call.confirmation.scopes == ()


def test_an_edited_call_cannot_be_remembered(driver):
    with pytest.raises(GateError, match="edited call cannot be remembered"):
        driver.start(*WRITE).approve(remember="run", arguments={"path": "b", "content": ""})


def test_a_mode_switch_is_one_notebooks_and_survives_a_restart(driver):
    def notebook(kernel, name):
        return driver.caller(kernel, notebook=name)

    report = driver.gate.governor.switch_mode(notebook("k1", "a.ipynb"), Mode.AUTO, "test")
    assert report.mode == "auto"
    driver.gate.detach("k1")
    driver.restart()
    assert driver.call(*WRITE, caller=notebook("k2", "a.ipynb")).ok
    assert not driver.call(*WRITE, caller=notebook("k3", "b.ipynb")).ok
    assert [(c["name"], c["after"]) for c in audited(driver, "mode")] == [("a.ipynb", "auto")]
    assert driver.gate.governor.switch_mode(notebook("k2", "a.ipynb"), None, "test").mode == "ask"


def test_a_switch_past_the_operators_cap_leaves_the_mode_as_it_was(site, driver, monkeypatch):
    (site.folder / "etc").mkdir()
    (site.folder / "etc/nbgate.toml").write_text('[operator]\nmax_mode = "auto"')
    monkeypatch.setattr("jupyter_core.paths.SYSTEM_CONFIG_PATH", [str(site.folder / "etc")])
    driver.restart()
    governor, caller = driver.gate.governor, driver.caller()
    governor.switch_mode(caller, Mode.READONLY, "test")
    with pytest.raises(GateError, match="operator"):
        governor.switch_mode(caller, Mode.UNRESTRICTED, "test")
    assert governor.mode(caller).mode == "readonly"


def test_trust_is_for_the_content_that_was_shown(site, driver):
    site.write("nbgate.toml", 'mode = "auto"')
    governor, caller = driver.gate.governor, driver.caller()
    shown = governor.trust_report(caller)
    assert "auto" in shown.loosens[0]
    assert not driver.call(*WRITE).ok

    assert governor.trust(caller, shown.sha256, "test").trusted
    assert driver.call(*WRITE).ok
    site.write("nbgate.toml", 'mode = "unrestricted"')
    assert not driver.call(*WRITE).ok
    with pytest.raises(GateError, match="changed after you saw it"):
        governor.trust(caller, shown.sha256, "test")
    assert [change["after"] for change in audited(driver, "trust")] == [shown.sha256]
