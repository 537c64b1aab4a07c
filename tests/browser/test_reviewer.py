"""Auto mode's reviewer on the card, and its example notebook. Only the model is scripted."""

import threading
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.browser.test_notebooks import finished, open_example
from tests.reviewer.scripts import NO, YES, decide, look, policy, told
from tests.support.browser import Notebook, click
from tests.support.model import HANG, Model, say
from tests.support.site import eventually

TOOL = """
%load_ext nbgate
import nbgate
@nbgate.tool
def send(to: str) -> str:
    return f"Sent to {to}."
"""
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def model(lab):
    with closing(Model()) as scripted:
        lab.site.policy(policy(scripted))
        yield scripted


def held(step):
    """The step, and what lets the model give it."""
    go = threading.Event()
    return (lambda request: go.wait(100) and step), go.set


def test_a_review_is_followed_approves_rejects_and_is_taken_over(page, lab, model):
    (peek, let_peek), (yes, let_approve) = held(look(f"echo '{MARKUP}'")), held(YES)
    model.script(peek, yes, decide("rejected", f"Not {MARKUP}."), HANG, say("Hm."))
    sends = [f"r{n} = %tool invoke send to=case-{n} --no-raise" for n in range(1, 5)]
    notebook = Notebook(page, lab, [TOOL, *sends, "%tool overrule r2"])
    notebook.run_all()

    card = notebook.card("case-1")
    lines = card.get_by_role("log").locator("div")
    expect(lines).to_have_text(["Review started, by judge-1."])
    expect(notebook.output(1)).to_contain_text("being reviewed")
    place = card.get_by_role("button", name="Approve").bounding_box()
    let_peek()
    expect(lines.nth(1)).to_have_text(f"It ran: echo '{MARKUP}'")
    assert card.get_by_role("button", name="Approve").bounding_box() == place
    let_approve()
    expect(notebook.output(1)).to_contain_text("approved by the reviewer")
    expect(notebook.output(1).locator(".nbgate-card")).to_have_count(0)
    decision = notebook.output(1).get_by_text("The reviewer approved it: It is what the user")
    expect(decision).to_be_hidden()
    notebook.output(1).get_by_text("The review", exact=True).click()
    expect(decision).to_be_visible()

    expect(notebook.output(2)).to_contain_text("rejected by the reviewer")
    expect(notebook.output(2).get_by_text(f"Not {MARKUP}.", exact=True)).to_be_visible()
    expect(notebook.output(2).get_by_text("%tool overrule")).to_be_visible()

    card = notebook.card("case-3")
    expect(card).to_contain_text("You need not answer.")
    eventually(lambda: model.requests[3:])
    click(card, "Approve")
    expect(notebook.output(3)).to_contain_text("approved by you")
    expect(notebook.output(3)).to_contain_text("The review was stopped.")
    assert model.requests[3].hung_up.wait(30)

    card = notebook.card("case-4")
    expect(card).to_contain_text("The reviewer did not decide. It did not call approve_decision")
    expect(card.get_by_text("You need not answer.")).to_be_hidden()
    click(card, "Reject")
    expect(notebook.output(5)).to_contain_text("Sent to case-2.")
    assert page.locator(".jp-OutputArea img").count() == 0


def test_the_tour_of_auto_mode(page, lab, model):
    model.script(YES, YES, NO, YES, NO, YES, NO)
    notebook = open_example(page, lab, "auto-mode.ipynb")
    text, _ = finished(notebook)
    assert "Mail species counts from the share" in told(model.requests[0])
    assert "152 Adelie" in notebook.read("out/counts.txt")
    assert text.count("approved by the reviewer") == 2
    for expected in ("said no", "Sent to stranger@", "A person overruled that.", "4 of 4"):
        assert expected in text


def test_a_call_over_http_waits_for_the_review_and_is_counted_as_the_reviewers(lab, model):
    model.script(YES, NO)
    outside = lab.site.folder / "outside.txt"
    outside.write_text("shared")
    result = lab.invoke("read_file", {"path": str(outside)}).json["result"]
    assert (result["decider"], result["text"].count("shared")) == ("reviewer", 1)
    (asked,) = lab.api("GET", f"tools/calls/{result['call_id']}").json["confirmations"]
    assert asked["review"]["stand"] == "approved"
    assert lab.invoke("read_file", {"path": str(outside)}).status == 403
    line = '{{decider="reviewer",status="{}",tool="read_file"}} 1.0'.format
    eventually(lambda: line("denied") in lab.request("GET", "metrics").text)
    assert line("ok") in lab.request("GET", "metrics").text
