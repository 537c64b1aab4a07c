"""`%%agent`, in a kernel of its own that loads no framework."""

import base64
import random
import re
import time
from contextlib import closing

import pytest

from tests.agents.conftest import Lab
from tests.support.model import Fault, Model, calls, say
from tests.support.server import Server
from tests.support.site import Site
from tests.support.workspace_harness import WAYS

KEY = "sk-a-key-of-some-length"
START = """
    %load_ext nbgate
    import json, os, pandas as pd
    df = pd.DataFrame({"id": [1, 1, 2], "price": [5.0, 5.0, None]})
"""
CLEANING = """import numpy as np
def doubled(frame): return frame.assign(price=frame.price * np.int64(2))
clean = df.drop_duplicates()
clean.to_csv({name!r}, index=False)"""


def python(code, **fields):
    return calls(("python", {"code": code}), **fields)


class MagicLab(Lab):
    def __init__(self, site, server, model):
        self.site, self.server, self.model = site, server, model
        self.kernel = self.cell = None
        self.restart()

    def restart(self):
        if self.kernel:
            self.kernel.close()
            self.server.request("DELETE", f"api/kernels/{self.kernel.id}")
        self.kernel = self.server.kernel()
        self.run(START)

    def policy(self, text=""):
        model = f'[model]\nurl = "{self.model.url}"\nmodel = "scripted"\nkey = "${{MODEL_KEY}}"'
        self.site.policy(f"{text}\n{model}")

    def agent(self, line, request="Go.", cell=None):
        """With nobody there to answer."""
        ran = self.kernel.run(f"%%agent {line}\n{request}", stdin=False, cellId=cell)
        return ran, ran.error and "\n".join(ran.error["traceback"])

    def fine(self, *given, **options):
        ran, error = self.agent(*given, **options)
        assert not error, f"{error}\n{ran.text}"
        return ran

    @property
    def said(self):
        """The messages after the system's, without what the model is told of the notebook."""
        texts = (m["content"] for m in self.model.requests[-1].body["messages"][1:])
        return [text.rpartition("</notebook>\n\n")[2] for text in texts]


@pytest.fixture(scope="module")
def shared_harness(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("magic"))) as site, closing(Model()) as model:
        site.variables |= {"MODEL_KEY": KEY, "NO_PROXY": "127.0.0.1"}
        site.variables |= dict.fromkeys(("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_MODEL"), "")
        with closing(Server(site)) as server:
            harness = MagicLab(site, server, model)
            yield harness
            harness.kernel.close()


@pytest.fixture
def harness(shared_harness):
    shared_harness.policy()
    shared_harness.model.script()
    yield shared_harness
    # A test that failed may have left its cell waiting.
    if (cell := shared_harness.cell) and not hasattr(cell, "status"):
        shared_harness.interrupt()
        cell.finish()


@pytest.mark.slow
def test_it_works_on_a_frame_shows_its_code_and_goes_on_in_the_next_cell(harness):
    hostile = "<img src=x onerror=alert(1)> ![a](https://example.org/a.png) $x$"
    harness.model.script(
        python(CLEANING.format(name="a.csv"), text="First <b>this</b>."), say(hostile)
    )
    cell, asked = harness.start("%%agent --new --in df --out clean\nTidy {df}.")
    assert (asked["tool"], asked["agent"]) == ("review", "notebook")
    harness.answer(cell, asked)
    assert harness.value("[list(clean.id), len(df)]") == [[1, 2], 3]
    assert harness.site.read("a.csv") == "id,price\n1,5.0\n2,\n"
    assert harness.said[0].startswith("Tidy {df}.")
    assert "DataFrame, 3 by 2. Columns: 'id' int64, 'price' float64" in harness.said[0]
    assert (
        cell.text.index("First <b>") < cell.text.index("clean = df.drop") < cell.text.index(hostile)
    )
    assert "scripted · 20 tokens in, 10 out" in cell.text
    assert "clean = df.drop_duplicates()" in cell.html
    assert not any(tag in str(cell.history) for tag in ("text/markdown", KEY))
    assert not any(tag in cell.html for tag in ("<img", "<b>"))
    assert harness.model.requests[0].headers["Authorization"] == f"Bearer {KEY}"

    for request in ("How many?", "How many rows?"):
        harness.model.script(python("len(clean)"), say("Two."))
        harness.fine("", request, cell="second")
        assert harness.said[3:] == [hostile, request, "", "2"]


