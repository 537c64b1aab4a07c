"""A protected or denied path cannot be created, by any means, on either Linux backend."""

import json
import os
import shlex
import subprocess

import pytest

from tests.support.name_making import EVERY_WAY, SWAP

RULES = """
[[rule]]
id = "raw"
decision = "deny"
writes = ["data/raw/**", "**/*.parquet"]
reason = "Raw data is never changed."

[[rule]]
id = "reports"
decision = "ask"
writes = ["reports/**", "*.pdf"]
"""


@pytest.fixture(params=["bubblewrap", "landlock"])
def backend(request):
    return f'sandbox.backend = "{request.param}"\n'


@pytest.fixture
def ruled(project, backend):
    project.configure(backend + RULES)
    return project


def made(project, *names):
    project.run("shell", command=shlex.join(["python", "-Sc", EVERY_WAY, *names]))
    return json.loads(project.last.stdout)


def succeeds(project, command, **arguments):
    said = project.text("shell", command=f"set -e; {command}", **arguments)
    assert said == "Exit code 0.", project.last.stderr
    return project.last.stdout


def test_no_call_makes_a_protected_name_on_a_view_either(ruled):
    ruled.put("sub/a")
    assert made(ruled, "nbgate.toml", "sub/NBGATE.toml", ".env", ".git/commondir") == []


@pytest.mark.usefixtures("direct")
def test_no_call_makes_a_protected_or_denied_name(ruled):
    for path in ("data/a", "sub/a", "lib/.git/HEAD"):
        ruled.put(path)
    names = """
        nbgate.toml sub/NBGATE.toml .env sub/.env.local .git/commondir .git/config.worktree
        lib/.git/hooks data/raw a.parquet sub/b.parquet reports a.pdf
    """.split()  # noqa: SIM905
    assert made(ruled, *names) == []
    assert not any(os.path.lexists(ruled.root / name) for name in names)
    allowed = made(ruled, ".env.example", "data/rawer", "sub/a.pdf")
    assert sum(way in ("open", "link", "hard link", "rename") for _, way in allowed) == 12


def test_with_home_as_the_workspace_no_dot_file_can_be_made(ruled):
    ruled.root = ruled.cwd = ruled.home
    assert made(ruled, ".bash_profile", ".ssh", ".git") == []
    succeeds(ruled, "mkdir a; touch a/.keep; echo 1 > .asked.txt", write=["~/.asked.txt"])
    assert (ruled.home / ".asked.txt").read_text() == "1\n"


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("mkdir -p data/raw", "data/raw"),
        ("mkdir -p p/raw; touch p/raw/x.csv; mv p data", "data/raw"),
        ("mkdir -p p/raw data; " + SWAP.format("p", "data"), "data/raw"),
        ("mkdir -p p/raw data; " + SWAP.format("data", "p"), "data/raw"),
        ("mkdir -p p/raw; ln -s p data", "data"),
        ("mkdir -p p/raw; ln -s p q; mv q data", "data"),
        ("mkdir $TMPDIR/p; touch $TMPDIR/p/a.parquet; mv $TMPDIR/p p", "p/a.parquet"),
        ('python -Sc \'try: open("a.parquet", "w")\nexcept OSError: pass\'', "a.parquet"),
    ],
)
@pytest.mark.usefixtures("direct")
def test_the_result_names_the_path_and_the_rule(ruled, command, path):
    text = ruled.text("shell", command=command)
    assert f"write {path}: the rule `raw` denies it. Raw data is never changed." in text
    assert not os.path.lexists(ruled.root / path)


@pytest.mark.usefixtures("direct")
def test_a_folder_that_cannot_be_searched_is_not_moved_into_place(ruled):
    ruled.text("shell", command="mkdir -p p/raw; chmod 300 p; mv p data; chmod 700 p")
    assert not (ruled.root / "data").exists()


