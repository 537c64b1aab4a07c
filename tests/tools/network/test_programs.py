"""Real programs in a real sandbox, through a real gate."""

import base64
import subprocess
import time
from contextlib import closing

import pytest

from nbgate.core.confirmation import Answer
from nbgate.core.events import NeedsConfirmation
from tests.policy.world import rule
from tests.support.site import eventually
from tests.tools.network.rules import LOOPBACK, SHELL, said
from tests.tools.network.servers import UserProxy

LOGIN = base64.b64encode(b"ada:p@ss word").decode()


@pytest.fixture
def upstream(monkeypatch):
    with closing(UserProxy(f"Basic {LOGIN}")) as proxy:
        for name in ("HTTP_PROXY", "https_proxy"):
            monkeypatch.setenv(name, f"http://ada:p%40ss%20word@127.0.0.1:{proxy.port}")
        yield proxy


def curl(*urls):
    return {"command": f"curl -fsS {' '.join(urls)}"}


def test_curl_urllib_and_git_work_with_and_without_tls(site, driver, backend, web, secure):
    site.policy(backend + SHELL + LOOPBACK)
    git = ["git", "-C", web.folder, "-c", "user.name=A", "-c", "user.email=a@example.org"]
    for step in (["init"], ["commit", "--allow-empty", "-m", "first"], ["update-server-info"]):
        subprocess.run(git + step, check=True, capture_output=True)
    script = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())"
    for server in (web, secure):
        command = (
            f"curl -fsS {server.url()} && python -c '{script}' {server.url()} && "
            f"git clone -q {server.url('/.git')} {server.scheme} && "
            f"git -C {server.scheme} log --format=%s"
        )
        result = driver.call("shell", {"command": command})
        assert (said(result), result.trust) == ("hellohello\nfirst\n", "untrusted")


def test_there_is_no_way_past_the_proxy(site, driver, backend, web):
    site.policy(backend + SHELL + LOOPBACK)
    result = driver.call("shell", curl("--noproxy '*'", web.url()))
    assert (result.ok, web.seen) == (False, [])
    assert "$HTTPS_PROXY" in result.text


def test_a_new_host_asks_once_in_a_run_while_the_connection_waits(
    site, driver, backend, web, upstream, lookups
):
    site.policy(backend + SHELL)
    arguments = curl("--parallel --no-progress-meter", *[web.url(host="a.test")] * 3)
    call = driver.start("shell", arguments)
    assert call.asked().summary == "A running program wants to connect to a.test"
    assert upstream.seen == []
    assert said(call.answer(True).result()) == "hello" * 3
    assert len(call.of_kind(NeedsConfirmation)) == 1
    assert said(driver.call("shell", arguments)) == "hello" * 3
    refused = driver.call("shell", arguments, run_id="kernel-a-2")
    assert '`host = "a.test"`' in refused.text
    assert (len(web.seen), lookups) == (6, [])


def test_parallel_calls_of_one_run_share_one_card(site, driver, web, upstream):
    site.policy(SHELL)
    calls = [driver.start("shell", curl(web.url(host="a.test"))) for _ in range(3)]
    (asked,) = eventually(driver.gate.pending)
    driver.gate.answer(asked.confirmation_id, Answer(approved=True))
    assert [said(call.result()) for call in calls] == ["hello"] * 3
    assert sum(len(call.of_kind(NeedsConfirmation)) for call in calls) == 1


def test_a_refused_host_is_named_never_resolved_and_not_asked_about_again(site, driver, lookups):
    site.policy(SHELL)
    first = driver.start("shell", curl("https://a.test/")).reject(reason="Not that one.").result()
    again = driver.start("shell", curl("https://a.test/")).result()
    assert "The connection to a.test was blocked. The user refused it. Not that one." in first.text
    assert ("earlier in this run" in again.text, lookups) == (True, [])


def test_the_timeout_stands_still_while_a_card_waits(site, driver, web):
    site.policy(SHELL + rule("ask", host="127.0.0.1"))
    call = driver.start("shell", {**curl(web.url()), "timeout": 3})
    call.asked()
    time.sleep(3.2)
    assert said(call.answer(True).result()) == "hello"