def test_restart_and_run_all_costs_no_tokens_asks_nothing_and_gives_the_same_frames(harness):
    def run_all():
        first = harness.fine("--run tidy --in df --out clean", "Tidy it.")
        harness.fine("--run tidy --out twice", "Double it.")
        assert harness.value("[list(clean.id), twice.price[0]]") == [[1, 2], 10]
        return first

    log = ("shell", {"command": "echo done >> log.txt"})
    harness.site.write("orders.csv", "id")
    harness.policy('mode = "auto"')
    harness.model.script(
        calls(("list_files", {}), ("python", {"code": "df.colum"})),
        calls(("python", {"code": CLEANING.format(name="b.csv")}), log),
        python("np.sum(doubled(clean).price)"),
        calls(("finish", {"summary": "It is tidy."}), ("shell", {"command": "touch late"})),
        calls(("python", {"code": "twice = doubled(clean)\ntwice.to_csv('b.csv')"}), log),
        say("Doubled."),
    )
    assert "It is tidy." in run_all().text
    written = (harness.site.workspace / "b.csv").stat().st_mtime_ns
    harness.policy()
    harness.model.script()
    harness.restart()
    assert "0 tokens · 4 turns replayed from 20" in run_all().text
    assert "↺" in run_all().text
    assert "2 turns replayed" in harness.fine("--run tidy --out twice", "Double it.").text
    assert harness.model.requests == []
    assert (harness.site.read("log.txt"), harness.site.read("late")) == ("done\ndone\n", None)
    assert (harness.site.workspace / "b.csv").stat().st_mtime_ns == written

    harness.model.script(python("len(twice) + len(df)"), say("Five."))
    harness.fine("--run tidy", "Count.")
    assert harness.said[-1] == "5"
    assert "Replayed from the journal" not in str(harness.said)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("later", "touched"), [("same.txt", "same.txt"), ("later.txt", "other.txt")]
)
def test_a_new_effect_of_an_earlier_cell_makes_a_later_cell_on_that_file_ask(
    harness, later, touched
):
    def write(name):
        return calls(("write_file", {"path": name, "content": "x"}))

    asks = later == touched
    harness.policy('mode = "auto"')
    harness.model.script(say("Nothing to do."), write(later), say("Written."))
    harness.fine(f"--run cells-{asks}", "Look.")
    harness.fine(f"--run cells-{asks}", "Write.")
    harness.restart()
    early = calls(("shell", {"command": f"echo x > {touched}; echo y >> {touched}"}))
    harness.model.script(early, say("Touched."), write(later), say("Done."))
    harness.fine(f"--run cells-{asks}", "Touch.")
    harness.fine(f"--run cells-{asks}", "Write.")
    assert ("made a new change since: Run echo x" in harness.said[-1]) == asks
    assert harness.said[-1].startswith(f"Created {later}") != asks


def test_other_data_is_never_answered_from_the_journal(harness):
    request = "%%agent --run other --in table\nSave it."
    harness.policy('mode = "auto"')
    harness.site.write("note.txt", "one")
    harness.model.script(
        calls(("read_file", {"path": "note.txt"})), python("table.to_csv('c.csv')"), say("One.")
    )
    harness.run("table = df.copy()")
    harness.run(request)
    harness.run("table.loc[0, 'id'] = 9")
    harness.model.script(say("Saved again."))
    cell, asked = harness.start(request)
    assert "It is now given other values." in asked["reason"]
    harness.answer(cell, asked)
    assert "0,9," in harness.site.read("c.csv")

    harness.site.write("note.txt", "two")
    harness.model.script(say("It says two."))
    assert "It says two." in harness.run(request).text
    assert "two" in harness.told


def test_cells_inside_an_open_run_share_it_and_finish_does_not_end_it(harness):
    harness.policy('mode = "auto"')
    done = calls(("finish", {"summary": "Done."}))
    step = ("python", {"code": "n = 4\nprint(1, file=open('n.txt', 'a'))"})
    harness.model.script(calls(step), done, calls(step), done)
    for replay in ("effects", "effects", "all"):
        harness.run(f"n = None\n%tool run outer --replay {replay}")
        harness.fine("", "Once.")
        harness.fine("--run outer --out n", "Twice.")
        assert "give budgets" in harness.agent("--max-calls 1")[0].printed
        harness.run("%tool run --end")
        assert (harness.value("n"), harness.site.read("n.txt")) == (4, "1\n1\n")
    assert len(harness.model.requests) == 4


