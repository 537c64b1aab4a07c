import os

import pytest

from nbgate.sandbox import ForbiddenPattern, Operation, Write, WriteReply
from tests.sandbox.harness import Asked, Ran, Slow, finish, line, tree

pytestmark = pytest.mark.every_variant

WRITES = {
    "open('new', 'w')": ["create new"],
    "open('file', 'w')": ["change file"],
    "os.open('file', os.O_RDONLY | os.O_TRUNC)": ["change file"],
    "os.write(os.open('file', os.O_WRONLY), b'x')": ["change file"],
    "check(libc.creat(b'created', 0o600))": ["create created"],
    "open(f\"/proc/self/fd/{os.open('file', os.O_RDONLY)}\", 'w')": ["change file"],
    "open(f\"/dev/fd/{os.open('file', os.O_PATH)}\", 'w')": ["change file"],
    "open('link', 'w')": ["change file"],
    "os.truncate('file', 1)": ["change file"],
    "os.mkdir('folder')": ["make_folder folder"],
    "os.mkfifo('pipe')": ["create pipe"],
    "os.symlink('file', 'soft')": ["make_link soft"],
    "os.link('file', 'hard')": ["change file", "create hard"],
    "os.rename('full', 'moved')": ["move full moved"],
    "check(libc.renameat2(-100, b'one', -100, b'two', 2))": ["exchange one two"],
    "os.unlink('spare')": ["remove spare"],
    "os.rmdir('empty')": ["remove empty"],
    "os.chmod('file', 0o600)": ["mode file"],
    "os.chmod(os.open('file', os.O_RDONLY), 0o640)": ["mode file"],
    "os.utime('link', follow_symlinks=False)": ["date link"],
    "os.setxattr('file', 'user.a', b'b')": ["metadata file"],
    "os.removexattr('file', 'user.a')": ["metadata file"],
}
BOUND_TO_FAIL = """
    open('file','x') open('absent','r+') open('absent/new','w') open('full','w') open('frozen','w')
    open('locked/new','w') open('.env','w') open('guarded','w') open('barred','w')
    os.mkdir('full') os.rmdir('full') os.rmdir('file') os.unlink('full') os.unlink('absent')
    os.unlink('file/') os.unlink('guarded') os.rename('absent','x') os.rename('empty','full')
    os.rename('file','empty') os.rename('full','full/in') os.rename('file','barred')
    os.rename('file',os.environ['TMPDIR']+'/x') os.link('full','x') os.link('file','one')
    os.link('file',os.environ['XDG_CACHE_HOME']+'/x') os.chmod('absent',0) os.chmod('guarded',0)
    os.chown('file',1234,-1) os.truncate('full',0) os.open('.',os.O_TMPFILE|os.O_RDWR)
    fcntl.ioctl(os.open('file',0),0x40086602,bytes(8))
""".split()  # noqa: SIM905
ATTEMPT = """
import ctypes, fcntl, os, socket
libc = ctypes.CDLL(None, use_errno=True)
def check(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
for code in {!r}:
    try:
        eval(code)
        print(0)
    except OSError as error:
        print(error.errno)
"""


@pytest.fixture(params=["bubblewrap", "landlock", "landlock-2"])
def filled(request, box_named):
    box = box_named(request.param)
    for name in ("file", "one", "two", "spare", "full/file"):
        box.file(name)
    (box.workspace / "empty").mkdir()
    (box.workspace / "link").symlink_to("file")
    return box


def attempt(box, codes, on_write, **options):
    ran = box.python(
        ATTEMPT.format(list(codes)), paused=(box.workspace,), on_write=on_write, **options
    )
    assert ran.code == 0, ran.err
    return dict(zip(codes, map(int, ran.out.split()), strict=True))


def test_each_kind_of_write_asks_and_then_happens(filled):
    asked = Asked(filled)
    assert attempt(filled, WRITES, asked) == dict.fromkeys(WRITES, 0)
    assert asked == [question for questions in WRITES.values() for question in questions]
    names = "created file folder hard link moved new one pipe soft two"
    assert sorted(os.listdir(filled.workspace)) == names.split()


@pytest.mark.parametrize("on_write", [lambda _: WriteReply.REFUSE, lambda _: 1 / 0, None])
def test_without_a_yes_nothing_changes(filled, on_write):
    before = tree(filled.workspace)
    assert attempt(filled, WRITES, on_write) == dict.fromkeys(WRITES, 13)
    assert tree(filled.workspace) == before


def test_giving_a_file_the_owner_that_it_has_does_not_ask(filled):
    asked, code = Asked(filled), "os.chown('file', os.getuid(), os.getgid())"
    assert (attempt(filled, [code], asked), asked) == ({code: 0}, [])


