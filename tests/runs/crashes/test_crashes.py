"""A sample of the points that `benchmarks/crashes.py` tries."""

from contextlib import closing

import pytest

from tests.runs.crashes.trial import Trials


@pytest.mark.timeout(300)
def test_after_a_kill_no_effect_is_doubled_no_record_lost_and_no_change_half_made(
    site, monkeypatch
):
    site.enter(monkeypatch)
    with closing(Trials(site)) as trials:
        for seed, victim in enumerate(("both", "both", "both", "kernel", "gate")):
            trials.run(seed, victim, "auto")
        trials.run(5, "both", "pause")
    assert trials.tally["killed"] >= 4
