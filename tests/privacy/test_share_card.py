"""`[[private]]` with `share = "ask"`: a person sees the output before a model does."""

import base64
import json
from contextlib import closing

import pytest

from nbgate.core.events import Output
from tests.privacy.canaries import CUSTOMERS_CSV, git, leaks, private_table, told
from tests.reviewer.scripts import YES, look
from tests.reviewer.scripts import policy as with_reviewer
from tests.support.model import Model
from tests.support.site import eventually

FILE = "data/customers/all.csv"
ENCODED = base64.b64encode(CUSTOMERS_CSV.encode()).decode()[:40]


@pytest.fixture
def shop(project):
    project.write(FILE, CUSTOMERS_CSV)
    project.write("nbgate.toml", '[[private]]\npaths = "data/customers"\nshare = "ask"')
    project.site.policy('mode = "unrestricted"')
    return project


def journaled(project):
    """The workspace's records and cards. Other tests' output was approved, and is in the store."""
    gate = project.gate
    records = [gate.record(row.call_id) for row in gate.log(100, project.root)]
    cards = [card for each in records for card in gate.journal.confirmations.of_call(each.key)]
    return " ".join(each.model_dump_json() for each in (*records, *cards))


def test_the_model_gets_just_what_the_card_showed(shop):
    call = shop.start("shell", command=f"for i in $(seq 300); do cat {FILE}; done")
    card = call.asked()
    assert (card.kind, card.scopes, card.is_reviewable) == ("share", (), False)
    assert f"It read {FILE}, which is private" in card.reason
    result = call.answer(True).result()
    assert (result.ok, result.text) == (True, card.output)
    assert "Zebulon" in result.text
    assert (result.artifacts, result.stdout) == ([], "")


def test_a_rejection_withholds_all_of_it_and_says_that_the_call_ran(shop):
    call = shop.start("shell", command=f"base64 {FILE} | tee copy.txt").reject(reason="Too much.")
    result = call.result()
    assert (result.status, ENCODED in told(result)) == ("denied", False)
    assert "ran and changed 1 file" in result.text
    assert "Too much." in result.text
    assert ENCODED not in journaled(shop)
    assert ENCODED in shop.read("copy.txt")
    assert shop.call("read_file", path="copy.txt").decider == "headless"


def test_with_nobody_there_no_tool_gives_any_of_it(shop):
    shop.write("other.txt", "plain")
    (shop.root / "link.csv").symlink_to(FILE)
    results = [
        shop.call("read_file", path="link.csv"),
        shop.call("search", pattern="Oslo"),
        shop.call("sql", query=f"FROM '{FILE}'"),
        shop.call("python", code=f"raise ValueError(open('{FILE}').read())"),
    ]
    assert [(result.decider, result.value) for result in results] == [("headless", None)] * 4
    deleted = shop.shell(f"rm {FILE}")
    assert not leaks(*map(told, [*results, deleted]), journaled(shop))
    assert (deleted.ok, shop.shell("cat other.txt; ls data").ok) == (True, True)


@pytest.mark.parametrize("method", ["auto", "pause"])
def test_it_asks_under_a_name_that_the_program_gave_it(shop, method):
    shop.site.policy(f'mode = "unrestricted"\nchanges.method = "{method}"')
    for command in (
        f"mv {FILE} x; base64 x; mv x {FILE}",
        "mv data/customers x; base64 x/all.csv; mv x data/customers",
    ):
        result = shop.shell(command)
        assert (result.decider, ENCODED in told(result)) == ("headless", False), command


def test_a_variable_that_was_read_from_it_asks_and_its_picture_is_on_the_card(shop):
    assert shop.call("python", code=f"rows = open('{FILE}').readlines()").ok
    code = "import matplotlib.pyplot as plt\nplt.title(rows[1]); plt.show()"
    call = shop.start("python", code=code)
    assert base64.b64decode(call.asked().pictures[0].data).startswith(b"\x89PNG")
    assert not leaks(told(call.answer(False).result()))


def test_a_frame_from_the_kernel_asks_if_it_has_a_private_column(site):
    site.policy(private_table("ask"))
    site.write(FILE, CUSTOMERS_CSV)
    code = f"""
        import pandas as pd
        df = pd.read_csv("{FILE}")
        for given in (df[["city"]], df):
            query = {{"query": "SELECT count(*) FROM df"}}
            print("IS", nbgate.invoke("sql", query, inputs={{"df": given}}).status)
    """
    assert [x for x in site.script(code).splitlines() if x.startswith("IS")] == [
        "IS ok",
        "IS denied",
    ]


def test_a_known_value_asks_wherever_it_turns_up(shop):
    shop.write("nbgate.toml", private_table("ask"))
    shop.write("mine.txt", "Ask Ingrid Valdemarsen.")
    assert "private column name" in shop.call("read_file", path="mine.txt").text


def test_gits_copy_of_it_asks(shop):
    git(shop.root, "init")
    git(shop.root, "add", ".")
    git(shop.root, "commit", "-m", "Start")
    assert shop.shell(f"git show HEAD:{FILE}").decider == "headless"


def test_a_cancelled_call_gives_none_of_it(shop):
    call = shop.start("shell", command=f"cat {FILE}; sleep 100")
    eventually(lambda: call.of_kind(Output))
    call.job.cancel("Enough.")
    assert (call.result().status, leaks(told(call.result()), journaled(shop))) == ("cancelled", [])


def test_the_reviewer_cannot_look_at_it(shop):
    assert shop.shell(f"cp {FILE} copy.csv").decider == "headless"
    with closing(Model()) as model:
        shop.site.policy(with_reviewer(model))
        model.script(look(f"cat {FILE} copy.csv"), YES)
        assert shop.call("write_file", path=str(shop.site.folder / "out.txt"), content="x").ok
    sent = json.dumps([request.body for request in model.requests])
    assert ("Exit code 1" in sent, leaks(sent)) == (True, [])
