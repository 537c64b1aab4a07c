import pytest

from nbgate.core.events import NeedsConfirmation
from tests.policy.world import rule
from tests.tools.network.rules import SHELL, said

KEY, SECRET = "AKIAEXAMPLEKEYID0001", "wJalr/an+example/secret"
LAKE = """
[credentials.lake]
env = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
files = ["~/.aws/credentials"]
hosts = ["127.0.0.1", "*.lake.test"]
"""
LENT = {"command": "echo ${#AWS_ACCESS_KEY_ID}", "credentials": ["lake"]}


@pytest.fixture(autouse=True)
def secrets(site, monkeypatch, lookups):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    site.write(site.home / ".aws/credentials", "[other]\naws_session_token = from-the-file\n")
    site.write(site.home / ".aws/config", "not lent")
    site.policy('mode = "unrestricted"\n' + LAKE)


def test_boto3_reaches_s3_with_a_lent_profile_and_one_card(site, driver, backend):
    from moto.server import ThreadedMotoServer

    site.policy(backend + SHELL + LAKE)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    site.write(
        "s3.py",
        f"""
        import boto3
        s3 = boto3.client("s3", "us-east-1", endpoint_url="http://127.0.0.1:{server.get_host_and_port()[1]}")
        s3.create_bucket(Bucket="birds")
        s3.put_object(Bucket="birds", Key="a b.csv", Body=b"x" * 100_000)
        print(len(s3.get_object(Bucket="birds", Key="a b.csv")["Body"].read()))
        print(boto3.Session().get_credentials().secret_key)
        """,
    )
    try:
        call = driver.start("shell", {"command": "python s3.py", "credentials": ["lake"]})
        assert said(call.approve().result()) == "100000\n${AWS_SECRET_ACCESS_KEY}\n"
    finally:
        server.stop()
    assert len(call.of_kind(NeedsConfirmation)) == 1


def test_only_what_the_profile_lists_is_lent_and_only_when_it_is_named(site, driver, backend, web):
    site.policy('mode = "unrestricted"\n' + backend + LAKE)
    command = (
        f"echo ${{#AWS_ACCESS_KEY_ID}}; cat ~/.aws/credentials ~/.aws/config; curl -fs {web.url()}"
    )
    lent = driver.start("shell", {"command": command, "credentials": ["lake"]}).approve().result()
    assert lent.stdout == "20\n[other]\naws_session_token = ${lake.aws_session_token}\nhello"
    assert driver.call("shell", {"command": command}).stdout == "0\n"
    driver.call("shell", {"command": "echo x > ~/.aws/credentials", "credentials": ["lake"]})
    assert "from-the-file" in site.read(site.home / ".aws/credentials")


@pytest.mark.parametrize("remember", [None, "run", "kernel", "workspace"])
def test_an_approval_lasts_for_its_run_and_no_longer(site, driver, remember):
    assert driver.start("shell", LENT, run_id="alone").asked().scopes == ()
    site.policy(LAKE)  # Now a read asks too, and may be remembered for longer.
    wider = {**LENT, "read": [str(site.write(site.folder / "far", ""))]}
    assert said(driver.start("shell", wider).approve(remember=remember).result()) == "20\n"
    site.policy('mode = "unrestricted"\n' + LAKE)
    assert said(driver.call("shell", LENT)) == "20\n"
    assert driver.call("shell", LENT, run_id="kernel-a-2").decider == "headless"


def test_a_profile_that_has_grown_asks_again(site, driver):
    driver.start("shell", LENT).approve().result()
    site.policy('mode = "unrestricted"\n' + LAKE.replace("*.lake.test", "*"))
    assert driver.call("shell", LENT).decider == "headless"


@pytest.mark.parametrize(
    ("text", "decider"),
    [
        (rule("allow", tool="shell", risk=["L2", "L3"]), "headless"),
        ('mode = "auto"\n[tool.shell]\nrisk = "L0"\n', "headless"),
        ('mode = "readonly"\n', "policy"),
    ],
)
def test_no_rule_or_mode_lends_credentials(site, driver, text, decider):
    site.policy(text + LAKE)
    result = driver.call("shell", LENT)
    assert (result.status, result.decider) == ("denied", decider)


def test_the_card_says_what_is_lent_and_what_is_missing(driver, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    card = driver.start("shell", LENT).asked()
    assert card.findings[0].label == (
        "use the credentials lake (variables AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY; "
        "files ~/.aws/credentials; hosts 127.0.0.1, *.lake.test)"
    )
    assert "lack AWS_ACCESS_KEY_ID" in card.warnings[0]


def test_deny_rules_win_over_a_profile(site, driver, web):
    rules = rule("deny", id="closed", host="a.lake.test") + rule("deny", reads="~/.aws/**")
    site.policy('mode = "unrestricted"\n' + LAKE + rules)
    command = f"cat ~/.aws/credentials; curl -fs {web.url(host='a.lake.test')}"
    result = driver.start("shell", {**LENT, "command": command}).approve().result()
    assert ("`closed`" in result.text, result.stdout, web.seen) == (True, "", [])


def test_values_are_redacted_from_calls_that_did_not_ask_for_them(site, driver):
    site.write("leak.txt", f"{SECRET} from-the-file")
    for call in (("shell", {"command": "cat leak.txt"}), ("read_file", {"path": "leak.txt"})):
        assert "${AWS_SECRET_ACCESS_KEY} ${lake.aws_session_token}" in driver.call(*call).text
    stored = b"".join(site.stored().values())
    assert (SECRET.encode() in stored, b"leak.txt" in stored) == (False, True)


def test_a_lent_folder_works_when_the_workspace_is_the_home_folder(site, driver, backend):
    site.policy('mode = "unrestricted"\n' + backend + LAKE.replace("/credentials", ""))
    site.write(site.home / ".ssh/id", "key")
    arguments = {**LENT, "command": "cat ~/.ssh/id; grep -c = ~/.aws/credentials"}
    call = driver.start("shell", arguments, caller=driver.caller(folder=site.home))
    assert said(call.approve().result()) == "1\n"


def test_a_wrong_name_gets_the_names_that_exist(site, driver):
    wrong = {**LENT, "credentials": ["pond"]}
    assert "no profile 'pond'; choose from lake" in driver.call("shell", wrong).text
    site.policy("")
    assert "[credentials.NAME]" in driver.call("shell", wrong).text
