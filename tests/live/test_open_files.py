"""A file that the user has open, or mapped, keeps its inode, or the call names the process."""

import pytest

LINES = "for n in range(99): print(n, file=log, flush=True)"
OPEN = "log = open('results.csv', 'a'); print('first', file=log, flush=True)"
REWRITING = """
def rewrite():
    while not done:
        with open('a', 'w') as file: file.write('user')
        time.sleep(0.05)
done, writer = False, threading.Thread(target=rewrite); writer.start()
"""


def lines(harness, name="results.csv"):
    return harness.read(name).splitlines()


def edit(harness, path, old, new):
    arguments = {"path": path, "old": old, "new": new}
    return harness.driver.call("edit_file", arguments, caller=harness.caller)


@pytest.mark.parametrize("tool", ["shell", "python", "edit_file"])
def test_a_line_is_appended_to_a_log_that_the_user_goes_on_writing(harness, user, tool):
    user.do(OPEN)
    if tool == "edit_file":
        result = edit(harness, "results.csv", "first\n", "first\nagent\n")
    else:
        code = "with open('results.csv', 'a') as f: f.write('agent\\n')"
        result = harness.unasked(code if tool == "python" else "echo agent >> results.csv", tool)
    user.do(LINES)
    assert result.ok, result.text
    assert lines(harness) == ["first", "agent", *map(str, range(99))]


@pytest.mark.parametrize(
    "command", ["sed -i s/first/1st/ results.csv", "rm results.csv", "mv other results.csv"]
)
def test_a_program_does_not_take_a_file_from_under_its_writer(harness, user, command):
    harness.put("other", "x")
    user.do(OPEN)
    result = harness.unasked(command)
    user.do(LINES)
    assert (result.error_code, len(lines(harness)), harness.read("other")) == ("conflict", 100, "x")
    assert f"results.csv is open for writing in process {user.pid}" in result.text


def test_a_file_tool_does_not_either_and_asks_nobody(harness, user):
    harness.configure(mode="ask")
    user.do(OPEN)
    for result in (
        edit(harness, "results.csv", "first", "1st"),
        harness.unasked("new", "write_file", path="results.csv"),
    ):
        assert (result.error_code, f"process {user.pid}" in result.text) == ("conflict", True)
    user.do(LINES)
    assert len(lines(harness)) == 100


def test_an_undo_waits_until_the_file_is_closed(harness, user):
    user.do(OPEN)
    result = harness.unasked("echo agent >> results.csv")
    refused = harness.undo(result)
    assert (refused.error_code, f"process {user.pid}" in refused.text) == ("conflict", True)
    user.do("log.close()")
    assert (harness.undo(result).status, lines(harness)) == ("ok", ["first"])


def test_a_refused_change_can_be_applied_once_the_file_is_closed(staged, user):
    user.do(OPEN)
    result = staged.unasked("sed -i s/first/1st/ results.csv")
    user.do("log.close()")
    assert (staged.own("apply", call_id=result.call_id).status, lines(staged)) == ("ok", ["1st"])


def test_a_file_that_is_opened_while_the_card_waits_is_not_replaced(harness, user):
    harness.configure(mode="ask")
    harness.put("results.csv", "old\n")
    pending = harness.start("sed -i s/old/new/ results.csv")
    pending.asked()
    user.do("log = open('results.csv', 'a')")
    result = pending.answer(True).result()
    user.do(LINES)
    assert (result.error_code, len(lines(harness))) == ("conflict", 100)


@pytest.mark.parametrize("access", ["ACCESS_WRITE", "ACCESS_READ"])
def test_a_mapping_stays_on_its_file(harness, user, access):
    harness.put("array.bin", "a" * 4096)
    user.do(
        f"""
import ctypes
libc = ctypes.CDLL(None); libc.mmap.restype = ctypes.c_void_p
writes = mmap.{access} == mmap.ACCESS_WRITE
fd = os.open('array.bin', os.O_RDWR if writes else os.O_RDONLY)
place = libc.mmap(None, 4096, 3 if writes else 1, mmap.MAP_SHARED, fd, 0); os.close(fd)
"""
    )
    result = harness.unasked("printf b | dd of=array.bin conv=notrunc status=none")
    assert result.ok or f"mapped into memory in process {user.pid}" in result.text
    seen = user.do(
        "writes and ctypes.memset(place + 1, 99, 1); reply = ctypes.string_at(place, 3).decode()"
    )
    assert (
        seen
        == harness.read("array.bin")[:3]
        == "ab"[result.ok] + "ac"[access == "ACCESS_WRITE"] + "a"
    )


def test_a_reader_or_a_running_program_is_in_nobodys_way(harness, user):
    harness.put("a", "old")
    user.do(
        "import shutil, subprocess; reader = open('a'); shutil.copy('/bin/cat', 'tool')\n"
        "child = subprocess.Popen(['./tool'], stdin=subprocess.PIPE)"
    )
    result = harness.unasked("sed -i s/old/new/ a; rm tool")
    assert (result.status, harness.read("a"), harness.read("tool")) == ("ok", "new", None), (
        result.text
    )


