import os
import re
import tracemalloc

import pytest

from nbgate.core.errors import ErrorCode

TABLE = "name,city\nJosé,Zürich\n"


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(project, codec, end):
    project.put("a.csv", TABLE.replace("\n", end).encode(codec))
    assert project.text("read_file", path="a.csv") == TABLE
    assert project.text("read_file", path="a.csv", offset=2) == "José,Zürich\n"


def test_a_guessed_encoding_is_named_also_when_it_shows_late(project):
    project.put("a.csv", ("1,2\n" * 600_000 + TABLE).encode("cp1252"))
    text = project.text("read_file", path="a.csv", offset=600_001)
    assert text.startswith(TABLE)
    assert "Windows-1252, which is a guess" in text


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"offset": 0}, "a\nb\nc"),
        ({"offset": None, "limit": 3}, "a\nb\nc"),
        ({"offset": 3, "limit": 1}, "c"),
        ({"offset": 2, "limit": 1}, "b\n\n[Lines 2-2 of 3. Continue with offset=3.]"),
    ],
)
def test_offset_and_limit_choose_lines(project, arguments, expected):
    project.put("a", "a\nb\nc")
    assert project.text("read_file", path="a", **arguments) == expected


def test_following_the_offsets_gives_the_whole_file(project):
    content = "".join(f"{n},{'é' * (n % 90)}\n" for n in range(4000))
    project.put("a", content)
    parts, offset = [], 1
    while (result := project.run("read_file", path="a", offset=offset)).truncated:
        body, note = result.text.rsplit("\n[", 1)
        parts.append(body)
        offset = int(re.search(r"offset=(\d+)", note)[1])
    assert len(parts) > 3
    assert "".join(parts) + result.text == content


def test_an_enormous_line_is_cut_and_passed_in_bounded_memory(project):
    with project.put("a", "x" * 10_000).open("r+b") as file:
        file.seek(300 * 2**20)
        file.write(b"\nlast\n")
    assert "The next line is at offset=2" in project.text("read_file", path="a")
    tracemalloc.start()
    text = project.text("read_file", path="a", offset=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert text == "last\n"
    assert peak < 20 * 2**20


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "a is empty."),
        (b"\xef\xbb\xbf", "a is empty."),
        (b"\n\n", "blank"),
        (b"\x89PNG\r\n\x1a\n" + bytes(2000), "binary file (a PNG image, 2.0 kB)"),
        ("éé".encode("utf-8-sig") + b"\xff", "\ufffd stands for bytes that are not UTF-8"),
    ],
    ids=range(5),
)
def test_what_is_not_plain_text_is_described(project, content, said):
    project.put("a", content)
    assert said in project.text("read_file", path="a")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"path": "data/Penguin.csv"}, "Close names: data/penguins.csv."),
        ({"path": "dta/penguins.csv"}, "Close names: data."),
        ({"path": "env"}, "does not exist. Use list_files"),
        ({"path": "data"}, "is a folder, not a file. Use list_files"),
        ({"path": "data/penguins.csv/x"}, "is a file, not a folder"),
        ({"path": "data/penguins.csv", "offset": 3}, "has only 2 lines"),
        ({"path": "pipe"}, "is a named pipe"),
        ({"path": "loop"}, "circle"),
        ({"path": "x" * 1000}, "name too long"),
    ],
)
def test_a_failure_says_what_to_do(project, arguments, said):
    project.put("data/penguins.csv", TABLE)
    project.put(".env")
    os.mkfifo(project.root / "pipe")
    (project.root / "loop").symlink_to("loop")
    assert said in project.failure("read_file", **arguments)


def test_a_folder_swapped_for_a_link_after_judging_is_not_followed(project):
    project.put("data/a")
    project.put(project.outside / "a", "secret")
    project.rule("ask", "tool", "read_file")
    pending = project.start("read_file", path="data/a")
    pending.asked()
    (project.root / "data").rename(project.root / "moved")
    (project.root / "data").symlink_to(project.outside)
    again = pending.answer(True).asked()
    assert [finding.action.subject for finding in again.findings] == [str(project.outside / "a")]
    assert "secret" not in pending.answer(False).result().text


@pytest.mark.parametrize("tool", ["read_file", "list_files", "search"])
def test_a_cancelled_read_stops(project, tool, monkeypatch):
    project.put("a")
    arguments = {"path": "a"} if tool == "read_file" else {"pattern": "a"}
    plan_class = type(project.plan(tool, **arguments))
    run = plan_class.run

    def cancelled_at_its_start(plan, context):
        context.cancellation.cancel("interrupt")
        return run(plan, context)

    monkeypatch.setattr(plan_class, "run", cancelled_at_its_start)
    assert "cancelled" in project.failure(tool, ErrorCode.CANCELLED, **arguments)
