import json
import re
import tomllib
from importlib import resources
from pathlib import Path

import jsonschema
import pytest

from nbgate.core.errors import GateError
from nbgate.policy.language.lines import KeyLines
from nbgate.policy.language.schema import json_schema
from tests.policy.world import rule

PRESETS = resources.files("nbgate_policies")
FULL = Path(__file__).with_name("full.toml").read_text()
MANUAL = (Path(__file__).parents[3] / "docs/reference/policy.md").read_text()
EXAMPLES = re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)


@pytest.mark.parametrize("text", [FULL, *EXAMPLES], ids=lambda text: text.split("\n")[0])
def test_the_examples_load_and_fit_the_schema(world, text):
    world.operator(text)
    assert world.policy.problems == ()
    jsonschema.validate(tomllib.loads(text), json_schema())


@pytest.mark.parametrize("name", ["default", "strict", "analyst"])
def test_each_preset_loads_and_fits_the_schema(world, name):
    world.user(f'preset = "{name}"')
    assert (world.policy.files[0], world.policy.notices) == (f"preset {name}", ())
    jsonschema.validate(tomllib.loads((PRESETS / f"{name}.toml").read_text()), json_schema())


def test_the_published_schema_is_that_of_the_models():
    assert json.loads((PRESETS / "nbgate.schema.json").read_text()) == json_schema()


