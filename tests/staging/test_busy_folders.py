"""Folders that are renamed or removed while the user works in them."""

import subprocess

import pytest

from nbgate.changes import folder_moves
from nbgate.changes.store import manifest
from nbgate.core import progress
from nbgate.gate.admin.lineage import Lineage

NAMES = [f"{folder}/f{number}.txt" for folder in ("d1", "d2", "d2/deep") for number in range(11)]
MOVE_AND_REMOVE = "mv raw moved; rm -r moved/d2"


def fill(place):
    for name in NAMES:
        place.put(f"raw/{name}", f"{name}\n")


def files(place):
    found = (path for path in place.root.rglob("*") if path.is_file())
    return {str(path.relative_to(place.root)): path.read_text() for path in found}


@pytest.mark.parametrize("mine", ["d2/new.txt", "d2/deep/new.txt"])
def test_undo_restores_files_beside_one_that_kept_their_folder(overlay, mine):
    fill(overlay)
    pending = overlay.start(MOVE_AND_REMOVE)
    pending.asked()
    overlay.put(f"raw/{mine}", "mine")
    before, result = files(overlay), pending.answer(True).result()
    after = files(overlay)
    assert after[f"moved/{mine}"] == "mine"
    assert any("moved/d2/" in line and "NOT removed" in line for line in result.text.splitlines())
    undo = overlay.undo(result)
    assert files(overlay) == before
    assert overlay.undo(undo).ok
    assert files(overlay) == after


def test_undo_restores_files_into_a_folder_that_the_user_has_made_again(harness):
    fill(harness)
    before, result = files(harness), harness.approved(MOVE_AND_REMOVE)
    in_the_way = harness.put("moved/d2/f0.txt", "mine")
    assert harness.undo(result).text.startswith("moved/d2/f0.txt has changed since")
    in_the_way.rename(in_the_way.with_name("new.txt"))
    assert harness.undo(result).ok
    assert files(harness) == before | {"raw/d2/new.txt": "mine"}


def test_a_folder_is_called_deleted_only_if_it_goes(harness):
    fill(harness)
    harness.put("raw/d1/.env", "A=b")
    lines = harness.approved("rm -r raw").text.splitlines()
    stays = {
        line.split(":")[0]: "folder itself stays" in line for line in lines if "deleted" in line
    }
    assert stays == {"raw/d1/": True, "raw/d2/": False, "raw/d2/deep/": False}


def test_undo_says_which_folders_stay_for_the_users_file(harness):
    fill(harness)
    result = harness.approved("cp -r raw copy")
    harness.put("copy/d1/mine", "")
    assert "copy/, copy/d1/ were NOT removed" in harness.undo(result).text


def test_a_refused_removal_is_not_taken_for_a_program_that_cannot_start(paused):
    paused.put("run.sh", "").chmod(0o755)
    text = paused.unasked("rm run.sh").text
    assert "It was not allowed to delete run.sh" in text
    assert "next call" not in text


@pytest.mark.parametrize("min_listed", [5, 200])
def test_a_rename_is_recorded_as_it_happened_and_not_as_its_card_had_it(
    harness, monkeypatch, min_listed
):
    monkeypatch.setattr(folder_moves, "MIN_LISTED", min_listed)
    fill(harness)
    pending = harness.start("mv raw moved")
    pending.asked()
    harness.put("raw/d1/f1.txt", "edited meanwhile")
    harness.put("raw/d1/new.txt", "")
    harness.put("raw/d1/newer.txt", "")
    (harness.root / "raw/d1/f0.txt").unlink()
    result = pending.answer(True).result()
    services = harness.driver.gate.services
    policy = services.workspaces.policy(harness.caller)
    lineage = Lineage(services.journal, policy, services.workspaces.change_store(policy))
    found = lineage.of_file(str(harness.root / "moved/d1/f1.txt"))
    assert (found.writer.call_id, found.edited) == (result.call_id, False)
    added = {change.path for change in result.changes if change.kind == "added"}
    assert added == set(files(harness))
    if min_listed == 5:
        assert "With its 34 files" in result.text
    assert "moved/d1/f0.txt" not in added


def test_undo_shows_progress_and_can_be_interrupted_while_it_finds_its_call(overlay, monkeypatch):
    overlay.approved("touch a b")
    steps, decode = [], manifest.decode

    def interrupt(fields):
        meter = progress._meter()
        steps.append(meter.step)
        meter.cancellation.cancel("Interrupted.")
        return decode(fields)

    monkeypatch.setattr(manifest, "decode", interrupt)
    assert overlay.own("undo").text.endswith("It was interrupted. Nothing was changed.")
    assert (steps, len(files(overlay))) == (["undoing"], 2)


def test_git_objects_that_an_undo_keeps_are_not_called_other_files(harness):
    harness.configure(mode="auto")
    harness.put("a.txt", "a")
    subprocess.run(["git", "init", "--quiet"], cwd=harness.root, check=True)
    result = harness.unasked("git add a.txt")
    harness.put(".git/description", "Changed since, so the objects may be needed.")
    undone = harness.undo(result)
    assert list(harness.root.glob(".git/objects/??/*"))
    assert (undone.ok, "NOT removed" in undone.text) == (True, False), undone.text
