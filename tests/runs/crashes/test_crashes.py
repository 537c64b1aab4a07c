"""Kills at the places where faults were found, and a sample of `benchmarks/crashes.py`'s points."""

from contextlib import closing

import pytest

from tests.runs.crashes.trial import Point, Trials
from tests.support.site import Site

MARK = "nbgate.changes.change_set:ChangeSet.mark_as_undoing"
NOTE = "nbgate.changes.change_set:ChangeSet.note_direct_step"
COMMIT = "nbgate.tools.sql.session:ServerSession.commit"
GOING = "nbgate.gate.writes.other_writers:OtherWriters.going_ahead"
PLACES = {
    "an undo's rows are committed, and not marked": ("postgres", MARK, 1),
    "an undo has restored its rows, and no file": ("mariadb", MARK, 3),
    "an undo's rows are kept, and not committed": ("postgres", COMMIT, 5),
    "an undo has not come to its rows": ("mariadb", "nbgate.gate.writes.undo:Undo._change_rows", 1),
    "an undo's files are restored, and not marked": ("review", MARK, 1),
    "a review has applied": ("review", "nbgate.gate.drafts.review:DraftReview._index", 1),
    "a review has ended": ("review", "nbgate.changes.drafts.draft:Draft.clear", 1),
    "a review has taken a file back": ("paused-review", MARK, 1),
    "a first step has written real files, and is in no draft": ("paused-review", NOTE, 1),
    "a later step has": ("paused-review", NOTE, 2),
    "a paused rename is logged, and not made": ("paused", GOING, 3),
    "a renamed file is copied, and not removed": ("paused", GOING, 6),
    "a file is set aside, and put back": ("staged", "nbgate.changes.apply.renames:lift", 2),
    "one of two logs is appended to": ("appends", "nbgate.changes.apply.in_place:carry_out", 3),
    "untrusted text is written": ("tainted", "nbgate.gate.call.call_reads:CallReads.save", 2),
}
SAMPLE = [Point("staged", "both", 1), Point("drafted", "both", 2), Point("paused", "both", 3)]
SLOW = [Point("staged", "script", 1), Point("review", "kernel", 2), Point("review", "server", 4)]


@pytest.fixture(scope="module")
def trials(tmp_path_factory, cluster, mariadb):
    with (
        closing(Site(tmp_path_factory.mktemp("site"))) as site,
        pytest.MonkeyPatch.context() as env,
    ):
        site.enter(env)
        with closing(Trials(site, {"postgres": cluster, "mariadb": mariadb}.get)) as made:
            yield made
            made.check_audit()


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_the_history_agrees_with_files_and_rows_after_a_kill_when(trials, place):
    trials.kill_in(*place)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("points", [SAMPLE, pytest.param(SLOW, marks=pytest.mark.slow)])
def test_after_a_kill_no_effect_is_doubled_no_record_lost_and_no_change_half_made(trials, points):
    killed = trials.tally["killed"]
    for point in points:
        trials.run(point)
    assert trials.tally["killed"] - killed >= len(points) - 1