def test_a_program_that_gives_up_takes_its_card_with_it(site, driver):
    site.policy(SHELL)
    call = driver.start("shell", curl("--max-time 2", "https://a.test/"))
    call.asked()
    assert "a.test was still waiting for the user's approval" in call.result().text


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_private_address_that_no_rule_names_is_refused_with_no_card(site, driver, web, host):
    site.policy(SHELL)
    call = driver.start("shell", curl(web.url(host=host)))
    assert "not a public address" in call.result().text
    assert f'`host = "{host}"`' in call.result().text
    assert (call.of_kind(NeedsConfirmation), web.seen) == ([], [])


def test_the_users_proxy_is_used_and_its_login_stays_outside(site, driver, web, secure, upstream):
    site.policy('mode = "unrestricted"')
    urls = secure.url(host="a.test"), web.url(host="a.test")
    command = f"curl -sSi {' '.join(urls)} {web.url('/quote', 'a.test')}; env"
    output = said(driver.call("shell", {"command": command}))
    assert upstream.seen[:2] == [f"a.test:{secure.port}", urls[1]]
    assert (output.count("hello"), "Basic ${PROXY_AUTHORIZATION}" in output) == (2, True)
    assert not any(secret in output for secret in (LOGIN, "ss%20word", f":{upstream.port}"))


def test_the_users_proxy_may_itself_speak_tls(site, driver, secure, tls, monkeypatch):
    site.policy('mode = "unrestricted"')
    secure.page("/big", b"x" * 5_000_000)
    with closing(UserProxy(tls=tls)) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url())
        command = f"curl -fsS {secure.url('/big', 'a.test')} | wc -c"
        assert said(driver.call("shell", {"command": command})) == "5000000\n"


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_wrong_login_at_the_users_proxy_is_explained(site, driver, upstream, scheme):
    site.policy('mode = "unrestricted"')
    upstream.login = "another"
    assert "own proxy answered 407" in driver.call("shell", curl(f"{scheme}://a.test/")).text


def test_no_proxy_leads_straight_to_the_host(site, driver, web, upstream, monkeypatch):
    site.policy(SHELL + rule("allow", host="a.test"))
    monkeypatch.setenv("NO_PROXY", "example.org, .test")
    assert said(driver.call("shell", curl(web.url(host="a.test")))) == "hello"
    assert upstream.seen == []


def test_downloads_are_cached_between_calls(site, driver, backend, web):
    site.policy('mode = "unrestricted"\n' + backend + LOOPBACK)
    folders = '"$HF_HOME" "$TORCH_HOME" "$PIP_CACHE_DIR" "$UV_CACHE_DIR" "$XDG_CACHE_HOME/x"'
    get = f'test -e "$f/w" || curl -fsS --create-dirs -o "$f/w" {web.url()}; cat "$f/w"'
    for caller in ("kernel-a", "kernel-b"):
        command = {"command": f"for f in {folders}; do {get}; done"}
        assert said(driver.call("shell", command, caller=driver.caller(caller))) == "hello" * 5
        driver.restart()
    assert (len(web.seen), list(site.workspace.iterdir())) == (5, [])


def test_a_commit_works_in_a_linked_worktree_whose_hooks_stay_closed(site, driver, backend):
    site.policy('mode = "unrestricted"\n' + backend)
    main = site.folder / "main"
    steps = [["init"], ["config", "user.name", "A"], ["config", "user.email", "a@example.org"]]
    steps += [["commit", "--allow-empty", "-m", "a"], ["worktree", "add", site.workspace]]
    main.mkdir()
    for step in steps:
        subprocess.run(["git", "-C", main, *step], check=True, capture_output=True)
    result = driver.call("shell", {"command": "echo 1 > f && git add f && git commit -qm made"})
    assert (said(result), result.stderr) == ("", "")
    assert subprocess.check_output(["git", "-C", main, "show", "project:f"]) == b"1\n"
    for command in (f"touch {main}/.git/hooks/pre-commit", "git config core.pager x"):
        assert not driver.call("shell", {"command": command}).ok
    assert not (main / ".git/hooks/pre-commit").exists()
    assert "pager" not in (main / ".git/config").read_text()
