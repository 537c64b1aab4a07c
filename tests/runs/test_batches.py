import _thread
import asyncio
import threading

import pytest

import nbgate
from nbgate.client.batch import Batch
from tests.support.site import eventually


def write(path, content="x"):
    return ("write_file", {"path": path, "content": content})


def batch(*calls, **settings):
    with nbgate.run(**settings) as run:
        return run.batch(calls)


def test_neighbouring_reads_run_at_once_with_their_steps_in_call_order(kernel):
    kernel.configure(mode="auto")
    meeting, order = threading.Barrier(10, timeout=30), []

    @nbgate.tool(risk="L0", effect="read")
    def meet(n: int):
        meeting.wait()
        order.append("read")
        return n

    @nbgate.tool(risk="L0", effect="read", parallel_safe=False)
    def alone():
        order.append("alone")
        return threading.current_thread() is threading.main_thread()

    reads = [("meet", {"n": n}) for n in range(10)]
    results = batch(("alone",), *reads, ("alone", "{}"), write("a"), ("read_file", {"path": "a"}))
    assert [r.value for r in results[:12]] == [True, *range(10), True]
    assert (results[13].text, order) == ("x", ["alone", *["read"] * 10, "alone"])
    steps = {row.call_id: row.place.step for row in kernel.log()}
    assert [steps[result.call_id] for result in results] == list(range(1, 15))


def test_one_bad_call_does_not_sink_the_others_and_nothing_runs_after_finish(kernel):
    kernel.put("a", "1")
    look = ("read_file", {"path": "a"})
    calls = [("nope", {}), ("read_file", "{"), look, write("b"), ("finish", {}), look]
    calls += [("finish", {"summary": "Done."}), look, write("c")]
    with nbgate.run() as run:
        statuses = [result.status for result in run.batch(calls)]
        assert nbgate.invoke(*look).status == "cancelled"
    assert statuses == ["error", "error", "ok", "denied", "error", "ok", "ok", *["cancelled"] * 2]
    assert (len(kernel.log()), batch()) == (10, [])


def test_policy_is_read_once_and_its_version_journaled(kernel):
    @nbgate.tool(risk="L0", effect="read", parallel_safe=False)
    def tighten():
        kernel.configure(mode="readonly")

    kernel.configure(mode="auto")
    results = batch(("tighten", {}), write("a"), ("shell", {"command": "echo > b"}))
    assert [result.status for result in (*results, *batch(write("c")))] == ["ok"] * 3 + ["denied"]
    versions = [kernel.gate.record(row.call_id).policy_version for row in kernel.log()]
    assert versions[0] == versions[1] == versions[2] != versions[3]


def test_a_grant_applies_to_the_rest_of_the_batch(kernel):
    with kernel.person({"remember": "run"}):
        results = batch(write("a", "1"), write("a", "2"))
    assert ([result.decider for result in results], kernel.read("a")) == (["user", "grant"], "2")


def test_cards_about_different_things_come_up_together_and_run_in_order(kernel):
    ran = []

    @nbgate.tool
    def first():
        ran.append((kernel.read("a"), kernel.read("c"), threading.current_thread().name))

    with kernel.person(True, False, True, True, together=4):
        results = batch(write("a"), write("b"), ("first", {}), write("c"))
    assert [card.summary for card in kernel.cards] == [
        "Write a",
        "Write b",
        "Call first",
        "Write c",
    ]
    assert [result.status for result in results] == ["ok", "denied", "ok", "ok"]
    assert (ran, kernel.read("b"), kernel.read("c")) == ([("x", None, "MainThread")], None, "x")


def test_an_interrupt_leaves_exactly_one_result_for_each_call(kernel):
    kernel.configure(mode="unrestricted")

    @nbgate.tool
    def interrupted():
        raise KeyboardInterrupt

    calls = [(*write("a"), "1"), ("interrupted", {}, "2"), (*write("b"), "3"), ("nope", "{", "4")]
    with pytest.raises(KeyboardInterrupt) as caught:
        batch(*calls)
    expected = [("1", "ok"), ("2", "cancelled"), ("3", "cancelled"), ("4", "cancelled")]
    assert [(result.call_id, result.status) for result in caught.value.results] == expected
    assert [(row.call_id, row.status) for row in kernel.log()] == expected
    assert kernel.read("b") is None


def test_an_async_batch_runs_its_reads_on_the_callers_loop(kernel):
    async def main():
        meeting = asyncio.Barrier(3)

        @nbgate.tool(risk="L0", effect="pure")
        async def meet(n: int):
            await asyncio.wait_for(meeting.wait(), 30)
            return n

        async with nbgate.run() as run:
            return await run.abatch([("meet", {"n": n}) for n in range(3)])

    assert [result.value for result in asyncio.run(main())] == [0, 1, 2]


@pytest.mark.parametrize("calls", ["read_file", [("a", {}, "id", 4)], [write("a"), "shell"]])
def test_a_batch_of_the_wrong_form_runs_nothing(kernel, calls):
    kernel.configure(mode="auto")
    with nbgate.run() as run, pytest.raises(TypeError, match="Each call is"):
        run.batch(calls)
    assert kernel.log() == []


def test_an_interrupt_stops_the_approved_calls_that_wait_behind_it(kernel, monkeypatch):
    ran, withdraw = [], Batch._withdraw

    def late(*arguments):
        """The gate goes on to the next call before the caller has cancelled any."""
        eventually(lambda: kernel.log()[1].status not in ("waiting", "running"))
        withdraw(*arguments)

    monkeypatch.setattr(Batch, "_withdraw", late)
    monkeypatch.setattr("nbgate.client.exchange._main_threads_interrupt", lambda: None)

    @nbgate.tool
    def stopped():
        eventually(lambda: not kernel.gate.pending())
        raise KeyboardInterrupt

    nbgate.tool(lambda: ran.append(1), name="later")
    with kernel.person(True, True, True, together=3), pytest.raises(KeyboardInterrupt) as caught:
        batch(("stopped", {}), write("a"), ("later", {}))
    assert [result.status for result in caught.value.results] == ["cancelled"] * 3
    assert (ran, kernel.read("a")) == ([], None)
    eventually(lambda: [row.status for row in kernel.log()] == ["cancelled"] * 3)


def test_an_interrupt_reaches_reads_that_run_on_other_threads(kernel):
    meeting = threading.Barrier(2, action=_thread.interrupt_main)

    @nbgate.tool(risk="L0", effect="read")
    def patient(n: int, ctx):
        meeting.wait(30)
        return eventually(lambda: ctx.cancelled)

    with pytest.raises(KeyboardInterrupt) as caught:
        batch(("patient", {"n": 1}), ("patient", {"n": 2}))
    assert [result.text for result in caught.value.results] == ["true", "true"]


def test_an_approved_call_does_not_run_after_a_finish_that_asked_too(kernel):
    kernel.configure('[[rule]]\ndecision = "ask"\ntool = "finish"')
    with kernel.person(True, True, together=2):
        results = batch(("finish", {"summary": "Done"}), write("a"))
    assert ([result.status for result in results], kernel.read("a")) == (["ok", "cancelled"], None)
