"""What is at a limit is taken, and one more is refused in words that name the limit.

Limits on output, time and memory are tested with the tools and the sandbox that they bound.
"""

import json
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import openpyxl
import pytest
from IPython.core.error import UsageError

from nbgate.client import execution
from nbgate.client.batch import parse_calls
from nbgate.client.connection import Connection
from nbgate.client.runs import settings_of
from nbgate.connect.documents import SettingsFile
from nbgate.core import protocol
from nbgate.core.arguments import parse_arguments
from nbgate.core.confirmation import Answer
from nbgate.core.errors import GateError, ToolError
from nbgate.gate.transport.socket_server import SocketServer
from nbgate.masking.code_flow import traced
from nbgate.masking.expression_flow import Columns, Scope
from nbgate.masking.flow import PUBLIC, ROWS
from nbgate.notebook import line
from nbgate.policy.language.errors import BrokenFile
from nbgate.policy.layers.layer import parse_layer
from nbgate.tables.csv.file import CsvFile
from nbgate.tables.errors import Unreadable
from nbgate.tables.records import RecordsFile
from nbgate.tables.workbook import Workbook
from nbgate.tools.builtins import builtin_tool
from nbgate.tools.files import edit, patterns
from nbgate.tools.python.messages import Garbled, Replies
from nbgate.tools.sql.language.syntax import split
from nbgate.values import container
from nbgate.values.caller_side import ValueFiles
from nbgate.values.codec import Unmovable
from tests.fuzz.targets.streams import framed
from tests.policy.shell.reading import actions
from tests.policy.world import rule
from tests.support.sockets import connect_to

REFUSALS = (GateError, UsageError, BrokenFile, ValueError, Unmovable, ToolError)


def tool(name, **arguments):
    builtin_tool(name).validate(arguments)


def shell(text):
    if not (last := actions(text)[-1]).certain:
        raise ValueError(last.note)


def policy(text):
    parse_layer("nbgate.toml", text.encode(), "/home")


def values(inputs, outputs=()):
    ValueFiles(inputs, outputs).close()


def values_back(outputs):
    """As a sandbox writes them. On the way in, a deeper value is pickled."""
    with tempfile.TemporaryFile() as file:
        container.write(file, outputs)


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


EDGES = {
    "fields": (1_000, lambda n: parse_arguments(dict.fromkeys(map(str, range(n))))),
    "values": (1_000_000, lambda n: parse_arguments({"a": [""] * (n - 1)})),
    "digits": (1_000, lambda n: parse_arguments(f'{{"a": {"9" * n}}}')),
    "magic": (100_000, lambda n: line.parse("a b=c".ljust(n))),
    "batch": (1_000, lambda n: parse_calls([("a",)] * n, "run", None)),
    "run name": (200, lambda n: settings_of(name="a" * n)),
    "intent": (100_000, lambda n: settings_of(intent="a" * n)),
    "reason": (4_000, lambda n: Answer(approved=False, reason="a" * n)),
    "path": (4_096, lambda n: tool("read_file", path="a" * n)),
    "timeout": (30 * 86_400, lambda n: tool("shell", command="a", timeout=n)),
    "read": (200, lambda n: tool("shell", command="a", read=["a"] * n)),
    "write": (200, lambda n: tool("python", code="a", write=["a"] * n)),
    "credentials": (200, lambda n: tool("shell", command="a", credentials=["a"] * n)),
    "regex": (5_000, lambda n: tool("search", pattern="a" * n)),
    "glob": (5_000, lambda n: tool("list_files", pattern="a" * n)),
    "commit": (1_000, lambda n: tool("git_commit", message="a", paths=["a"] * n)),
    "query": (1_000_000, lambda n: tool("sql", query="a" * n)),
    "url": (16_000, lambda n: tool("fetch", url="https://example.org/".ljust(n, "a"))),
    "shell depth": (40, lambda n: shell("( " * (n - 1) + "a" + " )" * (n - 1))),
    "pipes": (1_000, lambda n: shell("a|" * n + "a")),
    "actions": (2_000, lambda n: shell(";".join(f"a{i}" for i in range(n)))),
    "names": (1_000, lambda n: values({}, ["a"] * n)),
    "value depth": (100, lambda n: values_back({"a": nested(n)})),
    "key": (64, lambda n: policy("model.extra_params" + ".a" * (n - 2) + " = 1")),
    "condition": (4_096, lambda n: policy(rule("deny", command="a" * n))),
    "argument glob": (4_096, lambda n: policy(rule("deny") + f"args.a = '{'a' * n}'")),
    "braces": (1_000, lambda n: policy(rule("deny", reads=f"{{1..{n}}}"))),
}