def test_a_log_moves_with_its_folder_and_back(harness, user):
    harness.put("run1/log.txt", "first\n")
    user.do("os.chdir('run1'); log = open('log.txt', 'a')")
    result = harness.unasked("mv run1 baseline")
    user.do(f"{LINES}\nopen('model.bin', 'w').close()")
    assert (result.status, len(lines(harness, "baseline/log.txt"))) == ("ok", 100), result.text
    assert harness.undo(result).ok
    user.do("print('last', file=log, flush=True)")
    assert (len(lines(harness, "run1/log.txt")), harness.read("run1/model.bin")) == (101, "")


def test_a_log_that_is_being_written_moves_all_the_same(harness, user):
    harness.put("run1/log.txt", "")
    user.do(
        """
log, stop, count = open('run1/log.txt', 'a'), threading.Event(), [0]
def write():
    while not stop.wait(0.001):
        print('line', file=log, flush=True); count[0] += 1
thread = threading.Thread(target=write); thread.start()
"""
    )
    result = harness.unasked("sleep 0.1; mv run1 baseline; sleep 0.1")
    written = user.do("stop.set(); thread.join(); reply = count[0]")
    assert (result.status, len(lines(harness, "baseline/log.txt"))) == ("ok", written), result.text


def test_an_undo_does_not_take_back_what_the_user_wrote_during_the_call(harness, user):
    harness.configure(mode="ask")
    user.do(OPEN)
    pending = harness.start("echo agent >> results.csv; echo 1 > b")
    pending.asked()
    if harness.pauses:
        pending.answer(True).asked()
    user.do("print('mine', file=log); log.close()")
    result = pending.answer(True).result()
    assert not harness.undo(result).ok
    assert "mine" in lines(harness)


def test_a_write_by_the_worker_to_a_file_that_was_replaced_fails_loudly(harness):
    harness.put("a", "old\n")
    assert harness.unasked("f = open('a', 'a')", "python").ok
    assert edit(harness, "a", "old", "new").ok
    result = harness.unasked("f.write('more'); f.flush()", "python")
    assert (result.ok, harness.read("a")) == (False, "new\n")


def test_a_mapping_that_python_keeps_sees_what_the_user_wrote(staged, user):
    staged.put("m", "111")
    assert staged.unasked(
        "import mmap; f = open('m', 'r+b'); m = mmap.mmap(f.fileno(), 0)", "python"
    ).ok
    user.do("with open('m', 'r+b') as f: f.write(b'555')")
    assert staged.unasked("m[:]", "python").text == "b'555'"
    assert (staged.unasked("m[:1] = b'7'", "python").status, staged.read("m")) == ("ok", "755")


def test_a_log_that_python_keeps_goes_on_after_the_user_wrote_it(staged, user):
    assert staged.unasked("f = open('a.log', 'a'); print(0, file=f)", "python").ok
    user.do("with open('a.log', 'a') as f: print('user', file=f)")
    for n in (1, 2):
        assert staged.unasked(f"print({n}, file=f)", "python").ok
    assert lines(staged, "a.log") == ["0", "user", "1", "2"]


@pytest.mark.parametrize("users", ["a longer text", "x"])
def test_an_old_offset_does_not_write_into_a_file_that_the_user_rewrote(staged, user, users):
    assert staged.unasked("f = open('out', 'w'); f.write('agent')", "python").ok
    staged.put("out", users)
    result = staged.unasked("f.write('more')", "python")
    assert (result.error_code, staged.read("out")) == ("conflict", users)
    assert "Open it again" in result.text


def test_an_append_to_a_log_that_grew_meanwhile_loses_no_line(harness, user):
    harness.configure(mode="ask")
    user.do(OPEN)
    pending = harness.start("echo agent >> results.csv")
    pending.asked()
    user.do("print('second', file=log, flush=True)")
    result = pending.answer(True).result()
    expected = (
        ("ok", ["first", "second", "agent"]) if harness.pauses else ("error", ["first", "second"])
    )
    assert (result.status, lines(harness)) == expected, result.text


def test_a_change_that_no_longer_fits_is_not_offered_for_applying(staged, user):
    staged.put("a", "old")
    user.do(REWRITING)
    result = staged.unasked("echo new > a; sleep 0.5")
    user.do("done = True; writer.join()")
    assert (result.error_code, "can still apply" in result.text) == ("conflict", False)


def test_the_model_is_told_of_a_folder_that_stays_for_the_users_new_file(staged):
    staged.configure(mode="ask")
    staged.put("run1/a", "1")
    pending = staged.start("rm -r run1")
    pending.asked()
    staged.put("run1/b", "2")
    result = pending.answer(True).result()
    assert (staged.read("run1/a"), staged.read("run1/b")) == (None, "2")
    assert "run1/ was NOT removed" in result.text
