import subprocess

import pytest

from nbgate.gate.approval.questions import FILE_CHANGED


class Repository:
    def __init__(self, driver, backend):
        self.driver, self.site, self.backend = driver, driver.site, backend
        self.write = self.site.write
        self.configure("auto")
        (self.site.home / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.org\n")
        self.git("init", "-qb", "main")
        self.write("a.txt", "one\n")
        self.write("b.txt", "one\n")
        self.git("add", ".")
        self.git("commit", "-qm", "First")

    def configure(self, mode, rules=""):
        self.site.policy(f'mode = "{mode}"\n[sandbox]\nbackend = "{self.backend}"\n{rules}')

    def git(self, *words):
        options = {"cwd": self.site.workspace, "env": self.site.env, "text": True}
        return subprocess.check_output(["git", *words], **options).rstrip()

    def commit(self, *paths, message="Change", **fields):
        arguments = {"message": message, **({"paths": list(paths)} if paths else {})}
        return self.driver.call("git_commit", arguments, **fields)

    def last(self, revision="HEAD"):
        return self.git("show", "--format=", "--name-status", revision).replace("\t", " ")

    def hook(self, name, script):
        self.write(f".git/hooks/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)


@pytest.fixture
def repo(driver):
    return Repository(driver, "auto")


@pytest.fixture(params=["bubblewrap", "landlock"])
def either(driver, request):
    return Repository(driver, request.param)


def test_the_given_paths_are_committed_and_other_staged_work_is_left(either):
    either.write("b.txt", "staged\n")
    either.git("add", "b.txt")
    either.write("b.txt", "unstaged\n")
    either.write("new/c.txt", "new\n")
    (either.site.workspace / "a.txt").unlink()
    result = either.commit("new", "a.txt")
    assert either.last() == "D a.txt\nA new/c.txt", result.text
    assert result.value == either.git("rev-parse", "--short", "HEAD")
    assert result.text.startswith(f"Committed on main: {result.value} Change\n")
    assert either.git("log", "-1", "--format=%an <%ae>") == "Ada <ada@example.org>"
    assert either.git("status", "--short") == "MM b.txt"
    assert either.git("show", ":b.txt") == "staged"


def test_without_paths_tracked_and_staged_changes_are_committed(repo):
    for name in ("a.txt", "staged.txt", "untracked.txt"):
        repo.write(name, f"{name}\n")
    repo.git("add", "staged.txt")
    repo.git("rm", "-q", "--cached", "b.txt")
    assert repo.commit().ok
    assert repo.last() == "M a.txt\nD b.txt\nA staged.txt"
    assert repo.git("status", "--short") == "?? b.txt\n?? untracked.txt"


def test_the_message_and_the_paths_stay_text(repo):
    names = ["--all", ":(glob)x", "*.txt"]
    for name in (*names, "a.txt"):
        repo.write(name, "two\n")
    message = "--amend $(touch x)\n\n# é"
    assert repo.commit(*names, message=message).ok
    assert repo.last() == "A *.txt\nA --all\nA :(glob)x"
    assert repo.git("log", "-1", "--format=%B") == message
    assert repo.git("status", "--short") == " M a.txt"


def test_a_link_is_committed_as_a_link_from_a_subfolder(repo):
    repo.write("sub/other.txt", "")
    (repo.site.workspace / "sub/data").symlink_to("../a.txt")
    assert repo.commit("data", caller=repo.driver.caller(folder="sub")).ok
    assert repo.git("show", "HEAD:sub/data") == "../a.txt"


def test_hidden_files_are_neither_committed_nor_recorded_as_deleted(either):
    either.configure("auto", '[[rule]]\ndecision = "deny"\nreads = "private/**"')
    for name in (".env", "private/key.txt"):
        either.write(name, "old\n")
    either.git("add", ".")
    either.git("commit", "-qm", "Second")
    assert "nothing to commit" in either.commit().text
    for name in (".env", "sub/.env", "a.txt"):
        either.write(name, "canary\n" if "env" in name else "two\n")
    either.git("add", "sub/.env")
    either.hook("pre-commit", "git add -u")
    assert either.commit(".env").status == "denied"
    result = either.commit(".")
    assert either.last() == "M a.txt", result.text
    assert "never committed" in result.text
    assert "canary" not in result.diff


def test_the_card_shows_the_diff_and_comes_again_if_that_changes(either):
    either.configure("ask")
    either.write("a.txt", "two\n")
    objects = either.git("count-objects")
    pending = either.driver.start("git_commit", {"message": "Change", "paths": ["."]})
    first = pending.asked()
    assert (first.risk_level, either.git("count-objects")) == ("L1", objects)
    assert "-one\n+two\n" in first.diff
    either.write("late.txt", "late\n")
    second = pending.answer(True).asked()
    assert second.basis != first.basis
    assert FILE_CHANGED in second.warnings
    assert pending.answer(True).result().ok
    assert either.last() == "M a.txt\nA late.txt"


def test_nothing_to_commit_is_ok_and_asks_nobody(repo):
    repo.configure("ask")
    repo.write("untracked.txt", "")
    for result in (repo.commit(), repo.commit("a.txt")):
        assert (result.status, "nothing to commit" in result.text) == ("ok", True)


def test_a_rule_on_git_commit_holds(repo):
    repo.configure("auto", '[[rule]]\ndecision = "deny"\ncommand = "git commit"')
    repo.write("a.txt", "two\n")
    assert repo.commit().status == "denied"


def test_a_linked_worktree_commits_to_its_own_branch(either):
    either.git("worktree", "add", "-q", "../side")
    either.write("../side/a.txt", "two\n")
    result = either.commit(caller=either.driver.caller(folder="../side"))
    assert result.text.startswith("Committed on side: ")
    assert either.last("side") == "M a.txt"
    assert either.git("-C", "../side", "status", "--short") == ""


def test_a_first_commit_can_be_approved(repo):
    repo.configure("ask")
    repo.git("update-ref", "-d", "HEAD")
    (repo.site.workspace / ".git/index").unlink()
    pending = repo.driver.start("git_commit", {"message": "First", "paths": ["a.txt"]})
    assert pending.approve().result().ok
    assert repo.git("status", "--short") == "?? b.txt"


def test_a_hook_runs_in_the_sandbox_and_its_refusal_changes_nothing(either):
    outside = either.site.folder / "outside.txt"
    either.hook("pre-commit", f"echo x > {outside}; echo Lint failed; exit 1")
    either.write("c.txt", "new\n")
    result = either.commit("c.txt")
    assert (result.status, "Lint failed" in result.text) == ("error", True)
    assert (either.git("status", "--short"), outside.exists()) == ("?? c.txt", False)


@pytest.mark.parametrize(
    ("file", "content", "path", "cause"),
    [
        ("../home/.gitconfig", "", "a.txt", "does not know who the user is"),
        (".git/HEAD", "", "a.txt", "no git repository"),
        (".git/index.lock", "", "a.txt", "Another git process holds"),
        (".git/MERGE_HEAD", "", "a.txt", "A merge is in progress"),
        (".gitignore", ".gitignore", ".gitignore", ".gitignore is ignored by git"),
        (".gitattributes", "a.txt filter=lfs", "a.txt", "git lfs install --local"),
        ("b.txt", "", "absent.txt", "absent.txt does not exist"),
    ],
)
def test_what_is_bound_to_fail_says_why_and_asks_nobody(repo, file, content, path, cause):
    repo.configure("ask")
    repo.write("a.txt", "two\n")
    repo.write(file, content)
    result = repo.commit(path)
    assert (result.status, cause in result.text) == ("error", True), result.text
