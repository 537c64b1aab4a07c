import ast
import shutil
import sqlite3
import subprocess
from contextlib import closing

import nbformat
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from IPython.core.inputtransformer2 import TransformerManager
from mistune import html
from nbclient import NotebookClient

import nbgate
from nbgate.cli import main
from nbgate.export.quoting import literal
from tests.support.trees import tree

NASTY = "a'''b\"\"\"\\\n%%bash\n!rm x\n>>> 1\n```\n<img src=x onerror=y> $a$ {b}\u202e\\"


def call(tool, status="ok", inputs=None, **arguments):
    result = nbgate.invoke(tool, arguments, inputs=inputs)
    assert result.status == status, result.text
    return result


def git(folder, *argv):
    return subprocess.run(["git", *argv], cwd=folder, check=True, capture_output=True).stdout


def exported(kernel, *argv):
    assert main(["export", *argv, str(kernel.root.parent / "out.ipynb"), "--force"]) == 0
    book = nbformat.read(kernel.root.parent / "out.ipynb", 4)
    nbformat.validate(book)
    return book


def sources(book, kind="code"):
    return [cell.source for cell in book.cells[2:] if cell.cell_type == kind]


def the_work(kernel, monkeypatch):
    root = kernel.root
    call("read_file", path="orders.csv")
    call("shell", command="echo once >> log; printf %s 'a\"b' > 'odd name'\nchmod +x log")
    call("write_file", path="new/nasty.txt", content=NASTY)
    call("write_file", path=str(root / "windows.txt"), content="été\nneu\n")
    call("edit_file", path="legacy.csv", old="Zürich;1\nGenève", new="Zürich;2\nBâle")
    call("edit_file", path="mixed.txt", old="b\nc\nd", new="B\nC\nD")
    call("python", code="import csv, os\nrows = list(csv.reader(open('orders.csv')))")
    call("python", code="unrelated = 1")
    call("python", code="work = rows\nos.chdir('new')")
    call("python", code="%matplotlib inline\nwork.append(['3', '30'])")
    monkeypatch.chdir(root / "new")
    call("python", code="with open('rows.txt', 'w') as f:\n    f.write(repr(rows))")
    call("shell", command=f"cat {root}/log > {root}/absolute")
    monkeypatch.chdir(root)
    call("sql", query="COPY (SELECT sum(total) AS t FROM 'orders.csv') TO 'out/sum.csv'")
    call("sql", query="CREATE TABLE t (a); INSERT INTO t VALUES ('x')", source="local")
    call("git_commit", message="-m Tidy 'up'\n\n# $(body)", paths=["new", "legacy.csv"])


