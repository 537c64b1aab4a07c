import os

import pytest

from nbgate.core.errors import ErrorCode


@pytest.fixture
def tree(project):
    for path in ("a.csv", "data/b.csv", "data/raw/c.tsv", ".git/HEAD", "v/pyvenv.cfg", "v/d.csv"):
        project.put(path, "id\nneedle\n")
    return project


def names(text):
    return [line.split("  (")[0].split(":")[0] for line in text.split("\n\n")[0].split("\n")]


def test_a_small_tree_is_listed_whole_without_entering_git_or_environments(tree):
    assert tree.text("list_files") == (
        ".git/\na.csv  (10 bytes)\ndata/\ndata/b.csv  (10 bytes)\ndata/raw/\n"
        "data/raw/c.tsv  (10 bytes)\nv/\n\n[Not entered, unless given as `path`: .git, v.]"
    )
    assert names(tree.text("list_files", path="v")) == ["v/d.csv", "v/pyvenv.cfg"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.csv", ["a.csv", "data/b.csv"]),
        ("**/*.{csv,tsv}", ["a.csv", "data/b.csv", "data/raw/c.tsv"]),
        ("./data/*", ["data/b.csv", "data/raw/"]),
        ("*.xlsx", ["Nothing in . matches *.xlsx."]),
    ],
)
def test_a_pattern_is_a_glob(tree, pattern, expected):
    assert names(tree.text("list_files", pattern=pattern)) == expected


def test_a_large_tree_is_cut_at_a_whole_level_and_a_large_folder_says_so(project):
    for n in range(1500):
        project.put(f"many/file-number-{n}")
    assert names(project.text("list_files")) == [".git/", "many/"]
    result = project.run("list_files", path="many")
    assert result.truncated
    assert "Narrow `path` or `pattern`" in result.text


@pytest.mark.parametrize("decision", ["deny", "ask"])
@pytest.mark.parametrize(("tool", "pattern"), [("list_files", "*.*"), ("search", "needle")])
def test_a_walk_leaves_out_what_policy_guards_and_counts_it(tree, decision, tool, pattern):
    tree.rule(decision, "reads", "data/raw/**")
    tree.put(".env", "needle")
    (tree.root / "out").symlink_to(tree.put(tree.outside / "e.csv", "needle").parent)
    (tree.root / "alias").symlink_to("data/raw/c.tsv")
    text = tree.text(tool, pattern=pattern)
    assert [name for name in names(text) if name != ".git/"] == ["a.csv", "data/b.csv"]
    assert "Policy left out 4 entries." in text


def test_links_within_reach_are_followed_once(tree):
    tree.configure('[workspace]\ninclude = ["share"]\n')
    (tree.root / "share").symlink_to(tree.put(tree.outside / "e.csv", "needle").parent)
    (tree.outside / "again").symlink_to(tree.outside)
    (tree.root / "data/up").symlink_to("..")
    os.mkfifo(tree.root / "pipe")
    found = names(tree.text("search", pattern="needle"))
    assert found == ["a.csv", "data/b.csv", "share/e.csv", "data/raw/c.tsv"]


def test_names_work_from_the_current_folder_and_stay_on_one_line(tree):
    tree.cwd = tree.root / "data"
    tree.put(os.fsdecode(b"odd\n\xff.csv"))
    assert names(tree.text("list_files", path="..", pattern="[ao]*.csv")) == [
        "../a.csv",
        "../odd\\n\\udcff.csv",
    ]


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_search_sees_decoded_lines(project, codec, end):
    project.put("a", end.join(["José", "x", "José", ""]).encode(codec))
    assert project.text("search", pattern="^José$", path="a") == "a:1:José\na:3:José"


@pytest.mark.parametrize("pattern", ["^299999$", r"\A299999\Z", r"(?<!\s)299999(?!\s)"])
@pytest.mark.slow
def test_search_counts_lines_through_a_large_file(project, pattern):
    project.put("a", "".join(f"{n}\n" for n in range(1, 300_010)))
    assert project.text("search", pattern=pattern, path="a") == "a:299999:299999"


def test_search_finds_an_accent_that_is_saved_apart_from_its_letter(project):
    project.put("a", "Zoe\u0308")
    assert project.text("search", pattern="Zo[ëe]$").startswith("a:1:Zoë")


def test_a_match_never_spans_lines(project):
    project.put("a", "x\ny\nx y\n")
    assert project.text("search", pattern=r"x\sy", path="a") == "a:3:x y"


def test_search_shows_the_match_in_an_enormous_line(project):
    project.put("a", "x" * 9_000_000 + "needle" + "x" * 1000 + "\nneedle")
    first, second = project.text("search", pattern="needle", path="a").split("\n")
    assert first.startswith("a:1:…x")
    assert "xneedlex" in first
    assert second == "a:2:needle"


def test_search_says_what_it_skipped_and_when_it_is_cut(project):
    project.put("image", b"\x89PNG\r\n\x1a\nneedle")
    project.put("a", "hay\n" * 1000)
    assert "No match in 1 text file.\n\n[Skipped 1 binary" in project.text(
        "search", pattern="needle"
    )
    assert "Cut after 500 matches" in project.text("search", pattern="hay")


@pytest.mark.slow
def test_a_pathological_pattern_is_stopped(project):
    project.put("a", "a" * 200 + "!")
    assert "Simplify" in project.failure("search", pattern=r"(a|aa|\w)+$")


@pytest.mark.parametrize(
    ("tool", "pattern"),
    [
        *(("search", each) for each in ["(", "*.csv", "a{999999999}", "((a{999}){999}){999}"]),
        *(("search", each) for each in ["(" * 2000 + ")" * 2000, "(?:" * 40 + "a" + ")+" * 40]),
        *(("list_files", each) for each in ["../*", "/etc/*", "{a,b}" * 30]),
    ],
    ids=range(9),
)
def test_an_unusable_pattern_is_an_invalid_argument(project, tool, pattern):
    text = project.failure(tool, ErrorCode.INVALID_ARGUMENTS, pattern=pattern)
    assert "Invalid arguments: `pattern`" in text


def test_an_everyday_pattern_with_many_repeats_is_accepted(project):
    project.put("a", "10.0.0.1 123e4567-e89b-12d3-a456-426614174000")
    pattern = r"(\d{1,3}\.){3}\d{1,3} [0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    assert project.text("search", pattern=pattern).startswith("a:1:10.0.0.1")
