"""What a replayed `python` step leaves in the worker, and what a replayed call gives back."""

import textwrap
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest

import nbgate
from nbgate.journal.tables import snapshots
from tests.support.workspace_harness import WAYS

REUSE = {"reuse": True}
EFFECT = "\nprint(1, file=open('log.txt', 'a'), flush=True)"


@pytest.fixture(autouse=True)
def _unasked(kernel):
    kernel.configure(mode="auto")


@pytest.fixture(params=WAYS)
def way(request, kernel):
    backend, method = WAYS[request.param]
    kernel.configure(f'sandbox.backend = "{backend}"\nchanges.method = "{method}"', mode="auto")


def python(code, **keywords):
    return nbgate.invoke("python", {"code": textwrap.dedent(code)}, **keywords)


def effect(code):
    return textwrap.dedent(code) + EFFECT


def work(*steps, **settings):
    with nbgate.run("job", **settings):
        return [python(step) for step in steps]


def restart():
    """End the worker, so that only the store has any variables."""
    assert "variables are gone" in python("import os; os._exit(0)").text


def again(*steps):
    """Enter the run, restart and enter it again. Returns the last step's text, which must match."""
    first = work(*steps)
    assert [result.status for result in first] == ["ok"] * len(steps), [r.text for r in first]
    restart()
    second = work(*steps)
    assert [result.replayed for result in second] == [EFFECT in step for step in steps]
    assert second[-1].text == first[-1].text
    return second[-1].text


def stored(kernel):
    return {f.name: f.stat().st_size for f in (kernel.site.store / "artifacts").glob("kept-*")}


def test_load_clean_and_average_gives_the_same_numbers_when_entered_again(kernel, way):
    kernel.put("in.csv", "a,b\n2,1\n3,1\n12,\n20,\n")
    steps = (
        "import pandas as pd\ndf = pd.read_csv('in.csv')",
        "df = df.dropna()\ndf.to_csv('out.csv')",
        "print(len(df), df.a.mean())",
    )
    for replayed in (False, True):
        results = work(*steps)
        assert (results[1].replayed, results[2].text) == (replayed, "2 2.5")


def test_outputs_and_a_functions_frame_come_back(kernel, way):
    made = []

    @nbgate.tool(risk="L0")
    def fetch_rows():
        made.append(pd.DataFrame({"n": [1, 2]}, index=["a", "b"]))
        return made[-1]

    for replayed in (False, True):
        with nbgate.run("job"):
            step = python(effect("out = {'rows': (1, 2)}; n = 4"), outputs=["out", "n"])
            rows = nbgate.invoke("fetch_rows")
        assert (step.replayed, step.value) == (replayed, {"out": {"rows": (1, 2)}, "n": 4})
        assert rows.replayed == replayed
        pd.testing.assert_frame_equal(rows.value, made[0])


def test_a_table_and_a_value_that_json_would_alter_come_back_as_they_were(kernel):
    nbgate.tool(lambda: {1: (2, 3)}, name="pairs", risk="L0")
    for replay in ("effects", "all"):
        with nbgate.run("job", replay=replay):
            pairs, table = nbgate.invoke("pairs"), nbgate.invoke("sql", {"query": "select 7 as n"})
    assert (pairs.replayed, pairs.value) == (True, {1: (2, 3)})
    assert (table.replayed, table.value.n.tolist()) == (True, [7])


def test_a_value_that_was_not_kept_fails_the_call_but_not_a_models(kernel):
    @dataclass
    class Receipt:
        number: int

    nbgate.tool(lambda: Receipt(1), name="pay", risk="L0")
    call = {"id": "1", "type": "function", "function": {"name": "pay", "arguments": "{}"}}
    with nbgate.run("job"):
        assert nbgate.invoke("pay").value == Receipt(1)
    with nbgate.run("job"):
        lost = nbgate.invoke("pay")
    with nbgate.run("job"):
        (message,) = nbgate.dispatch({"role": "assistant", "tool_calls": [call]})
    assert (lost.status, lost.replayed) == ("error", True)
    assert f"%tool run --forget {lost.call_id}" in lost.text
    assert message["content"].endswith("Receipt(number=1)")


def test_a_repeated_call_id_never_gives_none_for_its_outputs(kernel):
    with nbgate.run("job"):
        named = [python("n = 4", outputs=["n"], call_id="c") for _ in range(2)]
    unnamed = [python("n = 4", outputs=["n"], call_id="d") for _ in range(2)]
    assert [result.value for result in named] == [{"n": 4}] * 2
    assert [result.status for result in unnamed] == ["ok", "error"]


