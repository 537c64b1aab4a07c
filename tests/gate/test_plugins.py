import json

import pytest

WRITE = ("write_file", {"path": "a.txt", "content": "x"})


def plugin(**hooks):
    return type("Checker", (), {name: staticmethod(hook) for name, hook in hooks.items()})


def test_policy_judges_the_arguments_that_really_run(site, driver):
    site.policy('mode = "auto"\nrule = [{decision = "deny", writes = "out/secret"}]')
    into_out = plugin(normalize_args=lambda c: c.arguments | {"path": f"out/{c.arguments['path']}"})
    driver.restart(plugins=[into_out])
    assert driver.call(*WRITE).arguments["path"] == "out/a.txt"
    assert site.read("out/a.txt") == "x"
    assert driver.call("write_file", {"path": "secret", "content": ""}).status == "denied"


@pytest.mark.parametrize(
    ("mode", "wish", "outcome"),
    [
        ("auto", "deny", "denied by policy"),
        ("auto", "ask", "denied by headless"),
        ("ask", "allow", "denied by headless"),
        ("readonly", "ask", "denied by policy"),
        ("auto", "allow", "ok by policy"),
    ],
)
def test_before_tool_can_tighten_and_never_loosen(site, driver, mode, wish, outcome):
    site.policy(f'mode = "{mode}"')
    driver.restart(plugins=[plugin(before_tool=lambda *_: {"decision": wish, "reason": "Hm."})])
    result = driver.call(*WRITE)
    assert f"{result.status} by {result.decider}" == outcome
    assert ("Hm." in result.reason) is (mode == "auto" and wish != "allow")


def test_before_tool_can_require_a_field(site, driver):
    site.write("a.txt", "one\ntwo\n")
    driver.restart(plugins=[plugin(before_tool=lambda *_: {"required": ["limit"]})])
    call = driver.start("read_file", {"path": "a.txt"})
    assert call.asked().missing == ("limit",)
    assert "two" not in call.answer(True, arguments={"limit": 1}).result().text


def test_before_tool_cannot_change_what_was_judged(site, driver):
    site.policy('mode = "auto"')
    driver.restart(plugins=[plugin(before_tool=lambda call, _: call.arguments.update(path=".env"))])
    assert driver.call(*WRITE).arguments == WRITE[1]
    assert site.read(".env") is None


BROKEN = {
    "raises": plugin(before_tool=lambda *_: 1 / 0),
    "returns nonsense": plugin(before_tool=lambda *_: {"decison": "deny"}),
    "returns False": plugin(before_tool=lambda *_: False),
    "cannot normalize": plugin(normalize_args=lambda _: 1 / 0),
    "is not installed": "no_such_module:Plugin",
    "has no hook": plugin(before_tol=lambda *_: None),
}


@pytest.mark.parametrize("broken", BROKEN.values(), ids=BROKEN)
def test_a_broken_plugin_blocks_the_call(site, driver, broken):
    site.policy('mode = "unrestricted"')
    driver.restart(plugins=[broken])
    result = driver.call(*WRITE)
    assert (result.status, result.error_code) == ("denied", "plugin_failed")
    assert site.read("a.txt") is None


def test_after_tool_sees_every_result_and_cannot_spoil_one(driver, caplog):
    seen = []
    watcher = plugin(after_tool=lambda call, result: seen.append((call.tool, result.status)))
    driver.restart(plugins=[plugin(after_tool=lambda *_: 1 / 0), watcher])
    assert driver.call("list_files").ok
    driver.call(*WRITE)
    assert seen == [("list_files", "ok"), ("write_file", "denied")]
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize("way", ["entry point", "setting"])
@pytest.mark.slow
def test_a_child_gate_finds_plugins(site, way):
    site.write("veto.py", 'def before_tool(call, verdict): return {"decision": "deny"}')
    if way == "setting":
        setting = json.dumps({"NbGate": {"plugins": ["veto"]}})
        (site.config / "jupyter_server_config.json").write_text(setting)
    else:
        site.write("veto-1.dist-info/METADATA", "Name: veto\nVersion: 1\n")
        site.write("veto-1.dist-info/entry_points.txt", "[nbgate.plugins]\nveto = veto\n")
    assert "The plugin veto denies" in site.script('print(nbgate.invoke("list_files").text)')


def test_a_plugin_that_asks_about_what_a_form_supplied_is_heard(site, driver):
    site.policy('tool.read_file.required = ["path"]')
    site.write("pay.csv", "1")
    driver.restart(plugins=[plugin(before_tool=lambda *_: {"decision": "ask", "reason": "Pay!"})])
    call = driver.start("read_file").approve(arguments={"path": "pay.csv"})
    assert "Pay!" in call.asked().reason
    assert call.answer(True).result().ok
