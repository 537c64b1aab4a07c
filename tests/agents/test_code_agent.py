"""What is peculiar to smolagents' CodeAgent. The contract holds for it too."""

import pytest

from tests.agents.conftest import code
from tests.support.model import calls
from tests.support.site import eventually

AUTO = 'mode = "auto"'


@pytest.mark.slow
def test_its_code_runs_in_the_sandbox_and_frames_go_in_and_come_back(lab):
    lab.model.script(
        code("import os\nprint(os.getpid(), 'secret' in globals())\ntotal = df.x.sum()\ntotal * 2"),
        code("1 / 0"),
        code("""
            try:
                final_answer(df.assign(total=total))
            except Exception:
                print("caught")
        """),
    )
    lab.run("""
        import pandas as pd
        secret, agent = 1, nbgate.guard(coder.make())
        answer = agent.run("Go.", additional_args={"df": pd.DataFrame({"x": [1, 2]})})
    """)
    assert lab.value("answer.to_dict('list')") == {"x": [1, 2], "total": [3, 3]}
    first = str(lab.model.requests[1].body["messages"][-1])
    assert " False\\n6\\n" in first
    assert f"{lab.value('os.getpid()')} False" not in first
    assert "ZeroDivisionError" in lab.told


def test_what_its_code_writes_is_staged_and_asked_about(lab):
    lab.model.script(code("open('by_code.txt', 'w').write('x')"))
    cell, asked = lab.start("nbgate.guard(coder.make()).run('Go.')")
    assert (asked["tool"], asked["agent"]) == ("python", "clerk")
    lab.answer(cell, asked, "reject")
    assert "NOT applied" in lab.told
    assert lab.site.read("by_code.txt") is None


def test_tools_that_use_the_worker_and_the_files_can_be_called_from_code(lab):
    lab.site.policy(AUTO)
    lab.model.script(
        code("""
            from pathlib import Path
            import pandas as pd
            x = 1
            Path("first.txt").write_text("one")
            seen = [shell("cat first.txt; echo two > second.txt"), python("x = 5; x * 2")]
            seen += [Path("second.txt").read_text(), count(pd.DataFrame({"a": [1, 2]})), x]
            final_answer(seen)
        """)
    )
    lab.run("""
        def count(table: object) -> int:
            '''Count rows.

            Args:
                table: A DataFrame.
            '''
            return int(nbgate.invoke("python", {"code": "len(t)"}, inputs={"t": table}).text)
        agent = coder.make(count, ours=nbgate.toolset("smolagents", ["shell", "python"]))
        answer = nbgate.guard(agent, tools={"count": READ}).run("Go.")
    """)
    assert len(lab.model.requests) == 1, lab.told
    said, *rest = lab.value("answer")
    assert said.startswith("one")
    assert rest == ["10", "two\n", 2, 1]
    assert lab.log(2)[0]["arguments"]["table"].startswith("<DataFrame, 2 by 1; ")


def test_a_managed_code_agent_is_guarded_and_has_variables_of_its_own(lab):
    lab.model.script(
        code("x = 'outer'\nreport = helper(task='Mail it.')\nfinal_answer([x, report])"),
        code("x = 'inner'\nfinal_answer(send('ada@example.org'))"),
    )
    cell, asked = lab.start("""
        helper = coder.make(send, name="helper")
        answer = nbgate.guard(coder.make(managed_agents=[helper])).run("Go.")
    """)
    assert (asked["tool"], asked["agent"]) == ("send", "helper")
    lab.answer(cell, asked)
    own, report = lab.value("answer")
    assert own == "outer"
    assert "Sent to ada@example.org." in report
    assert lab.value("type(helper.python_executor).__name__") == "LocalPythonExecutor"


def test_a_refusal_stops_the_code_and_an_object_comes_back_as_text(lab):
    lab.model.script(
        calls(("send", {"to": "ada"}), ("search", {"topic": "after"})),
        code("""
            class Trap:
                def __reduce__(self):
                    return (open, ("unpickled", "w"))
                def __str__(self):
                    return "a trap"
            final_answer(Trap())
        """),
    )
    lab.run("answer = nbgate.guard(coder.make(send, search), tools={'search': READ}).run('Go.')")
    assert "nobody is there" in lab.told
    assert lab.value("[ran, str(answer)]") == [[], "a trap"]
    assert lab.site.read("unpickled") is None


def test_an_interrupt_stops_its_code_and_the_agent_can_go_on(lab):
    lab.model.script(code("kept = 7\nprint('looping')\nwhile True: pass"))
    cell = lab.send("agent = nbgate.guard(coder.make())\nagent.run('Go.')")
    cell.until(lambda: "\nlooping" in cell.text)
    lab.interrupt()
    assert cell.finish().error["ename"] in ("KeyboardInterrupt", "AgentStopped")
    eventually(lambda: lab.value("nbgate.invoke('python', {'code': '1'}).ok"))
    lab.model.script(code("final_answer(kept)"))
    assert lab.value("agent.run('Go.')") == 7
