"""Approving, applying and undoing only some of a call's files."""

import json
import os
import random
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from nbgate.changes.change_set import ChangeSet
from nbgate.core.confirmation import QuestionKind, State
from nbgate.core.errors import GateError
from nbgate.core.record import AuditKind
from nbgate.diffs import choices
from tests.support.trees import tree

THREE = "echo 1 > a; echo 2 > b; mkdir -m 750 out; echo 3 > out/c"


def boxes(card):
    return sorted(sorted(choice.paths) for choice in card.choices)


def names(harness):
    return sorted(tree(harness.root))


def changed(result):
    return sorted(change.path for change in result.changes)


def test_the_chosen_files_are_applied_and_the_rest_are_kept(overlay):
    pending = overlay.start(THREE)
    assert boxes(pending.asked()) == [["a"], ["b"], ["out/c"]]
    result = pending.answer(True, only=("./out/", str(overlay.root / "a"))).result()
    assert (result.status, changed(result), result.details.in_part) == ("ok", ["a", "out/c"], True)
    assert tree(overlay.root)["out"] == ("folder", 0o750)
    assert result.text.partition("NOT applied")[2].splitlines()[1].startswith("b: added")
    assert changed(overlay.own("apply", call_id=result.call_id)) == ["b"]
    assert (overlay.undo(result).status, names(overlay)) == ("ok", ["b"])
    entries = overlay.driver.gate.journal.audit.entries()
    answers = [each.data for each in entries if each.kind == AuditKind.ANSWER]
    assert json.loads(answers[-1])["only"] == ["out", "a"]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"only": ("a", "nope")}, "no change at nope"),
        ({"only": ("ou",)}, "no change at ou"),
        ({"only": ("",)}, "an empty path"),
        ({"only": ()}, "No file is chosen"),
        ({"only": ("a",), "remember": "run"}, "cannot be remembered"),
    ],
)
def test_a_bad_selection_leaves_the_card_waiting(overlay, answer, cause):
    pending = overlay.start(THREE)
    card = pending.asked()
    with pytest.raises(GateError, match=cause):
        pending.answer(True, **answer)
    assert overlay.driver.gate.confirmation(card.confirmation_id).state is State.PENDING
    assert changed(pending.answer(True).result()) == ["a", "b", "out/c"]


def test_a_card_with_one_change_takes_no_selection(overlay):
    overlay.put("a", "1")
    pending = overlay.start("mv a b")
    assert pending.asked().choices == ()
    with pytest.raises(GateError, match="no files to choose from"):
        pending.answer(True, only=("b",))
    pending.answer(False).result()


def test_each_unit_has_one_checkbox_and_is_never_split(overlay):
    for name in ("old", "copied", "was-file", "d/x", "d/y", "mode/m"):
        overlay.put(name, f"content of {name}")
    command = (
        "mv old new; cp copied copy; rm copied; rm was-file; mkdir was-file; echo 1 > was-file/z; "
        "mv d e; mkdir -p ds repo/.git; echo a,b > ds/part-0.csv; echo a,b > ds/part-1.csv; "
        "echo 1 > ds/README; echo 1 > repo/.git/HEAD; echo 2 > repo/.git/index; "
        "chmod 700 mode; echo 2 > mode/m"
    )
    pending = overlay.start(command)
    assert boxes(pending.asked()) == [
        ["copied", "copy"],
        ["d", "d/x", "d/y", "e", "e/x", "e/y"],
        ["ds/README"],
        ["ds/part-0.csv", "ds/part-1.csv"],
        ["mode/."],
        ["mode/m"],
        ["new", "old"],
        ["repo/.git/HEAD", "repo/.git/index"],
        ["was-file", "was-file/z"],
    ]
    only = ("old", "copied", "d/x", "ds/part-1.csv", "repo/.git/HEAD", "mode/.")
    assert pending.answer(True, only=only).result().ok
    assert [name for name in names(overlay) if (overlay.root / name).is_file()] == [
        *("copy", "ds/part-0.csv", "ds/part-1.csv", "e/x", "e/y", "mode/m", "new"),
        *("repo/.git/HEAD", "repo/.git/index", "was-file"),
    ]
    assert (tree(overlay.root)["mode"][1], overlay.read("mode/m")) == (0o700, "content of mode/m")


