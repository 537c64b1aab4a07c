import errno
import itertools
import json
import multiprocessing
import os
import resource
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from nbgate.changes.apply.conflicts import fitted
from nbgate.changes.apply.transaction import Transaction
from nbgate.changes.change_store import ChangeStore
from nbgate.changes.entries import USUAL_MODE, Conflict, Entry, Form, InodeFate, Node
from nbgate.changes.files.nofollow import hashed, look
from nbgate.changes.files.view import DISK
from nbgate.changes.reversal import reversal
from tests.support.trees import tree
from tests.support.user import User

FOLDER = Node(Form.FOLDER, 0o750)


@pytest.fixture
def change_store(tmp_path):
    return ChangeStore(tmp_path / "store" / "one", 2**20, 3600)


@pytest.fixture
def work(tmp_path):
    work = tmp_path.resolve() / "work"
    (work / "old" / "deep").mkdir(parents=True)
    for name in ("a", "b", "c", "old/x", "old/deep/y"):
        (work / name).write_text(f"was {name}")
    (work / "link").symlink_to("a")
    return work


def writing(change_set, path, content):
    before = look(str(path))
    mode = before.mode if before and before.form is Form.FILE else USUAL_MODE
    return Entry(str(path), before, change_set.contents.put([content], Node(Form.FILE, mode)))


def staged(change_store, key, path, content):
    change_set = change_store.change_set(key)
    change_set.add([writing(change_set, path, content)])
    return change_set


def of_every_kind(change_store, work):
    change_set = change_store.change_set("call")
    c = replace(
        look(f"{work}/c"), digest=change_set.contents.copy(f"{work}/c", look(f"{work}/c")).digest
    )
    change_set.add(
        [
            writing(change_set, work / "a", b"new a"),
            Entry(f"{work}/b", look(f"{work}/b"), FOLDER),
            Entry(f"{work}/b/z", None, writing(change_set, work / "z", b"z").after),
            Entry(f"{work}/c", c, replace(c, mode=0o700)),
            Entry(f"{work}/link", look(f"{work}/link"), Node(Form.LINK, target="c")),
            writing(change_set, work / "new/er/n", b"n"),
            Entry(f"{work}/old", look(f"{work}/old"), None),
            *(Entry(path, node, None) for path, node in DISK.below(f"{work}/old")),
        ]
    )
    return change_set


def is_applied(work):
    found = tree(work)
    assert sorted(found) == ["a", "b", "b/z", "c", "link", "new", "new/er", "new/er/n"]
    assert (found["a"][2], found["b"], found["c"][1]) == (b"new a", ("folder", 0o750), 0o700)
    return found["link"] == ("link", "c")


def test_every_kind_of_change_is_applied_and_reversed(change_store, work):
    before, change_set = tree(work), of_every_kind(change_store, work)
    change_set.apply()
    change_set.close()
    assert is_applied(work)
    back = change_store.change_set("undo")
    back.add(reversal([change_store.change_set("call").load()], back))
    back.apply()
    assert tree(work) == before


def at_the_nth_change(patch, number, then):
    counter = itertools.count()
    names = "rename link mkdir symlink chmod unlink rmdir fsync ftruncate pwrite write"
    for name in names.split():
        real = getattr(os, name)

        def counted(*arguments, real=real, **keywords):
            if next(counter) == number:
                then()
            return real(*arguments, **keywords)

        patch.setattr(os, name, counted)
    return counter


@pytest.mark.filterwarnings("ignore:This process")
def test_a_crash_at_any_step_leaves_all_or_nothing(change_store, work, monkeypatch):
    before, outcomes = tree(work), []
    for number in itertools.count():
        change_set = of_every_kind(change_store, work)
        if (child := os.fork()) == 0:
            at_the_nth_change(monkeypatch, number, lambda: os._exit(1))
            change_set.apply()
            os._exit(0)
        finished = os.waitpid(child, 0)[1] == 0
        recovered = change_store.change_set("call")
        assert recovered.recover() == []
        outcomes.append(bool(recovered.applied))
        if recovered.applied:
            assert is_applied(work)
            back = change_store.change_set(f"undo{number}")
            back.add(reversal([recovered], back))
            back.apply()
            (recovered.home / "applied.json").unlink()
        else:
            assert len(recovered.staged) == 10
        assert tree(work) == before
        if finished:
            break
    assert outcomes == sorted(outcomes)
    assert min(outcomes.count(False), outcomes.count(True)) > 5


