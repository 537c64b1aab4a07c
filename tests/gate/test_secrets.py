"""The value of a `${NAME}` reaches no store, card, log or model."""

import logging
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbgate.gate.secret_masking import Scrubber

PASSWORD = "hunter2-hunter2"
URL = f"postgresql://ada:{PASSWORD}@db.example.org/sales"


@pytest.fixture(autouse=True)
def secret(site, monkeypatch):
    monkeypatch.setenv("WAREHOUSE_URL", URL)
    site.policy('source.warehouse.url = "${WAREHOUSE_URL}"')


def test_it_appears_nowhere_however_it_comes_up(site, driver, caplog):
    caplog.set_level(logging.INFO)
    site.write("notes.txt", f"url={URL}\n")
    calls = [
        driver.start("read_file", {"path": "notes.txt"}),
        driver.start("shell", {"command": "seq 20000; cat notes.txt; cat notes.txt >&2"}),
        driver.start("shell", {"command": f"echo {PASSWORD} | tee a"}).approve(),
        driver.start("write_file", {"path": "notes.txt", "content": PASSWORD}).reject(),
        driver.start("write_file", {"path": "b", "content": ""}).reject(reason=f"use {PASSWORD}"),
        driver.start("ask_user", {"question": URL}).approve(arguments={"answer": PASSWORD}),
        driver.start(PASSWORD),
    ]
    assert [call.result().ok for call in calls] == [True, True, True, False, False, True, False]
    assert calls[0].result().text == "url=${WAREHOUSE_URL}\n"
    assert PASSWORD not in repr([[dict(event) for event in call.events] for call in calls])
    assert PASSWORD not in "".join(call.result().model_dump_json() for call in calls)
    driver.gate.services.notifier.flush()
    assert PASSWORD not in caplog.text
    assert calls[1].result().artifacts
    for file in filter(lambda path: path.is_file(), site.store.rglob("*")):
        # A copy of a file, for undo or a later apply, has to be exact.
        is_copy = "changes" in file.parts and file.name == sha256(file.read_bytes()).hexdigest()
        assert is_copy or PASSWORD.encode() not in file.read_bytes(), file


def test_editing_one_field_keeps_the_real_value_of_another(site, driver):
    call = driver.start("write_file", {"path": "a.txt", "content": URL})
    shown = call.asked().arguments
    assert shown["content"] == "${WAREHOUSE_URL}"
    assert call.answer(True, arguments={**shown, "path": "b.txt"}).result().ok
    assert site.read("b.txt") == URL


@given(st.lists(st.integers(0, 150), max_size=6))
def test_it_is_caught_wherever_a_stream_is_cut(cuts):
    scrubber, data = Scrubber({"URL": URL}), f"a {URL} b {PASSWORD}{PASSWORD} hunt".encode()
    edges, passed, stream = [0, *sorted(cuts), len(data)], b"", scrubber.stream()
    for start, end in zip(edges, edges[1:], strict=False):  # noqa: RUF007
        passed += stream.add(data[start:end])
    held = stream.add(b"", is_last=True)
    assert PASSWORD.encode() not in passed + held
    assert passed.startswith(b"a ")
    assert (passed + held).endswith(b" b ${URL}${URL} hunt")
