"""Renames, links and dates are what they are in a direct run, and an undo brings all of it back."""

import os
import stat

import pytest

from tests.support.trees import tree
from tests.support.user import bash

OLD = """
mkdir -p d/sub e; echo one > d/a; echo two > d/sub/b; echo three > e/c; echo four > f
ln d/a d/twin; ln d/sub/b outside; ln -s a d/soft
truncate -s 8M d/holes; echo end >> d/holes
for name in d/a d/sub; do python -c "import os; os.setxattr('$name', 'user.from', b'2019')"; done
find . -mindepth 1 -depth -exec touch -h -d 2019-03-04 {} +
"""


def facts(top, inodes=False):
    """What `tree` leaves out. Hard links are given by their first name."""
    found, firsts = {}, {}
    for name, what in sorted(tree(top).items()):
        status = os.lstat(path := top / name)
        attributes = {
            each: os.getxattr(path, each) for each in os.listxattr(path, follow_symlinks=False)
        }
        has_holes = stat.S_ISREG(status.st_mode) and status.st_blocks * 512 < status.st_size
        first = status.st_ino if inodes else firsts.setdefault(status.st_ino, name)
        # Taking a name out of a folder and putting it back gives the folder a new date.
        date = (
            None if what[0] == "folder" and not name.startswith(("d", "x")) else status.st_mtime_ns
        )
        found[name] = what, date, attributes, has_holes, first
    return found


def kept_bytes(harness):
    change_store = harness.driver.gate.services.workspaces.changes_of(harness.root)
    records = (".json", ".jsonl", ".mark")
    return sum(
        f.stat().st_size for f in change_store.rglob("*") if f.is_file() and f.suffix not in records
    )


def test_a_renamed_folder_keeps_its_inodes_and_needs_no_copy(harness):
    bash(harness.root, f"{OLD} head -c 3000000 /dev/urandom > d/large; touch -d 2019-03-04 d")
    before = facts(harness.root, inodes=True)
    result = harness.unasked("mv d x")
    moved = {("x" + name[1:] if name[0] == "d" else name): each for name, each in before.items()}
    assert (result.status, facts(harness.root, inodes=True)) == ("ok", moved), result.text
    assert "x/a: renamed. From d/a." in result.text
    assert kept_bytes(harness) < 100_000
    undone = harness.undo(result)
    assert (undone.status, facts(harness.root, inodes=True)) == ("ok", before), undone.text
    assert "like that already" in harness.undo(result).text
    assert (harness.undo(undone).status, facts(harness.root, inodes=True)) == ("ok", moved)


@pytest.mark.parametrize("command", ["rm -r d", "rm -r d outside", "mv f outside", "rm f outside"])
def test_what_was_deleted_comes_back_with_its_dates_attributes_links_and_holes(harness, command):
    bash(harness.root, OLD)
    before = facts(harness.root)
    undone = harness.undo(harness.unasked(command))
    assert (undone.status, facts(harness.root)) == ("ok", before), undone.text


@pytest.mark.parametrize(
    "command",
    [
        "ln f g",
        "ln f g; echo more >> g",
        "echo new > g; ln g h",
        "ln f g; sed -i s/four/4/ f",
        "echo more >> outside",
        "sed -i s/two/2/ outside",
        "cp -a e x",
        "mv e x; mkdir e; echo three > e/c",
        "mv e x; mkdir e; mv x/c e/c",
        "mv e x; rm x/c; mv f x/c; echo new > x/n",
        "rm -r e; mv d e",
        "mv f t; mv e/c f; mv t e/c",
        "mv e d/sub/e; mv d/sub x; chmod 500 x",
        "mkdir -p n/m; mv e n/m; chmod 600 n/m/e/c",
        "mv f g; echo more >> g",
        "python -c \"import os; os.setxattr('f', 'user.new', b'1')\"",
    ],
)
def test_it_ends_as_a_direct_run_does_and_is_undone(harness, command):
    direct = harness.site.folder / f"direct-{harness.name}"
    direct.mkdir()
    bash(direct, f"{OLD}{command}")
    bash(harness.root, OLD)

    def undated(top):
        return {name: (what, *rest) for name, (what, _, *rest) in facts(top).items()}

    before, result = undated(harness.root), harness.unasked(command)
    assert (result.status, undated(harness.root)) == ("ok", undated(direct)), result.text
    undone = harness.undo(result)
    assert (undone.status, undated(harness.root)) == ("ok", before), undone.text


def test_a_rename_over_a_table_shows_the_rows_that_are_lost(harness):
    harness.put("a.csv", "id\n1\n2\n3\n"), harness.put("new.csv", "id\n1\n")
    result = harness.unasked("mv new.csv a.csv")
    assert "a.csv: modified. 2 rows removed" in result.text
    assert "Replaced by new.csv, which is renamed to this" in result.text