def renaming(change_store, work):
    """`mv old new; rm new/x; mv b new/deep/b; echo > new/n`, and two writes in place."""
    change_set, moves = change_store.change_set("call"), {"b": "new/deep/b"}
    moves |= {name: name.replace("old", "new") for name in ("old", "old/deep", "old/deep/y")}
    entries = [
        Entry(f"{work}/old/x", look(f"{work}/old/x"), None),
        writing(change_set, work / "new/n", b"n"),
    ]
    for source, target in ((f"{work}/{a}", f"{work}/{b}") for a, b in moves.items()):
        node = look(source)
        entries += [
            Entry(source, node, None, moved_to=target),
            Entry(target, None, node, origin=source),
        ]
    for name, content in (("a", b"was a, and more"), ("c", b"c")):
        entries.append(replace(writing(change_set, work / name, content), way=InodeFate.REWRITE))
    change_set.add(entries)
    return change_set


@pytest.mark.filterwarnings("ignore:This process")
def test_a_crash_leaves_all_or_nothing_of_renames_and_writes_in_place(
    change_store, work, monkeypatch
):
    def inodes():
        return [os.lstat(work / name).st_ino for name in ("a", "b", "c", "old", "old/deep/y")]

    os.link(work / "a", work / "a2"), os.link(work / "c", work / "c2")
    before, first, outcomes = tree(work), inodes(), []
    for number in itertools.count():
        change_set = renaming(change_store, work)
        if (child := os.fork()) == 0:
            at_the_nth_change(monkeypatch, number, lambda: os._exit(1))
            change_set.apply()
            os._exit(0)
        finished = os.waitpid(child, 0)[1] == 0
        if (child := os.fork()) == 0:  # The first recovery is cut off too.
            at_the_nth_change(monkeypatch, number % 11, lambda: os._exit(1))
            change_store.change_set("call").recover()
            os._exit(0)
        os.waitpid(child, 0)
        recovered = change_store.change_set("call")
        assert recovered.recover() == []
        outcomes.append(bool(recovered.applied))
        if recovered.applied:
            found = tree(work)
            assert (found["a2"][2], found["c2"][2]) == (b"was a, and more", b"c")
            assert sorted(tree(work / "new")) == ["deep", "deep/b", "deep/y", "n"]
            assert len(found) == 10
            back = change_store.change_set(f"undo{number}")
            back.add(reversal([recovered], back))
            back.apply()
            (recovered.home / "applied.json").unlink()
        assert (tree(work), inodes()) == (before, first)
        if finished:
            break
    assert min(outcomes.count(False), outcomes.count(True)) > 5


@pytest.mark.filterwarnings("ignore:This process")
def test_a_crash_leaves_all_or_nothing_of_appends_to_logs_that_go_on(
    change_store, work, monkeypatch
):
    logs, outcomes = [work / "a", work / "b"], []
    with closing(User(work)) as user:
        user.do("logs = [open(name, 'ab', buffering=0) for name in 'ab']")
        for number in itertools.count():
            for file in (*logs, work / "c"):
                file.write_text("old\n")
            change_set = change_store.change_set(f"call{number}")
            grown = (writing(change_set, log, b"old\n12:00 agent\n") for log in logs)
            entries = [replace(entry, way=InodeFate.REWRITE) for entry in grown]
            change_set.add([*entries, writing(change_set, work / "c", b"new\n")])
            if (child := os.fork()) == 0:
                at_the_nth_change(monkeypatch, number, lambda: os._exit(1))
                change_set.apply()
                os._exit(0)
            finished = os.waitpid(child, 0)[1] == 0
            user.do("for log in logs: log.write(b'12:00 user\\n')")
            recovered = change_store.change_set(f"call{number}")
            assert recovered.recover() == []
            outcomes.append(bool(recovered.applied))
            added = ["12:00 agent", "12:00 user"] if recovered.applied else ["12:00 user"]
            assert [sorted(log.read_text().splitlines()) for log in logs] == [[*added, "old"]] * 2
            assert (work / "c").read_text() == ("new\n" if recovered.applied else "old\n")
            assert not list(work.glob(".nbgate-*"))
            if recovered.applied:  # An undo would take the user's line with it.
                with pytest.raises(Conflict):
                    fitted(reversal([recovered], change_store.change_set("undo")))
            if finished:
                break
    assert outcomes == sorted(outcomes)
    assert min(outcomes.count(False), outcomes.count(True)) > 3


