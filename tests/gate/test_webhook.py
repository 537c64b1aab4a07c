"""A call that waits with nobody in front of it is announced, and tells nothing of itself."""

import shutil
import threading
from contextlib import closing

import pytest

from nbgate.core.call import Route, new_id
from nbgate.gate.approval import webhook, webhook_delivery
from nbgate.gate.standalone import standalone_gate
from tests.support.receiver import SECRET, Receiver
from tests.support.site import WAIT, eventually

WRITE = {"path": "salaries/board.csv", "content": "private words"}


@pytest.fixture
def driver(shared_driver):
    services = shared_driver.gate.services
    services.webhook = webhook.Webhook(
        services.journal.confirmations, services.inboxes, services.log
    )
    yield shared_driver
    for asked in shared_driver.gate.pending():
        shared_driver.gate.cancel(asked.call_id, "The test is over.")
    all_sent()
    for folder in (shared_driver.site.workspace, shared_driver.site.store / "inboxes"):
        for path in folder.glob("*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.fixture
def receiver(driver, monkeypatch):
    monkeypatch.setattr(webhook, "GATHER_SECONDS", 0)
    monkeypatch.setattr(webhook, "RETRY_SECONDS", (0, 0))
    with closing(Receiver()) as made:
        driver.site.policy(f'{WAIT}approval.webhook = "{made.url}"')
        yield made


def waits(driver, arguments=WRITE, route=Route.NOBODY):
    call = driver.start("write_file", arguments, route=route, run_id=new_id())
    call.asked()
    return call


def all_sent():
    eventually(lambda: all(t.name != "nbgate-webhook" for t in threading.enumerate()))


def check(driver):
    return next(driver.gate.services.webhook.checks(driver.gate.services.policy(driver.caller())))


def stored(driver):
    return b"".join(driver.site.stored().values())


def test_the_message_has_a_link_and_nothing_of_the_call(driver, receiver, monkeypatch):
    monkeypatch.setenv("HOOK", receiver.url.replace("//", "//bot:p%40ss@"))
    server = 'approval.server_url = "https://hub.example.org/user/ada?token=pasted-token"'
    driver.site.policy(f'{WAIT}approval.webhook = "${{HOOK}}"\n{server}')
    asked = waits(driver).confirmation
    assert receiver.text().splitlines() == [
        "nbgate: A call of `write_file` (risk L1) waits for an answer until "
        f"{asked.expires_at:%Y-%m-%d %H:%M} UTC.",
        f"https://hub.example.org/user/ada/nbgate/confirmations/{asked.confirmation_id}",
        f"In a terminal: `jupyter nbgate pending {asked.confirmation_id}`",
    ]
    ((path, headers, body),) = receiver.requests
    assert (path, list(body)) == (f"/services/{SECRET}", ["text"])
    assert headers["Content-Type"] == "application/json"
    assert headers["Authorization"] == "Basic Ym90OnBAc3M="


def test_the_link_is_to_a_server_that_runs_or_else_to_the_last_that_did(driver, receiver):
    waits(driver)
    assert "http" not in receiver.text()
    assert "no server's address is known" in check(driver).detail
    older, newer = standalone_gate(), standalone_gate()
    older.services.inboxes.publish("https://older.example.org/")
    newer.services.inboxes.publish("https://newer.example.org/")
    newer.close()
    waits(driver, {**WRITE, "path": "b"})
    assert "https://older.example.org/nbgate/confirmations/" in receiver.text(2)
    assert driver.gate.inbox() == "https://older.example.org/nbgate/"
    older.close()
    waits(driver, {**WRITE, "path": "c"})
    assert "https://newer.example.org/nbgate/confirmations/" in receiver.text(3)
    assert driver.gate.inbox() == ""


def test_calls_that_come_together_share_a_message_and_an_answered_one_has_none(
    driver, receiver, monkeypatch
):
    gathered = threading.Event()
    work = webhook.Webhook._work
    monkeypatch.setattr(webhook.Webhook, "_work", lambda *given: gathered.wait() and work(*given))
    routes = (Route.NOBODY, Route.NOBODY, Route.HTTP, Route.MCP, Route.CARD, Route.PROMPT)
    calls = [waits(driver, {**WRITE, "path": f"f{n}"}, route) for n, route in enumerate(routes)]
    calls[0].answer(False)
    gathered.set()
    all_sent()
    assert len(receiver.requests) == 1
    assert receiver.text().startswith("nbgate: 3 calls (risk up to L1) wait for an answer")


def test_a_receiver_that_hangs_holds_up_no_call_and_no_other_message(driver, receiver):
    receiver.awake.clear()
    call = waits(driver)
    receiver.text()
    assert call.answer(True).result().ok
    waits(driver, {**WRITE, "path": "b"})
    receiver.text(2)


@pytest.mark.parametrize(
    ("statuses", "tries", "health"),
    [
        ([503, 429], 3, "ok"),
        ([500] * 9, 3, "warning"),
        ([404], 1, "warning"),
        ([302], 1, "warning"),
    ],
)
def test_only_what_may_pass_is_tried_again(driver, receiver, statuses, tries, health):
    driver.gate.services.inboxes.publish("https://example.org/")
    receiver.statuses = list(statuses)
    call = waits(driver)
    all_sent()
    assert [path for path, _, _ in receiver.requests] == [f"/services/{SECRET}"] * tries
    assert check(driver).health == health
    assert call.answer(True).result().ok


@pytest.mark.parametrize(
    ("how", "said"),
    [
        ("dead", "cannot be reached (Connection refused)"),
        ("mute", "did not answer within"),
        ("spaced", "is not an http:// or https:// URL"),
        ("file", "is not an http:// or https:// URL"),
        ("unset", "${HOOK} is not set"),
    ],
)
def test_a_failure_is_logged_without_the_url_and_the_call_goes_on(
    driver, receiver, monkeypatch, caplog, how, said
):
    urls = {"spaced": f"{receiver.url} x", "file": f"file:///{SECRET}", "unset": ""}
    monkeypatch.setenv("HOOK", urls.get(how, receiver.url))
    monkeypatch.setattr(webhook_delivery, "TIMEOUT_SECONDS", 0.05)
    driver.site.policy(f'{WAIT}approval.webhook = "${{HOOK}}"')
    receiver.close() if how == "dead" else receiver.awake.clear()
    call = waits(driver)
    all_sent()
    assert call.answer(True).result().ok
    for told in (caplog.text, check(driver).detail):
        assert said in told
        assert SECRET not in told


def test_a_workspace_file_gives_a_webhook_only_once_trusted_and_never_shows_it(driver, receiver):
    driver.site.policy(WAIT)
    driver.site.write("nbgate.toml", f'approval.webhook = "{receiver.url}"')
    waits(driver).answer(False).result()
    all_sent()
    assert receiver.requests == []

    report = driver.gate.governor.trust_report(driver.caller())
    assert report.loosens == ('line 1: approval.webhook = "…"',)
    driver.gate.governor.trust(driver.caller(), report.sha256, "test")
    waits(driver, {**WRITE, "path": "b"})
    receiver.text()
    read = driver.call("read_file", {"path": "nbgate.toml"})
    assert "${approval.webhook}" in read.text
    found = driver.gate.admin.overview(driver.caller())
    assert SECRET not in f"{read.text} {check(driver)} {found}"
    assert SECRET.encode() not in stored(driver)


def test_a_webhook_that_is_no_url_is_a_mistake_that_does_not_quote_it(driver):
    driver.site.policy(f'approval.webhook = "hooks.example.org/{SECRET}"')
    (problem,) = driver.gate.governor.mode(driver.caller()).problems
    assert "must be an http:// or https:// URL" in problem
    assert SECRET not in problem
