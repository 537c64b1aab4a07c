import io
import shutil

import pytest

from nbgate.gate.admin import explain
from nbgate.tools.skills.manifest import Malformed, read_manifest

TEXT = "---\nname: {name}\ndescription: Tidies größe columns.\n{more}---\n\nRun scripts/go.py.\n"


@pytest.fixture
def driver(shared_driver):
    yield shared_driver
    shared_driver.site.policy("")
    for folder in (shared_driver.site.home, shared_driver.site.workspace):
        for path in folder.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def skill(folder, more="", **files):
    (folder / "scripts").mkdir(parents=True)
    (folder / "SKILL.md").write_text(TEXT.format(name=folder.name, more=more))
    for name, text in files.items():
        (folder / "scripts" / f"{name}.py").write_text(text)
    return folder


def listed(driver):
    infos = explain.tools(driver.gate.services, driver.caller())
    return {info.name: info for info in infos if info.source == "skill"}


def troubles(driver):
    return explain.troubles(driver.gate.services, driver.caller())


def manifest(data):
    return read_manifest(io.BytesIO(data), "tidy")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_file_is_read_however_it_was_saved(encoding, end):
    found = manifest(TEXT.format(name="tidy", more="").replace("\n", end).encode(encoding))
    assert (found.name, found.description, found.flaws) == ("tidy", "Tidies größe columns.", ())


@pytest.mark.parametrize(
    ("front", "description", "flaw"),
    [
        ("name: tidy\ndescription: Use when: it is messy", "Use when: it is messy", ""),
        ("name: tidy\ndescription: >\n  Two\n  lines --- here", "Two lines --- here", ""),
        ("name: tidy\ndescription: no\nmetadata:\n  version: 1.0", "no", ""),
        ("description: x", "x", "no `name`"),
        ("name: other\ndescription: x", "x", "not its folder's"),
        ("name: Tidy--\ndescription: x", "x", "lower-case"),
        ("name: tidy\ndescription: " + "x" * 2000, "x" * 1024, "cut at 1,024"),
        ("name:\xa0tidy\ndescription:\xa0From\xa0a\xa0page", "From a page", ""),
    ],
    ids=range(8),
)
def test_front_matter_is_read_leniently(front, description, flaw):
    found = manifest(f"---\n{front}\n---".encode())
    assert (found.description, bool(found.flaws)) == (description, bool(flaw))
    assert flaw in " ".join(found.flaws)


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b"", "must start with"),
        (b"# Tidy", "must start with"),
        (b"---\nname: tidy\n", "no line of ---"),
        (b"---\nname: tidy\n---", "no `description`"),
        (b"---\n- a\n---", "lines of `key: value`"),
        (b"---\ndescription: [a]\n---", "must be text"),
        (b"---\nname: tidy\ndescription: x\n\tbad: 1\n---", "not valid YAML at line 4"),
        (b"---\na: " + b"[" * 600 + b"\n---", "not valid YAML"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\r", "not a text file"),
    ],
    ids=range(9),
)
def test_a_malformed_file_says_why(data, why):
    with pytest.raises(Malformed, match=why):
        manifest(data)


def test_the_tool_is_there_only_while_there_are_skills(driver):
    site = driver.site
    assert listed(driver) == {}
    assert "There are no skills here." in driver.call("load_skill", {"name": "a"}).text
    places = (".agents/skills/a", ".claude/skills/b", "skills/c", "ours/d", "e")
    for folder in (*(site.workspace / p for p in places), site.home / ".agents/skills/f"):
        skill(folder)
    skill(site.home / ".claude/skills/g")
    skill(site.home / ".claude/skills/manual", "disable-model-invocation: true\n")
    site.policy("skills.folders = ['ours', 'e']")
    found = listed(driver)
    assert list(found) == ["load_skill", *"abcdefg"]
    assert [name for name, info in found.items() if info.executable] == ["load_skill"]
    assert "\n- g: Tidies größe columns." in found["load_skill"].description
    assert found["load_skill"].input_schema["properties"]["name"]["enum"] == list("abcdefg")
    assert "It is a skill" in driver.call("a").text
    site.policy("skills.enabled = false")
    assert listed(driver) == {}