def test_what_0_1_0_had_half_applied_is_taken_back(change_store, work):
    def node(path):
        found = hashed(str(path), look(str(path)))
        fields = ("form", "mode", "size", "target", "mtime_ns", "stamp")
        return {"sha256": found.digest, **{name: getattr(found, name) for name in fields}}

    before, home = tree(work), change_store.change_set("call").contents.make()
    for number in "01":
        (work / f".nbgate-t-{number}.new").write_text("new")
    new = node(work / ".nbgate-t-0.new")
    entries = [
        {"path": f"{work}/{name}", "before": node(work / name), "after": new, "raced": False}
        for name in "ab"
    ]
    intent = {"version": 1, "entries": entries, "token": "t", "locked": {}}
    (home / "swapping.json").write_text(json.dumps(intent))
    (work / "a").rename(work / ".nbgate-t-0.old")
    (work / ".nbgate-t-0.new").rename(work / "a")
    assert (change_store.change_set("call").recover(), tree(work)) == ([], before)


def test_a_full_disk_at_any_step_leaves_nothing(change_store, work):
    def full():
        raise OSError(errno.ENOSPC, "No space left on device")

    before, failures = tree(work), 0
    for number in itertools.count():
        change_set = of_every_kind(change_store, work)
        try:
            with pytest.MonkeyPatch.context() as patch:
                at_the_nth_change(patch, number, full)
                change_set.apply()
        except OSError:
            failures += 1
            assert tree(work) == before
        else:
            # A folder that cannot be synced is no failure.
            assert is_applied(work)
            break
    assert failures


def test_a_file_that_does_not_fit_leaves_nothing_behind(change_store, work):
    before, change_set = tree(work), change_store.change_set("call")
    change_set.add(
        [writing(change_set, work / "a", b"1"), writing(change_set, work / "x/y/big", bytes(10**5))]
    )
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**4, limits[1]))
    try:
        with pytest.raises(OSError, match=r"File too large.*x/y/big"):
            change_set.apply()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert tree(work) == before


@pytest.mark.filterwarnings("ignore:This process")
def test_an_edit_made_after_a_crash_is_not_rolled_over(change_store, work, monkeypatch):
    change_set = change_store.change_set("call")
    change_set.add([writing(change_set, work / name, b"new") for name in "ab"])
    if (child := os.fork()) == 0:
        rename = os.rename

        def until_b(source, target, **where):
            return os._exit(1) if target == "b" else rename(source, target, **where)

        monkeypatch.setattr(os, "rename", until_b)
        change_set.apply()
        os._exit(0)
    os.waitpid(child, 0)
    (work / "a").write_text("the user's")
    assert change_store.change_set("call").recover() == [f"{work}/a"]
    assert [(work / name).read_text() for name in "ab"] == ["the user's", "was b"]
    assert [path.read_text() for path in work.glob(".nbgate-*")] == ["was a"]


def test_a_replaced_file_keeps_its_mode_and_attributes_and_a_new_one_gets_the_usual(
    change_store, work
):
    usual = (work / "b").stat().st_mode
    (work / "a").chmod(0o751)
    os.setxattr(work / "a", "user.origin", b"survey")
    with (work / "a").open("rb") as reader:
        staged(change_store, "1", work / "a", b"new").apply()
        assert reader.read() == b"was a"
    staged(change_store, "2", work / "x/y", b"new").apply()
    assert tree(work)["a"] == ("file", 0o751, b"new")
    assert os.getxattr(work / "a", "user.origin") == b"survey"
    assert (work / "x/y").stat().st_mode == usual