def test_a_call_that_would_fail_anyway_does_not_ask(filled):
    filled.file("frozen").chmod(0o444)
    filled.file("locked/file").parent.chmod(0o555)
    options = {
        "hidden": (filled.file(".env"),),
        "read_only": (filled.file("guarded"),),
        "barred": (ForbiddenPattern(str(filled.workspace), "barred", "no."),),
        "cache": filled.root / "cache",
    }
    asked, before = Asked(filled), tree(filled.workspace)
    codes = attempt(filled, BOUND_TO_FAIL, asked, **options)
    assert ([code for code in codes if not codes[code]], asked) == ([], [])
    assert tree(filled.workspace) == before


def test_a_socket_asks_where_one_can_be_made_at_all(filled):
    asked = Asked(filled, WriteReply.REFUSE)
    assert set(attempt(filled, ["socket.socket(1).bind('socket')"], asked).values()) == {13}
    assert asked == (["create socket"] if filled.sandbox.name == "bubblewrap" else [])


def test_only_modes_metadata_and_moves_can_be_pretended(filled):
    before = tree(filled.workspace)
    codes = attempt(filled, WRITES, lambda _: WriteReply.PRETEND)
    kinds = ("mode", "date", "metadata", "move")
    pretended = [code for code in WRITES if WRITES[code][0].startswith(kinds)]
    assert [code for code in codes if not codes[code]] == pretended
    assert tree(filled.workspace) == before


def test_a_question_holds_the_mode_and_whether_the_name_must_be_new(box):
    asked = []
    codes = ["os.open('a', os.O_CREAT | os.O_EXCL, 0o640)", "os.chmod('a', 0o4711)"]
    attempt(box, codes, lambda write: asked.append(write) or WriteReply.GO)
    path = str(box.workspace / "a")
    assert asked == [
        Write(Operation.CREATE, path, mode=0o640, exclusive=True),
        Write(Operation.MODE, path, mode=0o4711),
    ]


def test_reading_and_writing_elsewhere_never_ask(box):
    box.file("file", "text\n")
    asked = Asked(box)
    script = "cat file; test -w file && ls; cp file $TMPDIR; echo > /dev/null; touch ~/x"
    assert box.bash(script, paused=(box.workspace,), on_write=asked) == Ran(0, "text\nfile\n", "")
    assert asked == []


def test_while_a_write_waits_others_wait_their_turn_and_signals_do_no_harm(box):
    slow = Slow()
    code = """
        import os, signal, threading, time
        def busy():
            os.read(3, 1)
            second = threading.Thread(target=os.mkdir, args=("second",))
            second.start()
            time.sleep(0.1)
            for _ in range(20):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
                signal.pthread_kill(second.ident, signal.SIGUSR1)
                open(os.environ["TMPDIR"] + "/free", "w").close()
            print("went on")
        signal.signal(signal.SIGUSR1, lambda *_: None)
        threading.Thread(target=busy).start()
        os.mkdir("first")
    """
    reader, writer = os.pipe()
    with slow.start(box, code, pass_fds=[reader]) as process:
        assert slow.next() == "first"
        os.write(writer, b"x")
        assert line(process.stdout) == "went on"
        assert (os.listdir(box.workspace), slow.questions.empty()) == ([], True)
        slow.replies.put(WriteReply.GO)
        assert slow.next() == "second"
        slow.replies.put(WriteReply.GO)
        assert finish(process) == Ran(0, "", "")
    assert sorted(os.listdir(box.workspace)) == ["first", "second"]
    os.close(reader)
    os.close(writer)


def test_a_file_that_appears_during_the_wait_is_asked_about_anew(box):
    slow = Slow()
    with slow.start(box, "open('new', 'w')") as process:
        slow.next()
        theirs = box.file("new", "the user's")
        slow.replies.put(WriteReply.GO)
        assert slow.questions.get(timeout=20).operation is Operation.CHANGE
        slow.replies.put(WriteReply.REFUSE)
        assert process.wait() == 1
    assert theirs.read_text() == "the user's"


@pytest.mark.parametrize("end", ["interrupt", "kill", "limit"])
def test_a_program_that_waits_can_be_ended_and_its_write_never_happens(box, end):
    slow = Slow()
    code = "import os; os.mkdir('new')"
    if end == "limit":
        grow = "threading.Timer(0.2, lambda: held.append(b'x' * 2**27)).start()"
        code = f"import threading; held = []; {grow}; {code}"
    with slow.start(box, code, memory_mb=64) as process:
        slow.next()
        getattr(process, end, lambda: None)()
        assert process.wait() == (130 if end == "interrupt" else 137)
    slow.replies.put(WriteReply.GO)
    slow.thread.join()
    assert os.listdir(box.workspace) == []
