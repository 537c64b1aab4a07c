"""What is said of a change set at once."""

import pytest

from nbgate.changes.entries import Entry, Form, Node
from nbgate.core.diff import Diff
from nbgate.diffs import Changed, outline
from tests.diffs.diff_harness import PENGUINS, node

FOLDER = Node(Form.FOLDER, 0o755)


def bare(name, before, after):
    return Changed(name, Entry(f"/{name}", before, after))


def test_ordinary_text_is_complete_at_once(differ):
    diff = outline([differ.changed("a.py", "x = 1\n", "x = 2\n"), differ.changed("b", "y\n", None)])
    assert (diff.headline, diff.complete) == ("Delete 1 file and change 1 file", True)
    assert diff.text(samples=False) == (
        "# b: deleted. 1 line.\n--- a/b\n+++ /dev/null\n@@ -1 +0,0 @@\n-y\n"
        "# a.py: modified. 1 line removed, 1 line added.\n"
        "--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-x = 1\n+x = 2\n"
    )
    assert "x = 1" not in diff.brief()


@pytest.mark.parametrize(
    ("before", "after", "line"),
    [
        (None, FOLDER, "x/: added. A folder."),
        (None, Node(Form.LINK, target="/etc"), "x: added. A link to /etc."),
        (Node(Form.SPECIAL), None, "x: deleted. A pipe, socket or device."),
        (node(b"a"), node(b"a", 0o755), "x: modified. Mode 644 → 755, now executable."),
        ("a\n", Node(Form.LINK, target="y"), "x: modified. Was a file. Now a link to y. 1 line."),
        ("a\nb\n", "", "x: modified. Emptied: 2 lines removed."),
        (None, b"\x80\x04" + bytes(2000), "x: added. A Python pickle, 2.0 kB."),
        (
            "é".encode(),
            "é".encode("utf-16"),
            "x: modified. Encoding: UTF-8 → UTF-16-LE with a BOM.",
        ),
        (
            node(b"abc"),
            "a",
            "x: modified. 3 bytes → 1 byte. "
            "Not compared: its earlier content is not at hand: it is too large.",
        ),
    ],
    ids=range(9),
)
def test_every_kind_of_entry_has_its_words(differ, before, after, line):
    diff = outline([differ.changed("x", before, after, withheld="it is too large")])
    assert (diff.brief(), diff.complete) == (line, True)


def test_equal_bytes_under_a_new_name_are_a_rename(differ):
    gone, come = differ.changed("a.csv", PENGUINS, None), differ.changed("d/b.csv", None, PENGUINS)
    diff = outline([gone, come, bare("d", None, FOLDER)])
    assert (diff.headline, diff.complete) == ("Rename a.csv to d/b.csv", True)
    twice = outline([gone, come, differ.changed("c.csv", PENGUINS, None)])
    assert twice.headline == "Delete 1 file and rename 1 file"


def test_a_name_cannot_pass_for_more_lines_or_break_json(differ):
    diff = outline([differ.changed("a\n+b\x1b[0m\udcff\u202e", None, "x\n")])
    assert diff.headline == r"Add a\n+b\x1b[0m\udcff⟨U+202E⟩"
    assert Diff.model_validate_json(diff.model_dump_json()) == diff
    assert len(diff.text(samples=True).splitlines()) == 5
    link = outline([bare("x", None, Node(Form.LINK, target="\u200b" * 4_000))])
    assert link.brief().startswith("x: added. A link to ⟨U+200B⟩")


def test_thousands_of_files_are_grouped_with_deletions_first_and_a_table_apart(differ):
    one, other = node(b"1"), node(b"22")
    diff = outline(
        [
            *(bare(f"out/tiles/{n % 500}/{n}.png", None, one) for n in range(20_000)),
            *(bare(f".git/objects/{n}", None, one) for n in range(300)),
            *(bare(f"data/{n}.txt", other, one) for n in range(50)),
            *(bare(f"raw/{n % 2}/{n}.csv", other, None) for n in range(1_000)),
            differ.changed("data/penguins.csv", PENGUINS, PENGUINS[:500]),
        ]
    )
    assert diff.headline == "Delete 1,000 files, change 51 files and add 20,000 files"
    assert [(each.name, each.fate) for each in diff.sections[:4]] == [
        *(("data/penguins.csv", "modified"), ("raw/0/", "deleted")),
        *(("raw/1/", "deleted"), ("data/", "modified")),
    ]
    assert diff.brief().splitlines()[4:] == [
        "out/tiles/: added. 20,000 files, 20.0 kB.",
        ".git/: modified. Git's own records (300 files).",
    ]
    assert len(diff.model_dump_json()) < 100_000


def test_an_emptied_file_among_many_comes_first_and_by_name(differ):
    diff = outline(
        [
            *(differ.changed(f"src/{n}.py", "x  =  1\n", "x = 1\n") for n in range(40)),
            differ.changed("src/thesis.md", "A chapter.\n" * 900, ""),
        ]
    )
    assert diff.brief().splitlines() == [
        "src/thesis.md: modified. Emptied: 900 lines removed.",
        "src/: modified. 40 files, 320 bytes → 240 bytes. 40 of them shrank. "
        "Not compared: they are too many.",
    ]


def test_only_files_that_are_alike_are_parts_of_a_dataset(differ):
    def names(*files):
        changed = [differ.changed(name, "a\n1\n", f"a\n{name}\n") for name in files]
        return [section.name for section in outline(changed).sections]

    assert names("runs/lr=1/loss.csv", "runs/lr=2/loss.csv") == ["runs/"]
    assert len(names("runs/lr=1/loss.csv", "runs/lr=1/settings.csv")) == 2
    assert len(names("data/a.parquet", "data/b.parquet")) == 2


def test_a_diff_that_the_first_release_stored_still_shows():
    sample = {"kind": "removed", "caption": "The removed row", "columns": ["a"]}
    section = {
        "name": "a.csv",
        "fate": "modified",
        "facts": [{"text": "1 row removed", "tone": "loss"}],
    }
    section["samples"] = [sample | {"rows": [{"cells": ["x"], "was": []}]}]
    diff = Diff.model_validate({"headline": "Change a.csv", "sections": [section]})
    assert (
        diff.text(samples=True)
        == "# a.csv: modified. 1 row removed.\n#   The removed row:\n#     a\n#     x\n"
    )


def test_no_file_is_left_out_however_they_are_spread():
    diff = outline([bare(f"{n % 700}/{n}", node(b"1"), None) for n in range(3_000)])
    assert len(diff.sections) <= 10
    assert sum(each.count for each in diff.sections) == 3_000


def test_deleting_a_repository_is_not_quiet():
    diff = outline([bare(f".git/{name}", node(b"1"), None) for name in ("HEAD", "index")])
    assert diff.headline == "Delete a git repository"
    assert diff.sections[0].loses
