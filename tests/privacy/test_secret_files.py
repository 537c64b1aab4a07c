"""Key and credential files are hidden, and their values are masked wherever they turn up."""

import json

import pytest

from nbgate.core.enums import Scope
from nbgate.core.events import Finished
from nbgate.policy.secret_files import is_secret_file
from tests.privacy.canaries import (
    FILES,
    TOKEN,
    canary,
    found_in,
    git,
    key_lines,
    plant,
    private_key,
)
from tests.support.site import eventually

PASSWORD, LATE = canary(".env"), canary("late")
READ_PROFILE = "python -c \"print(open('dbt/profiles.yml').read())\""


def test_search_finds_none_of_them(project):
    plant(project.root)
    project.write("notes.txt", "the key is under the mat")
    result = project.call("search", pattern="(?i)key|password|.")
    assert [line for line in result.text.splitlines() if line[:1] not in "["] == [
        "notes.txt:1:the key is under the mat"
    ]
    assert not found_in(project.stored())


def test_no_tool_reads_or_changes_one(project):
    plant(project.root)
    for name in FILES:
        assert project.call("read_file", path=name).status == "denied", name
        assert project.call("write_file", path=name, content="").status == "denied", name
    sizes = project.shell(f"for f in {' '.join(FILES)}; do cat $f 2>/dev/null | wc -c; done")
    assert sizes.stdout.split() == ["0"] * len(FILES)


