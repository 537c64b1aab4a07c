"""The real Python worker, in the real environment, across rests."""

import contextlib
import json
import os
import shutil
import socket
import sys
import textwrap
import time
from pathlib import Path

import pytest

from nbgate.core.call import Interpreter
from nbgate.core.errors import GateError
from nbgate.sandbox import WriteReply
from nbgate.tools.programs.python_startup import sitecustomize
from nbgate.tools.python.messages import WorkerRequest, program
from nbgate.values.files import nameless
from tests.sandbox.harness import Asked, Slow, eventually


class Worker:
    def __init__(self, box, stack, **options):
        self.box, self.layer = box, options.get("staged", {})
        interpreter = Interpreter(
            executable=sys.executable, prefixes=(sys.prefix,), import_paths=()
        )
        site = box.file("../site/sitecustomize.py", sitecustomize(interpreter)).parent
        boot, sources = program()
        self.channel, theirs = map(stack.enter_context, socket.socketpair())
        self.channel.settimeout(60)
        self.process = box.start(
            [sys.executable, "-P", "-c", boot, str(len(sources))],
            pass_fds=[theirs.fileno()],
            readable=(site,),
            env={"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"},
            **options,
        )
        stack.enter_context(self.process)
        os.set_blocking(self.process.stdout, False)
        self.channel.sendall(sources)

    def run(self, code, cwd=""):
        """What it printed, or else how it failed."""
        request = WorkerRequest(
            code=textwrap.dedent(code),
            cwd=str(self.box.workspace / cwd),
            files=("report",),
            namespace="",
            namespaces=("",),
            instructions=[],
            room=0,
            **dict.fromkeys(("import_paths", "inputs", "outputs", "stored"), ()),
        )
        socket.send_fds(self.channel, [request.encode()], [report := nameless()])
        os.close(report)
        size = int.from_bytes(self.channel.recv(4))
        if failure := json.loads(self.channel.recv(size))["done"]["failure"]:
            return failure
        with contextlib.suppress(BlockingIOError):
            return os.read(self.process.stdout, 65536).decode().strip()
        return ""

    @property
    def upper(self):
        return self.layer[self.box.workspace] / "upper"

    def swap(self):
        self.layer = self.layer and self.box.layer()
        self.process.suspend(self.layer)
        held = self.process.settled()
        self.process.wake()
        return [Path(path).name for path in held]


@pytest.fixture
def start(box):
    with contextlib.ExitStack() as stack:
        yield lambda **options: Worker(box, stack, **options)


def test_after_a_rest_the_worker_has_its_variables_and_the_users_latest_files(box, start):
    box.file("data", "old")
    guards = {"hidden": (box.file(".env"),), "read_only": (box.file("config", "set"),)}
    worker = start(staged=box.layer(), **guards)
    code = "import os; x = open('data').read(); open('dropped', 'w'); print(os.path.exists('new'))"
    assert worker.run(code) == "False"
    old = worker.upper
    box.file("saved", "latest").rename(box.workspace / "data")
    box.file("new")
    worker.swap()
    shutil.rmtree(old.parent)
    code = "print(x, open('data').read(), open('config').read(), *sorted(os.listdir()))"
    assert worker.run(code) == "old latest set .env config data new"
    assert "Permission denied" in worker.run("open('.env')")
    assert "Read-only" in worker.run("open('config', 'w')")
    assert worker.run("os.unlink('new')") == ""
    assert (os.listdir(worker.upper), (box.workspace / "new").exists()) == (["new"], True)


def test_what_the_user_replaces_during_a_rest_is_seen(box, start):
    config, out = box.file("conf/fixed", "old"), box.file("out/file", "old")
    worker = start(staged=box.layer(), read_only=(config,), paused=(out.parent,))
    worker.layer = box.layer()
    worker.process.suspend(worker.layer)
    worker.process.settled()
    for path in (config, out):
        shutil.rmtree(path.parent)
        box.file(str(path), "new")
    worker.process.wake()
    assert worker.run("print(open('conf/fixed').read(), open('out/file').read())") == "new new"
    assert "Read-only" in worker.run("open('conf/fixed', 'w')")
    assert (worker.run("open('made', 'w').close()"), os.listdir(worker.upper)) == ("", ["made"])
    worker.process.suspend(box.layer())
    worker.process.settled()
    os.utime(box.workspace, (1000, 1000))
    worker.process.wake()
    assert worker.run("import os; print(os.stat('.').st_mtime)") == "1000.0"