@pytest.mark.parametrize("text", ["mood = 1", 'mode = "never"', '[[rule]]\ntool = "x"'])
def test_the_schema_rejects_mistakes(text):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(tomllib.loads(text), json_schema())


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_a_file_is_read_however_it_was_saved(world, encoding, end):
    world.user(("# é\n" + rule("Deny", reads="données")).replace("\n", end).encode(encoding))
    verdict = world.read("données/a")
    assert (verdict.decision, verdict.rule.line) == ("deny", 2)


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ('\nmood = "ask"', 2, "unknown key `mood`; did you mean `mode`?"),
        ("[approval]\n\ntimeout = 5", 3, "did you mean `timeout_seconds`?"),
        ('[sandbox]\nmode = "ask"', 2, "move `mode` above the first [table]"),
        ('[tool."a.b"]\nrsik = "L1"', 2, "did you mean `risk`?"),
        ('[[rules]]\ntool = "x"', 1, "did you mean `rule`?"),
        ('[rule]\ntool = "x"', 1, "[[rule]], in double brackets"),
        (rule("deny", tool="x") + '[[rule]]\ndesicion = "deny"', 5, "did you mean `decision`?"),
        (rule("deny", tool="x") + '[[rule]]\ntool = "x"', 4, "`rule.decision` is required"),
        (rule("denny", tool="x"), 2, "one of allow, ask, deny; did you mean `deny`?"),
        (rule("allow"), 1, "this rule has no condition"),
        (rule("allow", writes=[]), 1, "empty `writes`"),
        (rule("deny", command="rm", writes="a"), 1, "write a rule for each"),
        (rule("deny", command="git pu*"), 3, "without globs"),
        (rule("deny", writes="data\\raw"), 3, "folders are separated by /"),
        (rule("deny", writes="!a"), 3, "cannot be negated"),
        (rule("deny", writes="{1..5000}"), 3, "more than 1,000"),
        (rule("deny", reads="{/etc,/var}/**"), 3, "give a list"),
        (rule("deny", reads="{~/.a,b}"), 3, "give a list"),
        (rule("deny", reads="a/{..,b}/c"), 3, "give a list"),
        (rule("deny", reads="{./a,b}"), 3, "give a list"),
        (rule("deny", reads="a/{,}"), 3, "give a list"),
        ('"a\\u001b[2J\\nb" = 1', 1, "unknown key `a⟨U+001B⟩[2J⏎b`"),
        (rule("deny", host="https://example.org"), 3, "no scheme"),
        (rule("deny", reads=5), 3, "must be text in quotes"),
        (rule("deny", reads="${NBGATE_UNSET}/a"), 3, "${NBGATE_UNSET} is not set"),
        ('sandbox.read = ["${NBGATE_UNSET}"]', 1, "${NBGATE_UNSET} is not set"),
        ('sandbox.read = ["/data/*.csv"]', 1, "not globs"),
        (rule("ask", command="rm", match=["ls"]), 4, "does not match its `match` example 'ls'"),
        (rule("deny", writes="a/**", not_match="a/b"), 4, "matches its `not_match` example"),
        (rule("deny", command="git push", match="git -C x push"), 4, "would ask about"),
        ('[operator]\nlock = ["sandbox.backnd"]', 2, "did you mean `backend`?"),
        ('[operator]\nlock = ["tool.x.rsk"]', 2, "did you mean `risk`?"),
        ("approval.timeout_seconds = 0", 1, "must be greater than 0"),
        ("approval.timeout_seconds = nan", 1, "`approval.timeout_seconds` must"),
        ("[mcp.x]", 1, "needs either `command` or `url`"),
        ("[mcp.x]\nurl = 'https://example.org'\nsandbox = true", 1, "`sandbox` would have no"),
        ("[mcp.x]\ncommand = ['a']\nheaders.A = 'b'", 1, "`headers` would have no effect"),
        ("[mcp.x]\ncommand = 'python server.py'", 2, "must be a list"),
        ("\n[mcp.a__b]\ncommand = ['a']", 2, "a server's name is at most 32"),
        ("[mcp.'a.b']\ncommand = ['a']", 1, "a server's name is at most 32"),
        ("\n\nmode = ask", 3, "put text in quotes"),
        ("mode = “ask”", 1, "use straight quotes"),
        ('```toml\nmode = "ask"\n```', 1, "which is Markdown"),
        ("sandbox.gpu = True", 1, "lower case"),
        ('\nmode = "ask', 2, "not valid TOML"),
        ("\n# é".encode("cp1252"), 2, "save the file as UTF-8"),
        pytest.param("a = " + "[" * 5000, 1, "nested too deeply", id="deep"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_the_way_out(world, text, line, message):
    file = world.user(text)
    (problem,) = world.policy.problems
    assert problem.startswith(f"{file}:{line}: ")
    assert message in problem


@pytest.mark.parametrize(
    ("glob", "path", "decision"),
    [
        ("{a/,b/}", "a/x", "deny"),
        ("{a/**,b}", "a", "deny"),
        ("{,a/}*.csv", "a/x.csv", "deny"),
        ("a/{~x,y}", "a/~x", "deny"),
        ("*.csv", "x.csv\n", "allow"),
    ],
)
def test_a_glob_matches_what_it_spells(world, glob, path, decision):
    world.user(rule("deny", reads=glob))
    assert (world.policy.problems, world.read(path).decision) == ((), decision)


def test_lines_are_found_past_strings_comments_and_inline_tables():
    text = (
        'a = """\n[[rule]]\n\\""" # \n"""  # [x]\n'
        "rule = [\n  { id = 'a]' },\n  { args = { x = '#' } },\n]\n"
        '[ "t.u" . v ]\nw = 1'
    )
    lines = KeyLines(text)
    assert len(tomllib.loads(text)["rule"]) == 2
    assert [lines.of(k) for k in [("rule", 0), ("rule", 1, "args"), ("t.u", "v", "w")]] == [
        6,
        7,
        10,
    ]


def test_a_variables_value_is_used_but_never_shown(world, monkeypatch):
    monkeypatch.setenv("NBGATE_FOLDER", "s3cret[1]")
    world.user(rule("deny", reads=["${NBGATE_FOLDER}/**", "*/${NBGATE_FOLDER}"]))
    assert world.read("a/s3cret[1]").decision == "deny"
    assert world.read("s3cret[1]/a").rule.id.startswith("deny reads=${NBGATE_FOLDER}/**")
    assert world.policy.secrets == {"NBGATE_FOLDER": "s3cret[1]"}
    world.user(rule("deny", reads="${NBGATE_FOLDER}", not_match="${NBGATE_FOLDER}"))
    assert "s3cret" not in world.policy.problems[0]


def test_a_connections_variable_need_only_be_set_when_it_is_used(world, monkeypatch):
    world.user('source.warehouse.url = "${NBGATE_URL}"')
    with pytest.raises(GateError, match=r"\$\{NBGATE_URL\} is not set"):
        world.policy.source["warehouse"].resolved()
    monkeypatch.setenv("NBGATE_URL", "sqlite://")
    assert world.policy.source["warehouse"].resolved().url == "sqlite://"
    assert world.policy.secrets == {"NBGATE_URL": "sqlite://"}
