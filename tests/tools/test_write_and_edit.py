import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbgate.core.errors import ErrorCode
from nbgate.core.result import Change
from nbgate.tools.files.text_match import Haystack

CALLS = [("write_file", {"content": "new"}), ("edit_file", {"old": "old", "new": "new"})]


def test_a_preview_changes_nothing_and_the_run_does_what_it_showed(project):
    project.cwd = project.put("sub/x").parent
    pending = project.start("write_file", path="out/a.txt", content="é\r\nb")
    card = pending.asked()
    assert card.changes == (Change(path="sub/out/a.txt", kind="added"),)
    assert not (project.cwd / "out").exists()
    assert (pending.answer(True).result().diff, "+b" in card.diff) == (card.diff, True)
    assert (project.cwd / "out/a.txt").read_bytes() == "é\r\nb".encode()


def test_a_change_through_a_link_keeps_the_link_and_names_the_real_file(project):
    real = project.put(project.outside / "a", "old")
    (project.root / "link").symlink_to(real)
    plan = project.plan("edit_file", path="link", old="old", new="new")
    assert [(a.kind, a.subject) for a in plan.actions] == [
        ("read", str(real)),
        ("write", str(real)),
    ]
    result = project.run("edit_file", path="link", old="old", new="new")
    assert result.changes == [Change(path=str(real), kind="modified")]
    assert (real.read_text(), (project.root / "link").is_symlink()) == ("new", True)


@pytest.mark.parametrize(
    ("before", "content", "after"),
    [
        (b"\xef\xbb\xbfa\r\n", "é\nb\n", "\ufeffé\r\nb\r\n".encode()),
        ("a\n".encode("utf-16"), "\ufeffé\n", "é\n".encode("utf-16")),
        (b"caf\xe9\n", "thé\n", b"th\xe9\n"),
        (b"caf\xe9\n", "茶\n", "茶\n".encode()),
        (b"a\r\nb\n", "c\n", b"c\n"),
        (b"a\r\n", "c\r\nd\n", b"c\r\nd\n"),
        (b"\x89PNG\r\n\x1a\n", "c\n", b"c\n"),
        (b"a", "", b""),
    ],
)
def test_writing_over_a_file_keeps_its_style_where_it_can(project, before, content, after):
    file = project.put("a", before)
    project.run("write_file", path="a", content=content)
    assert file.read_bytes() == after


def test_writing_the_same_content_is_no_change(project):
    inode = project.put("a", "same").stat().st_ino
    result = project.run("write_file", path="a", content="same")
    assert (result.ok, result.changes) == (True, [])
    assert (project.root / "a").stat().st_ino == inode


@pytest.mark.parametrize("decision", ["deny", "ask"])
def test_a_write_does_not_show_what_may_not_be_read(project, decision):
    project.rule(decision, "reads", "a")
    project.put("a", "secret")
    diff = project.run("write_file", path="a", content="new").diff
    assert "secret" not in diff
    assert "policy keeps it from being read" in diff


def test_an_edit_tells_nothing_about_a_file_until_its_reading_is_approved(project):
    project.rule("ask", "reads", "a")
    project.put("a", "secret")
    pending = project.start("edit_file", path="a", old="guess", new="")
    assert "will fail" in pending.asked().diff
    result = pending.answer(True).result()
    assert result.error_code is ErrorCode.TOOL_FAILED
    assert "does not occur" in result.text


@pytest.mark.parametrize(("tool", "arguments"), [*CALLS, ("write_file", {"content": "old"})])
def test_a_file_that_changed_since_the_preview_is_not_overwritten(project, tool, arguments):
    file = project.put("a", "old")
    project.rule("ask", "tool", tool)
    pending = project.start(tool, path="a", **arguments)
    basis = pending.asked().basis
    file.write_text("old, and the user's")
    again = pending.answer(True).asked()
    assert file.read_text() == "old, and the user's"
    assert again.basis != basis


@pytest.mark.parametrize(("tool", "arguments"), CALLS)
def test_a_read_only_file_or_a_folder_fails_before_anyone_is_asked(project, tool, arguments):
    project.put("d/a", "old").chmod(0o444)
    for path, said in {"d/a": "read-only", "d": "a folder", "d/a/b": "not a folder"}.items():
        assert said in project.failure(tool, path=path, **arguments)
        assert project.cards == 0


def test_a_path_that_ends_in_a_slash_is_no_file(project):
    text = project.failure("write_file", ErrorCode.INVALID_ARGUMENTS, path="out/", content="")
    assert "names a folder" in text


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_an_edit_keeps_encoding_line_ends_and_mode(project, codec, end):
    file = project.put("a", "café\nJosé\nZürich".replace("\n", end).encode(codec))
    file.chmod(0o750)
    project.run("edit_file", path="a", old="é\nZ", new="é\nRenée\nZ")
    assert file.read_bytes() == "café\nJosé\nRenée\nZürich".replace("\n", end).encode(codec)
    assert file.stat().st_mode & 0o777 == 0o750
    assert "\n José\n+Renée\n Zürich" in project.last.diff


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nb\nc\nD", b"A\r\nb\nc\r\nD\n"),
        (b"a\r\na\n", "a", "a\nb", b"a\r\nb\r\na\nb\n"),
        (b"a\r\nb\r\n", "\r\n", "\n", b"a\nb\n"),
        (b"a\r\nb\r\n", "a\n", "x\r\n", b"x\r\nb\r\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        ("Zoe\u0308 A".encode(), "Zoë A", "Zoë B", "Zoe\u0308 B".encode()),
        (b"aaaa", "aa", r"\1", rb"\1\1"),
    ],
)
def test_an_edit_of_all_occurrences_touches_only_what_differs(project, before, old, new, after):
    file = project.put("a", before)
    project.run("edit_file", path="a", old=old, new=new, all=True)
    assert file.read_bytes() == after


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(["a", "b", "\n", "\r\n"])).map("".join),
    st.text("ab\n", min_size=1, max_size=3),
    st.text("ab\n", max_size=4),
)
def test_an_edit_means_what_it_would_with_plain_line_ends(raw, old, new):
    haystack, edited = Haystack(raw, old), raw
    for splice in reversed(haystack.splices(list(haystack.starts(overlapping=False)), new)):
        edited = edited[: splice.start] + splice.text + edited[splice.end :]
    assert edited.replace("\r\n", "\n") == raw.replace("\r\n", "\n").replace(old, new)


@pytest.mark.parametrize(
    ("content", "old", "new", "said"),
    [
        (b"x\r\ny\r\nx\r\n", "x", "z", "occurs 2 times in a, at lines 1, 3."),
        (b"x\n" * 50, "x", "z", "occurs 50 times"),
        (b"aaa", "aa", "b", "occurs 2 times"),
        (b"x\n\tif y:\n\t\tz", "  if y:\n    z", "w", "first line is at line 2"),
        (b"x\ndone", "to do", "done", "may be made already"),
        (b"caf\xe9", "caf", "茶", "Windows-1252, which cannot hold '茶'"),
        (b"\x89PNG\r\n\x1a\n", "PNG", "x", "binary file"),
    ],
    ids=range(7),
)
def test_an_edit_that_cannot_be_made_says_why_and_changes_nothing(project, content, old, new, said):
    file = project.put("a", content)
    assert said in project.failure("edit_file", path="a", old=old, new=new)
    assert file.read_bytes() == content


def test_a_file_too_large_to_edit_is_refused_with_the_limit(project):
    with project.put("a").open("r+b") as file:
        file.truncate(129 * 2**20)
    assert "128 MiB" in project.failure("edit_file", path="a", old="x", new="y")
