"""Time the answers to input that is far too large, or made to keep a parser busy.

    scripts/bench limits [WORD ...]      only the cases with one of these words in their name

Each case runs in a process of its own, with a child gate, policy and the journal. The time is the
CPU time of the two, from when the input is ready until the answer has come.
"""

import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from multiprocessing.connection import Connection as Pipe
from pathlib import Path

import duckdb
import openpyxl
import psutil
import pyarrow as pa

import nbgate
from nbgate import _origin
from nbgate.client.link import link
from nbgate.connect.documents import SettingsFile
from nbgate.core import protocol
from nbgate.masking.code_flow import traced
from nbgate.masking.column_keys import column_keys, packed
from nbgate.masking.expression_flow import Columns, Scope
from nbgate.masking.private_values import ValueMasker
from nbgate.masking.secrets import SecretFinder
from nbgate.masking.value_index import Column, ValueIndex
from nbgate.masking.verdicts import Origin
from nbgate.notebook import line
from nbgate.tables.csv.file import CsvFile
from nbgate.tables.records import RecordsFile
from nbgate.tables.workbook import Workbook
from nbgate.tools.python.messages import Replies
from tests.support.site import Site

PATIENCE = 10
MIB = 2**20
# Whatever gets past its parser is denied, so that only the parser is timed.
POLICY = 'rule = [{decision = "deny", tool = ["shell", "sql", "python", "fetch"]}]\n'

Step = Callable[[], object]


def call(tool: str, arguments: object, **more: object) -> Step:
    return lambda: nbgate.invoke(tool, arguments, **more).text


def shell(command: str) -> Step:
    return call("shell", {"command": command})


def sql(query: str) -> Step:
    return call("sql", {"query": query})


def find(tool: str, pattern: str) -> Step:
    Path("a" * 200).write_text("a" * 5_000 + "!\n")
    return call(tool, {"pattern": pattern})


def policy(text: str, path: str = "a") -> Step:
    Path("nbgate.toml").write_text(text)
    return lambda: nbgate.invoke("read_file", {"path": path}).text.rpartition("nbgate.toml")[2]


def rule(condition: str, path: str = "a") -> Step:
    return policy(f'[[rule]]\ndecision = "deny"\n{condition}\n', path)


def magic(text: str) -> Step:
    return lambda: f"read, with {len(line.parse(text).pairs):,} pairs"


def frame(data: bytes) -> Step:
    def send() -> object:
        with closing(link()._connect()) as connection:
            connection._socket.sendall(data)
            return connection.receive(PATIENCE)

    return send


def reply(data: bytes) -> Step:
    replies = Replies()
    replies.add(data)
    return replies.next


def framed(body: bytes) -> bytes:
    return protocol.HEADER.pack(len(body)) + body


def masked(text: str) -> Step:
    return lambda: f"{len(SecretFinder({'hunter2hunter2': '*'}, {}).find(text)):,} secrets"


def private(text: str) -> Step:
    values = pa.array([f"Ann{n} Lee" for n in range(1_000)])
    index = ValueIndex().plus((Column("name", False),), packed([column_keys(values, 0, None)]))
    masker = ValueMasker(index, b"salt", Origin(True, output=text), asking=True)
    return lambda: f"{masker.text(text).count('[private#'):,} values"


def flow(code: str) -> Step:
    columns = Columns("name".__eq__, frozenset(), {}, lambda path: False)
    return lambda: f"{len(traced(code, Scope(), columns, finished=True)):,} lines followed"


def settings(name: str, text: str) -> Step:
    Path(name).write_text(text)
    return lambda: f"{len(SettingsFile(Path(name)).document.data):,} keys"


def notebook(cells: int) -> Step:
    cell = '{"cell_type": "raw", "metadata": {}, "source": ""}'
    rest = '"metadata": {}, "nbformat": 4, "nbformat_minor": 4'
    Path("a.ipynb").write_text(f'{{"cells": [{",".join([cell] * cells)}], {rest}}}')
    return call("read_notebook", {"path": "a.ipynb"})


def markdown(source: str) -> Step:
    cell = {"action": "insert", "cell": 0, "cell_type": "markdown", "source": source}
    return call("edit_notebook", {"path": "a.ipynb", **cell})