@pytest.mark.slow
def test_the_notebook_makes_the_same_tree_with_no_nbgate(kernel, monkeypatch, tmp_path):
    root, copy = kernel.root, tmp_path / "copy"
    rules = 'source.local.url = "sqlite:///local.db"\n[[rule]]\ndecision = "deny"\nwrites = "raw"\n'
    rules += '[[rule]]\ndecision = "ask"\nwrites = "asked*"\n'
    kernel.configure(rules, mode="unrestricted")
    kernel.put("orders.csv", "id,total\n1,10\n2,20\n")
    kernel.put("new/.env", "KEY=hidden\n")
    (root / "windows.txt").write_bytes("alt\r\n".encode("utf-16"))
    (root / "legacy.csv").write_bytes("ville;été\r\nZürich;1\r\nGenève;très\r\n".encode("cp1252"))
    (root / "mixed.txt").write_bytes(b"a\nb\r\nc\nd\r\n")
    sqlite3.connect(root / "local.db").close()
    git(root, "init", "-q")
    git(root, "config", "user.name", "A User")
    git(root, "config", "user.email", "user@example.org")
    shutil.copytree(root, copy)

    with nbgate.run("tidy", intent=NASTY):
        the_work(kernel, monkeypatch)
        call("shell", "denied", command="echo x > raw")
        call("shell", "error", command="false")
        assert nbgate.undo(call("shell", command="echo x > undone").call_id).ok
        with kernel.person(
            False, {"arguments": {"path": "asked-edited", "content": "mine"}}, False
        ):
            call("write_file", "denied", path="asked-rejected", content="x")
            call("write_file", path="asked", content="theirs")
            late = call("write_file", "denied", path="asked-late", content="x")
        assert main(["apply", late.call_id]) == 0
    with nbgate.run("tidy", replay="all"):
        the_work(kernel, monkeypatch)
    assert kernel.read("log") == "once\n"

    assert main(["export", "new/steps"]) == 0
    book = nbformat.read(root / "new/steps.ipynb", 4)
    (root / "new/steps.ipynb").unlink()
    code = "\n".join(sources(book))
    assert [word for word in (str(root), "unrelated", "nbgate") if word in code] == []
    assert "<img" not in html(book.cells[0].source)
    (tmp_path / "nbgate.py").write_text("raise ImportError('not installed')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    book.cells.append(nbformat.v4.new_code_cell("try: import nbgate\nexcept ImportError: print(1)"))
    before = tree(root)
    NotebookClient(book, resources={"metadata": {"path": str(copy / "new")}}).execute()

    assert (book.cells[-1].outputs[0].text, tree(root)) == ("1\n", before)
    made = []
    for folder in (root, copy):
        with closing(sqlite3.connect(folder / "local.db")) as database:
            rows = list(database.iterdump())
        files = {k: v for k, v in tree(folder, skip=[".git"]).items() if k != "local.db"}
        made.append(
            (files, rows, git(folder, "log", "--format=%T %B"), git(folder, "status", "-s"))
        )
    assert made[0] == made[1]
    assert {"asked-edited", "asked-late", "absolute", "out/sum.csv"} <= made[1][0].keys()


def test_what_it_cannot_repeat_is_said_plainly_and_stays_text(kernel, monkeypatch):
    monkeypatch.setenv("LAKE_URL", "postgresql://user:hunter2hunter2@db.example.org/lake")
    kernel.configure('source.lake.url = "${LAKE_URL}"', mode="unrestricted")
    nbgate.tool(lambda to: "sent", name="send", schema={"type": "object"})
    with nbgate.run("notes"):
        call("send", to=NASTY)
        call("write_file", path="conf", content="password = hunter2hunter2")
        call("shell", command='echo "${HOME}" > home')
        call("shell", "error", command="echo x > half; false")
        call("python", "error", code="factor = 2; 1 / 0")
        df = pd.DataFrame({"a": [1]})
        call("python", inputs={"df": df}, code="(df * factor).to_csv('df.csv')")
    book = exported(kernel, "--run", "notes")
    notes, code = sources(book, "markdown"), sources(book)
    said = ["a function of the user's", "`${LAKE_URL}`", "did not end well", "uses a name", "`df`"]
    assert [words in note for words, note in zip(said, notes, strict=True)] == [True] * 5
    assert ("<img" in html(notes[0]), "&lt;img" in html(notes[0])) == (False, True)
    assert "hunter2" not in nbformat.writes(book)
    assert "work.missing('the secret LAKE_URL" in code[0]
    assert code[-2:] == ["df = work.missing('the value of df')", "(df * factor).to_csv('df.csv')"]


def test_a_step_that_was_run_again_comes_once_and_in_its_place(kernel):
    kernel.configure(mode="auto")
    with nbgate.run("again"):
        for name in "ab":
            call("write_file", path=name, content=name)
    (kernel.root / "a").unlink()
    with kernel.person(True), nbgate.run("again"):
        call("write_file", path="a", content="a")
    steps = [cell.splitlines()[-1] for cell in sources(exported(kernel))]
    assert steps == ["work.write_file('a', 'a')", "work.write_file('b', 'b')"]


def test_an_analysis_that_changed_nothing_is_kept_with_its_reads(kernel):
    (kernel.root / "n.csv").write_text("n\n20\n22\n")
    with nbgate.run("look"):
        call("sql", query="SELECT sum(n) AS total FROM 'n.csv'")
        call("python", "error", code="1 / 0")
        call("python", code="len(open('n.csv').readlines())")
    assert main(["export", str(kernel.root / "none.ipynb")]) != 0
    book = exported(kernel, "--reads")
    NotebookClient(book, resources={"metadata": {"path": str(kernel.root)}}).execute()
    total, lines = (cell.outputs[0].data["text/plain"] for cell in book.cells[2:])
    assert ("42" in total, lines) == (True, "3")


def test_it_overwrites_nothing_unasked_and_says_when_there_is_nothing(kernel, capsys):
    kernel.configure(mode="auto")
    assert main(["export"]) == main(["export", "--run", "none"]) == 1
    with nbgate.run("../my run"):
        call("write_file", path="a", content="a")
    kernel.put("my-run.ipynb", "mine")
    assert (main(["export"]), kernel.read("my-run.ipynb")) == (1, "mine")
    assert main(["export", "missing/x"]) == main(["export", "."]) == 1
    said = capsys.readouterr().err
    for words in ("no applied step", "no call in a run named", "exists already", "is a folder"):
        assert words in said
    assert main(["export", "--force"]) == 0
    assert sorted(path.name for path in kernel.root.iterdir()) == ["a", "my-run.ipynb"]
    assert "write_file" in kernel.read("my-run.ipynb")


PIECES = [
    '"""',
    "'''",
    '"',
    "'",
    "\\",
    "\n",
    "\r",
    "\n%%sh",
    "\n>>> ",
    "\nIn [1]: ",
    "?",
    " ",
    "\0",
]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2)).map("".join))
def test_no_text_breaks_out_of_its_quotes(text):
    (statement,) = ast.parse(TransformerManager().transform_cell(f"f({literal(text)})")).body
    assert [argument.value for argument in statement.value.args] == [text]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("true,-1.5e3,2020-01-02,10:30:00,2020-01-02 10:30:00,007", None),
        ("true,1,NA,x,x,x\nfalse,2,3,y,y,y", "c with NA"),
        ("yes,1,x,x,x,x\nno,2,y,y,y,y", "column a of in.csv as BOOLEAN"),
        ("x,0x10,x,x,x,x", "column b of in.csv as BIGINT"),
        ("x,1,x,10:30,x,x", "column d of in.csv as TIME"),
    ],
)
def test_a_query_of_a_csv_file_gives_the_same_result_or_stops_with_the_cause(kernel, rows, cause):
    kernel.configure(mode="unrestricted")
    kernel.put("in.csv", f"a,b,c,d,e,f\n{rows}\n")
    with nbgate.run("copy"):
        call("sql", query="COPY (SELECT *, typeof(COLUMNS(*)) FROM 'in.csv') TO 'out.csv'")
    made = kernel.read("out.csv")
    (kernel.root / "out.csv").unlink()
    code = "\n".join(cell.source for cell in exported(kernel).cells if cell.cell_type == "code")
    if cause is None:
        exec(code, {})
        assert kernel.read("out.csv") == made
    else:
        with pytest.raises(RuntimeError, match=cause):
            exec(code, {})
        assert not (kernel.root / "out.csv").exists()
