import math
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from nbgate.core.confirmation import Answer, State
from nbgate.core.errors import GateError
from nbgate.core.lifecycle import Status
from nbgate.journal import tables
from tests.support.records import confirmation, record

TEXTS = [
    "a\0b",
    "\\u0000 \\\0",
    "\ufdd0 \ufdd0\ufdd1 \ufdd0\0",
    "%s %(x)s :x '\"",
    "é😀\x7f",
    "",
]
NUMBERS = [2**64 + 1, -(10**40), 0.1, 1.0, -0.0, 1e308, 5e-324, True, None]


def test_any_text_and_any_json_number_come_back_as_they_were(journal):
    for text in TEXTS:
        arguments = {"z": NUMBERS, text: text, "a": {"deep": [text]}}
        saved = record(journal, summary=text, workspace=text, arguments=arguments)
        asked = confirmation(journal, summary=text, arguments=arguments)
        journal.confirmations.answer(asked, Answer(approved=False, reason=text))
        (row,) = journal.calls.recent(9, text)
        settled = journal.confirmations.get(asked.confirmation_id)
        assert (row.call_id, row.summary, settled.answer.reason) == (saved.call_id, text, text)
        assert repr(row.arguments) == repr(settled.arguments) == repr(arguments)
    assert (journal.audit.verify().entries, journal.audit.verify().fault) == (len(TEXTS), None)
    with journal.database.read() as connection:
        assert len(connection.scalars(sa.select(tables.calls.c.arguments["z"])).all()) == len(TEXTS)


def test_what_neither_database_can_hold_is_replaced_alike(journal):
    saved = record(journal, workspace="/caf\udce9", arguments={"n": [math.nan, math.inf]})
    (row,) = journal.calls.recent(9, "/caf\udce9")
    assert (row.call_id, row.workspace, row.arguments) == (
        saved.call_id,
        "/caf?",
        {"n": [None] * 2},
    )
    asked = confirmation(journal, arguments={"n": math.nan})
    assert journal.confirmations.get(asked.confirmation_id).arguments == {"n": None}
    assert journal.calls.find("\ud800\0") is None
    with journal.database.write() as connection:
        row = {"kind": "file", "name": "a", "value": ["\udce9", -math.inf]}
        connection.execute(tables.governance.insert().values(row))
        assert connection.scalar(sa.select(tables.governance.c.value)) == ["\udce9", None]


def test_huge_arguments_and_the_longest_ids_fit(journal):
    longest = "".join(chr(0x20000 + 97 * n) for n in range(200))
    ids = {"call_id": longest, "run_id": longest[::-1], "run_name": longest}
    saved = record(journal, arguments={"content": "é\0" * 2_000_000}, **ids)
    assert journal.calls.find(longest).arguments == saved.arguments


def test_the_first_of_many_answers_wins_and_wakes_subscribers(store, journal):
    other, woken = store.open(), threading.Event()
    asked = confirmation(journal)
    unsubscribe = journal.wakeups.subscribe(woken.set)
    with ThreadPoolExecutor() as pool:
        answers = [j.confirmations.answer for j in (journal, other) * 3]
        won = list(pool.map(lambda answer: answer(asked, Answer(approved=True)), answers))
    assert (sum(won), journal.audit.verify().entries, woken.is_set()) == (1, 1, True)
    unsubscribe()


def test_a_gate_whose_waiting_call_was_taken_over_cannot_start_it(store, journal):
    waiting = record(journal, status=Status.WAITING)
    asked = confirmation(journal, waiting.key)
    store.open().calls.take_over(waiting, "another")
    with pytest.raises(GateError, match="another has taken the call over"):
        journal.calls.save(waiting.model_copy(update={"status": Status.RUNNING}), waiting)
    journal.calls.save(waiting.model_copy(update={"status": Status.ERROR}), waiting)
    assert journal.calls.get(waiting.key).status is Status.WAITING
    assert journal.confirmations.get(asked.confirmation_id).state is State.PENDING


def test_how_a_running_call_really_ended_replaces_anothers_guess(store, journal):
    running, other = record(journal), store.open()
    taken = other.calls.take_over(running, "another")
    other.calls.save(taken.model_copy(update={"status": Status.UNKNOWN}), taken)
    journal.calls.save(running.model_copy(update={"status": Status.OK}), running)
    assert other.calls.get(running.key).status is Status.OK