def test_a_model_loads_the_instructions_then_a_file_with_no_card(driver):
    folder = skill(driver.site.home / ".agents/skills/tidy", go="print(1)\n" * 5000)
    (folder / ".env").write_text("KEY=1")
    (folder.parent / "notes.txt").write_text("private")

    def load(**arguments):
        return driver.call("load_skill", {"name": "tidy", **arguments})

    text = load().text
    assert "Run scripts/go.py." in text
    assert f"folder is {folder}, and" in text
    assert "Its other files are: scripts/go.py." in text
    assert "Continue with offset=3112" in load(path="scripts/go.py").text
    assert load(path="scripts/go.py", offset=5000).text == "print(1)\n"
    assert load(path=".env").status == "denied"
    for path in ("../notes.txt", str(folder.parent / "notes.txt")):
        assert load(path=path).error_code == "invalid_arguments"
    (folder / "link").symlink_to(folder.parent / "notes.txt")
    assert load(path="link").decider == "headless"
    assert "choose from tidy" in load(name="nope").text


def test_a_script_outside_the_workspace_runs_sandboxed_and_under_policy(driver):
    site = driver.site
    real = skill(site.home / "dotfiles/tidy", "allowed-tools: shell Bash(python:*)\n")
    (real / "scripts/hello.py").write_text("print('hello')")
    (real / ".env").write_text("KEY=secret")
    (site.home / "dotfiles/other.txt").write_text("secret")
    (site.home / ".claude/skills").mkdir(parents=True)
    (site.home / ".claude/skills/tidy").symlink_to(real)
    site.policy("[[rule]]\ndecision = 'ask'\ncommand = 'python'")
    assert driver.call("load_skill", {"name": "tidy"}).ok
    command = {"command": "python ~/.claude/skills/tidy/scripts/hello.py"}
    assert driver.call("shell", command).decider == "headless"
    assert driver.start("shell", command).approve().result().stdout == "hello\n"
    site.policy("mode = 'unrestricted'")
    command = f"cd {real}; cat .env ../other.txt; sed -i s/hello/bye/ scripts/hello.py"
    assert "secret" not in driver.call("shell", {"command": command}).stdout
    assert (real / "scripts/hello.py").read_text() == "print('hello')"


def test_a_malformed_or_doubled_skill_hides_no_other(driver):
    site = driver.site
    skill(site.workspace / "skills/tidy")
    skill(site.home / ".agents/skills/tidy")
    file = site.write("skills/broken/SKILL.md", "No front matter.")
    assert list(listed(driver)) == ["load_skill", "tidy"]
    assert troubles(driver) == [
        "The skill skills/broken/SKILL.md is left out: it must start with `name` and "
        "`description` between two lines of ---.",
        "The skill ~/.agents/skills/tidy/SKILL.md is left out: skills/tidy has the same name.",
    ]
    assert "must start with" in driver.call("load_skill", {"name": "broken"}).text
    file.write_text(TEXT.format(name="broken", more=""))
    assert driver.call("load_skill", {"name": "broken"}).ok


def test_a_workspace_cannot_make_the_outside_readable(driver):
    site = driver.site
    private = skill(site.home / "private/tidy", go="secret")
    site.write("nbgate.toml", f"skills.folders = '{private}'")
    (site.workspace / "skills/file").mkdir(parents=True)
    (site.workspace / "skills/file/SKILL.md").symlink_to(private / "SKILL.md")
    (site.workspace / "skills/tidy").symlink_to(private)
    assert listed(driver) == {}
    assert ["leads out of the" in text for text in troubles(driver)] == [True, True]
    assert driver.call("read_file", {"path": "skills/tidy/scripts/go.py"}).decider == "headless"


@pytest.mark.parametrize("decision", ["deny", "ask"])
def test_a_skill_that_policy_keeps_from_a_model_is_not_described(driver, decision):
    for name in ("open", "closed"):
        skill(driver.site.workspace / "skills" / name)
    rules = f"[[rule]]\ndecision = '{decision}'\nreads = 'skills/closed'\n"
    driver.site.policy(rules + "[[rule]]\ndecision = 'ask'\ntool = 'load_skill'")
    assert list(listed(driver)) == ["load_skill", "open"]
    assert driver.call("load_skill", {"name": "open"}).decider == "headless"