def test_renames_and_edits_are_undone_call_by_call_or_as_a_run(harness):
    bash(harness.root, OLD)
    steps = ("mv e x", "echo more >> x/c", "sort f > t", "mv t x/c", "echo 1 >> x/c", "mv x d")
    steps += ("rm -r d",)
    for as_run in (False, True):
        before = tree(harness.root)
        for step in steps:
            assert harness.unasked(step, run_id=f"{harness.name}-{as_run}").ok
        for _ in range(1 if as_run else len(steps)):
            undone = harness.own("undo", **({"run": f"{harness.name}-True"} if as_run else {}))
            assert undone.ok, undone.text
        assert tree(harness.root) == before


def test_a_run_that_wrote_and_deleted_a_linked_file_is_undone_call_by_call(harness):
    os.link(harness.put("a", "old\n"), harness.root / "b")
    for step in ("echo more >> a", "rm a"):
        harness.unasked(step, run_id=harness.name)
    assert "one by one" in harness.own("undo", run=harness.name).text
    assert [harness.own("undo").status for _ in range(2)] == ["ok", "ok"]
    assert (harness.read("b"), (harness.root / "a").samefile(harness.root / "b")) == ("old\n", True)


def test_one_end_of_a_kept_rename_is_applied_with_the_other(staged):
    staged.configure(mode="ask")
    staged.put("d/a", "1"), staged.put("d/b", "2")
    result = staged.unasked("mv d x; echo 3 > n")
    assert staged.own("apply", call_id=result.call_id, paths=["x/a"]).ok
    assert sorted(tree(staged.root)) == ["x", "x/a", "x/b"]
    assert staged.own("apply", call_id=result.call_id).ok
    assert sorted(tree(staged.root)) == ["n", "x", "x/a", "x/b"]


def test_a_write_through_a_link_from_outside_the_workspace_is_l3(harness):
    os.link(harness.put("a", "old\n"), other := harness.site.folder / f"link-{harness.name}")
    for pending in (harness.start("x", "write_file", path="a"), harness.start("echo new >> a")):
        asked = pending.asked()
        assert (asked.risk_level, "hard links outside" in asked.reason) == ("L3", True)
        result = pending.answer(asked.tool == "shell").result()
    assert other.read_text() == "old\nnew\n"
    assert (harness.undo(result).status, other.read_text()) == ("ok", "old\n")


def test_two_names_of_a_file_are_both_written_or_the_call_is_refused(harness):
    os.link(harness.put("a", ""), harness.root / "b")
    result = harness.unasked("echo 1 >> a; echo 2 >> b")
    assert (result.ok, harness.read("a")) == ((True, "1\n2\n") if harness.pauses else (False, ""))
    if result.ok:
        assert (harness.undo(result).status, harness.read("a"), harness.read("b")) == ("ok", "", "")


@pytest.mark.parametrize("stamping", ["touch stamp", ": > stamp", ": > s.tmp; mv s.tmp stamp"])
def test_make_sees_its_stamp(harness, stamping):
    harness.put("Makefile", f"stamp: input\n\techo row >> rows; {stamping}\n")
    bash(harness.root, "touch -d 2019-01-01 stamp; touch -d 2020-01-01 input")
    results = [harness.unasked("make") for _ in range(3)]
    assert harness.read("rows") == "row\n"
    assert harness.undo(results[0]).ok
    assert (harness.unasked("make").status, harness.read("rows")) == ("ok", "row\n")


@pytest.mark.parametrize("name", ["f", "e", "d/soft"])
def test_a_date_is_set_with_no_card_and_undone(harness, name):
    harness.configure(mode="ask")
    bash(harness.root, OLD)
    before = (harness.root / name).lstat().st_mtime
    result = harness.unasked(f"touch {'-h' if '/' in name else ''} -d @1000 {name}")
    assert (result.text, (harness.root / name).lstat().st_mtime) == ("Exit code 0.", 1000)
    undone = harness.own("undo")
    assert (undone.text, (harness.root / name).lstat().st_mtime) == (
        f"Set the date of {name}.",
        before,
    )


def test_the_model_is_told_of_a_date_that_policy_denies(harness):
    harness.configure(mode="readonly")
    before = harness.put("f", "").stat().st_mtime
    result = harness.unasked("touch -d @1000 f")
    assert (harness.root / "f").stat().st_mtime == before
    assert result.text == "Exit code 0.\nThe date of f was NOT set: policy denies changes there."


def test_the_card_of_a_renamed_folder_names_both_folders(staged):
    staged.configure(mode="ask")
    staged.put("run1/log", "1"), staged.put("run1/ck/a", "2")
    pending = staged.start("mv run1 baseline")
    assert "Rename 2 files from run1/ to baseline/" in pending.asked().model_dump_json()
    pending.answer(False).result()


def test_a_repository_that_cannot_be_renamed_says_why(harness):
    bash(harness.root, "git init -q inner")
    assert "only the user can change them, or move" in harness.unasked("mv inner other").text