def test_an_output_that_was_not_asked_for_then_asks(kernel):
    work(effect("n = 4"))
    with kernel.person(REUSE), nbgate.run("job"):
        reused = python(effect("n = 4"), outputs=["n"])
    assert "does not have its outputs: n." in kernel.cards[0].reason
    assert reused.status == "error"


def test_models_and_figures_are_restored(kernel):
    made = """
        import matplotlib.pyplot as plt, numpy as np, sklearn.linear_model
        np.random.seed(3)
        model = sklearn.linear_model.LinearRegression().fit([[0], [1]], [1, 3])
        figure, axes = plt.subplots()
        axes.set_title("Fit");
    """
    used = """
        print(model.predict([[2]]).round(), figure.axes[0] is axes, axes.get_title())
        print(np.random.randint(10**9), sklearn.linear_model.Ridge.__name__)
    """
    assert again(effect(made), used).startswith("[5.] True Fit\n")


def test_functions_and_classes_are_restored_and_see_the_live_variables(kernel):
    early = """
        import abc, collections, dataclasses, enum, functools
        class Shape(abc.ABC):
            def describe(self): return f"{type(self).__name__} {factor}"
    """
    made = """
        @dataclasses.dataclass
        class Square(Shape):
            side: int = 1
            def describe(self): return super().describe() + "!"
        class Color(enum.Enum):
            RED = 1
        Point = collections.namedtuple("Point", "x y")
        def counter():
            count = 0
            def add():
                nonlocal count
                count += 1
            return add, lambda: count
        @functools.cache
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        add, total = counter()
        add()
        scaled, factor = (lambda x: x * factor), 2
        things = [Square(3), Color.RED, Point(1, 2)]
        with open("log.txt", "a") as file: pass
    """
    used = """
        factor = 10
        add()
        print(scaled(2), total(), fib(9), things[0].describe(), things, file.closed)
        print(isinstance(things[0], Shape), things[0] == Square(3), things[1] is Color.RED)
    """
    assert again(early, effect(made), used) == (
        "20 2 34 Square 10! [Square(side=3), <Color.RED: 1>, Point(x=1, y=2)] True\nTrue True True"
    )


def test_deletions_mutations_and_shared_objects_are_restored(kernel):
    early = """
        import numpy as np, pandas as pd
        gone, rows, array, kept = 1, [1], np.zeros(3), [0]
        alias, holder, view = rows, {"rows": rows}, array[1:]
        frame = pd.DataFrame({"n": [1.0]})
        def bump():
            global count
            count += 1
        count = 1
    """
    changes = """
        del gone
        rows.append(2); array[1] = 5; bump()
        nested, same = [kept], frame
        frames = [frame, frame.copy(deep=False)]
    """
    used = """
        alias.append(3); view[1] = 7; frames[1].loc[0, "n"] = 9
        print("gone" in dir(), holder, array, count, nested[0] is kept)
        print(same is frame is frames[0], frame.n[0])
    """
    assert again(early, effect(changes), used) == (
        "False {'rows': [1, 2, 3]} [0. 5. 7.] 2 True\nTrue 1.0"
    )


def test_what_cannot_be_kept_is_removed_and_named(kernel):
    steps = ("rows = (n for n in range(3)); m = 0", effect("next(rows); m = 1"), "m", "next(rows)")
    assert work(*steps)[3].text == "1"
    _, replayed, kept, failed = work(*steps)
    assert "`rows`, because it cannot be pickled" in replayed.text
    assert (replayed.ok, kept.text, failed.status) == (True, "1", "error")
    assert "`rows` was removed, because a replayed call changed it" in failed.text


def test_a_step_with_no_snapshot_removes_all_that_it_could_have_changed(kernel):
    early = "import math; rows = [1]; alias = rows; n = 1; other = [2]; limit = 3"
    steps = (early, effect("rows.append(math.floor(limit)); n = 2"))
    work(*steps)
    with kernel.gate.services.journal.database.write() as connection:
        connection.execute(snapshots.delete())
    _, replayed, left = work(*steps, "[name for name in dir() if name[0] != '_']")
    assert "are now removed, such as `n`" in replayed.text
    assert left.text == "['limit', 'math', 'other']"


