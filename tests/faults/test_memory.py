"""What a gate still holds of calls that have ended, by the count of its objects."""

import gc
from collections import Counter

import pytest

from nbgate.core.call import Route
from nbgate.core.protocol import OpenBatch
from nbgate.core.run import RunSettings
from nbgate.gate.pipeline.batches import open_batch
from nbgate.gate.runs import open_runs
from tests.support.site import eventually

STEPS = 20


def held(driver):
    eventually(lambda: not driver.gate.services.jobs.where(lambda job: True))
    gc.collect()
    kinds = map(type, gc.get_objects())
    return Counter(kind.__name__ for kind in kinds if str(kind.__module__).startswith("nbgate."))


def read_in_a_batch(driver, run_id, line):
    call = ("read_file", {"path": "a", "offset": line})
    fields = {"caller": driver.caller(), "run_id": run_id, "route": Route.NOBODY, "agent": None}
    plan = open_batch(driver.gate.services, OpenBatch(calls=[(*call, None)], **fields))
    assert driver.call(*call, run_id=run_id, batch=(plan.batch_id, 0)).ok


@pytest.mark.parametrize(
    ("idle_runs", "ends", "kept"),
    [
        (500, False, set()),
        (500, True, {"ActiveRun", "RunSettings", "LoopDetector", "Rejections"}),
        (5, True, set()),
    ],
    ids=["one long run", "runs that end", "more runs than are remembered"],
)
def test_nothing_grows_with_batches_but_the_shells_of_the_latest_runs(
    site, driver, monkeypatch, idle_runs, ends, kept
):
    monkeypatch.setattr(open_runs, "_MAX_IDLE", idle_runs)
    site.write("a", "line\n" * 2 * STEPS)
    runs, counts = driver.gate.services.runs, []
    for first in (1, 1 + STEPS):
        for line in range(first, first + STEPS):
            run_id = runs.open(driver.caller(), RunSettings()) if ends else "long"
            read_in_a_batch(driver, run_id, line)
            runs.close(run_id)
        counts.append(held(driver))
    grown = {name for name, more in (counts[1] - counts[0]).items() if more > STEPS / 2}
    assert grown == kept
