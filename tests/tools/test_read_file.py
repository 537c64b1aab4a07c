import os
import re
import tracemalloc

import pytest

from nbgate.core.errors import GateError, ToolError
from nbgate.tools.base import Stale
from tests.tools.bench import Recorder

TABLE = "name,city\nJosé,Zürich\n"


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(bench, codec, end):
    bench.put("a.csv", TABLE.replace("\n", end).encode(codec))
    assert bench.text("read_file", path="a.csv") == TABLE
    assert bench.text("read_file", path="a.csv", offset=2) == "José,Zürich\n"


def test_a_guessed_encoding_is_named_also_when_it_shows_late(bench):
    bench.put("a.csv", ("1,2\n" * 600_000 + TABLE).encode("cp1252"))
    text = bench.text("read_file", path="a.csv", offset=600_001)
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
def test_offset_and_limit_choose_lines(bench, arguments, expected):
    bench.put("a", "a\nb\nc")
    assert bench.text("read_file", path="a", **arguments) == expected


def test_following_the_offsets_gives_the_whole_file(bench):
    content = "".join(f"{n},{'é' * (n % 90)}\n" for n in range(4000))
    bench.put("a", content)
    parts, offset = [], 1
    while (outcome := bench.run("read_file", path="a", offset=offset)).truncated:
        body, note = outcome.text.rsplit("\n[", 1)
        parts.append(body)
        offset = int(re.search(r"offset=(\d+)", note)[1])
    assert len(parts) > 3
    assert "".join(parts) + outcome.text == content


def test_an_enormous_line_is_cut_and_passed_in_bounded_memory(bench):
    with bench.put("a", "x" * 10_000).open("r+b") as file:
        file.seek(300 * 2**20)
        file.write(b"\nlast\n")
    assert "The next line is at offset=2" in bench.text("read_file", path="a")
    tracemalloc.start()
    text = bench.text("read_file", path="a", offset=2)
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
def test_what_is_not_plain_text_is_described(bench, content, said):
    bench.put("a", content)
    assert said in bench.text("read_file", path="a")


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
def test_a_failure_says_what_to_do(bench, arguments, said):
    bench.put("data/penguins.csv", TABLE)
    bench.put(".env")
    os.mkfifo(bench.root / "pipe")
    (bench.root / "loop").symlink_to("loop")
    with pytest.raises(ToolError, match=re.escape(said)):
        bench.run("read_file", **arguments)


def test_a_folder_swapped_for_a_link_after_judging_is_not_followed(bench):
    bench.put("data/a")
    bench.put(bench.outside / "a", "secret")
    plan = bench.plan("read_file", path="data/a")
    (bench.root / "data").rename(bench.root / "moved")
    (bench.root / "data").symlink_to(bench.outside)
    with pytest.raises(Stale):
        plan.run(Recorder())


@pytest.mark.parametrize("tool", ["read_file", "list_files", "search"])
def test_a_cancelled_read_stops(bench, tool):
    bench.put("a")
    context = Recorder()
    context.cancellation.cancel("interrupt")
    with pytest.raises(GateError, match="cancelled"):
        bench.run(tool, context, **({"path": "a"} if tool == "read_file" else {"pattern": "a"}))
