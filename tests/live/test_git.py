"""A repository stays whole when the agent and the user both work in it."""

import os

import pytest

from tests.support.user import bash

START = "git init -qb main; echo 1 > a; git add a; git commit -qm first"
CHECK = "git fsck --full --no-dangling; git log --all --format=%s; git status -s"


@pytest.fixture
def repository(harness):
    bash(harness.root, f"{START}; git config user.name A; git config user.email a@example.org")
    return harness.root


@pytest.mark.parametrize("commits", [1, 60], ids=["loose", "packed"])
def test_an_undone_fetch_leaves_the_objects_that_the_user_has_merged(harness, repository, commits):
    work = f"for n in $(seq {commits}); do echo $n > b; git add b; git commit -qm theirs; done"
    bash(repository, f"echo theirs > .git/info/exclude; git clone -q . theirs; cd theirs; {work}")
    bash(repository, "git remote add origin theirs")
    fetch = harness.unasked("git fetch -q")
    assert fetch.ok, fetch.text
    bash(repository, "git merge -q origin/main; echo 2 > a; git commit -qam mine")
    undone = harness.undo(fetch)
    assert undone.ok, undone.text
    assert bash(repository, CHECK).split() == ["mine", *["theirs"] * commits, "first"]
    assert bash(repository, "git branch -r") == ""


def test_a_refreshed_index_does_not_block_an_undo(harness, repository):
    bash(repository, "echo work > a; echo new > b; git add a b")
    result = harness.unasked("git reset -q --hard")
    index = (repository / ".git/index").read_bytes()
    bash(repository, "touch -d 2020-01-01 a; git status")
    assert (repository / ".git/index").read_bytes() != index
    undone = harness.undo(result)
    assert undone.ok, undone.text
    assert (harness.read("a"), bash(repository, CHECK)) == ("work\n", "first\nM  a\nA  b\n")


def test_nor_an_approval(staged):
    bash(staged.root, f"{START}; echo new > b")
    staged.configure(mode="ask")
    pending = staged.start("git add b")
    pending.asked()
    bash(staged.root, "touch -d 2020-01-01 a; git status")
    assert pending.answer(True).result().ok
    assert bash(staged.root, "git status -s") == "A  b\n"


def test_what_the_user_has_staged_since_does(harness, repository):
    result = harness.unasked("echo b > b; git add b")
    bash(repository, "echo c > c; git add c")
    assert harness.undo(result).error_code == "conflict"
    assert bash(repository, CHECK) == "first\nA  b\nA  c\n"


def test_an_undo_does_not_point_at_objects_that_were_pruned(harness, repository):
    bash(repository, "git gc -q; echo work > b; git add b")
    result = harness.unasked("git rm -q --cached b")
    bash(repository, "git prune --expire now")
    assert "which git has pruned" in harness.undo(result).text
    assert bash(repository, CHECK) == "first\n?? b\n"


def test_an_undo_finds_objects_that_were_packed(harness, repository):
    result = harness.unasked("git rm -q --cached a")
    bash(repository, "git repack -adq")
    assert (harness.undo(result).status, bash(repository, CHECK)) == ("ok", "first\n")


def test_a_clone_is_a_clone_and_is_not_undone_over_the_users_branch(harness, repository):
    bash(repository, "git gc -q; echo 2 > a; git commit -qam second")
    result = harness.unasked("git clone -q . copy")
    assert (result.status, bash(repository / "copy", CHECK)) == ("ok", "second\nfirst\n"), (
        result.text
    )
    bash(repository / "copy", "git branch mine")
    assert "repository that would be deleted" in harness.undo(result).text
    bash(repository / "copy", f"git branch -D mine; {CHECK}")
    assert os.path.exists(repository / "copy/a")