def test_a_database_comes_with_its_log(overlay):
    code = (
        "import sqlite3, os; c = sqlite3.connect('db'); c.execute('pragma journal_mode=wal'); "
        "c.execute('create table t as select 7'); os._exit(0)"
    )
    pending = overlay.start(f'python -SI -c "{code}"; echo 1 > other')
    assert changed(pending.approve(only=("db",)).result())[::-1][0] == "db-wal"
    with closing(sqlite3.connect(overlay.root / "db")) as connection:
        assert connection.execute("select * from t").fetchall() == [(7,)]
    assert overlay.read("other") is None


def test_a_removed_folder_stays_while_something_in_it_stays(overlay):
    for name in ("d/a", "d/b", "d/sub/c"):
        overlay.put(name, name)
    result = overlay.start("rm -r d").approve(only=("d/a", "d/sub/c")).result()
    assert names(overlay) == ["d", "d/b"]
    assert (overlay.own("apply", call_id=result.call_id).status, names(overlay)) == ("ok", [])


def test_a_file_that_the_user_edits_meanwhile_can_be_left_out(overlay):
    overlay.put("a", "old")
    pending = overlay.start("echo new > a; echo 2 > b")
    pending.asked()
    overlay.put("a", "mine")
    assert pending.answer(True, only=("b",)).result().ok
    assert (overlay.read("a"), overlay.read("b")) == ("mine", "2\n")


def test_a_chosen_file_that_came_from_an_edited_one_is_out_of_date(overlay):
    overlay.put("a", "old")
    pending = overlay.start("cat a a > b; echo new > a")
    pending.asked()
    overlay.put("a", "mine")
    second = pending.answer(True, only=("b",)).asked()
    assert (second.kind, second.choices) == (QuestionKind.OUTDATED, ())
    assert [section.name for section in second.shown.sections] == ["b"]
    assert (second.summary, changed(second)) == ("Out of date: Add b", ["b"])
    assert changed(pending.answer(True, reuse=True).result()) == ["b"]


def test_a_conflict_in_a_chosen_file_applies_nothing_and_keeps_all(overlay):
    pending = overlay.start(THREE)
    pending.asked()
    overlay.put("a", "mine")
    result = pending.answer(True, only=("a", "b")).result()
    assert (result.error_code, names(overlay)) == ("conflict", ["a"])
    (overlay.root / "a").unlink()
    assert changed(overlay.own("apply", call_id=result.call_id)) == ["a", "b", "out/c"]


def test_what_was_left_out_survives_a_crash_just_after_the_rest_is_applied(overlay, monkeypatch):
    def keep_left_out(change_set):
        monkeypatch.undo()
        shutil.copytree(change_set.home, change_set.home.with_name("crashed"))
        crashed = change_set.store.change_set("crashed")
        crashed.recover()
        recovered.extend(entry.path for entry in crashed.load().staged)
        change_set._keep_left_out()

    recovered = []
    monkeypatch.setattr(ChangeSet, "_keep_left_out", keep_left_out)
    assert overlay.start(THREE).approve(only=("a", "out")).result().ok
    assert recovered == [str(overlay.root / "b")]


def test_a_name_that_is_not_utf8_can_be_chosen(overlay):
    pending = overlay.start("echo 1 > $'caf\\xe9'; echo 2 > b")
    [odd] = [choice.paths for choice in pending.asked().choices if choice.paths != ("b",)]
    assert pending.answer(True, only=odd).result().ok
    assert os.listdir(bytes(overlay.root)) == [b"caf\xe9"]
    assert (overlay.own("undo", paths=list(odd)).status, names(overlay)) == ("ok", [])


