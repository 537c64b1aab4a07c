"""`jupyter nbgate connect`, on settings files in a home of the test's own."""

import json
import re
import sys
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbgate.cli import main
from nbgate.connect import checks
from nbgate.connect.jsonc import JsonDocument
from nbgate.gate.caller_python import this_interpreter

CLAUDE = ".claude/settings.local.json"
THEIRS = {
    "claude": {
        ".mcp.json": '{"mcpServers": {"wiki": {"command": "wiki"}}}',
        CLAUDE: '{\n\t"permissions": {\n\t\t"allow": ["Bash(ls)"],"deny": ["Write"]\n\t}\n}\n',
    },
    "codex": {
        ".codex/config.toml": '# Mine.\nsandbox_mode = "workspace-write"  # Why not.\n'
        "features = { shell_tool = true }\n\n[mcp_servers.wiki]\ncommand = 'wiki'\n",
        "../home/.codex/config.toml": 'model = "größe"\r\n',
    },
    "opencode": {
        "opencode.jsonc": '\ufeff{\r\n  // Mine, at https://example.org\r\n  "permission": "allow",'
        '\r\n  "mcp": {}, /* } */\r\n}\r\n'
    },
    "gemini": {".gemini/settings.json": '{\n  "tools": {\n    "core": ["glob"] // Few.\n  }\n}\n'},
}


