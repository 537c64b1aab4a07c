import json
import sys
import threading
import time

import pytest

import nbgate
from nbgate.cli import main
from nbgate.client import timeline as layout
from nbgate.client.link import link
from nbgate.core.protocol import ShowRun
from nbgate.core.timeline import Timeline
from nbgate.notebook.display.timeline import timeline_html
from nbgate.notebook.log import Log
from tests.support.site import eventually

MARKUP = "<img src=x>\x1b[2J"


def shown(name=None):
    return link().query(ShowRun(caller=link().caller(None, None), name=name), Timeline)


def in_background(*calls):
    results = []
    threads = [
        threading.Thread(target=lambda c=c: results.append(nbgate.invoke(*c))) for c in calls
    ]
    for thread in threads:
        thread.start()
    return lambda: [thread.join() for thread in threads] and results


def test_a_timeline_tells_running_from_waiting_and_shows_what_ran_together(kernel):
    meeting = threading.Barrier(2, timeout=30)

    @nbgate.tool(risk="L0", effect="read")
    def meet(n: int):
        return meeting.wait()

    write = ("write_file", {"path": MARKUP, "content": "x"})
    with kernel.person(True), nbgate.run("<b>run", intent=MARKUP) as run:
        results = run.batch([("meet", {"n": 1}), ("meet", {"n": 2}), write, ("list_files", {})])
    first = shown()
    rows = layout.rows(first)
    assert [row.step.call_id for row in rows] == [result.call_id for result in results]
    assert [row.number for row in rows] == ["1 ∥", "2 ∥", "3", "4"]
    assert [bar.activity for bar in rows[2].bars] == ["running", "waiting", "running"]
    assert rows[0].bars[0].start < rows[1].bars[0].end <= rows[2].bars[0].start
    assert (rows[2].step.decider, rows[2].facts) == ("user", ["+<img src=x>⟨U+001B⟩[2J"])
    html, text = timeline_html(first), layout.report(first).text()
    assert [bad for bad in ("<img", "<b>run", "\x1b", "<script") if bad in html] == []
    assert ("\x1b" in text, "░ waiting for a person" in text) == (False, True)

    with nbgate.run("<b>run"):
        nbgate.invoke(*write)
    nbgate.undo(results[2].call_id)
    again = shown("<b>run")
    (step,) = again.steps
    assert (again.entered, step.replayed_from, step.undone) == (2, rows[2].step.created_at, True)
    assert f"replayed from {time.strftime('%Y-%m-%d')}" in timeline_html(again)


def test_the_command_line_shows_a_run(kernel, capsys):
    with nbgate.run("one"):
        nbgate.invoke("list_files")
        nbgate.invoke("write_file", {"path": "a", "content": "x"})
    nbgate.invoke("list_files")
    assert main(["log", "--run", "one", "--json"]) == 0
    rows = [(r["step"], r["status"], r["decider"]) for r in json.loads(capsys.readouterr().out)]
    assert rows == [(1, "ok", "policy"), (2, "denied", "headless")]
    assert (main(["log", "--run", "one"]), main(["log", "--run", "other"])) == (0, 1)
    assert "1 ok, 1 denied" in capsys.readouterr().out


def test_without_pandas_only_the_frame_is_missing(monkeypatch):
    log = Log([], "No calls yet.", "", of_run=True)
    assert "replayed_from" in log.df.columns
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install"):
        _ = log.df


def test_several_confirmations_are_answered_at_once(kernel, capsys):
    kernel.configure(waits=True)
    join = in_background(*(("write_file", {"path": name, "content": name}) for name in "abcd"))
    eventually(lambda: len(kernel.gate.pending()) == 4)
    ids = {card.arguments["path"]: card.confirmation_id for card in kernel.gate.pending()}
    assert main(["approve", ids["a"], "mistyped"]) == 1
    assert main(["approve", ids["a"], ids["b"], "--arguments", "{}"]) == 1
    assert main(["approve", "--reuse", ids["a"]]) == 1
    assert len(kernel.gate.pending()) == 4
    assert main(["approve", ids["a"], ids["b"], ids["a"]]) == 0
    assert main(["reject", ids["b"], ids["c"], ids["d"]]) == 1
    assert sorted(result.status for result in join()) == ["denied", "denied", "ok", "ok"]
    assert [kernel.read(name) for name in "abcd"] == ["a", "b", None, None]
    assert f"{ids['b']}: This confirmation was approved already" in capsys.readouterr().err


def test_an_earlier_call_is_reused_from_the_command_line(kernel, capsys):
    write = ("write_file", {"path": "a", "content": "x"})
    kernel.configure(mode="auto", waits=True)
    with nbgate.run("reuse"):
        nbgate.invoke(*write)
    kernel.put("a", "mine")
    with nbgate.run("reuse"):
        join = in_background(write)
        name = eventually(kernel.gate.pending)[0].confirmation_id
        assert main(["pending"]) == main(["pending", name]) == 0
        assert capsys.readouterr().out.count(f"jupyter nbgate approve --reuse {name}") == 2
        assert main(["approve", "--reuse", name]) == 0
        assert (join()[0].replayed, kernel.read("a")) == (True, "mine")