def table(name: str, text: str) -> Step:
    Path(name).write_text(text)
    reader = CsvFile if name.endswith(".csv") else RecordsFile

    def read() -> str:
        found = reader(name).table(duckdb.connect())
        return f"{sum(map(len, found.batches())):,} rows of {len(found.names):,} columns"

    return read


def sheet(cell: str) -> Step:
    book = openpyxl.Workbook()
    book.active["A1"], book.active[cell] = 1, 2
    book.save("a.xlsx")
    return lambda: f"{len(Workbook('a.xlsx').grid('Sheet')):,} rows"


def nested(depth: int) -> list[object]:
    value: list[object] = []
    for _ in range(depth):
        value = [value]
    return value


def doubled(times: int) -> list[object]:
    value: list[object] = []
    for _ in range(times):
        value = [value, value]
    return value


CASES: dict[str, Callable[[], Step]] = {
    "arguments: 320 MiB of JSON": lambda: call("read_file", '{"a":"' + "x" * 320 * MIB + '"}'),
    "arguments: a string of 320 MiB": lambda: call("read_file", {"a": "é" * 320 * MIB}),
    "arguments: 50M numbers": lambda: call("read_file", {"a": [1] * 50_000_000}),
    "arguments: 5M numbers as JSON": lambda: call("read_file", '{"a":[' + "1," * 5_000_000 + "1]}"),
    "arguments: 2^60 shared lists": lambda: call("read_file", {"a": doubled(60)}),
    "arguments: 1M levels": lambda: call("read_file", "[" * 1_000_000),
    "arguments: 10M digits": lambda: call("read_file", '{"a":' + "9" * 10_000_000 + "}"),
    "arguments: 1M unknown fields": lambda: call("read_file", {str(n): 0 for n in range(10**6)}),
    "arguments: a long name, many values": lambda: call("read_file", {"a" * MIB: [[]] * 50_000}),
    "arguments: a path of 30 MiB": lambda: call("read_file", {"path": "a/" * 15 * MIB}),
    "arguments: 1M wrong items": lambda: call("shell", {"command": "a", "read": [0] * 999_000}),
    "magic: a word of 10 MiB": lambda: magic("shell command=" + "x" * 10 * MIB),
    "magic: 10 MiB in quotes": lambda: magic('shell command="' + "x " * 5 * MIB),
    "magic: 100,000 flags": lambda: magic("--no-raise " * 100_000),
    "magic: 10 MiB of blanks": lambda: magic("shell" + " " * 10 * MIB + "x"),
    "shell: 30 MiB": lambda: shell("a " * 15 * MIB),
    "shell: 500,000 words": lambda: shell("a " * 500_000),
    "shell: 100,000 pipes": lambda: shell("a|" * 100_000),
    "shell: 100,000 commands": lambda: shell("".join(f"a{n};" for n in range(100_000))),
    "shell: 100,000 levels": lambda: shell("$(" * 100_000 + ")" * 100_000),
    "shell: 500,000 open brackets": lambda: shell("( " * 500_000),
    "shell: 500,000 open braces": lambda: shell("a " + "{" * 500_000),
    "shell: 100,000 open heredocs": lambda: shell("a <<E " * 100_000 + "\n"),
    "shell: 100,000 evals": lambda: shell("eval " * 100_000),
    "shell: 1 MiB of digits": lambda: shell("a " + "1" * 1_000_000),
    "shell: a variable's long name": lambda: shell("_CONFIG" * 100_000 + "=1 a"),
    "shell: a long printf format": lambda: shell("printf %" + "1" * 1_000_000),
    "shell: a redirect to a deep path": lambda: shell("a >" + "a/" * 400_000),
    "sql: 30 MiB": lambda: sql("x" * 30 * MIB),
    "sql: 300,000 values": lambda: sql("SELECT 1 IN (" + "1, " * 300_000 + "1)"),
    "sql: 99,000 values": lambda: sql("SELECT 1 IN (" + "1, " * 99_000 + "1)"),
    "sql: 100,000 statements": lambda: sql("SELECT 1;" * 100_000),
    "sql: 100,000 levels": lambda: sql("SELECT " + "(" * 100_000 + "1" + ")" * 100_000),
    "sql: 30 nested types": lambda: sql("SELECT " + "ARRAY[" * 30 + "1" + "]" * 30),
    "sql: 30 joins with no ON": lambda: sql("SELECT 1 FROM a" + " JOIN a" * 30),
    "search: backtracking": lambda: find("search", "(a|aa)+$"),
    "search: repeat counts": lambda: find("search", "((a{1000}){1000}){1000}"),
    "search: 2,000 levels": lambda: find("search", "(" * 2_000 + ")" * 2_000),
    "list_files: 2^500 globs": lambda: find("list_files", "{a,b}" * 500),
    "list_files: a range of 10^12": lambda: find("list_files", "{1..1000000000000}"),
    "list_files: 1,000 long globs": lambda: find("list_files", "{1..999}" + "?" * 4_000),
    "list_files: backtracking": lambda: find("list_files", "*a" * 30 + "*b"),
    "policy: 160 MiB": lambda: policy("#" * 160 * MIB),
    "policy: 1M levels": lambda: policy("a = " + "[" * 1_000_000),
    "policy: a key of 100,000 parts": lambda: policy("a." * 100_000 + "a = 1"),
    "policy: 500,000 unknown keys": lambda: policy("".join(f"a{n}=1\n" for n in range(500_000))),
    "policy: 5M items": lambda: policy("a = [" + "1," * 5_000_000 + "]"),
    "policy: 16M lines": lambda: policy("\n" * 16_000_000),
    "policy: a key of 10 MiB": lambda: policy("a" * 10 * MIB + " = 1"),
    "policy: a broken line of 10 MiB": lambda: policy("=" + " " * 10 * MIB + "="),
    "policy: 2^500 globs": lambda: rule(f"reads = '{'{a,b}' * 500}'"),
    "policy: a range of 10^12": lambda: rule("reads = '{1..1000000000000}'"),
    "policy: 1,000 long globs": lambda: rule(f"reads = '{{1..400}}{'?' * 4_000}'"),
    "policy: a glob of 1 MiB": lambda: rule(f"reads = '{'[' * MIB}'"),
    "policy: a name of 1 MiB": lambda: rule(f"tool = '{'[' * MIB}'"),
    "policy: a command of 10 MiB": lambda: rule(f"command = '{'a' * 10 * MIB}'"),
    "policy: backtracking in a name": lambda: rule(f"reads = '{'*a' * 12}*b'", "a" * 200),
    "policy: backtracking in a path": lambda: rule(f"reads = '{'**/a/' * 6}b'", "a/" * 200),
    "policy: a glob on a deep path": lambda: rule("reads = '**/a/**/*.pem'", "a/" * 1_900),
    "socket: a frame of 4 GiB": lambda: frame(b"\xff" * 4),
    "socket: 1M levels": lambda: frame(framed(b"[" * 1_000_000)),
    "socket: 1M unknown fields": lambda: frame(
        framed(b'{"type":"cancel"' + b"".join(b',"%d":0' % n for n in range(10**6)) + b"}")
    ),
    "socket: 100M values": lambda: frame(framed(b"[" + b"0," * 100_000_000 + b"0]")),
    "worker: a reply of 4 GiB": lambda: reply(b"\xff" * 4),
    "worker: 3M rows": lambda: reply(
        framed(b'{"exhibit":{"kind":"table","rows":[' + b"[]," * 3_000_000 + b"[]]}}")
    ),
    "values: 100,000 levels": lambda: call("python", {"code": "1"}, inputs={"a": nested(100_000)}),
    "values: 1M names": lambda: call("python", {"code": "1"}, outputs=["a"] * 1_000_000),
    "secrets: 40,000 starts of a key": lambda: masked("-----BEGIN PRIVATE KEY-----\n" * 40_000),
    "secrets: 40,000 ends of a key": lambda: masked("-----END PRIVATE KEY-----\n" * 40_000),
    "secrets: 200,000 curls": lambda: masked("x" * 12 + " curl" * 200_000),
    "secrets: 250,000 passwords": lambda: masked("=;pwd" * 250_000),
    "secrets: a URL of 1 MiB": lambda: masked("@" + "://a" * 250_000),
    "secrets: a word of 1 MiB": lambda: masked("a." * 500_000 + "x" * 12 + "!"),
    "secrets: a long line of a key": lambda: masked("-----BEGIN PRIVATE KEY-----" + "1:" * 8_000),
    "private: a line of 32,000 starts": lambda: private("Ann1 " * 6_400),
    "private: 32,000 digits": lambda: private("1" * 32_000 + "x"),
    "private: 32,000 escapes": lambda: private("%41\\n&amp;" * 3_200),
    "private: 32,000 cells": lambda: private("name," * 3_200 + "\n" + "1," * 8_000),
    "code flow: 1 MiB": lambda: flow("print(df.name)\n" * 70_000),
    "code flow: 5,000 names and branches": lambda: flow(
        "".join(f"if a: a{n} = 1\n" for n in range(5_000))
    ),
    "code flow: 90 nested loops": lambda: flow(
        "".join(f"{' ' * n}while a:\n" for n in range(90)) + " " * 90 + "pass"
    ),
    "code flow: a long function, often called": lambda: flow(
        "def f():\n" + " pass\n" * 5_000 + "f()\n" * 5_000
    ),
    "code flow: a call of many lines": lambda: flow("print(\n" + "print(a),\n" * 50_000 + ")"),
    "settings: 100,000 open comments": lambda: settings("a.json", "/* " * 100_000),
    "settings: 100,000 open strings": lambda: settings("a.json", '\\"' * 100_000),
    "settings: 100,000 levels": lambda: settings("a.json", "[" * 100_000),
    "settings: a key of 100,000 parts": lambda: settings("a.toml", "a." * 100_000 + "a = 1"),
    "notebook: 1M cells": lambda: notebook(1_000_000),
    "notebook: 500,000 open links": lambda: markdown("![" * 500_000),
    "csv: 200,000 columns": lambda: table("a.csv", "a," * 200_000 + "\n" + "1," * 200_000),
    "csv: 10M quotes": lambda: table("a.csv", "a,b\n" + '"' * 10_000_001),
    "csv: 10M blank lines": lambda: table("a.csv", "\n" * 10_000_000 + "a,b\n1,2\n"),
    "json: 100,000 keys": lambda: table("a.json", "".join(f'{{"{n}":1}}' for n in range(10**5))),
    "json: 1M levels": lambda: table("a.json", '{"a":' + "[" * 10**6 + "]" * 10**6 + "}"),
    "json: 1M digits": lambda: table("a.json", '{"a":' + "1" * 1_000_000 + "x}"),
    "workbook: a value in the last cell": lambda: sheet("XFD1048576"),
    "workbook: a value in the last row": lambda: sheet("Z1048576"),
}