def test_a_folder_that_the_user_makes_anew_is_not_written_directly(box, start):
    worker = start(staged=box.layer())
    worker.run("1")
    box.workspace.rename(box.root / "earlier")
    box.workspace.mkdir()
    worker.run("open('made', 'w').close()")
    assert os.listdir(box.workspace) == os.listdir(box.root / "earlier") == []


def test_a_program_in_a_read_only_folder_can_be_started_after_a_swap(box, start):
    for name in ("venv/tool", "run.sh"):
        box.file(name, "#!/bin/sh\necho ran").chmod(0o755)
    worker = start(staged=box.layer(), read_only=(box.workspace / "venv",))
    worker.swap()
    assert worker.run("import os; _ = os.system('venv/tool; sh run.sh')") == "ran\nran"
    directly = worker.run("_ = os.system('./run.sh')")
    assert directly == ("ran" if box.sandbox.name == "bubblewrap" else "")


def test_only_a_descriptor_that_was_open_for_writing_reaches_an_old_layer(box, start):
    for name in ("sub/a", "sub/b", "sub/c"):
        box.file(name, "")
    worker = start(staged=box.layer(), hidden=(box.file("sub/secret"),))
    worker.run("import os; kept = open('kept', 'wb', 0); sub = os.open('sub', 0)")
    worker.run("read = os.open('sub/b', 0); other = os.open('sub/c', 0)")
    old = worker.upper
    worker.swap()
    worker.swap()
    code = """
        kept.write(b"late")
        os.write(os.open("a", os.O_WRONLY, dir_fd=sub), b"x")
        os.mkdir("made", dir_fd=sub)
        os.chmod(read, 0o600)
        open(f"/proc/self/fd/{other}", "w").close()
    """
    assert worker.run(code) == ""
    assert (os.listdir(old), (old / "kept").read_text()) == (["kept"], "late")
    assert sorted(os.listdir(worker.upper / "sub")) == ["a", "b", "c", "made"]
    # Some kernels put an empty file in the place of a mask that they let go of.
    said = worker.run("print(os.read(os.open('secret', 0, dir_fd=sub), 9))")
    assert "Permission denied" in said or said == "b''"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_that_outlives_a_call_follows_the_view(box, start, method):
    box.file("sub/data", "old")
    worker = start(staged=box.layer())
    code = f"import multiprocessing as m; pool = m.get_context({method!r}).Pool(1)"
    read = 'print(pool.apply(eval, [\'open("data").read(), __import__("os").getcwd()\']))'
    assert worker.run(f"{code}; {read}", "sub") == str(("old", f"{box.workspace}/sub"))
    for text in ("newer", "newest"):
        box.file("saved", text).rename(box.workspace / "sub/data")
        worker.swap()
        assert worker.run(read, "sub") == str((text, f"{box.workspace}/sub"))
    assert worker.run('pool.apply(exec, [\'open("made", "w")\'])') == ""
    assert os.listdir(worker.upper / "sub") == ["made"]


def test_a_child_in_an_old_view_has_its_writes_staged_or_paused(box, start):
    asked = Asked(box)
    worker = start(staged=box.layer(), paused=(box.file("out/a").parent,), on_write=asked)
    worker.run("""
        from subprocess import PIPE, Popen
        shells = [Popen("sh", stdin=PIPE, cwd=cwd) for cwd in (".", "out")]
    """)
    for _ in range(3):
        worker.swap()
    assert worker.run("for shell in shells: shell.communicate(b'echo x > made')") == ""
    assert (os.listdir(worker.upper), asked) == (["made"], ["create out/made"])


def test_nothing_runs_during_a_rest(box, start):
    worker = start(cache=box.root / "cache")
    worker.run("""
        import os, subprocess
        child = subprocess.Popen("while :; do echo >> $XDG_CACHE_HOME/ticks; done", shell=True)
    """)
    ticks = box.root / "cache/ticks"
    assert eventually(ticks.exists)
    worker.process.suspend({})
    assert worker.process.settled() == ()
    size = ticks.stat().st_size
    time.sleep(0.1)
    assert ticks.stat().st_size == size
    worker.process.wake()
    assert eventually(lambda: ticks.stat().st_size > size)