@pytest.mark.parametrize(
    ("most", "expected"), [(100, [1, 40, 40]), (50, [1, 1, 40]), (10, [0, 1, 1])]
)
def test_a_group_has_one_checkbox_however_large(overlay, monkeypatch, most, expected):
    monkeypatch.setattr(choices, "MAX_PATHS", most)
    overlay.put("mixed/gone", "x")
    loop = "for n in $(seq 40); do echo $n > own/$n; echo $n > mixed/$n; done"
    pending = overlay.start(f"mkdir own; {loop}; rm mixed/gone")
    card = pending.asked()
    assert sorted(len(choice.paths) for choice in card.choices) == expected
    [key] = [section.key for section in card.shown.sections if section.name == "own/"]
    [only] = [choice.paths for choice in card.choices if key in choice.sections]
    assert len(pending.answer(True, only=only).result().changes) == 40
    assert os.listdir(overlay.root / "mixed") == ["gone"]


def test_a_file_that_starts_unticked_is_applied_only_by_name(overlay, monkeypatch):
    marks = {str(overlay.root / "a"): choices.FileMark("Look.", ("step 1", "step 2"), False)}
    monkeypatch.setattr(
        "nbgate.gate.approval.diff_task.choices_of",
        lambda *given: choices.choices_of(*given[:3], marks),
    )
    pending = overlay.start(THREE)
    [marked] = [choice for choice in pending.asked().choices if not choice.ticked]
    assert (marked.paths, marked.warning, marked.note) == (("a",), "Look.", "step 1, step 2")
    assert changed(pending.answer(True).result()) == ["b", "out/c"]


def test_undo_takes_paths_and_the_rest_can_be_undone_later(harness):
    harness.configure(mode="auto")
    result = harness.unasked(THREE)
    part = harness.own("undo", call_id=result.call_id, paths=["out/c"])
    assert (changed(part), names(harness)) == (["out/c"], ["a", "b"])
    again = harness.own("undo", call_id=result.call_id, paths=["out/c"])
    assert "no change at out/c to undo" in again.text
    harness.put("out/c", "mine")
    assert (changed(harness.own("undo")), harness.read("out/c")) == (["a", "b"], "mine")
    assert "has no change to undo" in harness.own("undo").text


def test_a_partial_undo_can_be_undone_wholly_or_in_part(harness):
    harness.configure(mode="auto")
    result = harness.unasked(THREE)
    part = harness.own("undo", call_id=result.call_id, paths=["a", "b"])
    assert changed(harness.own("undo", call_id=part.call_id, paths=["a"])) == ["a"]
    assert (changed(harness.own("undo")), names(harness)) == (["a", "out/c"], [])
    assert changed(harness.undo(part)) == ["b"]
    assert (changed(harness.own("undo")), names(harness)) == (["b"], [])


def test_skip_changed_restores_the_rest_of_a_run_and_says_why(harness):
    harness.configure(mode="auto")
    for name in ("a", "b", "ds/part-0.csv", "ds/part-1.csv"):
        harness.put(name, f"was {name}\n")
    for command in ("echo 1 >> a; echo 1 >> b", "echo 2 | tee -a a ds/part-*", "mv a moved"):
        assert harness.unasked(command, run_id=harness.name).ok
    harness.put("b", "mine")
    harness.put("ds/part-1.csv", "mine")
    assert harness.own("undo", run=harness.name).error_code == "conflict"
    result = harness.own("undo", run=harness.name, skip_changed=True)
    assert (result.status, changed(result)) == ("ok", ["a", "moved"])
    assert "NOT undone: b, ds/part-1.csv, each of which has changed since" in result.text
    assert (harness.read("a"), harness.read("ds/part-0.csv")[-2:]) == ("was a\n", "2\n")
    assert harness.own("undo", run=harness.name, skip_changed=True).error_code == "conflict"
    harness.put("b", "was b\n1\n")
    assert changed(harness.own("undo", run=harness.name, paths=["b"])) == ["b"]


