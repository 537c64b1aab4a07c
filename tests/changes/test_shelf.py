import os
import time

import pytest

from nbgate.changes.entries import USUAL_MODE, Conflict, Entry, Form, Node
from nbgate.changes.looking import look
from nbgate.changes.reversing import reversal
from nbgate.changes.shelf import Shelf


@pytest.fixture
def shelf(tmp_path):
    return Shelf(tmp_path / "store" / "one", 2**20, 3600)


@pytest.fixture
def work(tmp_path):
    work = tmp_path.resolve() / "work"
    work.mkdir()
    for name in ("a", "b"):
        (work / name).write_text(f"was {name}")
    return work


def staged(shelf, key, path, content):
    draft, before = shelf.draft(key), look(str(path))
    after = draft.contents.put([content], Node(Form.FILE, before.mode if before else USUAL_MODE))
    draft.add([Entry(str(path), before, after)])
    return draft


@pytest.mark.parametrize("left", [b"\0" * 13, b"\n", b"\xff 1\n", b"17"])
def test_a_tally_that_a_crash_damaged_fails_no_call(shelf, work, left):
    draft = staged(shelf, "call", work / "a", b"new")
    draft.apply()
    (shelf.folder / "unswept").write_bytes(left)
    draft.close()
    assert not (shelf.folder / "unswept").exists()
    assert draft.can_undo(draft.applied[0])


def test_the_oldest_contents_go_past_the_budget_and_unapplied_changes_after_their_time(shelf, work):
    waiting = staged(shelf, "waiting", work / "b", b"later")
    for number in range(6):
        draft = staged(shelf, str(number), work / "a", bytes([number]) * 400_000)
        draft.apply()
        draft.close()
    drafts = [shelf.draft(str(number)).load() for number in range(1, 6)]
    assert [d.can_undo(d.applied[0]) for d in drafts] == [False, False, False, True, True]
    with pytest.raises(Conflict, match="not kept"):
        reversal(drafts, shelf.draft("undo"))
    assert shelf.draft("waiting").load().staged == waiting.staged
    os.utime(waiting.home / "kept.json", (0, time.time() - 3601))
    shelf.sweep()
    assert os.listdir(waiting.home) == []
