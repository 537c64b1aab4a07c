"""Replay of steps that make or read a link which a later step moves."""

import subprocess
from pathlib import Path

import pytest

import nbgate
from tests.runs.test_changed_inputs import METHODS, shell, work

# As for an ordinary user, tar then looks at each link that it has made.
UNPACK = "tar --no-same-permissions -xf b.tar"
MOVE = "mv raw moved"


def pack():
    subprocess.run(["tar", "--sort=name", "-cf", "b.tar", "-C", "src", "raw"], check=True)


@pytest.fixture(autouse=True)
def archive(kernel, method):
    kernel.configure(f'changes.method = "{method}"', mode="auto")
    kernel.put("src/raw/d/f.txt", "0")
    Path("src/raw/link").symlink_to("d/f.txt")
    pack()


@METHODS
@pytest.mark.parametrize(
    "commands",
    [(UNPACK, MOVE), (f"{UNPACK}; cp raw/link a", MOVE), (UNPACK, "cp raw/link a", MOVE)],
)
def test_a_link_that_the_run_moved_is_no_changed_input(commands):
    assert all(result.ok for result in work(*map(shell, commands)))
    assert all(result.replayed for result in work(*map(shell, commands)))


@METHODS
@pytest.mark.parametrize(
    "commands", [("ln -s in l; cp l a", "mv l m"), ("cp old a", "mv old m"), ("mv old m; cp m a",)]
)
def test_the_target_of_a_link_is_still_an_input(kernel, commands):
    kernel.put("in", "1")
    Path("old").symlink_to("in")
    assert all(result.ok for result in work(*map(shell, commands)))
    kernel.put("in", "22")
    assert not work(shell(commands[0]))[0].replayed


@METHODS
def test_the_card_warns_of_overwriting_an_edit_and_undo_brings_it_back(kernel):
    kernel.put("note", "")
    steps = shell(f"cat note; {UNPACK}"), shell(f"{MOVE}; echo x >> note")
    work(*steps)
    kernel.put("moved/d/f.txt", "mine")
    kernel.put("src/raw/d/f.txt", "1")
    pack()
    with kernel.approving():
        (unpacked,) = work(steps[0])
    assert kernel.cards[0].warnings[-1] == (
        "Its own earlier changes cannot be taken back. moved/d/f.txt has changed since the run "
        "wrote it. Running it again may overwrite what has been written there since."
    )
    assert kernel.read("raw/d/f.txt") == "1"
    assert nbgate.undo(unpacked.call_id).ok
    assert kernel.read("raw/d/f.txt") == "mine"
