"""Change sets on the card's own page, from confirmations that are put into a server's store."""

import io
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from PIL import Image
from playwright.sync_api import expect

from nbgate.core.call import new_id
from nbgate.core.confirmation import Confirmation, State
from nbgate.core.verdict import RuleRef
from nbgate.diffs import outline
from nbgate.journal import Journal
from nbgate.journal.tables import confirmations
from nbgate.sandbox import Sandboxes
from tests.diffs.diff_harness import PENGUINS, DiffHarness
from tests.support.browser import click
from tests.support.server import TOKEN, Server
from tests.support.site import Site

CLEANED = "".join(line for line in PENGUINS.splitlines(keepends=True) if ",NA," not in line)


class Stage:
    def __init__(self, server, journal, differ):
        self.server, self.journal, self.differ = server, journal, differ

    def ask(self, diff=None, **fields):
        now = datetime.now(UTC)
        usual = {
            "kind": "changes",
            "tool": "shell",
            "arguments": {"command": "python clean.py"},
            "summary": diff.headline if diff else "Write a.txt",
            "risk_level": "L1",
            "reason": "In ask mode, a change in the workspace needs approval.",
            "shown": diff,
            "workspace": str(self.server.site.workspace),
            "created_at": now,
            "expires_at": now + timedelta(hours=1),
        }
        asked = Confirmation(confirmation_id=new_id(), call_id=new_id(), **usual | fields)
        self.journal.confirmations.add(asked, asked.call_id)
        return asked

    def finish(self, asked, diff):
        body = asked.model_copy(update={"shown": diff}).model_dump(mode="json")
        this = confirmations.c.confirmation_id == asked.confirmation_id
        with self.journal.database.write() as connection:
            connection.execute(confirmations.update().where(this).values(body=body))

    def open(self, page, asked):
        page.goto(f"{self.server.url}nbgate/confirmations/{asked.confirmation_id}?token={TOKEN}")
        card = page.locator(f".nbgate-card[data-confirmation='{asked.confirmation_id}']")
        for name in ("Approve", "Reject"):
            expect(card.get_by_role("button", name=name)).to_have_count(1)
        return card

    def answer(self, asked):
        return self.journal.confirmations.get(asked.confirmation_id).answer


@pytest.fixture(scope="module")
def shared_stage(tmp_path_factory):
    with (
        closing(Site(tmp_path_factory.mktemp("site"))) as site,
        closing(Server(site)) as server,
        closing(Journal(site.store)) as journal,
        closing(Sandboxes()) as sandboxes,
    ):
        differ = DiffHarness(tmp_path_factory.mktemp("differ").resolve(), sandboxes)
        yield Stage(server, journal, differ)
        differ.policies.close()


@pytest.fixture
def stage(shared_stage):
    yield shared_stage
    for left in shared_stage.journal.confirmations.pending():
        shared_stage.journal.confirmations.close(left, State.CANCELLED)


def png(colour):
    Image.new("RGB", (1200, 600), colour).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.mark.slow
def test_lost_rows_arrive_without_moving_the_buttons_or_losing_what_was_typed(page, stage):
    changed = stage.differ.changed("data/penguins.csv", PENGUINS, CLEANED)
    asked = stage.ask(outline([changed]))
    card = stage.open(page, asked)
    expect(card).to_contain_text("A summary is on its way")
    expect(card.locator(".nbgate-losses")).to_have_text("Not compared yet")
    approve, reason = card.get_by_role("button", name="Approve"), card.get_by_label("Reason")
    reason.fill("Keep all")
    approve.hover()
    place = approve.bounding_box()

    stage.finish(asked, stage.differ.diff(changed))
    expect(card.locator(".nbgate-losses")).to_have_text("11 rows removed")
    expect(card.locator(".nbgate-losses")).to_be_in_viewport(ratio=1)
    expect(card.get_by_role("alert")).to_contain_text("data/penguins.csv: 11 rows removed")
    expect(card).not_to_contain_text("on its way")
    assert approve.bounding_box() == place
    expect(reason).to_be_focused()
    expect(reason).to_have_value("Keep all")
    expect(card.get_by_role("button", name="Show all")).to_be_visible()
    card.locator(".nbgate-losses").hover()
    expect(card.get_by_role("button", name="Show all")).to_be_hidden()
    expect(card.get_by_role("row").last).to_be_in_viewport(ratio=1)
    expect(card.get_by_role("row")).to_have_count(6)
    expect(card.get_by_role("group", name="command")).to_be_visible()
    reason.press("Enter")
    kept = f"Rejected. Nothing was applied. The changes are kept for %tool apply {asked.call_id}"
    expect(card.get_by_role("status")).to_have_text(kept)
    assert stage.answer(asked).reason == "Keep all"


def test_among_many_files_losses_lead_and_everything_stays_text(page, stage):
    differ, markup = stage.differ, "<img src=x onerror=alert(1)>"
    diff = differ.diff(
        *(differ.changed(f"tiles/{n}.txt", None, f"{n}\n") for n in range(40)),
        differ.changed("a/plot.png", png("red"), png("blue")),
        differ.changed("a/logo.svg", None, f"<svg>{markup}</svg>\n"),
        differ.changed(
            f"z/{markup}\u202e.csv", f"id,{markup}\n1,a\n2,b\n", f"id,{markup}\n1,<b>\n"
        ),
    )
    card = stage.open(page, stage.ask(diff))
    first = card.get_by_role("group", name="What changes").locator("> *").first
    expect(first).to_have_text(f"z/{markup}⟨U+202E⟩.csv: 1 row removed")
    expect(card.get_by_role("cell", name="a → <b>")).to_be_visible()
    expect(card).to_contain_text(f"+<svg>{markup}</svg>")
    expect(card.locator("img, svg, b")).to_have_count(0)
    pixel = "c => [...c.getContext('2d').getImageData(9, 9, 1, 1).data].join()"
    for side, colour in (("before", "255,0,0,255"), ("after", "0,0,255,255")):
        canvas = card.get_by_role("img", name=f"a/plot.png, {side}").element_handle()
        canvas.wait_for_element_state("stable")
        assert canvas.evaluate(pixel) == colour
    card.get_by_text("Names").press("Enter")
    expect(card.get_by_text("and 20 more")).to_be_visible()


def test_a_paused_write_can_be_allowed_alone_or_with_the_rest_of_its_call(page, stage):
    for button, whole_call in (("Approve", False), ("Allow the rest of this call", True)):
        card = stage.open(page, asked := stage.ask(kind="write"))
        expect(card).to_contain_text("paused at the write")
        click(card, button)
        expect(card.get_by_role("status")).to_have_text("Approved.")
        assert stage.answer(asked).whole_call is whole_call


RULE = RuleRef(id="careful", decision="ask", reason="", file="nbgate.toml", line=3)


@pytest.mark.parametrize(
    ("fields", "ending"),
    [
        ({"kind": "write", "risk_level": "L3"}, "The write failed."),
        ({"kind": "write", "rule": RULE}, "The write failed."),
        ({"kind": "access"}, "The program did not get this access."),
        ({"kind": "approval"}, "Nothing ran."),
    ],
)
def test_other_cards_cannot_allow_a_whole_call_and_end_in_their_own_words(
    page, stage, fields, ending
):
    card = stage.open(page, asked := stage.ask(**fields))
    expect(card.get_by_role("button", name="Allow the rest")).to_have_count(0)
    assert stage.server.answer(dict(asked), "approve", whole_call=True).status == 422
    click(card, "Reject")
    expect(card.get_by_role("status")).to_have_text(f"Rejected. {ending}")
