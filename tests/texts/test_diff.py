import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbgate.texts.diff import MAX_CHARACTERS, MAX_LINES, unified_diff


def patched(old, diff):
    """Apply a diff, holding it to its headers and its context."""
    lines, result, position = old.splitlines(keepends=True), [], 0
    for hunk in diff.split("\n@@ ")[1:]:
        header, *body = hunk.removesuffix("\n").split("\n")
        start, count, new_count = re.match(r"-(\d+),?(\d*) \+\d+,?(\d*)", header).groups()
        before = [line[1:] + "\n" for line in body if line[0] in " -"]
        after = [line[1:] + "\n" for line in body if line[0] in " +"]
        first = int(start) - bool(before)
        assert (len(before), len(after)) == (int(count or 1), int(new_count or 1))
        assert lines[first : first + len(before)] == before
        result += lines[position:first] + after
        position = first + len(before)
    return "".join(result + lines[position:])


TEXTS = st.lists(st.sampled_from(["a\n", "b\n", "c\n", "\n"]), max_size=40).map("".join)


@given(TEXTS, TEXTS, TEXTS)
def test_applying_the_diff_gives_the_new_text(first, second, shared):
    old, new = first + shared + second, second + shared + shared
    assert patched(old, unified_diff("f", old, new)) == new


def test_a_new_file_is_all_additions():
    assert unified_diff("d/f", None, "a\n") == "--- /dev/null\n+++ b/d/f\n@@ -0,0 +1 @@\n+a\n"


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("a\r\n", "a\n", "-a␍␊\n+a\n"),
        ("a\r\n", "b\r\n", "-a\n+b\n"),
        ("a\rb\r", "a\rc\r", " a\n-b\n+c\n"),
        ("a\fb\n", "a\fc\n", "-a\fb\n+a\fc\n"),
        ("a\n", "a", "-a\n+a\n\\ No newline at end of file\n"),
    ],
)
def test_line_ends_show_when_they_differ(old, new, shown):
    assert unified_diff("f", old, new).endswith(f"@@\n{shown}")


@pytest.mark.parametrize("row", ["{},x\n", "same\n"])
def test_scattered_changes_in_a_large_file_give_a_small_diff(row):
    old = [row.format(n) for n in range(200_000)]
    new = ["first\n", *old[:100_000], "middle\n", *old[100_000:], "last\n"]
    diff = unified_diff("f", "".join(old), "".join(new))
    assert diff.count("\n") < 30
    assert patched("".join(old), diff) == "".join(new)


def test_a_rewrite_is_cut_and_still_shows_what_is_written():
    old, new = ("".join(f"{n}{mark}\n" for n in range(50_000)) for mark in "ab")
    diff = unified_diff("f", old, new)
    assert diff.count("\n") < MAX_LINES + 5
    assert "47,500 more lines are removed.\n+0b\n" in diff
    assert diff.endswith("50,000 lines before the change and 50,000 after it.\n")


def test_a_change_deep_in_an_enormous_line_is_shown():
    pad = "x" * 2_000_000
    diff = unified_diff("f", f"{pad}old{pad}\n", f"{pad}new{pad}\n")
    assert len(diff) < MAX_CHARACTERS
    assert all(part in diff for part in ("xoldx", "xnewx", "characters cut"))