def cpu_seconds(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:2]))


def measure(name: str, pipe: Pipe) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Site(Path(folder))) as site,
        closing(link()),
    ):
        site.policy(POLICY)
        os.environ.update(site.variables)
        os.chdir(site.workspace)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # A broken policy is reported there too.
        tempfile.tempdir = folder
        _origin.remember()
        nbgate.invoke("shell", {"command": "true"})
        if name.startswith("sql"):
            nbgate.invoke("sql", {"query": "SELECT 1"})
        step = CASES[name]()
        both = [psutil.Process(), psutil.Process(link().child.pid)]
        for process in both:
            process.rlimit(psutil.RLIMIT_CPU, (int(cpu_seconds(process)) + PATIENCE,) * 2)
            process.rlimit(psutil.RLIMIT_DATA, (4_096 * MIB,) * 2)
        start = sum(map(cpu_seconds, both))
        try:
            answer = str(step())
        except Exception as error:
            answer = f"{type(error).__name__}: {error}"
        pipe.send((sum(map(cpu_seconds, both)) - start, " ".join(answer[:200].split())))


def main() -> None:
    for name in CASES:
        if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
            continue
        ours, theirs = multiprocessing.Pipe()
        child = multiprocessing.get_context("fork").Process(target=measure, args=(name, theirs))
        child.start()
        child.join()
        if ours.poll():
            seconds, answer = ours.recv()
            print(f"{name:42}{seconds * 1000:7,.0f} ms  {answer[:100]}", flush=True)
        else:
            print(f"{name:42}no answer: it died, or took over {PATIENCE} s", flush=True)


if __name__ == "__main__":
    main()