@pytest.mark.parametrize(
    ("name", "content", "is_hidden"),
    [
        *((name, "", True) for name in (".env_old", ".env copy", "#.env#", "Prod.ENV", ".envrc")),
        *((name, "", True) for name in ("kaggle (1).json", "id_ed25519", "a.p12", "prod.env.bak")),
        *((name, "KEY=a1b2c3d4e5", False) for name in (".env.example", "example.env", "env.py")),
        *((name, "KEY=a1b2c3d4e5", False) for name in ("id_rsa.pub", "tokenizer.json", "a.yml")),
        ("deploy_key", private_key("a", "OPENSSH "), True),
        ("shop-0a1b2c3d4e5f.json", json.dumps({"private_key": private_key("a")}), True),
        ("ca.pem", private_key("a").replace("RSA PRIVATE KEY", "CERTIFICATE"), False),
        ("profiles.yml", "password: \"{{ env_var('DBT_PASSWORD') }}\"\ntype: postgres", False),
        ("profiles.yml", "password: sunshine", True),
        ("profiles.json", '[{"name": "Ada", "id": "a81bc81b-dead-4e5d"}]', False),
        ("answer_key.txt", "1 a\n2 c\n", False),
        ("secrets/db", canary("a"), True),
        ("client_secret_1.json", json.dumps({"web": {"client_secret": canary("a")}}), True),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_file_is_known_by_its_name_or_else_by_its_content(tmp_path, name, content, is_hidden):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(content)
    assert is_secret_file(str(tmp_path / name)) is is_hidden


def test_a_value_is_masked_in_gits_history_and_a_token_in_a_remotes_url(project):
    project.write("app.py", f"connect({PASSWORD!r}, mode='production')\n")
    git(project.root, "init")
    git(project.root, "add", ".")
    git(project.root, "commit", "-m", "Start")
    git(project.root, "remote", "add", "origin", f"https://{TOKEN}@example.org/a.git")
    git(project.root, "remote", "add", "old", f"https://ada:{canary('url')}@example.org/a.git")
    plant(project.root)
    text = project.shell("git log -p --color=always; git remote -v").text
    assert "connect('[secret#DB_PASSWORD]', mode='production')" in text
    assert "https://[secret#github_pat]@example.org/a.git" in text
    assert "https://ada:[secret#url_password]@example.org/a.git" in text
    assert not found_in(project.stored(), [PASSWORD, TOKEN, canary("url")])


def test_git_is_told_how_to_ask_for_a_hidden_file_that_it_tracks(project):
    project.write("tests/server.key", private_key("tracked"))
    project.write("a.txt", "one\n")
    git(project.root, "init")
    git(project.root, "config", "user.name", "Ada")
    git(project.root, "config", "user.email", "ada@example.org")
    git(project.root, "add", ".")
    git(project.root, "commit", "-m", "Start")
    project.write("a.txt", "two\n")
    for command in ("git diff", "git add -A"):
        told = project.shell(command).text
        assert 'read=["tests/server.key"]' in told
        assert "add `-- ':!tests/server.key'`" in told
    assert "+two" in project.shell("git diff -- ':!tests/server.key'").text
    lent = project.start("shell", command="git diff --name-only", read=["tests/server.key"])
    assert lent.approve().result().stdout == "a.txt\n"
    assert "1 file changed" in project.call("git_commit", message="Two", paths=["."]).text


def test_values_are_masked_from_the_moment_that_they_are_saved(project):
    values = [canary(name) for name in ("new", "home", "named")]
    project.write("log.txt", " ".join(values))
    assert project.call("read_file", path="log.txt").text.split() == values
    project.write("deep/down/stage.env", f"A_TOKEN={values[0]}")
    project.write(project.site.home / ".aws/credentials", f"aws_secret_access_key={values[1]}")
    project.write("mine.cfg", f"password = {values[2]}")
    project.site.policy('sandbox.hide = ["*.cfg"]')
    assert project.call("read_file", path="log.txt").text.split() == [
        f"[secret#{name}]" for name in ("A_TOKEN", "aws_secret_access_key", "password")
    ]


@pytest.mark.parametrize("method", ["auto", "pause"])
def test_a_file_is_hidden_from_the_moment_that_a_secret_is_saved_in_it(project, method):
    project.site.policy(f'changes.method = "{method}"')
    file = project.write("dbt/profiles.yml", "type: postgres\n")
    count = "print(len(open('dbt/profiles.yml').read()))"

    def seen():
        results = project.shell(f'python -c "{count}"'), project.call("python", code=count)
        return [result.stdout.strip() not in ("", "0") for result in results]

    for _ in range(4):  # Until the sandbox's paths come from the cache.
        assert seen() == [True, True]
    with file.open("a") as stream:
        stream.write(f"password: {LATE}\n")
    assert seen() == [False, False]
    file.write_text("type: postgres\n")
    assert project.shell("cat dbt/profiles.yml").stdout == "type: postgres\n"


def test_a_password_that_is_a_plain_word_is_masked_only_where_it_is_assigned(project):
    project.write(".env", "DB_PASSWORD=postgres\n")
    project.write("a.txt", "We use postgres.\npassword = 'postgres'\n")
    text = project.call("read_file", path="a.txt").text
    assert text == "We use postgres.\npassword = '[secret#DB_PASSWORD]'\n"


def test_no_part_of_a_key_or_token_shows_however_a_file_is_cut(project):
    project.write("notes.txt", f"Mine:\n{private_key('notes')}Done.\n{'x ' * 195}{TOKEN} y\n")
    texts = [
        project.call("read_file", path="notes.txt", offset=4, limit=2).text,
        project.call("read_file", path="notes.txt", limit=4).text,
        project.call("search", pattern=".").text,
        project.shell("head -4 notes.txt; echo ...; tail -5 notes.txt; grep -Hn . notes.txt").text,
    ]
    assert texts[0].startswith("[secret#private_key]\n" * 2 + "\n[Lines 4-5 of 11")
    assert not found_in("".join(texts), [*key_lines("notes"), TOKEN[:8]])
    assert project.call("search", pattern=TOKEN[:6]).text.startswith("No match")


def test_a_program_gets_one_through_a_card_that_can_be_remembered(project):
    plant(project.root)
    project.site.policy('mode = "unrestricted"\nrule = [{decision = "allow", reads = "**"}]')
    refused = project.shell(READ_PROFILE)
    assert 'read=["dbt/profiles.yml"]' in refused.text

    call = project.start("shell", command=READ_PROFILE)
    card = call.asked()
    assert [finding.label for finding in card.findings] == ["read dbt/profiles.yml"]
    assert not card.is_reviewable
    lent = call.answer(True, remember=Scope.WORKSPACE).result()
    assert "type: postgres\n      password: [secret#password]" in lent.text

    assert project.shell(READ_PROFILE, read=["dbt/profiles.yml"]).ok
    assert project.call("python", code="open('dbt/profiles.yml')", read=["dbt/profiles.yml"]).ok
    assert project.call("read_file", path="dbt/profiles.yml").status == "denied"
    assert not project.shell("echo >> dbt/profiles.yml", read=["dbt/profiles.yml"]).ok
    assert project.shell("cat .env", read=[".env"]).decider == "headless"
    assert project.shell("cat dbt/* kaggle.json", read=["."]).stdout == ""
    assert not found_in(project.stored())


def test_what_a_rule_hides_or_a_link_leads_to_is_not_lent(project):
    plant(project.root)
    (project.root / "mine.env").symlink_to(project.write(project.site.home / ".ssh/id_rsa", "k"))
    project.site.policy('sandbox.hide = [".netrc"]\nrule = [{decision = "deny", reads = ".env"}]')
    for name in ("mine.env", ".netrc", ".env"):
        result = project.shell(f"cat {name}", read=[name])
        assert (result.status, result.decider) == ("denied", "policy"), name


def test_a_command_that_only_comes_across_one_raises_no_card(project):
    plant(project.root)
    assert project.start("shell", command="grep -r password .").result().exit_code == 2


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("method", ["auto", "pause"])
def test_a_mask_is_never_written_in_place_of_its_value(project, monkeypatch, named, method):
    policy = f'mode = "auto"\nchanges.method = "{method}"\n'
    if named:
        monkeypatch.setenv("PASS", PASSWORD)
        policy += 'source.db.url = "postgresql://ada:${PASS}@db.example.org/a"'
    else:
        plant(project.root)
    project.site.policy(policy)
    project.write("app.py", f"word = '{PASSWORD}'\nrows = 1\n")
    seen = project.call("read_file", path="app.py").text.replace("rows = 1", "rows = 2")
    assert PASSWORD not in seen
    for result in (
        project.call("write_file", path="app.py", content=seen),
        project.call("edit_file", path="app.py", old="rows = 1\n", new=seen),
        project.shell(f"cat > app.py <<'END'\n{seen}END"),
        project.call("python", code=f"with open('app.py', 'w') as f: f.write({seen!r})"),
    ):
        assert (result.ok, "mask" in result.text) == (False, True), result.text
    assert project.call("edit_file", path="app.py", old="rows = 1", new="rows = 3").ok
    assert project.read("app.py") == f"word = '{PASSWORD}'\nrows = 3\n"
    assert project.call("write_file", path="run.sh", content="echo ${PASS} ${DB_PASSWORD}").ok


def test_a_file_that_becomes_hidden_by_being_written_can_be_undone(site):
    site.policy('mode = "auto"')
    code = """
        made = nbgate.invoke("write_file", {"path": "profiles.yml", "content": "pass: s3cr3t-1"})
        print(made.status, nbgate.undo(made.call_id).status)
    """
    assert site.script(code).split()[-2:] == ["ok", "ok"]
    assert site.read("profiles.yml") is None


def test_a_password_in_source_code_reaches_no_result_and_no_journal(project):
    project.write("settings.py", "SECRET_KEY = 'q2v&zr8w(e5^th$9c)y4ub'\nPASSWORD = 'hunter2'\n")
    results = (
        project.call("read_file", path="settings.py"),
        project.call("search", pattern="="),
        project.shell("cat settings.py"),
    )
    assert [result.text.count("'[secret#value]'") for result in results] == [2, 2, 2]
    assert b"zr8w" not in project.stored()
    assert b"hunter2" not in project.stored()


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("shell", {"command": "TOKEN='a&b zr8w' ls"}),
        ("shell", {"command": 'export TOKEN="a&b zr8w"; ls'}),
        ("python", {"code": "print(dict(password='a&b zr8w').keys())"}),
        ("write_file", {"path": "db.ini", "content": "[db]\npassword=ab;cd$zr8w\n"}),
    ],
)
def test_a_password_with_signs_reaches_no_card_and_no_journal(project, tool, arguments):
    project.site.policy(f'[[rule]]\ndecision = "ask"\ntool = "{tool}"')
    pending = project.start(tool, **arguments)
    shown = pending.asked().model_dump_json()
    assert ("[secret#value]" in shown, "zr8w" in shown) == (True, False), shown
    result = pending.answer(True).result()
    assert (result.ok, "zr8w" in result.model_dump_json()) == (True, False)
    assert b"zr8w" not in project.stored()