@pytest.mark.parametrize(("limit", "attempt"), EDGES.values(), ids=EDGES)
def test_the_limit_is_taken_and_one_more_is_refused(limit, attempt):
    attempt(limit)
    with pytest.raises(REFUSALS, match=rf"\b({limit}|{limit:,})\b"):
        attempt(limit + 1)


def test_a_command_of_1_mib_is_read():
    text = "a #".ljust(2**20, "x")
    shell(text)
    with pytest.raises(ValueError, match="longer than 1 MiB"):
        shell(text + "x")


FAR_PAST = {
    "policy file": (lambda: policy("#" * (2**24 + 1)), "larger than 16 MiB"),
    "query": (lambda: split("SELECT " + "1," * 100_000, "duckdb"), "200,000 words.*`inputs`"),
    "policy lines": (lambda: policy("\n" * 200_001), "more than 200,000 lines"),
    "policy items": (lambda: policy("a = [" + "1," * 200_000), "200,000 keys and values"),
    "wrong items": (lambda: tool("read_notebook", cells=[[]] * 1_001), "more than 1,000 fields"),
    "braces": (lambda: policy(rule("deny", reads="{1..99}" + "?" * 1_100)), "100,000 characters"),
    "digits": (lambda: parse_arguments(f'{{"a": {"9" * 5_000}}}'), "more than 1,000 digits"),
    "values": (lambda: parse_arguments('{"a": [' + "1," * 2_000_001), "1,000,000 values"),
    "repeats": (lambda: patterns.regex_finder("(a{1000}){1000}"), "repeat counts"),
    "huge key": (lambda: parse_arguments({10**5_000: 1}), "a key is a number"),
}


@pytest.mark.parametrize(("attempt", "words"), FAR_PAST.values(), ids=FAR_PAST)
def test_what_would_be_costly_to_read_is_refused_unread(attempt, words):
    with pytest.raises(REFUSALS, match=words):
        attempt()


def test_commas_in_text_are_no_values():
    assert parse_arguments(json.dumps({"a": "," * 2_000_001}))


def test_the_words_of_a_query_s_strings_are_not_counted():
    assert len(split(f"SELECT '{'a,' * 100_001}'", "duckdb")[0].tokens) == 2


def test_commas_in_a_policy_s_strings_and_comments_are_no_items():
    policy(f"# {',' * 200_001}\n" + rule("deny", command="," * 4_000) * 51)


def test_a_worker_may_send_the_largest_table_and_no_more():
    def send(rows):
        replies, row = Replies(), ['"[,{'] * 40
        table = {"kind": "table", "columns": row, "rows": [row] * rows, "caption": ""}
        replies.add(framed(json.dumps({"exhibit": table}).encode()))
        return replies.next()

    assert len(send(60).rows) == 60
    with pytest.raises(Garbled):
        send(61)


_FIELDS = dict.fromkeys(map(str, range(1_001)), 0)
FRAMES = {
    "length": (lambda: protocol.HEADER.pack(512 * 2**20 + 1), "over the limit of 536,870,912"),
    "values": (lambda: framed(b"[" * 4_000_001), "more than 2,000,000 values"),
    "fields": (lambda: framed(json.dumps(_FIELDS).encode()), "more than 1,000 of its fields"),
    "inner fields": (
        lambda: framed(json.dumps({"type": "doctor", "caller": _FIELDS}).encode()),
        "more than 1,000 of its fields",
    ),
}