@pytest.fixture(autouse=True)
def _in_site(site, monkeypatch):
    site.enter(monkeypatch)
    monkeypatch.chdir(site.workspace)
    for name in ("CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(name, raising=False)


def files(site):
    found = (file for top in (site.workspace, site.home, site.config) for file in top.rglob("*"))
    return {file: file.read_bytes() for file in found if file.is_file()}


def put(site, texts):
    for name, text in texts.items():
        (site.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (site.workspace / name).write_bytes(text.encode())


def connect(site, *argv):
    done = site.cli("connect", *argv)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def findings(site):
    return [(c.name, c.health, c.detail) for c in checks.checks(site.store, site.workspace)]


@pytest.mark.parametrize("has_settings", [False, True])
@pytest.mark.parametrize("agent", THEIRS)
def test_it_keeps_what_is_there_does_nothing_twice_and_is_removed_whole(site, agent, has_settings):
    put(site, THEIRS[agent] if has_settings else {})
    before = files(site)
    shown = connect(site, agent, "--print")
    assert ("nbgate.cli" in shown, "still goes round the gate" in shown) == (True, True)
    assert site.cli("connect", agent).returncode == 1  # Nobody said yes.
    assert (files(site), findings(site)) == (before, [])

    connect(site, agent, "--yes")
    after = files(site)
    for file, old in before.items():
        kept = re.findall(rb"(?:# |// |/\* )[^\r\n]*|wiki|\xef\xbb\xbf|\r\n", old)
        assert [part for part in kept if part not in after[file]] == []
    assert findings(site)[0][:2] == (f"agent {agent}", "ok")
    assert connect(site, agent).startswith("No file needs a change.")
    assert files(site) == after

    connect(site, agent, "--remove", "--yes")
    assert (files(site), findings(site)) == (before, [])


@pytest.mark.parametrize("text", ["", "\n", "\ufeff \r\n"])
@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_file_that_was_blank_is_blank_again_after_removing(site, agent, text):
    put(site, dict.fromkeys(THEIRS[agent], text))
    before = files(site)
    assert main(["connect", agent, "--yes"]) == 0
    assert findings(site)[0][1] == "ok"
    assert main(["connect", agent, "--remove", "--yes"]) == 0
    assert files(site) == before


def test_claude_codes_settings_have_its_documented_form(site):
    put(site, THEIRS["claude"])
    connect(site, "claude", "--yes", "--review", "end")
    own = ["mcp", "--workspace", str(site.workspace), "--agent", "claude", "--review", "end"]
    server = {"type": "stdio", "command": sys.executable, "args": ["-P", "-m", "nbgate.cli", *own]}
    servers = {"wiki": {"command": "wiki"}, "nbgate": server}
    assert json.loads(site.read(".mcp.json")) == {"mcpServers": servers}
    denied = "Write Bash PowerShell Monitor Edit MultiEdit NotebookEdit Read Glob Grep LSP"
    assert json.loads(site.read(CLAUDE)) == {
        "permissions": {
            "allow": ["Bash(ls)", "mcp__nbgate"],
            "deny": [*denied.split(), "WebFetch", "WebSearch"],
        },
        "enabledMcpjsonServers": ["nbgate"],
        "env": {"MCP_TOOL_TIMEOUT": "604800000"},
    }
    assert list(site.home.iterdir()) == []


def test_removing_leaves_what_the_user_has_changed_since(site):
    connect(site, "codex", "--yes")
    text = site.read(".codex/config.toml").replace('"never"', '"untrusted"')
    site.write(".codex/config.toml", text.replace("[features]\n", "[features]\nmine = true\n"))
    connect(site, "codex", "--remove", "--yes")
    left = {"approval_policy": "untrusted", "features": {"mine": True}}
    assert tomllib.loads(site.read(".codex/config.toml")) == left


def test_doctor_names_a_setting_that_was_lost_and_a_server_that_goes_round(site):
    put(site, THEIRS["claude"])
    connect(site, "claude", "--yes")
    assert findings(site)[1][1:] == ("warning", "These MCP servers go round the gate: wiki.")
    site.write(CLAUDE, site.read(CLAUDE).replace('"Bash",', ""))
    done = site.cli("doctor", "--json")
    failed = [check for check in json.loads(done.stdout) if check["health"] == "failed"]
    assert (done.returncode, [check["name"] for check in failed]) == (1, ["agent claude"])
    assert "permissions.deny (Bash)" in failed[0]["detail"]
    connect(site, "claude", "--yes")
    assert findings(site)[0][1] == "ok"


def test_an_agent_that_is_connected_to_a_python_that_is_gone_fails(site, monkeypatch):
    this_interpreter()  # It is cached, and must not be the one that is gone.
    with monkeypatch.context() as moved:
        moved.setattr(sys, "executable", str(site.folder / "gone/python"))
        assert main(["connect", "opencode", "--yes"]) == 0
    ((_, health, detail),) = findings(site)
    assert (health, "gone/python, which is gone" in detail) == ("failed", True)
    connect(site, "opencode", "--yes")
    connect(site, "opencode", "--remove", "--yes")
    assert files(site) == {}


@pytest.mark.parametrize("text", ['{"permissions": ', "[]", "\udcff"])
def test_a_broken_file_is_named_and_no_file_is_changed(site, text):
    site.write(CLAUDE, "").write_bytes(text.encode(errors="surrogateescape"))
    before = files(site)
    done = site.cli("connect", "claude", "--yes")
    assert (done.returncode, f"{CLAUDE} is not valid" in done.stderr) == (1, True), done.stderr
    assert files(site) == before


def test_a_file_that_changes_while_the_question_waits_is_not_overwritten(site, monkeypatch, capsys):
    monkeypatch.setattr("builtins.input", lambda _: site.write(CLAUDE, '{"a": 1}') and "yes")
    assert main(["connect", "claude"]) == 1
    assert "has changed since it was read" in capsys.readouterr().err
    assert (site.read(CLAUDE), site.read(".mcp.json")) == ('{"a": 1}', None)


def test_a_symlink_and_a_private_mode_are_kept(site):
    real = site.write("../dotfiles/opencode.json", "{}\n")
    real.chmod(0o600)
    (site.workspace / "opencode.json").symlink_to(real)
    connect(site, "opencode", "--yes")
    assert ("nbgate" in real.read_text(), real.stat().st_mode & 0o777) == (True, 0o600)
    assert (site.workspace / "opencode.json").is_symlink()


def test_it_refuses_the_home_folder(site):
    site.workspace = site.home
    done = site.cli("connect", "claude", "--yes")
    assert (done.returncode, list(site.home.iterdir())) == (1, [])


_values = st.recursive(
    st.none() | st.integers() | st.text('a/*",]}\\é', max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)
_gaps = st.sampled_from(["", " ", "\n  ", " // note, }\n", "/* note, ] */"])


@settings(max_examples=300)
@given(st.dictionaries(st.sampled_from("abc"), _values), _values, st.data())
def test_edits_to_json_give_the_right_data_and_keep_comments_between_members(held, value, data):
    members = [f"{data.draw(_gaps)}{json.dumps(k)}: {json.dumps(v)}" for k, v in held.items()]
    body = ",".join(member + data.draw(_gaps) for member in members)
    text = "{" + body + data.draw(st.sampled_from([",", ""])) * bool(held) + data.draw(_gaps) + "}"
    document, key = JsonDocument(text), data.draw(st.sampled_from("abc"))
    document.set((key,), value)
    assert document.data == {**held, key: value}
    document.delete((key,))
    assert document.data == {k: v for k, v in held.items() if k != key}
    assert document.text.count("note") == text.count("note")