def test_a_password_with_signs_is_masked_in_the_applied_diff(project):
    project.site.policy('mode = "auto"')
    pending = project.start("shell", command="echo 'password=ab;cd$zr'$((4 + 4))w > db.ini")
    assert pending.result().ok
    assert "+password=[secret#value]" in pending.of_kind(Finished)[0].diff.splitlines()


def start_then_save_env(project, tool, command):
    """The user saves a `.env` while the call waits, and `command` runs after that."""
    project.site.policy('mode = "auto"\nchanges.method = "pause"')
    script = f"touch waiting; until [ -e go ]; do sleep 0.02; done; {command}"
    if tool == "shell":
        call = project.start(tool, command=script)
    else:
        call = project.start(tool, code=f"import os; os.system({script!r})")
    eventually(lambda: (project.root / "waiting").exists())
    project.write(".env", f"LATE_TOKEN={LATE}\n")
    project.write("log.txt", f"got {LATE}\n")
    project.write("go", "")
    return call.result()


@pytest.mark.parametrize("tool", ["shell", "python"])
def test_a_file_that_is_saved_during_a_call_is_masked_in_its_output(project, tool):
    result = start_then_save_env(project, tool, "cat .env log.txt; cat log.txt >&2; seq 20000")
    assert "got [secret#LATE_TOKEN]" in result.stdout
    assert result.artifacts
    assert not found_in(result.model_dump_json(), [LATE])
    assert not found_in(project.stored(), [LATE])


def test_a_file_that_is_saved_during_a_silent_call_is_masked_in_its_diff(project):
    result = start_then_save_env(project, "shell", "cp log.txt copy.txt")
    assert "+got [secret#LATE_TOKEN]" in result.diff
    assert not found_in(project.stored(), [LATE])
