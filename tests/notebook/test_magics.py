import pytest

AUTO = 'mode = "auto"'


@pytest.mark.parametrize(
    ("code", "content"),
    [
        ('%tool invoke write_file path=a content="two words"', "two words"),
        ("%tool invoke write_file path=a content=007", "007"),
        ("%tool invoke write_file path=a content={1/0}$HOME", "{1/0}$HOME"),
        ('%tool invoke write_file {"path": "a", "content": "it\'s }"} --no-raise', "it's }"),
        ('%tool invoke --no-raise write_file {"path": "a", "content": "--json"}', "--json"),
        ("given = {'content': 'x'}\n%tool invoke write_file --args given path=a", "x"),
        ("def f(a):\n    %tool invoke write_file --args a\nf({'path': 'a', 'content': 'y'})", "y"),
        ("%%tool invoke write_file path=a\n{x} $y\n  z", "{x} $y\n  z\n"),
        ('%%tool invoke write_file --json\n{"path": "a", "content": "j"}', "j"),
    ],
)
def test_arguments_can_be_given_in_every_form_and_stay_text(site, kernel, code, content):
    site.policy(AUTO)
    cell = kernel.run(code)
    assert (cell.error, site.read("a")) == (None, content)


def test_a_call_returns_its_result_and_shows_it_once(site, kernel):
    site.write("a", "one\ntwo\n")
    cell = kernel.run("r = %tool invoke read_file path=a limit=1\nprint(r.arguments)")
    assert cell.printed == "{'path': 'a', 'limit': 1}\n"
    assert "<Result ok" in kernel.run("r").text
    assert len(kernel.run("%tool invoke read_file path=a").outputs) == 1


def test_a_call_that_is_not_ok_fails_the_cell_in_one_line(kernel):
    cell = kernel.run("%tool invoke read_file path=.env\nprint('went on')")
    (line,) = cell.error["traceback"]
    assert line.startswith("read_file: denied.")
    assert (cell.status, cell.printed) == ("error", "")
    cell = kernel.run('r = %tool invoke read_file {"path": --no-raise\nprint(r.status)')
    assert cell.printed == "error\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "takes one of invoke"),
        ("lsit", "Did you mean list?"),
        ("invoke", "Name a tool"),
        ("invoke shell ls -l", "Expected name=value"),
        ('invoke shell command="ls', "no closing quotation"),
        ("invoke shell --args nothing", "no variable named nothing"),
        ("invoke shell --force", "not a flag"),
        ("invoke read_file path=a path=b", "given twice"),
        ("show nothing", "The tools are: read_file"),
        ("log -n many", "The form is"),
        ("mode yolo", "readonly | ask"),
    ],
)
def test_a_line_that_makes_no_sense_says_what_would(kernel, line, message):
    cell = kernel.run(f"%tool {line}")
    assert cell.status == "error"
    assert message in cell.text


def test_the_listings_show_what_there_is(site, kernel):
    kernel.run("@nbgate.tool\ndef greet(name: str):\n    'Say <b>hello</b>.'")
    listed = kernel.run("%tool list")
    assert "Say <b>hello</b>" in listed.text
    assert "Say &lt;b&gt;hello" in listed.html
    assert "offset" in kernel.run("%tool show read_file").text
    assert kernel.run("%tool pending").text == "Nothing is waiting."
    kernel.run("%tool invoke list_files")
    assert [" ok " in line for line in kernel.run("%tool log -n 1").text.splitlines()] == [
        False,
        True,
    ]
    report = kernel.run("%tool doctor").text
    assert "child process" in report
    assert "failed" not in report


def test_explain_names_every_matching_rule_and_runs_nothing(site, kernel):
    site.policy("""\
        [[rule]]
        id = "touching"
        decision = "allow"
        command = "touch"
        [[rule]]
        id = "careful"
        decision = "ask"
        command = "touch a"
    """)
    text = kernel.run("%%tool explain shell\ntouch a; touch b").text
    for expected in (
        "run touch a",
        "run touch b",
        "nbgate.toml:1",
        "nbgate.toml:5",
        "Outcome: ask",
    ):
        assert expected in text
    assert site.read("b") is None


def test_the_mode_is_shown_switched_and_reset(kernel):
    write = "r = %tool invoke write_file path=a content=x --no-raise\nprint(r.status)"
    assert "The mode is ask" in kernel.run("%tool mode").text
    assert "The mode is auto" in kernel.run("%tool mode auto").text
    assert kernel.run(write, stdin=False).printed == "ok\n"
    assert "The mode is ask" in kernel.run("%tool mode --reset").text
    assert kernel.run(write, stdin=False).printed == "denied\n"


def test_trust_shows_what_it_loosens_and_takes_only_what_was_shown(site, kernel):
    assert "has no nbgate.toml" in kernel.run("%tool trust").error["evalue"]
    site.write("nbgate.toml", AUTO)
    assert "auto" in kernel.run("%tool trust").text
    site.write("nbgate.toml", 'mode = "unrestricted"')
    assert "changed after you saw it" in kernel.run("%tool trust --yes").error["evalue"]
    assert "The mode is ask" in kernel.run("%tool mode").text
    assert "mode is unrestricted" in kernel.run("%tool trust\n%tool trust --yes\n%tool mode").text
    assert "The mode is ask" in kernel.run("%tool trust --revoke\n%tool mode").text


def test_help_and_completion(kernel):
    assert "%tool invoke TOOL" in kernel.run("print(get_ipython().find_magic('tool').__doc__)").text
    assert "%tool invoke" in kernel.complete("%tool inv")
    assert "%tool invoke read_file" in kernel.complete("%tool invoke re")
    assert "r = %tool invoke shell command=" in kernel.complete("r = %tool invoke shell com")
    assert "%%tool invoke shell" in kernel.complete("%%tool invoke sh")
    assert "%tool mode readonly" in kernel.complete("%tool mode read")