def test_mounts_and_descriptors_do_not_pile_up(box, start):
    worker = start(staged=box.layer(), hidden=(box.file(".env"),))

    def counts():
        worker.run("open('file', 'w').close()")
        mounts = worker.run("print(len(open('/proc/self/mountinfo').readlines()))")
        kept = len(Path(f"/proc/{keeper}/mountinfo").read_text().splitlines())
        return int(mounts), kept, len(os.listdir(f"/proc/{keeper}/fd"))

    # Its parent, or a child on its way to exec, can hold the same pipe for a moment.
    assert eventually(lambda: len([*keepers_of(worker.process)]) == 1)
    (keeper,) = keepers_of(worker.process)
    worker.swap()
    before = counts()
    for _ in range(30):
        worker.swap()
    # The keeper may be in the middle of something, with more in its hands.
    assert eventually(lambda: all(map(int.__le__, counts(), before)))


def keepers_of(process):
    """The one process that has the program's stderr open, and comes from the launcher."""
    pipe = os.readlink(f"/proc/self/fd/{process.stderr}")
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_ours = b"launcher.server" in (folder / "cmdline").read_bytes()
            if is_ours and pipe in map(os.readlink, (folder / "fd").iterdir()):
                yield folder.name


def test_a_swap_that_fails_says_so_and_the_worker_stays_stopped(box, start):
    worker = start(staged=box.layer())
    worker.process.suspend({box.workspace: box.root / "absent"})
    for wait in (worker.process.settled, worker.process.wake):
        with pytest.raises(GateError, match="cannot be staged"):
            wait()


@pytest.mark.parametrize("in_view", [False, True])
def test_a_kept_file_or_connection_still_reads_and_asks_again_to_write(box, start, in_view):
    out, asked = box.file("out/log", "").parent, Asked(box)
    worker = start(paused=(out,), on_write=asked, staged=box.layer() if in_view else {})
    code = """
        import sqlite3
        log, new, db = open("log", "a"), open("new", "w+"), sqlite3.connect("db")
        log.write("one "), new.write("buffered"), log.flush()
        db.executescript("create table t (x); insert into t values (1)").close()
    """
    assert (worker.run(code, "out"), worker.swap()) == ("", [])
    asked.clear()
    code = "new.seek(0); print(new.read(), db.execute('select * from t').fetchall())"
    assert (worker.run(code), asked, worker.swap()) == ("buffered [(1,)]", [], [])
    assert (
        worker.run("log.write('two'); log.flush(); db.executescript('delete from t').close()") == ""
    )
    assert {"change out/log", "change out/db"} <= set(asked)
    assert ((out / "log").read_text(), worker.swap()) == ("one two", [])
    assert "Bad file descriptor" in worker.run("new.write('late'); new.flush()")


def test_what_can_still_be_written_unasked_is_reported(box, start):
    out = box.file("out/mapped").parent
    worker = start(paused=(out,), on_write=Asked(box), staged=box.layer())
    code = """
        import mmap, subprocess
        with open("mapped", "r+") as file:
            shared = mmap.mmap(file.fileno(), 0)
        with open("of-child", "w") as file:
            child = subprocess.Popen(["sleep", "60"], stdout=file)
    """
    worker.run(code, "out")
    assert [worker.swap(), worker.swap()] == [["mapped", "of-child"]] * 2
    worker.run("shared.close(); child.kill(); child.wait(); None")
    assert worker.swap() == []


def test_an_answer_that_comes_during_a_rest_does_not_count(box, start):
    slow = Slow()
    worker = start(paused=(box.workspace,), on_write=slow)
    worker.run("import os, threading; threading.Thread(target=os.mkdir, args=['late']).start()")
    assert slow.next() == "late"
    worker.process.suspend({})
    worker.process.settled()
    slow.replies.put(WriteReply.GO)
    worker.process.wake()
    assert (slow.next(), os.listdir(box.workspace)) == ("late", [])
    slow.replies.put(WriteReply.GO)
    assert eventually((box.workspace / "late").exists)