def test_a_program_cannot_leave_a_file_that_runs_as_the_user(change_store, work):
    change_set = change_store.change_set("call")
    change_set.add(
        [Entry(f"{work}/sh", None, change_set.contents.put([b"x"], Node(Form.FILE, 0o6755)))]
    )
    change_set.apply()
    assert tree(work)["sh"][1] == 0o755


@pytest.mark.parametrize(
    ("name", "meanwhile"),
    [
        ("a", lambda work: (work / "a").write_text("was A")),
        ("a", lambda work: (work / "a").unlink()),
        ("a", lambda work: (work / "a").chmod(0o600)),
        ("n", lambda work: (work / "n").write_text("mine")),
        (
            "old/x",
            lambda work: (work / "old").rename(work / "o") and (work / "old").symlink_to("o"),
        ),
        (
            "old/n",
            lambda work: (work / "old").rename(work / "o") and (work / "old").symlink_to("o"),
        ),
    ],
)
def test_what_changed_meanwhile_is_left_alone_and_no_link_is_followed(
    change_store, work, name, meanwhile
):
    change_set = change_store.change_set("call")
    change_set.add(
        [writing(change_set, work / name, b"new"), writing(change_set, work / "b", b"new")]
    )
    meanwhile(work)
    before = tree(work)
    with pytest.raises(Conflict):
        change_set.apply()
    assert tree(work) == before


@pytest.mark.parametrize("name", ["a", "old/deep/y", "old/deep/new"])
def test_a_save_just_after_the_last_check_is_not_lost(change_store, work, monkeypatch, name):
    change_set, check = of_every_kind(change_store, work), Transaction._check_again
    transaction, before = (
        Transaction.of(change_set.home, fitted(change_set.staged), change_set.contents),
        tree(work),
    )

    def check_then_save(self):
        check(self)
        (work / name).write_text("saved just now")

    monkeypatch.setattr(Transaction, "_check_again", check_then_save)
    with pytest.raises(Conflict) as refusal:
        transaction.run(change_set.contents, change_store.turn)
    assert (refusal.value.path, (work / name).read_text()) == (f"{work}/{name}", "saved just now")
    assert tree(work) | {name: None} == before | {name: None}


def test_a_folder_that_has_gained_a_file_outlives_its_deletion(change_store, work):
    change_set = of_every_kind(change_store, work)
    (work / "old/deep/mine").write_text("mine")
    change_set.apply()
    assert sorted(tree(work / "old")) == ["deep", "deep/mine"]


def test_a_database_in_use_is_not_replaced_and_keeps_its_locks(change_store, work):
    with closing(User(work)) as user:
        user.do(
            "c = sqlite3.connect('d.db'); c.executescript('CREATE TABLE t(x); BEGIN EXCLUSIVE')"
        )
        change_set = staged(change_store, "call", work / "d.db", b"other")
        with pytest.raises(Conflict, match=f"process {user.pid}"):
            change_set.apply()
        with open("/proc/locks") as locks:
            assert f":{(work / 'd.db').stat().st_ino} " in locks.read()
        user.do("c.close()")
    change_set.apply()
    assert (work / "d.db").read_bytes() == b"other"


def attempt(change_store, key):
    change_store.change_set(key).load().apply()


@pytest.mark.parametrize("processes", [False, True])
def test_of_many_writers_of_one_file_exactly_one_wins(change_store, work, processes):
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(3, spawn) if processes else ThreadPoolExecutor(6) as pool:
        for round_, name in enumerate(["a", "n1", "b", "f/n2", "c", "g/h/n3"]):
            keys = [
                staged(change_store, f"{round_}-{n}", work / name, b"%d" % n).key for n in range(6)
            ]
            tries = [pool.submit(attempt, change_store, key) for key in keys]
            lost = [isinstance(each.exception(), Conflict) for each in tries]
            assert [n for n in range(6) if not lost[n]] == [int((work / name).read_bytes())]


def test_writers_of_different_files_in_one_new_folder_all_win(change_store, work):
    keys = [staged(change_store, str(n), work / f"out/{n}", b"x").key for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(attempt, [change_store] * 6, keys))
    assert sorted(os.listdir(work / "out")) == keys
