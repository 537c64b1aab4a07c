"""In a kernel with no server, where a person is asked by text."""

from contextlib import closing

from tests.reviewer.scripts import NO, YES, look, policy, told
from tests.support.kernel import Kernel
from tests.support.model import say

TOOL = '''
import nbgate
%load_ext nbgate
sent = []
@nbgate.tool
def send_report(to: str) -> str:
    """Mail the weekly report."""
    sent.append(to)
    return "Sent."
'''
CALL = "r = %tool invoke send_report to=a@example.org --no-raise"


def test_a_prompt_waits_for_the_review_and_a_rejection_is_overruled_in_the_cell(site, model):
    site.policy(policy(model))
    with closing(Kernel.start(site)) as kernel:
        kernel.run(TOOL)
        model.script(look("echo '<b>'"), YES, say("Hm."), NO)
        approved = kernel.run(CALL)
        assert approved.prompts == []
        assert "approved by the reviewer" in approved.text
        assert "It ran: echo &#x27;&lt;b&gt;&#x27;" in approved.html
        assert "Mail the weekly report." in told(model.requests[0])

        undecided = kernel.run(CALL, answers=["n"])
        assert any("did not decide" in shown.get("text/plain", "") for shown in undecided.history)
        assert "rejected by you" in undecided.text

        rejected = kernel.run(f"{CALL}\nprint(r.call_id)")
        command = f"%tool overrule {rejected.printed.strip()}"
        assert "rejected by the reviewer" in rejected.text
        assert command in rejected.text
        assert "approved by you" in kernel.run(command).text
        assert "overruled already" in kernel.run("%tool overrule r").error["evalue"]
        assert kernel.run("print(len(sent))").printed == "2\n"
