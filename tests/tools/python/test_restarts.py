import pytest

from nbgate.policy.confining.bounds import BoundsBuilder
from nbgate.tools.python.worker_slot import WorkerSlot
from tests.support.site import eventually

KEPT = "'x' in globals()"


@pytest.fixture
def outside(site):
    (site.folder / "share").mkdir()
    (site.folder / "share" / "a.txt").write_text("shared")
    return site.folder / "share"


def test_a_blocked_path_is_named_and_access_to_it_costs_a_restart_after_a_warning(on_each, outside):
    on_each.policy(mode="ask")
    code, read = f"x = 1; open('{outside}/a.txt').read()", {"read": [str(outside)]}
    assert f'read=["{outside}/a.txt"]' in on_each(code).text

    warning, result = on_each.approved(code, read)
    assert f"allowed to read {outside}. It loses its variables: x." in warning
    assert result.text.endswith("Its variables are gone: x.]\n'shared'")
    assert on_each.approved(KEPT, read)[1].text == "True"

    result = on_each(f"open('{outside}/a.txt')")
    assert f"may no longer read {outside}" in result.text
    assert (result.status, "variables are gone" in result.text) == ("error", True)


def test_a_rejected_call_costs_nothing_and_makes_nothing(python, outside):
    python.policy(mode="ask")
    python("x = 1")
    call = python.start("pass", {"write": [f"{outside}/new/"]}).reject()
    assert "Python must restart" in call.confirmation.warnings[0]
    assert call.result().status == "denied"
    assert not (outside / "new").exists()
    assert python(KEPT).text == "True"


def test_access_that_cannot_be_given_costs_no_variables(python, outside):
    python("x = 1")
    assert "Cannot make" in python("pass", {"write": [f"{outside}/a.txt/new/"]}).text
    assert python(KEPT).text == "True"


def test_access_goes_on_only_while_policy_would_give_it_without_asking(on_each, outside):
    on_each("x = 1", {"write": [f"{outside}/"]})
    write = f"open('{outside}/b.txt', 'a').write(str(x))"
    assert on_each(write).ok
    on_each.policy(mode="ask")
    assert f"may no longer read {outside}" in on_each("x = 2\n" + write).text
    assert (outside / "b.txt").read_text() == "1"


def test_everyday_changes_cost_no_restart(on_each, site):
    site.write(".env", "KEY=1")
    site.write("data/old/.env", "KEY=1")
    on_each("x = 1")
    (site.workspace / "data/old/.env").unlink()
    site.write(".env", "KEY=2")
    site.write("data/new.csv", "a")
    on_each.policy('[[rule]]\nid = "a"\ndecision = "deny"\nreads = "absent/**"')
    arguments = {"read": ["data", "/usr/share"], "timeout": 50}
    assert on_each("x, open('data/new.csv').read()", arguments, run_id="other").text == "(1, 'a')"


def test_a_new_or_replaced_env_file_is_hidden_from_the_next_call(on_each, site):
    on_each("x = 1")
    site.write(".env", "KEY=first")
    result = on_each("x = 1; open('.env').read()")
    assert "because it may no longer read .env" in result.text
    assert "PermissionError" in result.text
    site.write("next", "KEY=second").rename(site.workspace / ".env")
    result = on_each("open('.env').read()")
    assert "because .env has been replaced" in result.text
    assert "PermissionError" in result.text


def test_a_new_deny_rule_holds_from_the_next_call(on_each, site):
    site.write("raw/a.csv", "a")
    on_each("x = open('raw/a.csv', 'a')")
    on_each.policy('[[rule]]\nid = "raw"\ndecision = "deny"\nwrites = "raw/**"')
    result = on_each("open('raw/a.csv', 'w')")
    assert (result.status, result.decider, site.read("raw/a.csv")) == ("denied", "policy", "a")
    assert (on_each("x.write('b')").status, site.read("raw/a.csv")) == ("denied", "a")


def test_a_new_deny_rule_on_an_absent_path_holds_from_the_next_call(on_each, site):
    assert on_each("x = 1").ok
    on_each.policy('[[rule]]\ndecision = "deny"\nwrites = "**/*.parquet"')
    assert not on_each("open('new.parquet', 'w')").ok
    assert site.read("new.parquet") is None


CHANGES = {
    "a secret deep down": lambda site: site.write("a/b/.env", "KEY=1"),
    "a match of a rule": lambda site: site.write("a/b/key.pem", "KEY=1"),
    "a folder moved in": lambda site: (site.home / "c").rename(site.workspace / "a/b/c"),
    "a new rule": lambda site: site.write("nbgate.toml", 'rule=[{decision="deny", reads="a/**"}]'),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_worker_that_has_long_fitted_still_notices(python, site, monkeypatch, change):
    python.policy('[[rule]]\ndecision = "deny"\nreads = "**/*.pem"')
    site.write("a/b/data.csv", "")
    site.write(site.home / "c/.env", "KEY=1")
    surveys, bounds = [], BoundsBuilder.bounds
    monkeypatch.setattr(
        BoundsBuilder, "bounds", lambda *a, **k: surveys.append(1) or bounds(*a, **k)
    )

    def needs_no_survey():
        surveys.clear()
        return python("x = 1").ok and not surveys

    eventually(needs_no_survey)
    change(site)
    assert "Python restarted" in python("x").text


def test_after_a_switch_to_readonly_the_worker_cannot_write(on_each, site):
    on_each("x = 1")
    on_each.policy(mode="readonly")
    result = on_each("open('a.txt', 'w')")
    assert (result.status, result.decider, site.read("a.txt")) == ("denied", "policy", None)
    assert on_each(KEPT).text == "True"


def test_a_change_of_settings_restarts_it_and_the_memory_limit_is_named(on_each):
    on_each("x = 1")
    on_each.policy(sandbox="memory_mb = 100")
    result = on_each("import time; big = b'x' * 300_000_000; time.sleep(600)")
    assert "settings have changed" in result.text
    assert "Python was ended by SIGKILL, and its variables are gone" in result.text
    assert "`memory_mb`" in result.text


@pytest.mark.parametrize(
    ("code", "fate"),
    [
        ("os._exit(3)", "exited with code 3"),
        ("ctypes.string_at(0)", "was ended by SIGSEGV"),
        ("os.close(3)", "exited with code 1"),
    ],
)
def test_a_worker_that_dies_says_so_and_is_replaced(on_each, code, fate):
    result = on_each(f"import ctypes, os; x = 1; print('before'); {code}")
    assert (result.status, result.stdout) == ("error", "before\n")
    assert f"Python {fate}, and its variables are gone" in result.text
    assert on_each(KEPT).text == "False"


def test_a_death_between_calls_is_on_the_card_and_in_the_result(python):
    python("x = 1")
    slot = python.driver.gate.services.caller_resources.get(
        "kernel-a", f"python in {python.driver.site.workspace}", WorkerSlot
    )
    slot.worker.process.kill()
    python.policy('[[rule]]\ndecision = "ask"\ntool = "python"')
    eventually(lambda: slot.worker.has_ended)
    warning, result = python.approved("1")
    assert ("has ended" in warning, "by SIGKILL after the last call" in result.text) == (True, True)


def test_a_missing_gpu_is_named_with_its_setting(python):
    assert "`gpu = true`" in python("raise RuntimeError('No CUDA GPUs are available')").text
