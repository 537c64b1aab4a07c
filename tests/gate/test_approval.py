"""What becomes of a call that goes to a person."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from nbgate.core.call import Route
from nbgate.core.errors import GateError
from tests.support.site import WAIT

WRITE = ("write_file", {"path": "a.txt", "content": "new\n"})


def test_a_write_waits_with_its_diff_and_runs_once_approved(site, driver):
    site.write("a.txt", "old\n")
    call = driver.start(*WRITE)
    asked = call.asked()
    assert (asked.tool, asked.risk_level, asked.arguments) == ("write_file", "L1", WRITE[1])
    assert "-old\n+new\n" in asked.diff
    assert driver.gate.pending() == [asked]
    assert site.read("a.txt") == "old\n"

    result = call.answer(True, route="card", by="ada").result()
    assert (result.status, result.decider, result.diff) == ("ok", "user", asked.diff)
    assert [(change.path, change.kind) for change in result.changes] == [("a.txt", "modified")]
    assert site.read("a.txt") == "new\n"
    assert driver.gate.pending() == []
    assert driver.gate.record(result.call_id).answered_by == "card"
    (entry,) = driver.gate.services.journal.audit.entries()
    assert json.loads(entry.data).items() >= {"approved": True, "by": "ada"}.items()


def test_a_rejections_reason_reaches_the_model(site, driver):
    result = driver.start(*WRITE).reject(reason="Use out/ instead").result()
    assert (result.status, result.decider, result.reason) == ("denied", "user", "Use out/ instead")
    assert "Use out/ instead" in result.text
    assert site.read("a.txt") is None


def test_stopping_ends_that_runs_waiting_and_later_calls_only(driver):
    other = driver.start("write_file", {"path": "b.txt", "content": ""})
    other.asked()
    assert driver.start(*WRITE).reject(stop=True).result().status == "denied"
    assert other.result().status == "cancelled"
    later = driver.call("list_files")
    assert later.status == "cancelled"
    assert "stopped this run" in later.text
    assert driver.call("list_files", run_id="next").ok


def test_of_many_answers_at_once_exactly_one_wins(site, driver):
    call = driver.start("shell", {"command": "echo x >> log"})
    call.asked()

    def answer(approved):
        try:
            call.answer(approved)
        except GateError as error:
            return error.code
        return approved

    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(answer, [True, False] * 4))
    (winner,) = [outcome for outcome in outcomes if outcome != "conflict"]
    assert call.result().ok is winner
    assert site.read("log") == ("x\n" if winner else None)


def test_expiry_is_nobodys_refusal(site, driver):
    site.policy("approval.timeout_seconds = 1")
    call = driver.start(*WRITE)
    call.asked()
    assert (call.result().status, call.result().decider) == ("expired", None)
    with pytest.raises(GateError, match="expired"):
        call.answer(True)
    assert site.read("a.txt") is None
    assert {entry.kind for entry in driver.gate.services.journal.audit.entries()} == {"policy"}


def test_with_nobody_there_a_call_can_be_held(site, driver):
    site.policy(WAIT)
    assert driver.start(*WRITE, route=Route.NOBODY).approve().result().ok


def test_an_edit_runs_in_place_of_the_call_and_the_model_is_told(site, driver):
    edited = {"path": "b.txt", "content": "mine"}
    result = driver.start(*WRITE).approve(arguments=edited).result()
    assert (result.status, result.arguments) == ("ok", edited)
    assert "The user changed the arguments" in result.text
    assert (site.read("a.txt"), site.read("b.txt")) == (None, "mine")
    assert driver.gate.record(result.call_id).arguments == edited


def test_an_edit_to_a_denied_path_is_denied(site, driver):
    result = driver.start(*WRITE).approve(arguments={"path": ".env", "content": ""}).result()
    assert (result.status, result.decider) == ("denied", "policy")
    assert site.read(".env") is None


@pytest.mark.parametrize("edit", [{"path": 5, "content": ""}, {"path": "b"}, {**WRITE[1], "x": 1}])
def test_an_invalid_edit_leaves_the_confirmation_open(driver, edit):
    call = driver.start(*WRITE)
    with pytest.raises(GateError, match="Invalid arguments"):
        call.approve(arguments=edit)
    assert call.answer(True).result().arguments == WRITE[1]


@pytest.mark.parametrize("path", ["precious.txt", "../outside.txt", "reports/q1.txt"])
def test_an_edit_that_raises_the_stakes_asks_again(site, driver, path):
    site.policy('[[rule]]\ndecision = "ask"\nwrites = "reports/**"')
    site.write("precious.txt", "keep\n")
    before = site.read(path)
    call = driver.start(*WRITE).approve(arguments={"path": path, "content": "new\n"})
    assert call.asked().arguments["path"] == path
    assert site.read(path) == before
    assert call.answer(True).result().ok
    assert site.read(path) == "new\n"


@pytest.mark.parametrize("before", ["old\n", None])
@pytest.mark.parametrize("remember", [None, "kernel"])
def test_a_file_that_changed_under_the_card_is_asked_about_again(site, driver, before, remember):
    if before:
        site.write("a.txt", before)
    call = driver.start(*WRITE)
    call.asked()
    site.write("a.txt", "mine\n")
    again = call.answer(True, remember=remember).asked()
    assert "-mine\n" in again.diff
    assert "The file changed" in again.warnings[0]
    assert site.read("a.txt") == "mine\n"
    assert call.answer(True).result().ok


def test_a_link_swapped_in_under_the_card_leads_nowhere_unasked(site, driver):
    (site.workspace / "out").mkdir()
    call = driver.start("write_file", {"path": "out/a.txt", "content": "x"})
    call.asked()
    (site.workspace / "out").rmdir()
    (site.workspace / "out").symlink_to(site.home)
    assert call.answer(True).asked().risk_level == "L2"
    call.answer(False).result()
    assert not (site.home / "a.txt").exists()


def test_a_deny_rule_that_came_while_the_card_was_open_holds(site, driver):
    call = driver.start(*WRITE)
    call.asked()
    site.policy('[[rule]]\ndecision = "deny"\nwrites = "*.txt"')
    assert (call.answer(True).result().status, site.read("a.txt")) == ("denied", None)


def test_an_edit_tells_nothing_of_an_outside_file_before_a_person_agrees(site, driver):
    (site.home / "notes.txt").write_text("the answer is 42\n")
    guesses = [{"path": "~/notes.txt", "old": f"is {n}", "new": ""} for n in (41, 42)]
    wrong, right = (driver.call("edit_file", guess) for guess in guesses)
    assert wrong.text == right.text


def test_with_grep_allowed_only_rm_asks_and_is_named(site, driver):
    site.policy('rule = [{decision="allow", command="grep"}, {decision="ask", command="rm"}]')
    site.write("f.csv", "a\n")
    assert driver.call("shell", {"command": 'grep -E "a|b" f.csv'}).stdout == "a\n"
    asked = driver.start("shell", {"command": "rm x | grep y"}).asked()
    assert [finding.label for finding in asked.findings] == ["run rm x"]
    assert asked.scopes == ()


def test_a_tools_policy_can_forbid_edits_or_any_approval(site, driver):
    site.policy("tool.write_file.editable = false\ntool.shell.approvable = false")
    call = driver.start(*WRITE)
    with pytest.raises(GateError, match="may not be edited"):
        call.approve(arguments={"path": "b.txt", "content": ""})
    assert call.answer(True, arguments=WRITE[1]).result().ok
    result = driver.start("shell", {"command": "touch b.txt"}).result()
    assert (result.status, result.decider, site.read("b.txt")) == ("denied", "policy", None)


def test_a_form_asks_until_the_call_is_complete(site, driver):
    site.policy('[tool.write_file]\nrequired = ["path"]\nprompt = "Where to?"')
    call = driver.start("write_file")
    form = call.asked()
    assert (form.kind, form.summary, form.missing) == ("form", "Where to?", ("path", "content"))
    for unfit in (None, {"path": 7}):
        with pytest.raises(GateError, match="`path`"):
            call.answer(True, arguments=unfit)
    assert call.answer(True, arguments={"path": "a.txt"}).asked().missing == ("content",)
    assert call.answer(True, arguments={"content": "x"}).result().ok
    assert site.read("a.txt") == "x"


def test_a_missing_argument_is_an_error_unless_policy_says_to_ask(site, driver):
    assert "`path` is required" in driver.start("read_file").result().text
    site.policy('tool.read_file.required = ["path"]')
    assert "it lacks path" in driver.call("read_file").text
    site.policy('tool.read_file.required = ["path"]\nrule = [{decision="deny", tool="read_file"}]')
    assert driver.start("read_file").result().status == "denied"


def test_what_a_form_supplies_is_judged(site, driver):
    site.policy('tool.read_file.required = ["path"]')
    site.write(".env", "KEY=1")
    assert driver.start("read_file").approve(arguments={"path": ".env"}).result().status == "denied"


def test_ask_user_returns_the_persons_words(driver):
    call = driver.start("ask_user", {"question": "Which year?"})
    with pytest.raises(GateError, match="`answer` is required"):
        call.approve()
    result = call.answer(True, arguments={"answer": "2024"}).result()
    assert (result.status, result.decider, result.text) == ("ok", "user", "2024")


def test_a_refused_ask_auth_ends_the_run(driver):
    assert driver.start("ask_auth", {"action": "Tidy up"}).approve().result().ok
    assert driver.call("list_files").ok
    assert driver.start("ask_auth", {"action": "Drop it"}).reject().result().status == "denied"
    assert driver.call("list_files").status == "cancelled"


WAITS = [WRITE, ("ask_user", {"question": "?"}), ("ask_auth", {"action": "x"}), ("read_file", {})]


@pytest.mark.parametrize(("tool", "arguments"), WAITS)
def test_every_kind_of_wait_ends_with_its_reason(site, driver, tool, arguments):
    site.policy('tool.read_file.required = ["path"]')
    call = driver.start(tool, arguments)
    asked = call.asked()
    driver.gate.cancel(asked.call_id, "Time to go home.")
    assert (call.result().status, call.result().reason) == ("cancelled", "Time to go home.")
    assert driver.gate.confirmation(asked.confirmation_id).state == "cancelled"

    site.policy('tool.read_file.required = ["path"]\napproval.timeout_seconds = 0.2')
    result = driver.start(tool, arguments).result()
    assert (result.status, result.reason) == ("expired", "Nobody answered within 0.2 seconds.")