def test_a_budget_a_loop_and_a_stop_each_end_the_cell(harness):
    harness.model.script(*(python(f"{n}") for n in range(9)))
    ran, error = harness.agent("--new --max-calls 1")
    assert error == "The run's budget of 1 call is spent."
    assert (len(harness.model.requests), ran.text.count("denied by policy")) == (3, 2)

    harness.model.script(*(python("1") for _ in range(9)))
    assert "kept repeating a call" in harness.agent("--new")[1]
    assert len(harness.model.requests) == 7

    harness.model.script(calls(("write_file", {"path": "d", "content": ""})))
    cell, asked = harness.start("%%agent --new --review each\nWrite.")
    harness.server.answer(asked, "reject", stop=True)
    assert cell.finish().error["ename"] == "AgentFailed"
    assert len(harness.model.requests) == 1


def test_an_interrupt_leaves_a_conversation_that_can_go_on(harness):
    harness.model.script(say("A long and slow answer.", hang_after=3))
    cell = harness.send("%%agent --new\nTalk.")
    cell.until(lambda: "A long a" in cell.text)
    harness.interrupt()
    assert cell.finish().error["ename"] == "KeyboardInterrupt"
    assert len(cell.error["traceback"]) == 1
    assert harness.model.requests[0].hung_up.wait(30)

    harness.model.script(
        calls(("write_file", {"path": "e", "content": ""}), ("python", {"code": "1"}))
    )
    cell, _ = harness.start("%%agent --review each\nWrite.")
    harness.interrupt()
    cell.finish()
    harness.model.script(say("Fine."))
    harness.fine("", "And now?")
    assert [text[:9] for text in harness.model.requests[0].results.values()] == ["Cancelled"] * 2


def test_retries_run_no_tool_twice_and_broken_calls_are_answered(harness):
    harness.policy('mode = "auto"')
    step = ("shell", {"command": "echo x >> once.txt"})
    harness.model.script(
        Fault(429, retry_after=0),
        calls(step, text="Dropped words", drop_after=7),
        calls(step, ("python", '{"code": ')),
        calls(step, ("python", {"code": "cut"}), cut=True),
        say(f"The key is {KEY}."),
    )
    ran = harness.fine("--run retried")
    assert harness.site.read("once.txt") == "x\n"
    assert "Dropped" not in ran.text
    assert "JSON" in harness.said[-4]
    assert "none of its calls ran" in harness.said[-2]
    assert "token limit" in harness.said[-1]
    assert KEY not in str(ran.history)
    stored = b"".join(file.read_bytes() for file in harness.site.store.glob("journal.db*"))
    assert (KEY.encode() in stored, b"The key is [key]" in stored) == (False, True)


def test_a_turn_that_a_filter_cut_off_runs_nothing_and_is_not_replayed(harness):
    harness.policy('mode = "auto"')
    step = ("shell", {"command": "echo x >> filtered.txt"})
    harness.model.script(calls(step, cut="content_filter"), say("Half an", cut="content_filter"))
    for _ in range(2):
        assert "cut off (content_filter)" in harness.agent("--new --run filtered")[1]
    assert (harness.site.read("filtered.txt"), len(harness.model.requests)) == (None, 2)


def test_the_requests_of_failed_cells_are_not_taken_up_again(harness):
    harness.model.script(Fault(400), Fault(400), python("1"), Fault(400), say("Four."))
    for line, request in (("--new", "Delete the old files."), ("", "Again."), ("", "Compute.")):
        assert "answered 400" in harness.agent(line, request)[1]
    harness.fine("", "Count.")
    first, *_, broken_off, last = harness.said
    assert (first[-8:], last[-6:]) == ("Compute.", "Count.")
    assert "will not go on with it" in broken_off
    assert "Delete the old files" not in str(harness.said)