def test_a_refused_undo_does_not_offer_skip_changed_if_that_would_restore_nothing(overlay):
    result = overlay.approved("echo 1 > a")
    overlay.put("a", "mine")
    assert overlay.undo(result).text == "a has changed since that call. Nothing was changed."


def test_skip_changed_leaves_a_file_that_is_open_for_writing(overlay):
    overlay.configure(mode="auto")
    result = overlay.unasked(THREE)
    with (overlay.root / "a").open("r+") as file:
        holder = subprocess.Popen(["sleep", "60"], stdout=file)
    try:
        undone = overlay.own("undo", call_id=result.call_id, skip_changed=True)
    finally:
        holder.kill()
        holder.wait()
    assert (names(overlay), "a is open for writing" in undone.text) == (["a"], True)


def test_a_path_is_taken_from_the_callers_folder_before_the_root(overlay):
    overlay.configure(mode="auto")
    (overlay.root / ".git").mkdir()
    result = overlay.unasked("mkdir sub; echo 1 > a; echo 2 > sub/a")
    overlay.caller = overlay.driver.caller(id=overlay.name, folder=f"{overlay.name}/sub")
    assert changed(overlay.own("undo", call_id=result.call_id, paths=["a"])) == ["sub/a"]


def random_commands(rng):
    def path():
        return "/".join(rng.choices("abd", k=rng.randint(1, 3)))

    forms = ["echo {n} > {a}", "echo {n} >> {a}", "rm -r {a}", "rm {a}", "mv -T {a} {b}"]
    forms += ["mkdir -p {a}", "cp {a} {b}", "chmod 750 {a}", "ln -sT x{n} {a}", "ln {a} {b}"]
    return [rng.choice(forms).format(a=path(), b=path(), n=n) for n in range(rng.randint(12, 24))]


def mixed(base, other, paths):
    """The tree `base`, with what `other` has at these paths. Folders are left out."""
    both = {n: (other if n in paths else base).get(n) for n in base | other}
    return {name: what for name, what in both.items() if what and what[0] != "folder"}


@pytest.mark.parametrize("seed", range(int(os.environ.get("NBGATE_EXAMPLES", "12"))))
def test_a_part_gives_exactly_the_chosen_files_of_a_direct_run(overlay, seed):
    rng, direct = random.Random(seed), overlay.site.folder / f"direct-{overlay.name}"
    for name in ("a", "b/a", "b/b", "d/a", "d/b/a", "d/b/b", "d/d/d"):
        overlay.put(name, f"was {name}\n")
    shutil.copytree(overlay.root, direct)
    script = "; ".join([*random_commands(rng), "echo 1 > one; echo 2 > two"])
    subprocess.run(["bash", "-c", script], cwd=direct, capture_output=True, check=True)
    first, last = tree(overlay.root), tree(direct)

    def some(card):
        picked = rng.sample(card.choices, rng.randint(1, len(card.choices) - 1))
        return [path for choice in picked for path in choice.paths]

    def expect(result, wanted):
        assert result.ok, f"{script}\n{result.text}"
        assert mixed(tree(overlay.root), {}, ()) == wanted, script

    pending = overlay.start(script)
    only = some(card := pending.asked())
    part = pending.answer(True, only=tuple(only)).result()
    expect(part, mixed(first, last, only))
    rest = overlay.own("apply", call_id=part.call_id)
    assert (rest.status, tree(overlay.root)) == ("ok", last), script
    assert (overlay.undo(rest).ok, overlay.undo(part).ok) == (True, True), script
    assert tree(overlay.root) == first, script

    whole = overlay.start(script).approve().result()
    paths = some(card)
    undone = overlay.own("undo", call_id=whole.call_id, paths=paths)
    expect(undone, mixed(last, first, paths))
    if seed % 2:
        assert (overlay.undo(undone).status, tree(overlay.root)) == ("ok", last), script
    assert (overlay.undo(whole).status, tree(overlay.root)) == ("ok", first), script