@pytest.mark.usefixtures("direct")
def test_an_approved_path_can_be_made_and_no_other_under_its_rule(ruled):
    ruled.put("reports/old")
    command = "echo 1 > reports/new; echo 1 > a.pdf; echo 1 | tee reports/other b.pdf"
    assert "write b.pdf: the rule `reports` asks first" in ruled.text("shell", command=command)
    assert sorted(os.listdir(ruled.root / "reports")) == ["new", "old"]
    assert [path.name for path in ruled.root.glob("*.pdf")] == ["a.pdf"]


@pytest.mark.usefixtures("direct")
def test_a_rule_holds_on_a_share_behind_a_link(project, backend):
    (project.root / "data").symlink_to(project.outside)
    project.configure(f'{backend}workspace.include = ["data"]\n{RULES}')
    assert made(project, "data/raw", "data/a.parquet") == []
    succeeds(project, "touch data/a.csv")


def test_new_repositories_and_environments_can_be_made_in_a_subfolder(ruled):
    for name in ("nbgate.toml", ".envrc"):
        ruled.put(ruled.outside / name, "")
    commit = "git -c user.name=A -c user.email=a@example.org commit -qm a"
    subprocess.run(f"git init -q; git add .; {commit}", shell=True, cwd=ruled.outside, check=True)
    ruled.put("old/a")
    command = f"""
        git init -q old; git -C old config core.pager cat
        git clone -q {ruled.outside} first; mv first clone; git -C clone worktree add -q ../tree
        python -m venv --without-pip .env
    """
    succeeds(ruled, command.strip(), read=[str(ruled.outside)])
    for path in ("old/.git/config", "clone/.envrc", "tree/nbgate.toml", ".env/pyvenv.cfg"):
        assert (ruled.root / path).is_file()
    assert made(ruled, "old/.git/commondir", "old/nbgate.toml") == []


def test_git_works_in_the_workspace_but_its_config_is_the_users(ruled):
    subprocess.run(["git", "init", "-q", ruled.root], check=True)
    command = """
        export GIT_{AUTHOR,COMMITTER}_NAME=A EMAIL=a@example.org
        touch a; git add a; git commit -qm a; git checkout -qb config; git worktree add -q tree
    """
    succeeds(ruled, command.strip())
    text = ruled.text("shell", command="git config core.pager cat; rm .git/config")
    assert "protected" in text
    assert "pager" not in (ruled.root / ".git/config").read_text()


def test_a_policy_file_that_is_a_link_cannot_be_removed(ruled):
    (ruled.root / "nbgate.toml").symlink_to(ruled.put("team.toml", ""))
    assert "it is a policy file" in ruled.text("shell", command="rm nbgate.toml")
    assert (ruled.root / "nbgate.toml").is_symlink()


def test_the_workspace_itself_is_not_made_a_repository(ruled):
    (ruled.root / ".git").rmdir()
    assert "The user can run `git init` here." in ruled.text("shell", command="git init")
    assert os.listdir(ruled.root) == []


@pytest.mark.usefixtures("direct")
def test_a_file_that_the_user_makes_meanwhile_is_not_overwritten_moved_or_removed(ruled):
    def save(_):
        if not (ruled.root / "go").exists():
            ruled.put("a.parquet", "the user's")
            ruled.put("go")

    command = """
        echo ready; until [ -e go ]; do sleep 0.01; done
        echo x | tee a.parquet b; mv b a.parquet; mv a.parquet c; ln a.parquet d; rm a.parquet
    """
    ruled.run("shell", save, command=command)
    assert (ruled.root / "a.parquet").read_text() == "the user's"
    assert sorted(os.listdir(ruled.root)) == [".git", "a.parquet", "b", "go"]


def test_ordinary_ways_to_make_and_write_files_work(ruled):
    command = """
        umask 027; mkdir d; echo a > d/f; echo b >> d/f; stat -c %a d d/f
        echo out > /dev/stdout; echo gone > /dev/null; echo piped | tee >(cat > p) > /dev/null
        mkfifo fifo; cat fifo & echo through > fifo; wait
        touch $TMPDIR/a.parquet $XDG_CACHE_HOME/nbgate.toml
        (set -C; echo c > d/f) 2>/dev/null || cat d/f
    """
    assert succeeds(ruled, command.strip()).split() == ["750", "640", "out", "through", "a", "b"]