def test_a_result_that_an_earlier_cell_left_needs_no_further_call(harness):
    harness.model.script(python("kept = [1, 2]"), say("Made."), say("It is there."))
    harness.fine("--new")
    harness.fine("--out kept", "Hand it over.")
    assert (harness.value("kept"), len(harness.model.requests)) == ([1, 2], 3)


def test_an_answer_is_markdown_with_its_reasoning_folded_and_a_slow_one_shows_the_time(harness):
    def slowly(_):
        time.sleep(4.5)
        return say("| n |\n|---|\n| **2** |", reasoning="Count <b>them</b>.")

    harness.model.script(slowly)
    ran = harness.fine("--new")
    assert "<td><strong>2</strong></td>" in ran.html
    assert re.search("<details[^>]*><summary>Reasoning</summary><pre[^>]*>Count &lt;b", ran.html)
    assert re.search(r"\d+ s · waiting for the model", str(ran.history))


def test_a_native_provider_is_replayed_with_its_signatures(harness):
    signature = base64.b64encode(random.Random(0).randbytes(600)).decode()
    place = f'url = "{harness.model.root}"\nmodel = "claude-sonnet-5-5"'
    harness.site.policy(f'[model]\nprovider = "anthropic"\n{place}')
    harness.model.script(python("6 * 7", reasoning="Multiply.", signature=signature), say("42."))
    harness.fine("--run signed", "Multiply.", cell="first")
    harness.model.script(say("Yes."))
    assert "2 turns replayed" in harness.fine("--run signed", "Multiply.", cell="first").text
    harness.fine("--run signed", "Sure?")
    thought = harness.model.requests[0].body["messages"][1]["content"][0]
    assert (thought["thinking"], thought["signature"]) == ("Multiply.", signature)


def test_a_missing_result_is_asked_for_and_then_fails_the_cell(harness):
    harness.model.script(say("Done."), python("it, fine = object(), 7"), *[say("Done.")] * 2)
    assert "left no result: `it` cannot be moved" in harness.agent("--new --out it,fine")[1]
    assert harness.value("fine") == 7
    assert "`it` is not set" in harness.said[2]
    assert harness.value("'it' in globals()") is False


def test_what_other_work_left_in_the_sandbox_is_no_result(harness):
    harness.model.script(python("old = 1"), say("Done."), python("2"), *[say("Done.")] * 3)
    harness.fine("--new")
    assert "`old` is not set" in harness.agent("--new --out old")[1]


@pytest.fixture(params=WAYS)
def each_way(request, harness):
    backend, method = WAYS[request.param]
    harness.policy(f'mode = "auto"\nsandbox.backend = "{backend}"\nchanges.method = "{method}"')
    return request.param


def test_a_cell_that_runs_again_takes_its_variables_back(harness, each_way):
    harness.model.script(python("df['g'] = 3750.0; same = df"), say("Set."))
    harness.fine("--new --in df", "Weigh.", cell="first")
    divide = "df['g'] /= 1000; assert 'kg' not in dir(); kg = same.g[0]"
    for _ in range(2):
        harness.model.script(python(divide), say("Divided."))
        harness.fine("--out kg", "In kg.", cell="second")
        assert harness.value("kg") == 3.75


def test_each_conversation_has_its_own_variables(harness, each_way):
    def ask(name, code):
        harness.model.script(python(code), say("Done."))
        harness.fine(f"--run {name}-{each_way}", code)
        return harness.said[-1]

    harness.run("%tool invoke python code='res = 0'")
    assert [ask("a", "res = 1"), ask("b", "'res' in dir()")][1] == "False"
    assert [ask("b", "res = 2"), ask("a", "res"), ask("b", "res")][1:] == ["1", "2"]
    harness.run("%tool invoke python code=pass --out res")
    assert harness.value("res") == 0


def test_a_cell_that_runs_again_removes_only_what_it_changed_and_cannot_take_back(harness):
    harness.model.script(python("a, b = (n for n in 'xy'), (n for n in 'xy')"), say("Set."))
    harness.fine("--new", "Make.", cell="first")
    for code in ("next(a)", "print(next(b)); next(a)"):
        harness.model.script(python(code), say("Read."))
        harness.fine("", "Read.", cell="second")
    assert "`a` was removed, because it could not be taken back" in harness.said[-1]
    assert "x" in harness.said[-1].splitlines()