@pytest.mark.parametrize(("frame", "words"), FRAMES.values(), ids=FRAMES)
def test_too_large_a_frame_is_refused_by_its_limit(driver, frame, words):
    with (
        closing(SocketServer(driver.gate)) as socket_server,
        closing(connect_to(socket_server)) as sock,
    ):
        connection = Connection(sock)
        connection.send(protocol.Hello(protocol=protocol.VERSION, token=socket_server.token("k")))
        sock.sendall(frame())
        with pytest.raises(GateError, match=words):
            connection.receive(60)


def test_a_search_that_backtracks_is_stopped(monkeypatch):
    monkeypatch.setattr(patterns, "MATCH_SECONDS", 0.05)
    with pytest.raises(ToolError, match=r"more than 0\.05 s on one line"):
        patterns.regex_finder("(a|aa)+$")("a" * 5_000 + "!")


def test_too_many_replacements_change_nothing(site, driver, monkeypatch):
    monkeypatch.setattr(edit, "MAX_REPLACEMENTS", 3)
    site.policy('mode = "auto"')
    site.write("a", "xxx yyyy")
    three, four = (
        driver.call("edit_file", {"path": "a", "old": old, "new": "-", "all": True}) for old in "xy"
    )
    assert (three.ok, site.read("a")) == (True, "--- yyyy")
    assert "more than 3 times" in four.text


def test_too_large_an_artifact_is_not_sent():
    context = execution.ToolContext(None, "key")
    with pytest.raises(ToolError, match="over 256 MiB"):
        context.put_artifact("a", bytes(256 * 2**20 + 1), "application/octet-stream")


def _wide_sheet(file):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(file)
    Workbook(file).grid("Sheet")


def _records(file):
    RecordsFile(file).table(duckdb.connect())


FILES = {
    "a.csv": ("a," * 100_000 + "a", CsvFile, "more than 100,000 columns"),
    "b.csv": ("\n" * 1_000 + "a,b\n1,2\n", CsvFile, "1,000 or more empty lines"),
    "a.jsonl": (json.dumps(dict.fromkeys(map(str, range(20_001)))), _records, "20,000 keys"),
    "a.xlsx": ("", _wide_sheet, "too many cells"),
    "a.json": ("/* " * 300_000, lambda file: SettingsFile(Path(file)), "is not valid"),
    "b.json": ('\\"' * 300_000, lambda file: SettingsFile(Path(file)), "is not valid"),
    "a.toml": ("a." * 65 + "a = 1", lambda file: SettingsFile(Path(file)), "more than 64 parts"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_would_be_costly_to_read_is_refused_with_the_cause(tmp_path, name):
    text, read, words = FILES[name]
    (tmp_path / name).write_text(text)
    with pytest.raises((Unreadable, GateError), match=words):
        read(str(tmp_path / name))


def test_too_long_a_markdown_cell_is_refused(site, driver):
    site.policy('mode = "auto"')
    cell = {"path": "a.ipynb", "action": "insert", "cell": 0, "cell_type": "markdown"}
    fits, long = (
        driver.call("edit_notebook", {**cell, "source": "a" * size}) for size in (100_000, 100_001)
    )
    assert fits.ok
    assert "at most 100,000 characters" in long.text


TANGLES = {
    "nested loops": "".join(f"{' ' * n}while a:\n" for n in range(90)) + " " * 90 + "pass",
    "names and branches": "".join(f"if a: a{n} = 1\n" for n in range(5_000)),
    "calls of a long function": "def f():\n" + " pass\n" * 5_000 + "f()\n" * 5_000,
    "length": "print(1)".ljust(1_000_001),
}


@pytest.mark.parametrize("code", TANGLES.values(), ids=TANGLES)
def test_code_that_would_take_long_to_follow_leaves_nothing_public(code):
    scope = Scope({"earlier": PUBLIC})
    columns = Columns("name".__eq__, frozenset(), {}, lambda path: False)
    assert traced(code, scope, columns, finished=True) == {}
    assert scope.flows == {"earlier": ROWS}