def test_a_damaged_blob_is_never_loaded(kernel):
    steps = ("rows = [1]", effect("rows.append('damaged later')"), "rows")
    work(*steps)
    for name in stored(kernel):
        file = kernel.site.store / "artifacts" / name
        file.write_bytes(file.read_bytes().replace(b"damaged later", b"other content"))
    assert "`rows` was removed, because it could not be loaded" in work(*steps)[2].text


def test_a_newer_variable_that_the_step_did_not_change_is_left_alone(kernel):
    def steps(number):
        early = f"new = [{number}]; read = [{number}]; flag = {number}"
        return early, effect("made = read * 2\nif not made: flag = 0"), "new, read, flag, made"

    work(*steps(1))
    with kernel.person(REUSE):
        assert work(*steps(2))[2].text == "([2], [2], 2, [1, 1])"


@pytest.mark.parametrize(
    ("early", "step"), [("b = [a, {}]", "a.append(0)"), ("b = {}", "if len(a): b = None")]
)
def test_newer_data_in_a_variable_that_a_replay_would_set_unread_asks(kernel, early, step):
    steps = ("a = []", early.format("open('n.txt').read()"), effect(step))
    kernel.put("n.txt", "old")
    work(*steps)
    assert work(*steps)[2].replayed
    kernel.put("n.txt", "new")
    assert work(*steps)[2].decider == "headless"


def test_an_alias_that_a_replayed_step_ended_is_left_alone(kernel):
    steps = ("a = [1]; box = [a]", effect("box.clear()"), effect("box.append(2)"), "a, box")
    assert again(*steps) == "([1], [2])"


def test_using_an_instance_does_not_change_its_class(kernel):
    steps = ("class Box: pass", "box = Box()", effect("box"), "type(box) is Box")
    assert again(*steps) == "True"
    assert "Box" not in work(*steps)[2].details.restored


def test_an_alias_that_the_replayed_step_never_knew_is_removed(kernel):
    work("a = []", effect("a.append(0)"))
    _, _, replayed, failed = work("a = []", "b = a", effect("a.append(0)"), "b")
    assert (replayed.replayed, failed.status) == (True, "error")
    assert "`b` was removed, because it shares an object" in failed.text


def test_a_step_that_overwrites_its_own_input_leaves_the_variable_as_it_was_then(kernel):
    kernel.put("n.txt", "2")
    steps = ("n = int(open('n.txt').read())", "open('n.txt', 'w').write(str(n * 2));", "n")
    assert [work(*steps)[2].text for _ in range(2)] == ["2", "2"]


def test_a_rejected_step_and_one_whose_card_was_never_answered_have_their_variables(kernel):
    steps = (effect("a = 1"), effect("b = 2"), "a, b")
    kernel.configure()
    with kernel.person(False):
        work(steps[0])
    kernel.configure("approval.timeout_seconds = 0.05", waits=True)
    assert work(*steps)[1].status == "expired"
    kernel.configure()
    restart()
    with kernel.person(True):
        rejected, resumed, both = work(*steps)
    assert (rejected.replayed, resumed.details.code_skipped, both.text) == (True, True, "(1, 2)")
    restart()
    assert work(*steps)[2].text == "(1, 2)"


def test_replay_all_restores_the_steps_that_only_read(kernel):
    work("import random; n = random.random()")
    before = python("n").text
    restart()
    assert work("import random; n = random.random()", replay="all")[0].replayed
    assert python("n").text == before


def test_a_large_frame_is_stored_once_and_never_outside_a_named_run(kernel):
    load = "import numpy as np, pandas as pd\ndf = pd.DataFrame({'a': np.arange(10.0**6) + 0.25})"
    before = stored(kernel)
    assert python(effect(load), outputs=["df"]).ok
    assert stored(kernel) == before
    steps = (
        load,
        effect("df.a.sum()"),
        effect("df['b'] = True"),
        effect("same = df"),
        "same.shape",
    )
    assert again(*steps) == "(1000000, 2)"
    assert 8e6 < sum(stored(kernel).values()) - sum(before.values()) < 12e6


def test_snapshots_cannot_be_read_as_artifacts(kernel):
    before = stored(kernel)
    work("text = 'not for the model'")
    blobs = stored(kernel).keys() - before.keys()
    assert len(blobs) >= 2
    for name in (*blobs, *(blob.removeprefix("kept-") for blob in blobs)):
        assert not nbgate.invoke("read_artifact", {"sha256": name}).ok