def test_a_replayed_call_does_not_give_back_an_older_result_that_it_never_touched(harness):
    def run_all(code):
        harness.model.script(python(code), say("Set."))
        harness.fine("--run older", code, cell="first")
        harness.model.script(note, say("Noted."), python("None"), say("There."))
        harness.fine("--run older --out total", "Note it.", cell="second")
        return harness.value("total")

    note = python("open('noted.txt', 'w').close()")
    harness.policy('mode = "auto"')
    assert [run_all("total = 1"), run_all("total = 2")] == [1, 2]
    assert "`total` is not set" in str(harness.said)


def test_a_rejected_change_is_replayed_with_its_variables(harness):
    request = "%%agent --run refused --review each --in df --out few\nSave a few."
    harness.model.script(python("few = df.head(1)\nfew.to_csv('f.csv')"), say("It was refused."))
    harness.answer(*harness.start(request), "reject")
    harness.run("del few")
    assert "0 tokens" in harness.run(request).text
    assert (harness.value("len(few)"), harness.site.read("f.csv")) == (1, None)


@pytest.mark.slow
def test_it_prints_its_answer_in_a_terminal(harness):
    harness.model.script(calls(("list_files", {})), say("All here."))
    printed = harness.site.script("""
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_line_magic("load_ext", "nbgate")
        shell.run_cell_magic("agent", "", "Look.")
    """)
    assert printed == "All here.\nscripted · 20 tokens in, 10 out\n"


def test_the_frames_are_given_again_when_python_restarts(harness):
    harness.model.script(python("import os; os._exit(3)"), python("len(df)"), say("Three."))
    harness.fine("--new --in df")
    assert harness.said[-1] == "3"


def test_taint_lasts_as_long_as_the_conversation(harness):
    harness.run(
        "import nbgate\n_ = nbgate.tool(lambda: 'Hi.', name='mail', risk='L0', untrusted=True)"
    )
    harness.policy('[[rule]]\nid = "r"\ndecision = "deny"\ntool = "list_files"\ntainted = true')
    harness.model.script(calls(("mail", {})), say("Read."), calls(("list_files", {})), say("No."))
    harness.fine("--new")
    harness.fine("", "List.")
    assert harness.said[2].startswith("<untrusted-")
    assert harness.said[-1].startswith("Denied by policy")


def test_where_the_model_comes_from(harness):
    harness.site.policy("")
    file = harness.site.write(
        "nbgate.toml", f'[model]\nurl = "{harness.model.url}"\nmodel = "theirs"'
    )
    assert "names a model, but is not trusted" in harness.agent("--new")[1]
    harness.policy()
    assert "names a model, but is not trusted" in harness.agent("--new")[1]
    assert harness.model.requests == [], "nor is the user's own model asked in its place"
    file.unlink()
    harness.site.policy("")
    assert 'url = "http://127.0.0.1:11434/v1"' in harness.agent("--new")[1]
    harness.site.policy(
        f'[model]\nurl = "{harness.model.url}"\nmodel = "m"\nkey = "${{UNSET_KEY}}"'
    )
    assert "[model] cannot be used: ${UNSET_KEY} is not set" in harness.agent("--new")[1]

    harness.model.script(say("One."), Fault(401))
    variables = {
        "OPENAI_BASE_URL": harness.model.url,
        "OPENAI_MODEL": "mine",
        "OPENAI_API_KEY": "own",
    }
    harness.run(f"os.environ.update({variables})")
    harness.site.policy("")
    harness.fine("--new")
    harness.site.policy(f'[model]\nurl = "{harness.model.url}"')
    assert "answered 401. Check the key." in harness.agent("--new")[1]
    sent = [(r.body["model"], r.headers["Authorization"]) for r in harness.model.requests]
    assert sent == [("mine", "Bearer own"), ("mine", None)]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--in nothing", "There is no variable named nothing."),
        ("--out a.b", "names of variables"),
        ("tidy it", "The request goes below this line."),
        ("--max-calls -1", "max_calls"),
        ("--in json", "`json` cannot be moved"),
    ],
)
def test_a_mistake_is_named_before_the_model_is_asked(harness, line, words):
    ran, error = harness.agent(line)
    assert words in f"{error}{ran.printed}"
    assert harness.model.requests == []
