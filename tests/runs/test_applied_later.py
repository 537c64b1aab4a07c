import nbgate
from nbgate._api import surface
from nbgate.client import exchange
from nbgate.client.call_request import CallRequest

STEP = ("shell", {"command": "echo 1 >> log"})


def work():
    with nbgate.run("job"):
        return nbgate.invoke(*STEP)


def test_changes_that_the_user_applied_afterwards_are_the_steps_effect(kernel):
    with kernel.person(False):
        rejected = work()
    order = CallRequest("apply", {"call_id": rejected.call_id}, own=True)
    assert exchange.invoke(order, surface()).ok
    kernel.configure(mode="auto")
    again = work()
    assert (again.status, again.replayed, kernel.read("log")) == ("ok", True, "1\n")
    assert nbgate.undo(run="job").ok
    assert kernel.read("log") is None