def test_a_variable_that_holds_a_secret_is_not_stored(kernel):
    kernel.configure('model.key = "a-long-secret"', mode="auto")
    steps = (effect("key = 'a-long-' + 'SECRET'.lower()"),)
    work(*steps)
    assert "`key`, because it holds a secret" in work(*steps)[0].text
    files = (kernel.site.store / "artifacts").iterdir()
    assert not any(b"a-long-secret" in file.read_bytes() for file in files)


@pytest.mark.parametrize(
    ("early", "step", "named"),
    [
        ("n = {}", "n", "n"),
        ("n = {}\ndef get(): return n", "get()", "n"),
        ("rows = []; alias = rows; rows.append({})", "alias", "alias"),
        ("n = {}", "eval('n')", "n"),
        ("a = []; b = [a, {}]", "a.append(0)", "a, b"),
        ("a = []; b = a if {} == 1 else []", "c = a", "a, b"),
    ],
)
def test_a_step_whose_variables_come_from_other_code_asks(kernel, early, step, named):
    work(early.format(1), effect(step))
    with kernel.person(True):
        assert not work(early.format(2), effect(step))[1].replayed
        assert work(early.format(2), effect(step))[1].replayed
    assert f"now come from other code or data: {named}." in kernel.cards[0].reason


def test_other_inputs_or_outside_data_behind_a_variable_ask(kernel):
    far = kernel.site.folder / "far.txt"

    def enter(number, text):
        far.write_text(text)
        with nbgate.run("job"):
            python("a = n + 1", inputs={"n": number})
            code = f"b = open({str(far)!r}).read(); None"
            nbgate.invoke("python", {"code": code, "read": [str(far)]})
            return python(effect("a, b"))

    kernel.configure(f'[[rule]]\ndecision = "allow"\nreads = "{far}"', mode="auto")
    nbgate.invoke("python", {"code": "pass", "read": [str(far.touch() or far)]})
    assert enter(1, "x").ok
    assert enter(1, "x").replayed
    assert "other code or data: a." in enter(2, "x").text
    assert "far.txt" in enter(1, "y").text


def test_other_data_from_a_host_behind_a_variable_asks(kernel):
    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(bodies.pop(0))

    def enter():
        url = f"http://127.0.0.1:{server.server_port}/"
        assert python(f"import urllib.request as r; page = r.urlopen({url!r}).read()").ok
        return work(effect("page"))[0]

    bodies = [b"old", b"old", b"new"]
    kernel.configure('[[rule]]\ndecision = "allow"\nhost = "127.0.0.1"', mode="auto")
    with HTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        first, same, other = enter(), enter(), enter()
        server.shutdown()
    assert (first.ok, same.replayed) == (True, True)
    assert "other code or data: page." in other.text


def test_an_edit_that_the_step_does_not_depend_on_asks_nothing(kernel):
    step = effect("for i in range(limit): total = math.sqrt(double(rows[0]))")
    early = "import math\nlimit = 2\ndef double(x): return x * 2\nrows = [8]\ni = total = {}"
    work(early.format(5), step)
    assert work(early.format(6), step)[1].replayed


@pytest.mark.parametrize("is_imported", [False, True])
def test_a_replayed_step_makes_its_settings_again(is_imported):
    imports = "import matplotlib, os, pandas, sklearn"
    setting = """
        os.environ["UNIT"] = "kg"
        del os.environ["PAGER"]
        pandas.set_option("display.float_format", lambda number: f"{number:.1f}")
        sklearn.set_config(transform_output="pandas")
        matplotlib.rcParams["figure.dpi"] = 55
    """
    using = """
        print(os.getenv("UNIT"), os.getenv("PAGER"), pandas.Series([1.26]).to_string(index=False))
        print(sklearn.get_config()["transform_output"], matplotlib.rcParams["figure.dpi"])
    """
    steps = (effect(imports), effect(setting)) if is_imported else (imports + effect(setting),)
    assert again(*steps, using) == "kg None 1.3\npandas 55.0"


def test_a_replayed_step_sets_the_numbers_and_objects_of_an_own_module_again(kernel):
    module = """
        import types
        LIMIT, options, _NONE = 1, types.SimpleNamespace(unit="g"), object()
        def describe(limit=_NONE):
            return f"{LIMIT if limit is _NONE else limit} {options.unit}"
    """
    kernel.put("config.py", textwrap.dedent(module))
    setting = effect("import config\nconfig.LIMIT, config.options.unit = 5, 'kg'")
    assert again(setting, "print(config.describe())") == "5 kg"
